//! Finding the patterns in a route's `types` that no event could ever fit.

use switchboard_shared::{config::fits, signature::Scheme};

use super::mistakes::check_pasted;
use crate::base::suggestion;

/// The types of the built-in source.
pub const ALERT_TYPES: [&str; 8] = [
    "deliveries.failed",
    "destination.down",
    "destination.recovered",
    "source.refused",
    "source.reused_id",
    "source.silent",
    "storage.nearly_full",
    "test",
];

// The lists of names only serve to correct a near miss. Senders add types, so a name may be in none of them.

/// Events whose type is the name alone.
const GITHUB_WITHOUT_ACTION: &str = "create delete fork gollum page_build ping public push repository_import \
    security_and_analysis status team_add workflow_dispatch";
/// Events whose type always ends in an action.
const GITHUB_WITH_ACTION: &str = "branch_protection_configuration branch_protection_rule check_run check_suite \
    code_scanning_alert commit_comment custom_property custom_property_values dependabot_alert deploy_key \
    deployment deployment_protection_rule deployment_review deployment_status discussion discussion_comment \
    github_app_authorization installation installation_repositories installation_target issue_comment \
    issue_dependencies issues label marketplace_purchase member membership merge_group meta milestone org_block \
    organization package personal_access_token_request project project_card project_column projects_v2 \
    projects_v2_item projects_v2_status_update pull_request pull_request_review pull_request_review_comment \
    pull_request_review_thread registry_package release repository repository_advisory repository_dispatch \
    repository_ruleset repository_vulnerability_alert secret_scanning_alert secret_scanning_alert_location \
    secret_scanning_scan security_advisory sponsorship star sub_issues team watch workflow_job workflow_run";
/// Gitea signs as GitHub does, and sends `synchronized`.
const GITHUB_ACTIONS: &str = "assigned closed completed created deleted edited labeled opened published released \
    reopened requested submitted synchronize synchronized unassigned unlabeled";
const SHOPIFY_RESOURCES: &str = "app app_subscriptions bulk_operations carts checkouts collection_listings \
    collections companies company_contacts company_locations customer_groups customer_payment_methods customers \
    discounts disputes domains draft_orders fulfillment_events fulfillment_holds fulfillment_orders fulfillments \
    inventory_items inventory_levels locales locations markets metaobjects order_transactions orders \
    product_feeds product_listings product_publications products profiles refunds returns segments shop \
    subscription_billing_attempts subscription_contracts tender_transactions themes variants";
const SHOPIFY_ACTIONS: &str = "create delete update";
/// Orders are `updated`, where other resources have `update`.
const SHOPIFY_ORDER_ACTIONS: &str =
    "cancelled create delete edited fulfilled paid partially_fulfilled updated";
const STRIPE_RESOURCES: &str = "account application_fee balance charge checkout coupon credit_note customer invoice \
    invoice_payment invoiceitem mandate payment_intent payment_link payment_method payout plan price product \
    promotion_code quote refund setup_intent subscription_schedule tax_rate transfer";

/// A pattern passes if it could fit a type of any one of `schemes`.
pub fn check(pattern: &str, schemes: &[Scheme]) -> Result<(), String> {
    let pattern = pattern.trim();
    check_form(pattern)?;
    unless_one_can_send(schemes, |scheme| mistake_for(scheme, pattern))
}

