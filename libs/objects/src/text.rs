//! Text from outside: decoding it, and printing it safely.

use std::borrow::Cow;
use std::fmt::{self, Write};

use serde::{Deserializer, de};

/// Reads a JSON string through `parse`, without copying it.
pub fn deserialize_text<'de, D, T, E>(deserializer: D, parse: fn(&str) -> Result<T, E>) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    E: fmt::Display,
{
    struct Visitor<T, E>(fn(&str) -> Result<T, E>);

    impl<T, E: fmt::Display> de::Visitor<'_> for Visitor<T, E> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<Error: de::Error>(self, text: &str) -> Result<T, Error> {
            (self.0)(text).map_err(Error::custom)
        }
    }

    deserializer.deserialize_str(Visitor(parse))
}

/// `text` with `\uXXXX` in place of each character that could steer a terminal or reorder a line. Line feeds stay.
///
/// JSON that serde wrote means the same afterwards.
pub fn printable(text: &str) -> String {
    let mut printed = String::with_capacity(text.len());
    for letter in text.chars() {
        let reorders = matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || letter.is_control() && letter != '\n' {
            _ = write!(printed, "\\u{:04x}", u32::from(letter));
        } else {
            printed.push(letter);
        }
    }
    printed
}

/// `text` as one line that is safe for a terminal: as [`printable`], with a space for each line feed and tab.
pub fn one_line(text: &str) -> String {
    printable(&text.replace(['\n', '\t'], " "))
}

/// The text of a file. As in kubectl, a byte order mark names the encoding, and a byte that fits no character
/// becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `limit` of `items`, and how many more there are.
pub fn some_of(items: &[impl AsRef<str>], limit: usize) -> String {
    let shown: Vec<_> = items.iter().take(limit).map(AsRef::as_ref).collect();
    let more = items.len() - shown.len();
    if more == 0 { shown.join(", ") } else { format!("{} and {more} more", shown.join(", ")) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn nothing_steers_the_terminal_and_json_keeps_its_meaning() {
        let name = "é\\\u{202e}\u{9b}\x7f\x1b\r\n";
        assert_eq!(printable(name), "é\\\\u202e\\u009b\\u007f\\u001b\\u000d\n");
        let object = json!({name: [name]});
        let printed = printable(&format!("{object:#}"));
        assert!(!printed.contains(['\u{202e}', '\u{9b}']));
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), object);
    }
}
