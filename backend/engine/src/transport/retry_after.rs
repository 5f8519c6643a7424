//! Reading a `Retry-After` header: seconds, or any of the three date forms of RFC 9110.

use std::time::Duration;

use chrono::{DateTime, NaiveDateTime};
use switchboard_shared::Timestamp;

const LONGEST: Duration = Duration::from_secs(6 * 3600);
/// IMF-fixdate, RFC 850 and asctime, each without its weekday.
const DATE_FORMATS: [&str; 3] = ["%d %b %Y %T GMT", "%d-%b-%y %T GMT", "%b %e %T %Y"];

/// The pause that the header asks for. Of a repeated header, which the edge joins with commas, the first counts.
pub fn parse(header: &str, now: Timestamp) -> Option<Duration> {
    let header = header.trim();
    Some(seconds(header).or_else(|| Some(date(header)?.since(now)))?.min(LONGEST))
}

fn seconds(header: &str) -> Option<Duration> {
    let seconds: f64 = header.split(',').next()?.trim().parse().ok()?;
    (seconds >= 0.0).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

fn date(header: &str) -> Option<Timestamp> {
    // The weekday is skipped, so that a wrong one does not void the date.
    let date = header.trim_start_matches(char::is_alphabetic).trim_start_matches([',', ' ']);
    let in_utc = |format| Some(NaiveDateTime::parse_and_remainder(date, format).ok()?.0.and_utc());
    let with_offset = DateTime::parse_from_rfc2822(header).or_else(|_| DateTime::parse_from_rfc3339(header));
    let time =
        with_offset.ok().map(|time| time.to_utc()).or_else(|| DATE_FORMATS.into_iter().find_map(in_utc))?;
    Some(Timestamp::from_millis(time.timestamp_millis()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 1994-11-06 08:47:37 UTC.
    const NOW: Timestamp = Timestamp::from_seconds(784_111_657);

    #[test]
    fn every_way_to_ask_for_two_minutes_is_understood() {
        for header in [
            "120",
            "120.0",
            " 120\t",
            "+0120",
            "1.2e2",
            "120, 60",
            "Sun, 06 Nov 1994 08:49:37 GMT",
            " Sun,  6 Nov 1994  08:49:37 GMT ",
            "Mon, 06 Nov 1994 08:49:37 GMT",
            "Sun, 06 Nov 1994 09:49:37 +0100",
            "Sun, 06 Nov 1994 08:49:37 GMT, Sun, 06 Nov 1994 08:48:37 GMT",
            "Sunday, 06-Nov-94 08:49:37 GMT",
            "Sun Nov  6 08:49:37 1994",
            "1994-11-06T08:49:37Z",
        ] {
            assert_eq!(parse(header, NOW), Some(Duration::from_secs(120)), "{header:?}");
        }
    }

    #[test]
    fn a_pause_is_bounded_and_nonsense_asks_for_none() {
        for header in ["99999999999999999999999", &"9".repeat(400), "Fri, 31 Dec 9999 23:59:59 GMT"] {
            assert_eq!(parse(header, NOW), Some(LONGEST), "{header:?}");
        }
        assert_eq!(parse("0.5", NOW), Some(Duration::from_millis(500)));
        assert_eq!(parse("Sat, 05 Nov 1994 08:49:37 GMT", NOW), Some(Duration::ZERO));
        assert_eq!(["", "soon", "-5", "NaN"].map(|header| parse(header, NOW)), [None; 4]);
    }
}
