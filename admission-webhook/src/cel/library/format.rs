//! Values as text: `string(x)` and `'%s'.format([x])`.

use crate::cel::{Error, Meter, Result, Val, error};

const MAX_PRECISION: usize = 100;

pub(crate) fn display(value: &Val, meter: &Meter) -> Result<String> {
    let nested = |value: &Val| match value {
        Val::Str(text) => {
            meter.charge_bytes(text.len()).map(|()| serde_json::Value::from(&**text).to_string())
        }
        Val::Double(number) => Ok(format!("{number:.6}")),
        _ => display(value, meter),
    };
    let text = match value {
        Val::Null => "null".to_owned(),
        Val::Bool(truth) => truth.to_string(),
        Val::Int(number) => number.to_string(),
        Val::Uint(number) => number.to_string(),
        Val::Double(number) => shortest(*number),
        Val::Str(text) => text.to_string(),
        Val::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Val::Type(name) => (*name).to_owned(),
        Val::Duration(span) => format!("{}s", span.as_secs_f64()),
        Val::Timestamp(time) => time.to_string(),
        Val::Ip(address) => address.to_string(),
        Val::Cidr(range) => range.to_string(),
        Val::List(list) => {
            format!("[{}]", list.iter().map(|item| nested(&item)).collect::<Result<Vec<_>>>()?.join(", "))
        }
        Val::Map(map) => {
            let entries = map.iter().map(|(key, value)| Ok(format!("{}:{}", nested(&key)?, nested(&value)?)));
            let mut entries = entries.collect::<Result<Vec<_>>>()?;
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
        _ => return Err(Error::NoOverload),
    };
    meter.charge_bytes(16 + text.len()).map(|()| text)
}

/// Go's `%g`.
fn shortest(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}

pub(super) fn format<'a>(
    template: &str,
    mut values: impl Iterator<Item = Val<'a>>,
    meter: &Meter,
) -> Result<String> {
    let mut text = String::new();
    let mut letters = template.chars().peekable();
    let mut used = 0;
    while let Some(letter) = letters.next() {
        if letter != '%' || letters.next_if_eq(&'%').is_some() {
            text.push(letter);
            continue;
        }
        let mut precision = 6;
        if letters.next_if_eq(&'.').is_some() {
            let digits = String::from_iter(std::iter::from_fn(|| letters.next_if(char::is_ascii_digit)));
            let parsed = digits.parse().ok().filter(|precision| *precision <= MAX_PRECISION);
            precision = parsed.ok_or_else(|| error("could not parse formatting clause: bad precision"))?;
        }
        let verb = letters.next().ok_or_else(|| error("unexpected end of string"))?;
        let value = values.next().ok_or_else(|| error(format!("index {used} out of range")))?;
        let part = clause(verb, precision, &value, meter)?;
        meter.charge_bytes(part.len())?;
        text += &part;
        used += 1;
    }
    Ok(text)
}

fn clause(verb: char, precision: usize, value: &Val, meter: &Meter) -> Result<String> {
    let whole = match value {
        Val::Int(number) => Some((if *number < 0 { "-" } else { "" }, number.unsigned_abs())),
        Val::Uint(number) => Some(("", *number)),
        _ => None,
    };
    Ok(match (verb, value, whole) {
        ('s', ..) => display(value, meter)?,
        ('d', _, Some((sign, number))) => format!("{sign}{number}"),
        ('b', _, Some((sign, number))) => format!("{sign}{number:b}"),
        ('o', _, Some((sign, number))) => format!("{sign}{number:o}"),
        ('x', _, Some((sign, number))) => format!("{sign}{number:x}"),
        ('x', Val::Str(text), _) => text.bytes().map(|byte| format!("{byte:02x}")).collect(),
        ('X', ..) => clause('x', precision, value, meter)?.to_uppercase(),
        ('b', Val::Bool(truth), _) => u8::from(*truth).to_string(),
        ('f', Val::Double(number), _) => format!("{number:.precision$}"),
        _ => {
            return Err(error(format!(
                "error during formatting: %{verb} cannot take a {}",
                value.type_name()
            )));
        }
    })
}
