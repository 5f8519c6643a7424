use std::{cmp::Ordering, time::Instant};

/// By nearest rank.
pub fn percentile<T: Copy + Default + PartialOrd>(values: impl IntoIterator<Item = T>, percent: usize) -> T {
    let mut values = Vec::from_iter(values);
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    values.get((values.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
}

/// Arrivals a second, from `began` to the last of them.
pub fn rate(began: Instant, arrivals: &[Instant]) -> f64 {
    arrivals.iter().max().map_or(0.0, |last| arrivals.len() as f64 / (*last - began).as_secs_f64())
}
