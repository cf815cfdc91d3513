//! Reading the cluster's messages, and wording ours.

use jiff::SignedDuration;

/// What stands between the first `before` and the next `after`, or the end.
pub(super) fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(before)?;
    rest.split(after).next()
}

/// The name in `KIND "NAME" not found`.
pub(super) fn not_found<'a>(message: &'a str, kind: &str) -> Option<&'a str> {
    let name = between(message, &format!("{kind} \""), "\"")?;
    message.contains(&format!("{kind} \"{name}\" not found")).then_some(name)
}

pub(super) fn has_any(message: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// `45 s`, `3 min`, `5 h`, `4 days`.
pub(super) fn roughly(duration: SignedDuration) -> String {
    match duration.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub(crate) fn clipped(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
