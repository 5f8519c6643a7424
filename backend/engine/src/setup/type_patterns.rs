//! Finding the patterns in a route's `types` that no event could ever fit.

use switchboard_shared::{config::fits, signature::Scheme};

use super::mistakes::check_pasted;
use crate::error::suggestion;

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

/// A pattern passes if it could fit a type of any one of `schemes`.
pub fn check(pattern: &str, schemes: &[Scheme]) -> Result<(), String> {
    let pattern = pattern.trim();
    check_form(pattern)?;
    let mistakes: Option<Vec<_>> = schemes.iter().map(|scheme| mistake_for(*scheme, pattern)).collect();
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
    if pattern.contains(['{', '}', '^', '\\', '?', '[']) || pattern.contains("/.*") || pattern == ".*" {
        return Err(format!(
            "{pattern} is matched letter by letter, and only * stands for any text; list each type"
        ));
    }
    if pattern.contains([',', '|', ';']) {
        let parts: Vec<_> = pattern.split([',', '|', ';']).map(str::trim).collect();
        return Err(format!("each pattern needs quotes of its own; write {parts:?}"));
    }
    Ok(())
}

fn mistake_for(scheme: Scheme, pattern: &str) -> Option<String> {
    let lower = pattern.to_ascii_lowercase();
    let is_one_word = !pattern.contains(['*', '/', '.']);
    let right = match scheme {
        Scheme::Standard | Scheme::Hmac => return None,
        _ if pattern.contains(' ') => {
            return Some(format!("no type of {scheme} has a space; give each pattern its own quotes"));
        }
        Scheme::Github => lower.replace(['/', ':'], ".").replace('-', "_"),
        Scheme::Stripe if is_one_word && lower.contains('_') && pattern != lower => {
            lower.replacen('_', ".", 1)
        }
        Scheme::Stripe if is_one_word => format!("{lower}.*"),
        Scheme::Stripe => lower.replace('/', "."),
        // Shopify's Events name a resource, as in `Product`, and a few of its topics are like `customer.tags_added`.
        Scheme::Shopify if is_resource(pattern) || pattern.starts_with("customer.") => return None,
        // Its GraphQL API spells `orders/paid` as `ORDERS_PAID`.
        Scheme::Shopify if !pattern.contains('/') && pattern != lower && lower.contains('_') => {
            lower.rsplit_once('_').map(|(resource, action)| format!("{resource}/{action}"))?
        }
        Scheme::Shopify if is_one_word => format!("{lower}/*"),
        Scheme::Shopify if pattern.starts_with('*') && !pattern.contains('/') => return None,
        Scheme::Shopify => lower.replace('.', "/"),
    };
    (right != pattern).then(|| format!("{scheme} sends no type like {pattern}; did you mean {right}?"))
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
            (Scheme::Hmac, "orders/paid, orders/create", r#"["orders/paid", "orders/create"]"#),
            (Scheme::Hmac, "!orders/updated", "type != "),
            (Scheme::Hmac, "orders/{paid,create}", "letter by letter"),
            (Scheme::Hmac, "orders/\u{200b}paid", "invisible"),
            (Scheme::Hmac, "'orders/paid'", "quotes around"),
        ] {
            let message = check(pattern, &[scheme]).unwrap_err();
            assert!(message.contains(fix), "{pattern}: {message}");
        }
        assert!(check_alert("destination.dwon").unwrap_err().contains("did you mean destination.down"));
    }

    #[test]
    fn what_senders_really_send_passes() {
        for (scheme, patterns) in [
            (
                Scheme::Shopify,
                "orders/* */cancelled * orders* Product Product.delete Product.* customer.tags_added",
            ),
            (Scheme::Stripe, "invoice.* payment_intent.succeeded v1.billing.meter.* *"),
            (Scheme::Github, "push pull_request pull_request.opened *.closed"),
            (Scheme::Hmac, "ORDERS_PAID repo:push"),
        ] {
            patterns.split(' ').for_each(|pattern| assert_eq!(check(pattern, &[scheme]), Ok(())));
        }
        assert_eq!(check("push", &[Scheme::Shopify, Scheme::Github]), Ok(()));
    }
}
