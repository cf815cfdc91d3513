//! `format`, on strings.

use super::conversions::to_text;
use super::{Context, Library};
use crate::error::error;
use crate::go::number;
use crate::go::quote::quote;
use crate::{Error, Meter, Result, Type, Val, cost};

const USUAL_PRECISION: usize = 6;
/// Go's own formatting refuses more.
const MAX_PRECISION: usize = 1_000_000;

pub(super) fn declare(library: &mut Library) {
    library
        .method("format", &[Type::String, Type::list(Type::Dyn)], Type::String, format)
        .priced(cost::reads_first);
}

pub(crate) enum Piece<'a> {
    Text(&'a str),
    Clause(Clause),
}

pub(crate) struct Clause {
    verb: char,
    precision: usize,
}

pub(crate) fn pieces(mut format: &str) -> impl Iterator<Item = Result<Piece<'_>>> {
    std::iter::from_fn(move || {
        if format.is_empty() {
            return None;
        }
        let piece = next_piece(format);
        format = piece.as_ref().map_or("", |(_, rest)| rest);
        Some(piece.map(|(piece, _)| piece))
    })
}

fn next_piece(format: &str) -> Result<(Piece<'_>, &str)> {
    let Some(mut rest) = format.strip_prefix('%') else {
        let (text, rest) = format.split_at(format.find('%').unwrap_or(format.len()));
        return Ok((Piece::Text(text), rest));
    };
    if let Some(rest) = rest.strip_prefix('%') {
        return Ok((Piece::Text("%"), rest));
    }
    let unreadable = |cause: &str| error(format!("could not parse formatting clause: {cause}"));
    let mut precision = USUAL_PRECISION;
    if let Some(digits) = rest.strip_prefix('.') {
        rest = digits.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let written =
            digits[..digits.len() - rest.len()].parse().ok().filter(|number| *number <= MAX_PRECISION);
        precision = written.ok_or_else(|| unreadable("invalid precision"))?;
    }
    match rest.chars().next() {
        Some(verb) if "sdfebxXo".contains(verb) => {
            Ok((Piece::Clause(Clause { verb, precision }), &rest[1..]))
        }
        Some(verb) => Err(unreadable(&format!("unrecognized formatting clause \"{verb}\""))),
        None => Err(error("unexpected end of string")),
    }
}

impl Clause {
    pub(crate) fn takes(&self, of: &Type) -> bool {
        match self.verb {
            's' => !matches!(of, Type::Optional(_) | Type::Opaque(_) | Type::Struct(_)),
            'f' | 'e' => matches!(of, Type::Double | Type::String),
            'b' => matches!(of, Type::Int | Type::Uint | Type::Bool),
            'x' | 'X' => matches!(of, Type::Int | Type::Uint | Type::String | Type::Bytes),
            _ => matches!(of, Type::Int | Type::Uint),
        }
    }

    fn write(&self, value: &Val, meter: &Meter) -> Result<String> {
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let written = match (self.verb, value) {
            ('s', _) => return plain(value, meter),
            ('f' | 'e', Val::Double(number)) => self.float(*number),
            ('f' | 'e', Val::Str(text)) if ["NaN", "Infinity", "-Infinity"].contains(&&**text) => {
                self.float(text.parse().unwrap_or(f64::NAN))
            }
            ('b', Val::Bool(truth)) => u8::from(*truth).to_string(),
            ('x' | 'X', Val::Str(text)) => hex(text.as_bytes()),
            ('x' | 'X', Val::Bytes(bytes)) => hex(bytes),
            ('d' | 'b' | 'o' | 'x' | 'X', Val::Int(number)) => self.integer((*number).into()),
            ('d' | 'b' | 'o' | 'x' | 'X', Val::Uint(number)) => self.integer((*number).into()),
            _ => return Err(unformattable(value)),
        };
        meter.charge(written.len())?;
        Ok(if self.verb == 'X' { written.to_ascii_uppercase() } else { written })
    }

