//! Waiting on conditions, so that a loaded machine makes a test slower and not wrong.

use std::time::{Duration, Instant};

use xtask::process::PATIENCE;

/// Asks until there is an answer. `what` completes the sentence "gave up waiting until".
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        let pause = (start.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_millis(250));
        tokio::time::sleep(pause).await;
    }
}

pub async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    eventually(what, async || check().await.then_some(())).await;
}
