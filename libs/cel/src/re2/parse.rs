//! Reads a pattern. `regex-syntax` reads some of RE2's differently, such as `[a-z--]`, `\101` and `a{`.

use regex_syntax::hir::{ClassUnicode, Look};

use super::{Piece, classes};
use crate::error::error;
use crate::go::digits;
use crate::{Error, Meter, Result};

const MAX_REPEAT: u32 = 1000;
const MAX_NESTING: usize = 1000;
/// Folding a class, or looking one up, visits some thousands of letters.
const STEPS_A_CLASS: usize = 1_000;

pub(super) fn parse(source: &str, meter: &Meter) -> Result<Piece> {
    meter.charge_values(2 * source.len())?;
    let mut parser = Parser { source, rest: source, flags: Flags::default(), depth: 0, meter };
    let piece = parser.choice()?;
    if parser.rest.is_empty() { Ok(piece) } else { Err(parser.fault("unexpected )")) }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    multi_line: bool,
    dot_takes_newline: bool,
    ungreedy: bool,
}

struct Parser<'a> {
    source: &'a str,
    rest: &'a str,
    flags: Flags,
    depth: usize,
    meter: &'a Meter,
}

impl<'a> Parser<'a> {
    fn fault(&self, cause: &str) -> Error {
        error(format!("error parsing regexp: {cause}: `{:.200}`", self.source))
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    /// What comes before `end`, which is taken too.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }

    fn choice(&mut self) -> Result<Piece> {
        let mut choices = vec![self.sequence()?];
        while self.eat("|") {
            choices.push(self.sequence()?);
        }
        Ok(Piece::Choice(choices))
    }

    fn sequence(&mut self) -> Result<Piece> {
        let mut pieces = Vec::new();
        let mut was_repeat = false;
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let counts = self.counts()?;
            match counts {
                Some(_) if was_repeat => return Err(self.fault("invalid nested repetition operator")),
                Some((min, max)) => {
                    let piece =
                        pieces.pop().ok_or_else(|| self.fault("missing argument to repetition operator"))?;
                    let greedy = self.eat("?") == self.flags.ungreedy;
                    let repeat = Piece::Repeat { piece: Box::new(piece), min, max, greedy };
                    if !repeats_within(&repeat, MAX_REPEAT, MAX_NESTING * 3) {
                        return Err(self.fault("invalid repeat count"));
                    }
                    pieces.push(repeat);
                }
                None => self.atom(&mut pieces)?,
            }
            was_repeat = counts.is_some();
        }
        Ok(Piece::Sequence(pieces))
    }

