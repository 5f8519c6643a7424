//! Times, sizes and counts, as people read them.

use std::time::Duration;

use bytesize::ByteSize;
use chrono::Local;
use switchboard_shared::Timestamp;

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
    fn nouns_follow_their_counts() {
        assert_eq!(count(1, "delivery"), "1 delivery");
        assert_eq!(count(5000, "failed delivery"), "5,000 failed deliveries");
        assert_eq!(count(0, "event"), "0 events");
    }
}
