//! Durations, as flags and settings spell them.

use std::time::Duration;

/// Reads a flag such as `15s` or `1m30s`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration =
        text.parse::<jiff::SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    duration.filter(|duration| !duration.is_zero() && duration.as_secs() <= 24 * 3600).ok_or_else(|| {
        "expected a duration such as 500ms, 15s or 1m30s, above zero and at most 24h".to_owned()
    })
}
