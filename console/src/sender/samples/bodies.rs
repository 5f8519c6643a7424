//! The samples' bodies. `$name$` stands for a made-up value, and `$prefix_$` for a random id.

use switchboard_shared::signature::Scheme;

/// A tool's usual event types, each with its body. The first body also serves for any other type.
pub fn of(scheme: Scheme) -> &'static [(&'static str, &'static str)] {
    match scheme {
        Scheme::Shopify => &[
            ("orders/create", ORDER),
            ("orders/paid", ORDER),
            ("orders/updated", ORDER),
            ("customers/create", CUSTOMER),
        ],
        Scheme::Stripe => {
            &[("payment_intent.succeeded", PAYMENT), ("invoice.paid", INVOICE), ("charge.refunded", REFUND)]
        }
        Scheme::Github => &[("issues.opened", ISSUE), ("push", PUSH), ("pull_request.opened", PULL_REQUEST)],
        Scheme::Standard => &[("form.submitted", FORM), ("contact.created", CONTACT)],
        Scheme::Hmac => &[("booking.created", BOOKING)],
    }
}

const ORDER: &str = r#"{
  "id":$big_id$,"name":$order_name$,"order_number":$number$,"email":$email$,"created_at":$time$,
  "currency":"EUR","total_price":$total$,"financial_status":"paid","fulfillment_status":null,"test":true,
  "order_status_url":"https:\/\/shop.example.com\/orders\/status?lang=en\u0026step=2",
  "customer":{"id":$big_id$,"email":$email$},
  "line_items":[
    {"id":$big_id$,"title":$product$,"quantity":$quantity$,"price":$price$,"requires_shipping":true}
  ],
  "shipping_address":{"company":$customer$,"address1":"12 Example Street","country_code":"NL"}
}"#;

const CUSTOMER: &str = r#"{
  "id":$big_id$,"email":$email$,"created_at":$time$,"state":"enabled","verified_email":true,
  "currency":"EUR","default_address":{"id":$big_id$,"company":$customer$,"country_code":"NL"}
}"#;

/// Wraps an object in Stripe's envelope.
macro_rules! stripe_event {
    ($object:literal) => {
        concat!(
            "{\n  \"id\": $id$,\n  \"object\": \"event\",\n  \"created\": $seconds$,\n",
            "  \"data\": {\n    \"object\": {",
            $object,
            "\n    }\n  },\n  \"livemode\": false,\n  \"pending_webhooks\": 1,\n  \"type\": $type$\n}"
        )
    };
}

const PAYMENT: &str = stripe_event!(
    r#"
      "id": $pi_$,
      "object": "payment_intent",
      "amount": $cents$,
      "amount_received": $cents$,
      "currency": "eur",
      "customer": $cus_$,
      "description": $product$,
      "receipt_email": $email$,
      "status": "succeeded""#
);

const INVOICE: &str = stripe_event!(
    r#"
      "id": $in_$,
      "object": "invoice",
      "amount_paid": $cents$,
      "currency": "eur",
      "customer": $cus_$,
      "customer_email": $email$,
      "customer_name": $customer$,
      "status": "paid""#
);

const REFUND: &str = stripe_event!(
    r#"
      "id": $ch_$,
      "object": "charge",
      "amount": $cents$,
      "amount_refunded": $cents$,
      "currency": "eur",
      "payment_intent": $pi_$,
      "refunded": true"#
);

const ISSUE: &str = r#"{
  "action":$action$,
  "issue":{"number":$number$,"title":$change$,"state":"open","labels":[{"name":"shop"}],"created_at":$time$},
  "repository":{"id":731904528,"full_name":"example/storefront","private":true},
  "sender":{"login":"example-bot","type":"Bot"}
}"#;

const PUSH: &str = r#"{
  "ref":"refs/heads/main","before":$sha$,"after":$sha$,"forced":false,
  "commits":[{"id":$sha$,"message":$change$,"timestamp":$time$,"modified":["src/checkout.ts"]}],
  "repository":{"id":731904528,"full_name":"example/storefront","private":true},
  "sender":{"login":"example-bot","type":"Bot"}
}"#;

const PULL_REQUEST: &str = r#"{
  "action":$action$,"number":$number$,
  "pull_request":{
    "number":$number$,"title":$change$,"state":"open","draft":false,"created_at":$time$,
    "head":{"ref":"checkout","sha":$sha$},"base":{"ref":"main","sha":$sha$}
  },
  "repository":{"id":731904528,"full_name":"example/storefront","private":true},
  "sender":{"login":"example-bot","type":"Bot"}
}"#;

const FORM: &str = r#"{
  "type":$type$,"timestamp":$time$,
  "data":{
    "id":$resp_$,"form":"Wholesale enquiry",
    "answers":{"company":$customer$,"email":$email$,"product":$product$,"note":"Do you ship in May? 🙂"}
  }
}"#;

const CONTACT: &str = r#"{
  "type":$type$,"timestamp":$time$,
  "data":{"id":$con_$,"company":$customer$,"email":$email$,"newsletter":true}
}"#;

const BOOKING: &str = r#"{
  "created_at":$time$,
  "data":{"booking":$big_id$,"company":$customer$,"email":$email$,"total":$total$}
}"#;
