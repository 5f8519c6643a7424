//! Times as people type them.

use chrono::{Datelike, Days, Local, NaiveDate, NaiveTime, TimeDelta, Weekday};
use switchboard_shared::{Period, Timestamp};

/// RFC 3339, how long before `now`, or a day, a time of day or both in this machine's time zone.
pub fn parse_time(typed: &str, now: Timestamp) -> Option<Timestamp> {
    let lower = typed.to_lowercase();
    let words: Vec<_> = lower.split_whitespace().collect();
    // A period is tried as typed first, because `M` is months and `m` is minutes.
    let period = || Some(now - typed.trim().trim_end_matches("ago").parse::<Period>().ok()?.0);
    typed.parse().ok().or_else(|| local_time(&words, now)).or_else(period).or_else(|| ago(&words, now))
}

fn ago(words: &[&str], now: Timestamp) -> Option<Timestamp> {
    let period = match words.strip_suffix(&["ago"]).unwrap_or(words) {
        ["now"] => return Some(now),
        ["a" | "an" | "last", unit] if unit.starts_with(char::is_alphabetic) => format!("1{unit}"),
        ["last", period @ ..] | period => period.join(" "),
    };
    Some(now - period.trim_end_matches("ago").parse::<Period>().ok()?.0)
}

fn local_time(words: &[&str], now: Timestamp) -> Option<Timestamp> {
    let today = now.to_utc().with_timezone(&Local).date_naive();
    let (date, time) = match words {
        ["last", weekday, time @ ..] => (latest(weekday.parse().ok()?, today.pred_opt()?)?, time),
        [first, time @ ..] => day(first, today).map_or((today, words), |date| (date, time)),
        [] => return None,
    };
    let local = match time.strip_prefix(&["at"]).unwrap_or(time).concat().as_str() {
        "" if time.is_empty() => date.and_time(NaiveTime::MIN),
        time => time_of_day(time).map(|time| date.and_time(time)).or_else(|| {
            let (date, time) = time.split_once('t').filter(|_| words.len() == 1)?;
            Some(date.parse::<NaiveDate>().ok()?.and_time(time_of_day(time)?))
        })?,
    };
    // A time that the start of summer time skips, which in some zones is midnight, means the hour after.
    let mut candidates = [Some(local), local.checked_add_signed(TimeDelta::hours(1))].into_iter().flatten();
    let time = candidates.find_map(|time| time.and_local_timezone(Local).earliest())?;
    Some(Timestamp::from_millis(time.timestamp_millis()))
}

fn day(word: &str, today: NaiveDate) -> Option<NaiveDate> {
    match word {
        "today" => Some(today),
        "yesterday" => today.pred_opt(),
        "tomorrow" => today.succ_opt(),
        _ => word.parse().ok().or_else(|| latest(word.parse().ok()?, today)),
    }
}

/// The latest such weekday on or before `date`.
fn latest(weekday: Weekday, date: NaiveDate) -> Option<NaiveDate> {
    date.checked_sub_days(Days::new(date.weekday().days_since(weekday).into()))
}

fn time_of_day(typed: &str) -> Option<NaiveTime> {
    let typed = match typed {
        "midnight" => "00:00".to_owned(),
        "noon" => "12:00".to_owned(),
        _ if typed.contains(':') => typed.to_owned(),
        _ => typed.replace("am", ":00am").replace("pm", ":00pm"),
    };
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M%p"];
    formats.into_iter().find_map(|format| NaiveTime::parse_from_str(&typed, format).ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::date_and_time;

    #[test]
    fn times_are_read_as_people_say_them() {
        let saturday = parse_time("2027-01-02 15:30", Timestamp::EPOCH).unwrap();
        for (typed, meant) in [
            ("2027-01-02 14:02:11", "2027-01-02 14:02:11"),
            ("2027-01-01T14:02", "2027-01-01 14:02:00"),
            ("2027-01-01", "2027-01-01 00:00:00"),
            ("Now", "2027-01-02 15:30:00"),
            ("today", "2027-01-02 00:00:00"),
            (" YESTERDAY ", "2027-01-01 00:00:00"),
            ("tomorrow", "2027-01-03 00:00:00"),
            ("yesterday 14:00", "2027-01-01 14:00:00"),
            ("Yesterday at 2 PM", "2027-01-01 14:00:00"),
            ("yesterday noon", "2027-01-01 12:00:00"),
            ("14:00", "2027-01-02 14:00:00"),
            ("9:05am", "2027-01-02 09:05:00"),
            ("midnight", "2027-01-02 00:00:00"),
            ("monday", "2026-12-28 00:00:00"),
            ("last Saturday 8:00", "2026-12-26 08:00:00"),
            ("2h", "2027-01-02 13:30:00"),
            ("2H", "2027-01-02 13:30:00"),
            ("2 hours ago", "2027-01-02 13:30:00"),
            ("1 Hour 30 Minutes AGO", "2027-01-02 14:00:00"),
            ("an hour ago", "2027-01-02 14:30:00"),
            ("last week", "2026-12-26 15:30:00"),
            ("last 2 days", "2026-12-31 15:30:00"),
        ] {
            assert_eq!(parse_time(typed, saturday).map(date_and_time).as_deref(), Some(meant), "{typed}");
        }
        assert_eq!(parse_time("1970-01-01T01:00:01+01:00", saturday), Some(Timestamp::from_seconds(1)));
        for typed in ["", "ago", "at", "last", "01/02/2027", "25:00", "yesterday 14", "today orders"] {
            assert_eq!(parse_time(typed, saturday), None, "{typed}");
        }
    }
}
