//! The table.

use std::{fmt, time::Duration};

use switchboard::number;

use crate::bench::Host;

#[derive(Clone, Copy)]
pub enum Figure {
    PerSecond(f64),
    Time(Duration),
    Bytes(f64),
}

impl Figure {
    pub const fn millis(millis: u64) -> Self {
        Self::Time(Duration::from_millis(millis))
    }

    fn value(self) -> f64 {
        match self {
            Self::PerSecond(value) | Self::Bytes(value) => value,
            Self::Time(time) => time.as_secs_f64(),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self, self.value()) {
            (Self::PerSecond(_), rate @ ..100.0) => write!(f, "{rate:.1}/s"),
            (Self::PerSecond(_), rate) => write!(f, "{}/s", number(rate.round() as u64)),
            (Self::Time(_), seconds @ ..0.1) => write!(f, "{:.1} ms", seconds * 1e3),
            (Self::Time(_), seconds) => write!(f, "{} ms", number((seconds * 1e3).round() as u64)),
            (Self::Bytes(_), bytes @ ..1e6) => write!(f, "{} B", number(bytes.round() as u64)),
            (Self::Bytes(_), bytes) => write!(f, "{:.1} MB", bytes / 1e6),
        }
    }
}

pub struct Row {
    measure: String,
    figure: Figure,
    /// What the figure is compared with, in words.
    comparison: Vec<String>,
    /// The figure as a multiple of its baseline.
    ratio: Option<f64>,
    is_met: Option<bool>,
}

impl Row {
    pub fn new(measure: impl Into<String>, figure: Figure) -> Self {
        Self { measure: measure.into(), figure, comparison: Vec::new(), ratio: None, is_met: None }
    }

    pub fn beside(mut self, name: &str, baseline: Figure) -> Self {
        let ratio = self.figure.value() / baseline.value();
        self.comparison.push(format!("{ratio:.2}× {name} ({baseline})"));
        Self { ratio: Some(ratio), ..self }
    }

    /// A target for the ratio to the baseline.
    pub fn at_least(self, least: f64) -> Self {
        let is_met = self.ratio.is_some_and(|ratio| ratio >= least);
        self.target(format!("at least {least}×"), is_met)
    }

    /// A target for the ratio to the baseline.
    pub fn at_most(self, most: f64) -> Self {
        let is_met = self.ratio.is_some_and(|ratio| ratio <= most);
        self.target(format!("at most {most}×"), is_met)
    }

    pub fn under(self, limit: Figure) -> Self {
        let is_met = self.figure.value() < limit.value();
        self.target(format!("under {limit}"), is_met)
    }

    /// Keeps the target in view, for a figure that cannot show whether it is met.
    pub fn without_verdict(self) -> Self {
        Self { is_met: None, ..self }
    }

    fn target(mut self, target: String, is_met: bool) -> Self {
        self.comparison.push(format!("target {target}"));
        Self { is_met: Some(is_met), ..self }
    }
}

#[derive(Default)]
pub struct Table(Vec<(Host, Row)>);

impl Table {
    pub fn add(&mut self, host: Host, rows: Vec<Row>) {
        self.0.extend(rows.into_iter().map(|row| (host, row)));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.0.is_empty() {
            writeln!(f, "| Host | Measure | Figure | Baseline or target | Met |\n|---|---|---:|---|---|")?;
        }
        for (host, Row { measure, figure, comparison, is_met, .. }) in &self.0 {
            let verdict = is_met.map_or("", |is_met| if is_met { "yes" } else { "**no**" });
            writeln!(f, "| {host} | {measure} | {figure} | {} | {verdict} |", comparison.join("; "))?;
        }
        Ok(())
    }
}
