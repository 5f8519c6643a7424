use std::{collections::BTreeMap, fmt, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de};

use crate::{ParseError, Period, Secret, text_form::text_form};

/// A tool that gets deliveries. With neither `simulated` nor `url`, it gets none yet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DestinationConfig {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub simulated: bool,
    /// Its path is treated as a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<Secret>,
    /// Whether the host of `url` is treated as a secret too. It is set for one that comes from a variable.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub secret_host: bool,
    /// The `whsec_` secret that deliveries are signed with. If left out, the stored one is kept, or one is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// Whether its queue is held, using up no tries, while it is down. By default only if `retry` is patient.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaker: Option<bool>,
    /// Whether a `Retry-After` in an answer lengthens the pause. By default only if `retry` is patient.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<bool>,
    /// Whether an answer of 410 pauses it. By default only if `retry` is patient.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_on_gone: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Period>,
    /// How many tries may be in flight at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    /// Whether events with the same source `key` arrive in the order received.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ordered: bool,
    /// Sent with every try. The values are treated as secrets.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Secret>,
}

impl DestinationConfig {
    /// Whether routes make deliveries for it.
    pub fn receives(&self) -> bool {
        self.simulated || self.url.is_some()
    }

    /// Changes the schedule. Where that would take away a default of `patient`, it is written out instead.
    pub fn reschedule(&mut self, retry: Retry) {
        if self.retry == Some(Retry::Patient) && retry != Retry::Patient {
            let Policy { breaker, retry_after, pause_on_gone, timeout, .. } = self.policy();
            (self.breaker, self.retry_after) = (Some(breaker), Some(retry_after));
            (self.pause_on_gone, self.timeout) = (Some(pause_on_gone), Some(timeout));
        }
        self.retry = Some(retry);
    }

    pub fn policy(&self) -> Policy {
        let retry = self.retry.clone().unwrap_or_default();
        let is_patient = retry == Retry::Patient;
        let default_timeout = Duration::from_secs(if is_patient { 15 } else { 3 });
        Policy {
            retry,
            breaker: self.breaker.unwrap_or(is_patient),
            retry_after: self.retry_after.unwrap_or(is_patient),
            pause_on_gone: self.pause_on_gone.unwrap_or(is_patient),
            timeout: self.timeout.unwrap_or(Period(default_timeout)),
            concurrency: self.concurrency.unwrap_or(Policy::DEFAULT_CONCURRENCY),
            rate: self.rate,
            ordered: self.ordered,
        }
    }
}

/// How a destination is treated, with the defaults filled in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    pub retry: Retry,
    pub breaker: bool,
    pub retry_after: bool,
    pub pause_on_gone: bool,
    pub timeout: Period,
    pub concurrency: u32,
    pub rate: Option<Rate>,
    pub ordered: bool,
}

impl Policy {
    pub const DEFAULT_CONCURRENCY: u32 = 32;
}

/// The pauses between tries.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Retry {
    /// Six tries in about a minute.
    #[default]
    Quick,
    /// About three days. It also turns on `breaker`, `retry_after` and `pause_on_gone` by default.
    Patient,
    Pauses(Vec<Period>),
}

impl Retry {
    /// Each pause is longer or shorter at random, by up to this part of it.
    pub const JITTER: f64 = 0.2;

    const QUICK_SECONDS: [u64; 5] = [2, 4, 8, 16, 32];
    const PATIENT_SECONDS: [u64; 13] =
        [5, 15, 60, 300, 900, 1800, 3600, 7200, 14_400, 28_800, 43_200, 72_000, 86_400];

    /// How many tries a delivery gets, and gets again from a resend.
    pub fn tries(&self) -> u32 {
        let pauses = match self {
            Self::Quick => Self::QUICK_SECONDS.len(),
            Self::Patient => Self::PATIENT_SECONDS.len(),
            Self::Pauses(pauses) => pauses.len(),
        };
        pauses as u32 + 1
    }

    /// The pause, before jitter, once `used` tries have failed. `None` when no try is left.
    pub fn pause_after(&self, used: u32) -> Option<Duration> {
        let position = used.saturating_sub(1) as usize;
        match self {
            Self::Quick => Self::QUICK_SECONDS.get(position).copied().map(Duration::from_secs),
            Self::Patient => Self::PATIENT_SECONDS.get(position).copied().map(Duration::from_secs),
            Self::Pauses(pauses) => pauses.get(position).map(|pause| pause.0),
        }
    }
}

impl fmt::Display for Retry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Quick => f.write_str("quick"),
            Self::Patient => f.write_str("patient"),
            Self::Pauses(pauses) => {
                write!(f, "[{}]", pauses.iter().map(Period::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

impl FromStr for Retry {
    type Err = ParseError;

    /// As it is displayed, with or without the brackets.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim() {
            "quick" => Ok(Self::Quick),
            "patient" => Ok(Self::Patient),
            list => (list.trim_matches(['[', ']']).split(',').map(str::parse).collect::<Result<_, _>>())
                .map(Self::Pauses)
                .map_err(|_| ParseError::expected(text, "patient, quick, or pauses such as 1s,5m")),
        }
    }
}

impl Serialize for Retry {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Pauses(pauses) => pauses.serialize(serializer),
            named => serializer.collect_str(named),
        }
    }
}

impl<'de> Deserialize<'de> for Retry {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrList;
        impl<'de> de::Visitor<'de> for NameOrList {
            type Value = Retry;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(r#""quick", "patient", or pauses such as ["1s", "5m"]"#)
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Retry, E> {
                match name.trim() {
                    "quick" => Ok(Retry::Quick),
                    "patient" => Ok(Retry::Patient),
                    _ => Err(E::invalid_value(de::Unexpected::Str(name), &self)),
                }
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Retry, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Retry::Pauses)
            }
        }
        deserializer.deserialize_any(NameOrList)
    }
}

impl JsonSchema for Retry {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Retry".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let pauses = generator.subschema_for::<Vec<Period>>();
        schemars::json_schema!({ "oneOf": [{ "enum": ["quick", "patient"] }, pauses] })
    }
}

/// At most `count` tries start in any window of length `per`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    pub count: u32,
    pub per: Period,
}

impl FromStr for Rate {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let (count, per) = text.split_once('/')?;
            let per: Period = per.parse().or_else(|_| format!("1{}", per.trim()).parse()).ok()?;
            let count = count.trim().parse().ok()?;
            (count > 0 && (1..=86_400).contains(&per.0.as_secs())).then_some(Self { count, per })
        };
        parse()
            .ok_or_else(|| ParseError::expected(text, "a rate such as 50/s, 600/m or 100/10s, over 1s to 1d"))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let per = self.per.to_string();
        write!(f, "{}/{}", self.count, per.strip_prefix('1').filter(|unit| unit.len() == 1).unwrap_or(&per))
    }
}

text_form!(Rate, "50/s");