    /// Takes a repetition operator. A brace that starts none is a brace.
    fn counts(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        for (operator, counts) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(operator) {
                return Ok(Some(counts));
            }
        }
        let Some((min, rest)) = self.rest.strip_prefix('{').and_then(count) else { return Ok(None) };
        let (max, rest) = match rest.strip_prefix(',') {
            Some(rest) => count(rest).map_or((None, rest), |(max, rest)| (Some(max), rest)),
            None => (Some(min), rest),
        };
        let Some(rest) = rest.strip_prefix('}') else { return Ok(None) };
        self.rest = rest;
        if max.is_some_and(|max| max < min) {
            Err(self.fault("invalid repeat count"))
        } else {
            Ok(Some((min, max)))
        }
    }

    fn atom(&mut self, pieces: &mut Vec<Piece>) -> Result<()> {
        let Flags { multi_line, dot_takes_newline, .. } = self.flags;
        let looks = [
            ("^", if multi_line { Look::StartLF } else { Look::Start }),
            ("$", if multi_line { Look::EndLF } else { Look::End }),
            (r"\A", Look::Start),
            (r"\z", Look::End),
            (r"\b", Look::WordAscii),
            (r"\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = looks.into_iter().find(|(written, _)| self.eat(written)) {
            pieces.push(Piece::Look(look));
        } else if self.eat("(") {
            pieces.extend(self.group()?);
        } else if self.eat("[") {
            pieces.push(Piece::Letters(self.class()?));
        } else if self.eat(".") {
            let mut class =
                if dot_takes_newline { ClassUnicode::empty() } else { classes::of_ranges(&[('\n', '\n')]) };
            class.negate();
            pieces.push(Piece::Letters(class));
        } else if self.eat(r"\Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            pieces.extend(
                quoted.chars().map(|letter| Piece::Letters(self.range(letter.into(), letter.into()))),
            );
        } else if let Some(class) = self.named_class()? {
            pieces.push(Piece::Letters(class));
        } else {
            let letter = self.letter()?;
            pieces.push(Piece::Letters(self.range(letter, letter)));
        }
        Ok(())
    }

    /// None for `(?i)` and the like, whose flags hold to the end of the group around them.
    fn group(&mut self) -> Result<Option<Piece>> {
        let outer = self.flags;
        if self.eat("?P<") || self.eat("?<") {
            let is_word =
                |name: &&str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            if self.until(">").filter(is_word).is_none_or(str::is_empty) {
                return Err(self.fault("invalid named capture"));
            }
        } else if self.eat("?") && self.set_flags()? == ')' {
            return Ok(None);
        }
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(self.fault("expression nests too deeply"));
        }
        let piece = self.choice()?;
        self.depth -= 1;
        self.flags = outer;
        if self.eat(")") { Ok(Some(piece)) } else { Err(self.fault("missing closing )")) }
    }

    /// Gives the `:` or `)` that ends them.
    fn set_flags(&mut self) -> Result<char> {
        let mut turns_on = true;
        loop {
            match self.next() {
                Some('i') => self.flags.ignores_case = turns_on,
                Some('m') => self.flags.multi_line = turns_on,
                Some('s') => self.flags.dot_takes_newline = turns_on,
                Some('U') => self.flags.ungreedy = turns_on,
                Some('-') if turns_on && !self.rest.starts_with([':', ')']) => turns_on = false,
                Some(end @ (':' | ')')) => return Ok(end),
                _ => return Err(self.fault("invalid or unsupported Perl syntax")),
            }
        }
    }

    fn class(&mut self) -> Result<ClassUnicode> {
        let is_negated = self.eat("^");
        let mut ranges = Vec::new();
        loop {
            ranges.extend(self.class_item()?.iter());
            if self.eat("]") {
                let mut class = ClassUnicode::new(ranges);
                if is_negated {
                    class.negate();
                }
                return Ok(class);
            }
        }
    }

    fn class_item(&mut self) -> Result<ClassUnicode> {
        if self.rest.is_empty() {
            return Err(self.fault("missing closing ]"));
        }
        if let Some(after) = self.rest.strip_prefix("[:") {
            self.meter.charge_bytes(after.len())?;
            if let Some((name, rest)) = after.split_once(":]") {
                self.rest = rest;
                return self
                    .finished(classes::posix(name.strip_prefix('^').unwrap_or(name)), name.starts_with('^'));
            }
        }
        if let Some(class) = self.named_class()? {
            return Ok(class);
        }
        let first = self.letter()?;
        let is_range = self.rest.len() > 1 && !self.rest.starts_with("-]") && self.eat("-");
        let last = if is_range { self.letter()? } else { first };
        if last < first {
            return Err(self.fault("invalid character class range"));
        }
        if self.flags.ignores_case {
            self.meter.charge((last - first) as usize)?;
        }
        Ok(self.range(first, last))
    }

    /// Such as `\d` or `\p{Greek}`.
    fn named_class(&mut self) -> Result<Option<ClassUnicode>> {
        let Some(letter) = self.rest.strip_prefix('\\').and_then(|rest| rest.chars().next()) else {
            return Ok(None);
        };
        let short = classes::short(letter);
        if short.is_none() && !matches!(letter, 'p' | 'P') {
            return Ok(None);
        }
        self.rest = &self.rest[2..];
        if short.is_some() {
            return self.finished(short, letter.is_ascii_uppercase()).map(Some);
        }
        self.meter.charge(STEPS_A_CLASS * if self.flags.ignores_case { 100 } else { 10 })?;
        let name =
            if self.eat("{") { self.until("}").map(str::to_owned) } else { self.next().map(String::from) };
        let name = name.unwrap_or_default();
        let class = classes::unicode(name.strip_prefix('^').unwrap_or(&name));
        self.finished(class, (letter == 'P') != name.starts_with('^')).map(Some)
    }

    fn finished(&self, class: Option<ClassUnicode>, is_negated: bool) -> Result<ClassUnicode> {
        let mut class = class.ok_or_else(|| self.fault("invalid character class range"))?;
        if self.flags.ignores_case {
            class.case_fold_simple();
        }
        if is_negated {
            class.negate();
        }
        Ok(class)
    }

    fn range(&self, first: u32, last: u32) -> ClassUnicode {
        let mut class = classes::between(first, last);
        if self.flags.ignores_case {
            class.case_fold_simple();
        }
        class
    }

    /// One code point, written plainly or as an escape.
    fn letter(&mut self) -> Result<u32> {
        let code = if self.eat("\\") { self.escape() } else { self.next().map(u32::from) };
        code.ok_or_else(|| self.fault("invalid escape sequence"))
    }

    fn escape(&mut self) -> Option<u32> {
        let octal = self.rest.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        // A lone digit would be a back-reference.
        if octal > 1 || self.rest.starts_with('0') {
            return self.number(octal, 8);
        }
        match self.next()? {
            'x' if self.eat("{") => {
                let code = self.number(self.rest.find('}')?, 16)?;
                self.eat("}");
                Some(code).filter(|code| *code <= u32::from(char::MAX))
            }
            'x' => self.number(2, 16),
            'a' => Some(7),
            't' => Some(9),
            'n' => Some(10),
            'v' => Some(11),
            'f' => Some(12),
            'r' => Some(13),
            mark => (mark.is_ascii() && !mark.is_ascii_alphanumeric()).then_some(mark.into()),
        }
    }

    fn number(&mut self, length: usize, radix: u32) -> Option<u32> {
        let (written, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        u32::from_str_radix(written, radix).ok().filter(|_| !written.starts_with('+'))
    }
}

/// The number that `text` starts with, which has no leading zero, and the rest.
fn count(text: &str) -> Option<(u32, &str)> {
    let (written, rest) = digits(text);
    let is_number = written == "0" || written.starts_with(|first| first != '0');
    is_number.then(|| (written.parse().unwrap_or(u32::MAX), rest))
}

/// Whether the counts of nested repeats multiply to no more than `most`.
fn repeats_within(piece: &Piece, most: u32, depth: usize) -> bool {
    let count = match piece {
        Piece::Repeat { max: Some(0), .. } => return true,
        Piece::Repeat { min, max, .. } => max.unwrap_or(*min).max(1),
        _ => 1,
    };
    depth > 0
        && count <= most
        && piece.parts().iter().all(|part| repeats_within(part, most / count, depth - 1))
}
