//! Waiting for a condition, never for a fixed time.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Generous, since it only matters when something is wrong.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `attempt` until it succeeds. After [`PATIENCE`], fails with its last error.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt().await {
            Err(_) if start.elapsed() < PATIENCE => tokio::time::sleep(pause(start)).await,
            outcome => return outcome.with_context(|| format!("gave up waiting until {what}")),
        }
    }
}

/// As [`eventually`], where there is no runtime.
pub fn eventually_blocking<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < PATIENCE => std::thread::sleep(pause(start)),
            outcome => return outcome.with_context(|| format!("gave up waiting until {what}")),
        }
    }
}

fn pause(start: Instant) -> Duration {
    (start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200))
}
