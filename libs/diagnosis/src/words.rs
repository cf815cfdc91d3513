//! Reading the cluster's messages, and wording ours.

use jiff::SignedDuration;

/// What stands between the first `before` and the next `after`, or the end.
pub(crate) fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(before)?;
    rest.split(after).next()
}

/// The name in `KIND "NAME" not found`.
pub(crate) fn not_found<'a>(message: &'a str, kind: &str) -> Option<&'a str> {
    let name = between(message, &format!("{kind} \""), "\"")?;
    message.contains(&format!("{kind} \"{name}\" not found")).then_some(name)
}

pub(crate) fn has_any(message: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// `45 s`, `3 min`, `5 h`, `4 days`.
pub fn roughly(duration: SignedDuration) -> String {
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

/// Whether a variable, a flag or a text may hold a password.
pub(crate) fn is_sensitive(text: &str) -> bool {
    has_any(&text.to_lowercase(), &["pass", "pwd", "secret", "token", "key", "credential", "auth", "private"])
}

/// `text` without the user and the password of each address in it.
pub(crate) fn without_logins(text: &str) -> String {
    let without = |word: &str| match word.rsplit_once('@') {
        Some((login, host)) if login.contains(':') && !host.starts_with("sha256:") => {
            let scheme = login.find("://").map_or("", |end| &login[..end + 3]);
            format!("{scheme}{host}")
        }
        _ => word.to_owned(),
    };
    text.split(' ').map(without).collect::<Vec<_>>().join(" ")
}

/// A setting's value, unless it may be a password.
pub(crate) fn shown_value(name: &str, value: &str) -> String {
    let value = without_logins(value);
    if is_sensitive(name) || is_sensitive(&value) { "(hidden)".to_owned() } else { clipped(&value, 120) }
}

/// From 0 for two texts with nothing in common, to 1 for the same.
pub(crate) fn likeness(one: &str, other: &str) -> f64 {
    1.0 - strsim::osa_distance(one, other) as f64 / one.len().max(other.len()).max(1) as f64
}

/// The one of `names` that is most like `name`, if any is much like it.
pub(crate) fn nearest<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let close = names.filter(|other| other.len().abs_diff(name.len()) <= name.len());
    let alike = close.map(|other| (likeness(name, other), other)).filter(|(likeness, _)| *likeness >= 0.5);
    alike.max_by(|one, other| one.0.total_cmp(&other.0).then(other.1.cmp(one.1))).map(|(_, name)| name)
}
