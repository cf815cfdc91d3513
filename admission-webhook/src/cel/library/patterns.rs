//! Regular expressions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use regex::{Regex, RegexBuilder};

use super::signature::{Signature, function, method};
use super::strings::at_most;
use crate::cel::{Error, Meter, Result, Val, error};

pub(super) const DECLARED: &[Signature] = &[
    function("matches", 2),
    method("matches", 1),
    method("find", 1),
    method("findAll", 1),
    method("findAll", 2),
];

const MAX_COMPILED_BYTES: usize = 1 << 20;
const MAX_REMEMBERED: usize = 32;
/// Charged whether or not the pattern is remembered, so that a verdict never depends on earlier requests.
const STEPS_TO_COMPILE: usize = 500;

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], meter: &Meter) -> Result<Val<'a>> {
    let [Val::Str(text), pattern, limit @ ..] = arguments else { return Err(Error::NoOverload) };
    let computed;
    let pattern = match pattern {
        Val::Pattern(pattern) => *pattern,
        _ => {
            meter.charge(STEPS_TO_COMPILE + pattern.as_str()?.len())?;
            computed = remembered(pattern.as_str()?)?;
            &*computed
        }
    };
    meter.charge_bytes(text.len().saturating_mul(1 + pattern.as_str().len() / 8))?;
    Ok(match name {
        "matches" => pattern.is_match(text).into(),
        "find" => Val::text(pattern.find(text).map_or("", |found| found.as_str())),
        _ => {
            // Each search may read to the end of the text.
            let keep =
                |found: regex::Match| meter.charge(2 + text.len() / 256).map(|()| Val::text(found.as_str()));
            Val::list(pattern.find_iter(text).take(at_most(limit)?).map(keep).collect::<Result<Vec<_>>>()?)
        }
    })
}

/// Patterns from params are few, and come again with every request.
fn remembered(pattern: &str) -> Result<Arc<Regex>> {
    static RECENT: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());
    let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = recent().get(pattern) {
        return Ok(known.clone());
    }
    let compiled = Arc::new(compile_pattern(pattern).map_err(error)?);
    let mut recent = recent();
    if recent.len() >= MAX_REMEMBERED {
        recent.pop_first();
    }
    recent.insert(pattern.to_owned(), compiled.clone());
    Ok(compiled)
}

/// Reads `pattern` as RE2 does: its short classes are ASCII, classes neither nest nor intersect, and
/// a brace that starts no count is a brace.
pub(crate) fn compile_pattern(pattern: &str) -> anyhow::Result<Regex> {
    let mut ours = String::new();
    let mut letters = pattern.chars().peekable();
    let mut in_class = false;
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => match letters.next() {
                Some('d') => ours += "[0-9]",
                Some('D') => ours += "[^0-9]",
                Some('w') => ours += "[0-9A-Za-z_]",
                Some('W') => ours += "[^0-9A-Za-z_]",
                Some('s') => ours += r"[\t\n\f\r ]",
                Some('S') => ours += r"[^\t\n\f\r ]",
                Some(edge @ ('b' | 'B')) => ours += &format!(r"(?-u:\{edge})"),
                Some('Q') => {
                    while let Some(quoted) =
                        letters.next().filter(|next| *next != '\\' || letters.next_if_eq(&'E').is_none())
                    {
                        ours += &regex::escape(&quoted.to_string());
                    }
                }
                Some(named @ ('p' | 'P' | 'x')) => {
                    ours.extend(['\\', named].into_iter().chain(letters.next_if_eq(&'{')));
                }
                Some(plain @ ('<' | '>')) => ours.push(plain),
                other => ours.extend(['\\'].into_iter().chain(other)),
            },
            '[' if !in_class => {
                in_class = true;
                ours.extend(
                    [Some('['), letters.next_if_eq(&'^'), letters.next_if_eq(&']')].into_iter().flatten(),
                );
            }
            '[' if letters.peek() == Some(&':') => {
                ours.extend(
                    ['['].into_iter().chain(letters.by_ref().take_while(|next| *next != ']')).chain([']']),
                );
            }
            '{' if !letters.peek().is_some_and(char::is_ascii_digit) => ours += r"\{",
            '[' | '&' | '~' if in_class => ours.extend(['\\', letter]),
            _ => {
                in_class &= letter != ']';
                ours.push(letter);
            }
        }
    }
    let built = RegexBuilder::new(&ours)
        .size_limit(MAX_COMPILED_BYTES)
        .dfa_size_limit(MAX_COMPILED_BYTES / 4)
        .build();
    built.map_err(|cause| {
        let cause = cause.to_string();
        anyhow::anyhow!(
            "invalid regular expression {pattern:?}: {}",
            cause.lines().last().unwrap_or_default()
        )
    })
}
