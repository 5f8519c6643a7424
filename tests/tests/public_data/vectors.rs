use std::{collections::BTreeMap, fs};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Method;
use serde::Deserialize;
use serde_json::json;
use switchboard_shared::{
    Timestamp,
    config::SourceConfig,
    model::RefusalReason,
    signature::{Key, Scheme},
};
use switchboard_tests::*;

#[derive(Deserialize)]
struct Vectors {
    published: Vec<Case>,
    derived: Vec<Case>,
    raw_hmac_sha256: Vec<Digest>,
}

#[derive(Deserialize)]
struct Digest {
    key: String,
    message: String,
    hex: String,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    scheme: String,
    secret: String,
    headers: BTreeMap<String, String>,
    #[serde(flatten)]
    body: Body,
    /// The clock, for the schemes that sign a time.
    now: Option<i64>,
    expected: Verdict,
}

#[derive(Deserialize)]
enum Body {
    #[serde(rename = "body")]
    Text(String),
    #[serde(rename = "body_base64")]
    Base64(String),
    #[serde(rename = "body_repeat")]
    Repeated { text: String, times: usize },
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Valid,
    Invalid,
}

impl Vectors {
    fn read() -> Self {
        let vectors: Self =
            serde_json::from_slice(&fs::read(crate::folder().join("vectors.json")).unwrap()).unwrap();
        assert!(
            !vectors.published.is_empty()
                && !vectors.derived.is_empty()
                && !vectors.raw_hmac_sha256.is_empty()
        );
        vectors
    }

    fn cases(&self) -> impl Iterator<Item = &Case> {
        self.published.iter().chain(&self.derived)
    }
}

impl Case {
    fn scheme(&self) -> Scheme {
        self.scheme.trim_end_matches("_webhooks").parse().unwrap()
    }

    fn body(&self) -> Vec<u8> {
        match &self.body {
            Body::Text(text) => text.clone().into(),
            Body::Base64(encoded) => STANDARD.decode(encoded).unwrap(),
            Body::Repeated { text, times } => text.repeat(*times).into(),
        }
    }
}

#[test]
#[ignore = "needs SWITCHBOARD_PUBLIC_DATA"]
fn every_case_gets_its_verdict() {
    let vectors = Vectors::read();
    for case in vectors.cases() {
        let keys = [Key::new(case.scheme(), &case.secret).unwrap()];
        let claim = SourceConfig::new(case.scheme()).signing().claim(&case.headers.iter().collect());
        let now = Timestamp::from_seconds(case.now.unwrap_or(0));
        let verdict = claim.and_then(|claim| claim.verify(&keys, &case.body(), now));
        assert_eq!(verdict.is_ok(), case.expected == Verdict::Valid, "{}: {verdict:?}", case.name);
    }
    for Digest { key, message, hex } in &vectors.raw_hmac_sha256 {
        assert_eq!(hex::encode(Key::new(Scheme::Hmac, key).unwrap().digest("", message.as_bytes())), *hex);
    }
}

on_every_host!(
    #[ignore = "needs SWITCHBOARD_PUBLIC_DATA"]
    every_case_is_judged_by_a_server
);

/// A server has its own clock, so it must find a case that signs a time right but old.
async fn every_case_is_judged_by_a_server(host: Host) {
    let vectors = Vectors::read();
    let setup = vectors.cases().fold(Setup::default(), |setup, case| {
        setup.source(&case.name, json!({ "scheme": case.scheme(), "secret": case.secret }))
    });
    let server = Server::with(host, &setup).await;
    for case in vectors.cases() {
        let request = server.request(Method::POST, &format!("/hooks/{}", case.name)).body(case.body());
        let request = case.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let status = Answer::to(request).await.unwrap().status;
        let reason = server.refusals(&case.name).await.first().map(|refusal| refusal.reason);
        let right = match (&case.expected, case.now) {
            (Verdict::Valid, None) => {
                matches!((status, reason), (200, None) | (400, Some(RefusalReason::NoId)))
            }
            (Verdict::Valid, Some(_)) => (status, reason) == (401, Some(RefusalReason::OldSignature)),
            (Verdict::Invalid, _) => status == 401 && reason.is_some(),
        };
        assert!(right, "{} got {status} and {reason:?}", case.name);
    }
}
