use std::time::Duration;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use switchboard_shared::{
    Cursor, DeliveryId, EventId, Headers, HubNumber, Name, Period, Serial, Timestamp,
    api::{Call, Endpoint, ListEvents},
    config::Rate,
    model::EventFilter,
    signature::{Flaw, Key, Signing, standard_secret},
};

fn any_time() -> impl Strategy<Value = Timestamp> {
    (1_700_000_000_000..3_900_000_000_000_i64).prop_map(Timestamp::from_millis)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_signature_holds_for_its_own_body_and_key_alone(
        signing in select(Signing::FIXED.to_vec()),
        secrets: [[u8; 32]; 2],
        body: Vec<u8>,
        id in "[!-~]{1,40}",
        now in any_time(),
    ) {
        let [key, other] = secrets.map(|secret| Key::new(signing.scheme(), standard_secret(secret).expose()).unwrap());
        let mut headers = Headers::default();
        signing.sign(&mut headers, std::slice::from_ref(&key), &id, now, &body);
        let (claim, keys) = (signing.claim(&headers).unwrap(), [other, key]);
        prop_assert_eq!(claim.verify(&keys, &body, now), Ok(1));
        prop_assert_eq!(claim.verify(&keys[..1], &body, now), Err(Flaw::Mismatch));
        prop_assert_eq!(claim.verify(&keys, &[&body[..], b" "].concat(), now), Err(Flaw::Mismatch));
    }

    #[test]
    fn a_signed_time_holds_for_five_minutes_either_way(
        signing in select(vec![Signing::Stripe, Signing::Standard]),
        now in any_time(),
    ) {
        let keys = [Key::new(signing.scheme(), standard_secret([1; 32]).expose()).unwrap()];
        let mut headers = Headers::default();
        signing.sign(&mut headers, &keys, "id", now, b"body");
        let claim = signing.claim(&headers).unwrap();
        for (seconds, holds) in [(-301, false), (-300, true), (300, true), (301, false)] {
            let verdict = claim.verify(&keys, b"body", Timestamp::from_seconds(now.seconds() + seconds));
            prop_assert_eq!(verdict.is_ok(), holds, "{:?} after {} s", verdict, seconds);
        }
    }

    #[test]
    fn serials_rise_and_keep_their_hub_whatever_the_clock_does(times in prop::collection::vec(any_time(), 1..50), hub in 0..32_u8) {
        let mut last = Serial::MIN;
        for now in times {
            let next = last.next(now, HubNumber(hub));
            prop_assert!(next > last && next.time() >= now && next.hub() == HubNumber(hub));
            last = next;
        }
    }

    #[test]
    fn values_survive_their_text(serial in 0..1_i64 << 53, number: u32, millis in 1..1_u64 << 40, time in any_time()) {
        let id = DeliveryId { event: EventId(Serial::new(serial)), number };
        prop_assert_eq!(id.to_string().parse(), Ok(id));
        prop_assert_eq!(id.event.to_string().parse(), Ok(id.event));
        prop_assert_eq!(time.to_string().parse(), Ok(time));
        let period = Period(Duration::from_millis(millis));
        prop_assert_eq!(period.to_string().parse(), Ok(period));
    }

    #[test]
    fn what_parses_at_all_parses_the_same_once_printed(text in "(dl_|body\\.|headers\\.|[0-9]{1,12}/)?[0-9a-fsm_./ -]{0,16}|\\PC{0,8}") {
        fn check<T: std::str::FromStr + ToString + PartialEq>(text: &str) -> bool {
            text.parse::<T>().ok().is_none_or(|value| value.to_string().parse().ok() == Some(value))
        }
        prop_assert!(check::<Cursor>(&text) && check::<DeliveryId>(&text) && check::<Name>(&text));
        prop_assert!(check::<Rate>(&text) && check::<Period>(&text));
    }

    #[test]
    fn no_value_can_start_another_header(value: String) {
        let headers = Headers::from_iter([("a", format!("{value}\r\nb: {value}").as_str()), ("c", "d")]);
        prop_assert_eq!(headers.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["a", "c"]);
    }

    #[test]
    fn a_filter_survives_its_query(text: String, since in any_time()) {
        let filter = EventFilter { text: Some(text), since: Some(since), ..Default::default() };
        let encoded = ListEvents { filter: filter.clone(), limit: Some(3), ..Default::default() }.encode().unwrap();
        let Ok(Call::ListEvents(parsed)) = Call::parse(&encoded.method, &encoded.target, &encoded.body) else { panic!() };
        prop_assert_eq!((parsed.filter, parsed.limit), (filter, Some(3)));
    }
}

#[test]
fn a_mistyped_filter_is_refused_and_never_widened() {
    let in_query = Call::parse(&http::Method::GET, "/api/v1/deliveries?destinaton=erp", b"");
    let in_body = br#"{"task":{"action":"cancel","filter":{"destinaton":"erp"}}}"#;
    for parsed in [in_query, Call::parse(&http::Method::POST, "/api/v1/jobs", in_body)] {
        assert!(parsed.unwrap_err().message.contains("destinaton"));
    }
}
