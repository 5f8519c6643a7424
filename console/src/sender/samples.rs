//! Made-up events in the shape of each tool's real ones.

mod bodies;

use bytes::Bytes;
use rand::{
    distr::{Alphanumeric, SampleString},
    random, random_range,
};
use serde_json::{Value, json};
use switchboard_shared::{
    Headers,
    config::{Field, SourceConfig},
    signature::Scheme,
};

use super::Sample;
use crate::text;

const CUSTOMERS: [(&str, &str); 6] = [
    ("Lantern Café", "lantern"),
    ("Atelier Zoë", "atelier"),
    ("Northwind Cycles", "northwind"),
    ("青空書店", "aozora"),
    ("Fjällbo Hostel", "fjallbo"),
    ("Harbour Print", "harbour"),
];
/// With the price in cents.
const PRODUCTS: [(&str, u32); 5] = [
    ("Enamel mug", 1450),
    ("Linen apron", 3900),
    ("Pour-over kettle", 6800),
    ("Oak serving board", 5250),
    ("Hand grinder", 12_900),
];
const CHANGES: [&str; 4] = [
    "Round tax per line, not per order",
    "Keep the basket after signing in",
    "Show stock on the product page",
    "Checkout button is hidden on small screens",
];

pub fn make(
    config: &SourceConfig,
    event_type: Option<&str>,
    id: Option<&str>,
    body: Option<Bytes>,
) -> Sample {
    let known = bodies::of(config.scheme);
    let (usual_type, template) = match event_type {
        Some(wanted) => known.iter().find(|(name, _)| *name == wanted).copied().unwrap_or(known[0]),
        None => pick(known),
    };
    let event_type = event_type.unwrap_or(usual_type).to_owned();
    let id = id.map_or_else(|| new_id(config.scheme), str::to_owned);
    let headers = headers(config, &event_type, &id);
    let body = body.unwrap_or_else(|| {
        let json = fill(template, &event_type, &id);
        match config.scheme {
            // Stripe alone indents its bodies.
            Scheme::Stripe => json.into(),
            Scheme::Hmac => with_fields(config, &json, &event_type, &id).into(),
            _ => json.lines().map(str::trim).collect::<String>().into(),
        }
    });
    Sample { id, event_type, headers, body }
}

fn pick<T: Copy>(choices: &[T]) -> T {
    choices[random_range(..choices.len())]
}

fn token(length: usize) -> String {
    Alphanumeric.sample_string(&mut rand::rng(), length)
}

fn guid() -> String {
    let hex = hex::encode(random::<[u8; 16]>());
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

fn new_id(scheme: Scheme) -> String {
    match scheme {
        Scheme::Stripe => format!("evt_{}", token(24)),
        Scheme::Standard => format!("msg_{}", token(27)),
        Scheme::Shopify | Scheme::Github | Scheme::Hmac => guid(),
    }
}

fn headers(config: &SourceConfig, event_type: &str, id: &str) -> Headers {
    let mut headers = Headers::from_iter([("content-type", "application/json")]);
    match config.scheme {
        Scheme::Shopify => headers.extend([
            ("user-agent", "Shopify-Captain-Hook"),
            ("x-shopify-topic", event_type),
            ("x-shopify-shop-domain", "example-goods.myshopify.com"),
            ("x-shopify-api-version", "2026-10"),
            ("x-shopify-webhook-id", id),
            ("x-shopify-event-id", &guid()),
            ("x-shopify-triggered-at", &text::now().to_string()),
            ("x-shopify-test", "true"),
        ]),
        Scheme::Stripe => headers.push("user-agent", "Stripe/1.0 (+https://stripe.com/docs/webhooks)"),
        Scheme::Github => headers.extend([
            ("user-agent", "GitHub-Hookshot/4f1c2ab"),
            ("x-github-event", event_type.split_once('.').map_or(event_type, |(event, _)| event)),
            ("x-github-delivery", id),
            ("x-github-hook-id", "512930447"),
            ("x-github-hook-installation-target-type", "repository"),
        ]),
        Scheme::Standard => headers.push("user-agent", "Forms-Webhooks/1.0"),
        Scheme::Hmac => {
            for (field, value) in places(config, event_type, id) {
                if let Field::Header(name) = field {
                    headers.push(&name, value);
                }
            }
        }
    }
    headers
}

/// Each place that an `hmac` source reads, with the value for it. One that both read gets the type.
fn places<'v>(config: &SourceConfig, event_type: &'v str, id: &'v str) -> Vec<(Field, &'v str)> {
    let of_type: Vec<_> = config.event_type.iter().flat_map(|text| Field::all_in(text)).collect();
    let of_id =
        config.id.iter().flat_map(|text| Field::all_in(text)).filter(|field| !of_type.contains(field));
    let mut places: Vec<_> = of_id.map(|field| (field, id)).collect();
    places.extend(of_type.into_iter().map(|field| (field, event_type)));
    places
}