/// For a text that a filter compares with `type`. Unlike a pattern, it has to be all of the type.
pub fn check_whole(text: &str, schemes: &[Scheme]) -> Result<(), String> {
    unless_one_can_send(schemes, |scheme| match scheme {
        Scheme::Standard | Scheme::Hmac => None,
        _ if text.contains('*') => {
            Some(format!(r#"a * stands for any text only in types; write types = ["{text}"]"#))
        }
        Scheme::Github if is_among(GITHUB_WITH_ACTION, text) => Some(format!(
            r#"GitHub's {text} types end in an action; write type is startingwith("{text}."), or types = ["{text}"]"#
        )),
        // An event that names no type has this one.
        _ if text == "event" => None,
        _ => mistake_for(scheme, text),
    })
}

fn unless_one_can_send(schemes: &[Scheme], mistake: impl Fn(Scheme) -> Option<String>) -> Result<(), String> {
    let mistakes: Option<Vec<_>> = schemes.iter().copied().map(mistake).collect();
    mistakes.and_then(|mistakes| mistakes.into_iter().next()).map_or(Ok(()), Err)
}

pub fn check_alert(pattern: &str) -> Result<(), String> {
    check_form(pattern.trim())?;
    if ALERT_TYPES.iter().any(|alert| fits(pattern, alert)) {
        return Ok(());
    }
    Err(format!("no alert has the type {pattern}{}", suggestion(pattern, ALERT_TYPES)))
}

fn check_form(pattern: &str) -> Result<(), String> {
    check_pasted(pattern)?;
    if let Some(unwanted) = pattern.strip_prefix('!') {
        return Err(format!(r#"a pattern cannot exclude a type; write when = 'type != "{unwanted}"'"#));
    }
    if looks_like_regex(pattern) {
        return Err(format!(
            "the pattern {pattern} is matched letter by letter, and only * stands for any text; list each type"
        ));
    }
    if pattern.contains([',', '|', ';']) {
        let parts: Vec<_> = pattern.split([',', '|', ';']).map(str::trim).collect();
        return Err(format!("each pattern needs quotes of its own; write {parts:?}"));
    }
    Ok(())
}

fn looks_like_regex(pattern: &str) -> bool {
    // Brackets alone prove nothing: Stripe sends `v2.core.account[identity].updated`.
    let is_class =
        |inside: &str| inside.len() <= 2 || ["a-z", "A-Z", "0-9"].iter().any(|range| inside.contains(range));
    let mut bracketed = pattern.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
    pattern.contains(['{', '}', '^', '\\', '?'])
        || pattern.contains("/.*")
        || pattern == ".*"
        || bracketed.any(is_class)
}

fn mistake_for(scheme: Scheme, pattern: &str) -> Option<String> {
    let (sender, right, example) = match scheme {
        Scheme::Standard | Scheme::Hmac => return None,
        Scheme::Github => ("GitHub", Some(github_spelling(pattern)), "issues.opened"),
        Scheme::Shopify => ("Shopify", shopify_spelling(pattern), "orders/paid"),
        Scheme::Stripe => ("Stripe", stripe_spelling(pattern), "invoice.paid"),
    };
    match right {
        _ if pattern.contains(' ') => {
            Some(format!("no type of {sender} has a space; give each pattern its own quotes"))
        }
        Some(right) if right == pattern => None,
        Some(right) => Some(format!("{sender} sends no type like {pattern}; did you mean {right}?")),
        None => Some(format!("{sender} sends no type like {pattern}; its types are written like {example}")),
    }
}

fn github_spelling(pattern: &str) -> String {
    // The caller of a dispatch chooses its action freely, and these alerts have `create` where others have `created`.
    if pattern.starts_with("repository_dispatch.") || pattern.starts_with("repository_vulnerability_alert.") {
        return pattern.to_owned();
    }
    let events = format!("{GITHUB_WITHOUT_ACTION} {GITHUB_WITH_ACTION}");
    let lower = pattern.to_ascii_lowercase().replace(['/', ':'], ".").replace('-', "_");
    let (name, action) = lower.split_once('.').map_or((&*lower, None), |(name, action)| (name, Some(action)));
    // GitHub's Events API spells `push` as `PushEvent`.
    let known = meant(&events, name).or_else(|| meant(&events, name.strip_suffix("event")?));
    match (known, action) {
        (Some(name), Some(action)) if !is_among(GITHUB_WITHOUT_ACTION, name) => {
            format!("{name}.{}", meant(GITHUB_ACTIONS, action).unwrap_or(action))
        }
        (Some(name), _) => name.to_owned(),
        (None, _) => match split_joined(GITHUB_WITH_ACTION, &lower) {
            Some((name, action)) if is_among(GITHUB_ACTIONS, action) => format!("{name}.{action}"),
            _ => lower,
        },
    }
}

/// `None` if the pattern cannot fit, and what was meant is not known.
fn shopify_spelling(pattern: &str) -> Option<String> {
    // Shopify's Events name a resource, as in `Product`, and a few of its topics are like `customer.tags_added`.
    if is_resource(pattern)
        || pattern.starts_with("customer.")
        || pattern.starts_with('*') && !pattern.contains('/')
    {
        return Some(pattern.to_owned());
    }
    let lower = pattern.to_ascii_lowercase().replace('.', "/");
    let (resource, action) = match (lower.split_once('/'), meant(SHOPIFY_RESOURCES, &lower)) {
        (Some((resource, action)), _) => (meant(SHOPIFY_RESOURCES, resource).unwrap_or(resource), action),
        (None, Some(resource)) => (resource, "*"),
        (None, None) if lower.starts_with("customer_tags_") => return Some(lower.replacen('_', ".", 1)),
        // Its GraphQL API spells `orders/paid` as `ORDERS_PAID`.
        (None, None) => match split_joined(SHOPIFY_RESOURCES, &lower) {
            Some(parts) if !lower.contains('*') || pattern != lower => parts,
            _ => return lower.contains('*').then_some(lower),
        },
    };
    let actions = match resource {
        "orders" => SHOPIFY_ORDER_ACTIONS,
        _ if is_among(SHOPIFY_RESOURCES, resource) => SHOPIFY_ACTIONS,
        _ => "",
    };
    Some(format!("{resource}/{}", meant(actions, action).unwrap_or(action)))
}

/// `None` if the pattern cannot fit, and what was meant is not known.
fn stripe_spelling(pattern: &str) -> Option<String> {
    let lower = pattern.to_ascii_lowercase().replace('/', ".");
    let (resource, rest) = match (lower.split_once('.'), meant(STRIPE_RESOURCES, &lower)) {
        (Some((resource, rest)), _) => (meant(STRIPE_RESOURCES, resource).unwrap_or(resource), rest),
        (None, Some(resource)) => (resource, "*"),
        (None, None) if lower.contains('*') => return Some(lower),
        // In `checkout_session_completed` and the like, any further `_` could stand for a dot too.
        (None, None) => split_joined(STRIPE_RESOURCES, &lower).filter(|(_, rest)| !rest.contains('_'))?,
    };
    Some(format!("{resource}.{rest}"))
}

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

/// The one of `names` that `given` is, or from which it differs only by underscores, an ending or a slip.
fn meant<'n>(names: &'n str, given: &str) -> Option<&'n str> {
    let letters = given.replace('_', "");
    let has_ending = |long: &str, short: &str| matches!(long.strip_prefix(short), Some("s" | "d" | "ed"));
    let is_near = |known: &&str| {
        let known = known.replace('_', "");
        // Short words and versions are often one letter apart, as `team` and `term` or `v2` and `v3` are.
        let is_slip = known.len() >= 6
            && letters.len().abs_diff(known.len()) <= 1
            && !letters.contains(|it: char| it.is_ascii_digit())
            && strsim::damerau_levenshtein(&known, &letters) == 1;
        known == letters || has_ending(&known, &letters) || has_ending(&letters, &known) || is_slip
    };
    let names = || names.split_whitespace().filter(|_| !given.contains('*'));
    names().find(|known| *known == given).or_else(|| names().find(is_near))
}

/// Splits `draft_orders_create` after the longest of `names` that it starts with.
fn split_joined<'t>(names: &'t str, joined: &'t str) -> Option<(&'t str, &'t str)> {
    joined
        .rmatch_indices('_')
        .find_map(|(at, _)| Some((meant(names, joined.get(..at)?)?, joined.get(at + 1..)?)))
}

fn is_resource(pattern: &str) -> bool {
    let mut letters = pattern.chars();
    letters.next().is_some_and(char::is_uppercase)
        && !letters.next().is_some_and(char::is_uppercase)
        && !pattern.contains(['/', '_'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_cannot_match_is_given_its_right_spelling() {
        for (scheme, pattern, fix) in [
            (Scheme::Shopify, "ORDERS_PAID", "orders/paid?"),
            (Scheme::Shopify, "DRAFT_ORDERS_CREATE", "draft_orders/create?"),
            (Scheme::Shopify, "Orders/Paid", "orders/paid?"),
            (Scheme::Shopify, "orders.paid", "orders/paid?"),
            (Scheme::Shopify, "orders", "orders/*?"),
            (Scheme::Shopify, "orders/paid orders/create", "own quotes"),
            (Scheme::Stripe, "invoice", "invoice.*?"),
            (Scheme::Stripe, "invoice/paid", "invoice.paid?"),
            (Scheme::Github, "Pull-Request/opened", "pull_request.opened?"),
            (Scheme::Shopify, "order/paid", "mean orders/paid?"),
            (Scheme::Shopify, "orders_paid", "mean orders/paid?"),
            (Scheme::Shopify, "order_paid", "mean orders/paid?"),
            (Scheme::Shopify, "draft_orders", "mean draft_orders/*?"),
            (Scheme::Shopify, "orders/created", "mean orders/create?"),
            (Scheme::Shopify, "orders/update", "mean orders/updated?"),
            (Scheme::Shopify, "orders/canceled", "mean orders/cancelled?"),
            (Scheme::Shopify, "products/updated", "mean products/update?"),
            (Scheme::Shopify, "paid", "written like orders/paid"),
            (Scheme::Stripe, "invoices.paid", "mean invoice.paid?"),
            (Scheme::Stripe, "PAYMENT_INTENT_SUCCEEDED", "mean payment_intent.succeeded?"),
            (Scheme::Stripe, "checkout_session_completed", "written like invoice.paid"),
            (Scheme::Github, "pull_requests", "mean pull_request?"),
            (Scheme::Github, "issue.opened", "mean issues.opened?"),
            (Scheme::Github, "issues.open", "mean issues.opened?"),
            (Scheme::Github, "pull_request_opened", "mean pull_request.opened?"),
            (Scheme::Github, "push.*", "GitHub sends no type like push.*; did you mean push?"),
            (Scheme::Github, "PushEvent", "mean push?"),
            (Scheme::Github, "PullRequestEvent", "mean pull_request?"),
            (Scheme::Hmac, "orders/(a|b)?", "the pattern orders/"),
            (Scheme::Hmac, "orders/paid, orders/create", r#"["orders/paid", "orders/create"]"#),
            (Scheme::Hmac, "[Oo]rders/paid", "letter by letter"),
            (Scheme::Hmac, "orders/[a-z]*", "letter by letter"),
            (Scheme::Hmac, "!orders/updated", "type != "),
            (Scheme::Hmac, "orders/{paid,create}", "letter by letter"),
            (Scheme::Hmac, "orders/\u{200b}paid", "invisible"),
            (Scheme::Hmac, "'orders/paid'", "quotes around"),
        ] {
            let message = check(pattern, &[scheme]).unwrap_err();
            assert!(message.contains(fix), "{pattern}: {message}");
            if let Some((_, suggested)) = message.split_once("did you mean ") {
                assert_eq!(check(suggested.trim_end_matches('?'), &[scheme]), Ok(()));
            }
        }
        assert!(check_alert("destination.dwon").unwrap_err().contains("did you mean destination.down"));
    }

    #[test]
    fn a_filter_has_to_name_the_whole_type() {
        for (text, fix) in
            [("pull_request", "startingwith"), ("issues.*", "types = "), ("PushEvent", "push?")]
        {
            assert!(check_whole(text, &[Scheme::Github]).unwrap_err().contains(fix), "{text}");
            assert_eq!(check_whole(text, &[Scheme::Github, Scheme::Hmac]), Ok(()));
        }
        for text in ["push", "pull_request.opened", "merge_queue"] {
            assert_eq!(check_whole(text, &[Scheme::Github]), Ok(()));
        }
    }

    #[test]
    fn what_senders_really_send_passes() {
        for (scheme, patterns) in [
            (
                Scheme::Shopify,
                "orders/* */cancelled * orders* Product Product.delete Product.* customer.tags_added",
            ),
            (Scheme::Stripe, "invoice.* payment_intent.succeeded v1.billing.meter.* *"),
            (Scheme::Stripe, "v2.core.account[identity].updated v2.core.account[configuration.merchant].*"),
            (Scheme::Github, "push pull_request pull_request.opened *.closed"),
            (
                Scheme::Shopify,
                "gift_cards/create orders/archived products/update app/uninstalled draft_orders*",
            ),
            (Scheme::Stripe, "customer.subscription.updated treasury.* invoice_payment.paid invoice*"),
            (
                Scheme::Github,
                "merge_queue.entered projects_v3 issues.typed push* issue* repository_dispatch.Deploy",
            ),
            (
                Scheme::Github,
                "repository_vulnerability_alert.create check_run.rerequested release.prereleased",
            ),
            (Scheme::Github, GITHUB_WITH_ACTION),
            (Scheme::Github, GITHUB_WITHOUT_ACTION),
            (Scheme::Hmac, "ORDERS_PAID repo:push"),
        ] {
            patterns.split(' ').for_each(|pattern| assert_eq!(check(pattern, &[scheme]), Ok(())));
        }
        assert_eq!(check("push", &[Scheme::Shopify, Scheme::Github]), Ok(()));
    }
}
