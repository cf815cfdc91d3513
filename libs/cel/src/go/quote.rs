//! `%q`.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        let code = u32::from(letter);
        match short_escape(letter) {
            Some(escape) => quoted += escape,
            None if is_printable(letter) => quoted.push(letter),
            None if letter.is_ascii() => quoted += &format!("\\x{code:02x}"),
            None if code <= 0xffff => quoted += &format!("\\u{code:04x}"),
            None => quoted += &format!("\\U{code:08x}"),
        }
    }
    quoted + "\""
}

pub(crate) fn short_escape(letter: char) -> Option<&'static str> {
    Some(match letter {
        '\x07' => "\\a",
        '\x08' => "\\b",
        '\x0c' => "\\f",
        '\n' => "\\n",
        '\r' => "\\r",
        '\t' => "\\t",
        '\x0b' => "\\v",
        '\\' => "\\\\",
        '"' => "\\\"",
        _ => return None,
    })
}

fn is_printable(letter: char) -> bool {
    static INVISIBLE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[\pC\pZ]").ok());
    if letter.is_ascii() {
        return !letter.is_ascii_control();
    }
    INVISIBLE.as_ref().is_some_and(|invisible| !invisible.is_match(&*letter.encode_utf8(&mut [0; 4])))
}
