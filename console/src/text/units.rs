//! Times, sizes and counts, as people read and type them.

use std::time::Duration;

use bytesize::ByteSize;
use chrono::{Local, NaiveDate, NaiveDateTime, NaiveTime};
use switchboard_shared::{Period, Timestamp};

/// The time on this machine's clock.
pub fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}

/// One unit, for a narrow column: `9s`, `2m`, `3h`, `4d`.
pub fn age(length: Duration) -> String {
    match length.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// `12 ms`, `5.2 s`, `2 m 05 s`, `3 h 20 m`, `2 d 4 h`.
pub fn duration(length: Duration) -> String {
    match length.as_secs() {
        0 => format!("{} ms", length.as_millis()),
        seconds @ ..60 => format!("{seconds}.{} s", length.subsec_millis() / 100),
        seconds @ ..3600 => format!("{} m {:02} s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{} h {:02} m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} d {} h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn millis(millis: u32) -> String {
    duration(Duration::from_millis(millis.into()))
}

/// `2m ago`, or `never`.
pub fn ago(time: Option<Timestamp>, now: Timestamp) -> String {
    time.map_or_else(|| "never".to_owned(), |time| format!("{} ago", age(now.since(time))))
}

/// `14:02:11`, in this machine's time zone.
pub fn time_of_day(time: Timestamp) -> String {
    time.to_utc().with_timezone(&Local).format("%H:%M:%S").to_string()
}

/// `2027-01-02 14:02:11`, in this machine's time zone.
pub fn date_and_time(time: Timestamp) -> String {
    time.to_utc().with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string()
}

/// RFC 3339, a date or time in this machine's time zone, or how long before `now`.
pub fn parse_time(typed: &str, now: Timestamp) -> Option<Timestamp> {
    let typed = typed.trim();
    let ago = || Some(now - typed.trim_end_matches("ago").parse::<Period>().ok()?.0);
    typed.parse().ok().or_else(|| local_time(typed)).or_else(ago)
}

fn local_time(typed: &str) -> Option<Timestamp> {
    let typed = typed.replace('T', " ");
    let with_time = |format| NaiveDateTime::parse_from_str(&typed, format).ok();
    let time = with_time("%Y-%m-%d %H:%M:%S")
        .or_else(|| with_time("%Y-%m-%d %H:%M"))
        .or_else(|| Some(typed.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN)))?;
    Some(Timestamp::from_millis(time.and_local_timezone(Local).earliest()?.timestamp_millis()))
}

/// `512 B`, `1.5 kB`, `26.2 MB`.
pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// `1,234,567`.
pub fn number(value: u64) -> String {
    indicatif::HumanCount(value).to_string()
}

/// `1 event`, `2 failed deliveries`, `0 tries`.
pub fn count(value: u64, noun: &str) -> String {
    match (value, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{} {stem}ries", number(value)),
        (_, None) => format!("{} {noun}s", number(value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_change_at_their_bounds() {
        let shown = [999, 1000, 59_999, 125_000, 12_000_000, 187_200_000]
            .map(|length| millis(length).replace(' ', ""));
        assert_eq!(shown, ["999ms", "1.0s", "59.9s", "2m05s", "3h20m", "2d4h"]);
        assert_eq!([59, 60, 172_799, 172_800].map(Duration::from_secs).map(age), ["59s", "1m", "47h", "2d"]);
    }

    #[test]
    fn times_are_read_as_they_are_shown() {
        let read = |typed| parse_time(typed, Timestamp::from_seconds(10_000));
        let shown = |typed| date_and_time(read(typed).unwrap());
        assert_eq!(shown("2027-01-02 14:02:11"), "2027-01-02 14:02:11");
        assert_eq!(shown("2027-01-02T14:02"), "2027-01-02 14:02:00");
        assert_eq!(shown("2027-01-02"), "2027-01-02 00:00:00");
        assert_eq!(read("1970-01-01T01:00:01+01:00"), Some(Timestamp::from_seconds(1)));
        assert_eq!(read("2h ago"), Some(Timestamp::from_seconds(2800)));
        assert_eq!(read("01/02/2027"), None);
    }

    #[test]
    fn nouns_follow_their_counts() {
        assert_eq!(count(1, "delivery"), "1 delivery");
        assert_eq!(count(5000, "failed delivery"), "5,000 failed deliveries");
        assert_eq!(count(0, "event"), "0 events");
    }
}
