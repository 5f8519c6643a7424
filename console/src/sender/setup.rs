//! What a person needs to know to connect a tool, or before sending in its name.

use std::collections::BTreeSet;

use switchboard_shared::{
    Name,
    model::{Overview, Target},
    signature::Scheme,
};

use crate::text;

pub fn tool_name(scheme: Scheme) -> &'static str {
    match scheme {
        Scheme::Shopify => "Shopify",
        Scheme::Stripe => "Stripe",
        Scheme::Github => "GitHub",
        Scheme::Standard => "Standard Webhooks",
        Scheme::Hmac => "HMAC-SHA256",
    }
}

/// Where the address and the secret go in the tool's settings, as one paragraph.
pub fn where_to_paste(scheme: Scheme) -> &'static str {
    match scheme {
        Scheme::Shopify => {
            "In Shopify's admin, open Settings > Notifications > Webhooks > Create webhook, and paste the \
             address as the URL. Shopify chooses the secret, and has two: a webhook made in the admin is \
             signed with the key shown on that page, and an app's subscription with the app's client secret. \
             Set the one that applies as this source's secret."
        }
        Scheme::Stripe => {
            "In Stripe's dashboard, open Developers > Webhooks, add an endpoint, and paste the address as its \
             URL. Stripe chooses the secret: set the endpoint's signing secret, with its whsec_, as this \
             source's secret. Test mode, live mode and the Stripe CLI each have their own."
        }
        Scheme::Github => {
            "In the repository or organisation, open Settings > Webhooks > Add webhook. Paste the address as \
             the Payload URL, and this source's secret as the Secret. Either content type works."
        }
        Scheme::Standard => {
            "In the tool's webhook settings, add an endpoint with the address. If the tool shows a signing \
             secret (whsec_...), set that as this source's secret. If it asks for one, paste this source's."
        }
        Scheme::Hmac => {
            "In the tool's webhook settings, paste the address, and give the tool and this source the same \
             secret. The source's header, prefix and encoding must be those in the tool's documentation."
        }
    }
}

/// The destinations outside the server that events of `sources` could reach, with their addresses.
///
/// It ignores the routes' types and filters, so it errs towards naming one.
pub fn real_addresses(overview: &Overview, sources: &[Name]) -> Vec<(Name, String)> {
    let routes =
        overview.routes.iter().filter(|route| sources.iter().any(|name| route.source.includes(name)));
    let routed: BTreeSet<_> = routes.flat_map(|route| &route.to).collect();
    let destinations = overview.destinations.iter().filter(|destination| routed.contains(&destination.name));
    destinations
        .filter_map(|destination| match &destination.target {
            Target::Address { url, .. } => Some((destination.name.clone(), text::clean(url).into_owned())),
            Target::Simulated { .. } | Target::Unset => None,
        })
        .collect()
}

/// `erp (https://erp.example.com/...), chat (...)`
pub fn list_addresses(addresses: &[(Name, String)]) -> String {
    addresses.iter().map(|(name, url)| format!("{name} ({url})")).collect::<Vec<_>>().join(", ")
}