    fn integer(&self, number: i128) -> String {
        let sign = if number < 0 { "-" } else { "" };
        let size = number.unsigned_abs();
        match self.verb {
            'b' => format!("{sign}{size:b}"),
            'o' => format!("{sign}{size:o}"),
            'd' => format!("{sign}{size}"),
            _ => format!("{sign}{size:x}"),
        }
    }

    /// As it is typeset in American English.
    fn float(&self, number: f64) -> String {
        let sign = if number < 0.0 { "-" } else { "" };
        let written = match number {
            _ if number.is_nan() => "NaN".to_owned(),
            _ if number.is_infinite() => format!("{sign}∞"),
            // The apiserver keeps a precision in one byte.
            _ if self.verb == 'f' => format!("{sign}{}", grouped(number.abs(), self.precision % 256)),
            _ => format!("{sign}{}", scientific(number.abs())),
        };
        // With this verb, it takes the precision for a width.
        let width = if self.verb == 'e' { self.precision } else { 0 };
        " ".repeat(width.saturating_sub(written.chars().count())) + &written
    }
}

fn grouped(number: f64, precision: usize) -> String {
    let mut digits = format!("{number:.precision$}");
    let mut end = digits.find('.').unwrap_or(digits.len());
    while end > 3 {
        end -= 3;
        digits.insert(end, ',');
    }
    digits
}

fn scientific(number: f64) -> String {
    const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let written = format!("{number:.USUAL_PRECISION$e}");
    let (digits, exponent) = written.split_once('e').unwrap_or((&written, "0"));
    let sign = if exponent.starts_with('-') { "⁻" } else { "" };
    let exponent = format!("{:0>2}", exponent.trim_start_matches('-'));
    let raised: String = exponent.bytes().map(|digit| RAISED[usize::from(digit - b'0')]).collect();
    format!("{digits}×10{sign}{raised}")
}

fn format<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let values = arguments[1].as_list()?;
    let mut used = 0;
    let mut written = String::new();
    for piece in pieces(arguments[0].as_str()?) {
        match piece? {
            Piece::Text(text) => {
                context.meter.charge(text.len())?;
                written += text;
            }
            Piece::Clause(clause) => {
                let value = values.get(used).ok_or_else(|| error(format!("index {used} out of range")))?;
                written += &clause.write(&value, context.meter)?;
                used += 1;
            }
        }
    }
    Ok(written.into())
}

fn unformattable(value: &Val) -> Error {
    error(format!("error during formatting: this clause cannot be used on {}", value.type_name()))
}

fn plain(value: &Val, meter: &Meter) -> Result<String> {
    let written = match value {
        Val::Null => "null".to_owned(),
        Val::List(list) => {
            let items = list.iter().map(|item| literal(&item, meter)).collect::<Result<Vec<_>>>()?;
            format!("[{}]", items.join(", "))
        }
        Val::Map(map) => {
            let entry = |(key, value)| match key {
                Val::Str(_) | Val::Bool(_) | Val::Int(_) | Val::Uint(_) => {
                    Ok([literal(&key, meter)?, literal(&value, meter)?])
                }
                _ => Err(unformattable(&key)),
            };
            let mut entries = map.iter().map(entry).collect::<Result<Vec<_>>>()?;
            entries.sort();
            format!("{{{}}}", entries.iter().map(|entry| entry.join(":")).collect::<Vec<_>>().join(", "))
        }
        other => to_text(other).map_err(|_| unformattable(other))?,
    };
    meter.charge_values(1)?;
    meter.charge(written.len())?;
    Ok(written)
}

/// Inside a list or a map, a value is written as it would be in an expression.
fn literal(value: &Val, meter: &Meter) -> Result<String> {
    let written = plain(value, meter)?;
    Ok(match value {
        Val::Str(_) => quote(&written),
        Val::Bytes(_) => format!("b{}", quote(&written)),
        Val::Timestamp(_) => format!("timestamp({})", quote(&written)),
        Val::Duration(_) => format!("duration({})", quote(&written)),
        Val::Double(number) if number.is_finite() => format!("{number:.USUAL_PRECISION$}"),
        Val::Double(number) => quote(&number::shortest(*number)),
        _ => written,
    })
}