/// Puts the id and the type where an `hmac` source looks for them in the body.
fn with_fields(config: &SourceConfig, json: &str, event_type: &str, id: &str) -> String {
    let mut body: Value = serde_json::from_str(json).unwrap_or_default();
    for (field, value) in places(config, event_type, id) {
        let Field::Body(path) = field else { continue };
        let place = path.iter().fold(&mut body, |parent, step| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[step]
        });
        *place = value.into();
    }
    body.to_string()
}

/// Replaces each `$name$` with a value, written as JSON.
fn fill(template: &str, event_type: &str, id: &str) -> String {
    let ((customer, mailbox), (product, price)) = (pick(&CUSTOMERS), pick(&PRODUCTS));
    let (quantity, number, now) = (random_range(1..4), random_range(1001..9999), text::now());
    let money = |cents: u32| json!(format!("{}.{:02}", cents / 100, cents % 100));
    let value = |name: &str| match name {
        "id" => json!(id),
        "type" => json!(event_type),
        "action" => json!(event_type.split_once('.').map(|(_, action)| action)),
        // Past 2^53, where a float would lose digits.
        "big_id" => json!(random_range(820_000_000_000_000_000_u64..830_000_000_000_000_000)),
        "number" => json!(number),
        "order_name" => json!(format!("#{number}")),
        "time" => json!(now),
        "seconds" => json!(now.seconds()),
        "customer" => json!(customer),
        "email" => json!(format!("{mailbox}@example.com")),
        "product" => json!(product),
        "quantity" => json!(quantity),
        "price" => money(price),
        "total" => money(price * quantity),
        "cents" => json!(price * quantity),
        "change" => json!(pick(&CHANGES)),
        "sha" => json!(hex::encode(random::<[u8; 20]>())),
        prefix => json!(format!("{prefix}{}", token(24))),
    };
    let parts = template.split('$').enumerate();
    parts
        .map(|(position, part)| if position % 2 == 0 { part.to_owned() } else { value(part).to_string() })
        .collect()
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    fn body_of(sample: &Sample) -> Value {
        serde_json::from_slice(&sample.body).unwrap()
    }

    #[test]
    fn every_sample_is_json_whatever_its_id() {
        for &scheme in Scheme::VARIANTS {
            for (event_type, _) in bodies::of(scheme) {
                let sample = make(&SourceConfig::new(scheme), Some(event_type), Some("\"$id$\n"), None);
                assert!(body_of(&sample).is_object(), "{scheme} {event_type}");
            }
        }
    }

    #[test]
    fn an_hmac_source_finds_its_id_and_type() {
        let config = SourceConfig {
            id: "body.data.total.id".parse().ok(),
            event_type: "headers.x-kind".parse().ok(),
            ..SourceConfig::new(Scheme::Hmac)
        };
        let sample = make(&config, Some("ticket.closed"), Some("7"), None);
        assert_eq!(body_of(&sample)["data"]["total"]["id"], "7");
        assert_eq!(sample.headers.get("x-kind"), Some("ticket.closed"));
    }
}
