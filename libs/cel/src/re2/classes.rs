//! The classes that have names.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

const POSIX: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space",
    "upper", "word", "xdigit",
];

/// `\d`, `\s` or `\w`, in either case. They are ASCII.
pub(super) fn short(letter: char) -> Option<ClassUnicode> {
    match letter.to_ascii_lowercase() {
        'd' => Some(of_ranges(&[('0', '9')])),
        's' => Some(of_ranges(&[('\t', '\n'), ('\x0c', '\r'), (' ', ' ')])),
        'w' => Some(of_ranges(&[('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')])),
        _ => None,
    }
}

pub(super) fn posix(name: &str) -> Option<ClassUnicode> {
    looked_up(&format!("[[:{}:]]", POSIX.iter().find(|known| **known == name)?))
}

/// A general category or a script.
pub(super) fn unicode(name: &str) -> Option<ClassUnicode> {
    if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || " _-".contains(letter)) {
        return None;
    }
    // Surrogates are no letters here.
    if name == "Cs" {
        return Some(ClassUnicode::empty());
    }
    looked_up(&format!(r"\p{{gc={name}}}")).or_else(|| looked_up(&format!(r"\p{{sc={name}}}")))
}

fn looked_up(class: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(class).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(literal) => {
            let only = str::from_utf8(&literal.0).ok()?.chars().next()?;
            Some(of_ranges(&[(only, only)]))
        }
        _ => None,
    }
}

pub(super) fn of_ranges(ranges: &[(char, char)]) -> ClassUnicode {
    ClassUnicode::new(ranges.iter().map(|(first, last)| ClassUnicodeRange::new(*first, *last)))
}

/// The letters between two code points, which may be surrogates.
pub(super) fn between(first: u32, last: u32) -> ClassUnicode {
    let first = char::from_u32(first).unwrap_or('\u{e000}');
    let last = char::from_u32(last).unwrap_or('\u{d7ff}');
    if first <= last { of_ranges(&[(first, last)]) } else { ClassUnicode::empty() }
}
