//! Functions on strings. Positions count characters, not bytes.

use super::format::format;
use super::signature::{Signature, function, method};
use crate::cel::{Error, Meter, Result, Val, error};

pub(super) const DECLARED: &[Signature] = &[
    method("contains", 1),
    method("startsWith", 1),
    method("endsWith", 1),
    method("charAt", 1),
    method("indexOf", 1),
    method("indexOf", 2),
    method("lastIndexOf", 1),
    method("lastIndexOf", 2),
    method("lowerAscii", 0),
    method("upperAscii", 0),
    method("replace", 2),
    method("replace", 3),
    method("split", 1),
    method("split", 2),
    method("substring", 1),
    method("substring", 2),
    method("trim", 0),
    method("join", 0),
    method("join", 1),
    method("format", 1),
    function("strings.quote", 1),
    function("jsonpatch.escapeKey", 1),
];

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], meter: &Meter) -> Result<Val<'a>> {
    let (text, rest): (&str, _) = match (name, arguments) {
        ("join", [Val::List(list), rest @ ..]) => {
            let items = Vec::from_iter(list.iter());
            let separator = rest.first().map_or(Ok(""), Val::as_str)?;
            let parts = items.iter().map(Val::as_str).collect::<Result<Vec<_>>>()?;
            meter.charge_bytes(parts.iter().map(|part| 16 + part.len() + separator.len()).sum())?;
            return Ok(Val::text(&parts.join(separator)));
        }
        (_, [Val::Str(text), rest @ ..]) => (text, rest),
        _ => return Err(Error::NoOverload),
    };
    Ok(match (name, rest) {
        ("contains", [Val::Str(part)]) => text.contains(&**part).into(),
        ("startsWith", [Val::Str(part)]) => text.starts_with(&**part).into(),
        ("endsWith", [Val::Str(part)]) => text.ends_with(&**part).into(),
        ("lowerAscii", []) => Val::text(&text.to_ascii_lowercase()),
        ("upperAscii", []) => Val::text(&text.to_ascii_uppercase()),
        ("trim", []) => Val::text(text.trim()),
        ("charAt", [Val::Int(at)]) => {
            Val::text(&String::from_iter(text[offset(text, *at)?..].chars().next()))
        }
        ("indexOf", [Val::Str(part)]) => position(text, text.find(&**part)),
        ("indexOf", [Val::Str(part), Val::Int(from)]) => {
            let from = offset(text, *from)?;
            position(text, text[from..].find(&**part).map(|found| from + found))
        }
        ("lastIndexOf", [Val::Str(part)]) => position(text, text.rfind(&**part)),
        ("lastIndexOf", [Val::Str(part), Val::Int(until)]) => {
            let end = text.floor_char_boundary(offset(text, *until)? + part.len());
            position(text, text[..end].rfind(&**part))
        }
        ("substring", [Val::Int(start)]) => Val::text(&text[offset(text, *start)?..]),
        ("substring", [Val::Int(start), Val::Int(end)]) if start > end => {
            return Err(error(format!("invalid substring range. start: {start}, end: {end}")));
        }
        ("substring", [Val::Int(start), Val::Int(end)]) => {
            Val::text(&text[offset(text, *start)?..offset(text, *end)?])
        }
        ("replace", [Val::Str(old), Val::Str(new), limit @ ..]) => {
            let count = text.matches(&**old).take(at_most(limit)?).count();
            meter.charge_bytes(count.saturating_mul(new.len() + 1))?;
            Val::text(&text.replacen(&**old, new, count))
        }
        ("split", [Val::Str(separator), limit @ ..]) => split(text, separator, at_most(limit)?, meter)?,
        ("format", [Val::List(values)]) => Val::text(&format(text, values.iter(), meter)?),
        ("strings.quote", []) => Val::text(&serde_json::Value::from(text).to_string()),
        ("jsonpatch.escapeKey", []) => Val::text(&text.replace('~', "~0").replace('/', "~1")),
        _ => return Err(Error::NoOverload),
    })
}

/// A last argument that limits a count. A negative one does not.
pub(super) fn at_most(limit: &[Val]) -> Result<usize> {
    match limit {
        [] => Ok(usize::MAX),
        [Val::Int(limit)] => Ok((*limit).try_into().unwrap_or(usize::MAX)),
        _ => Err(Error::NoOverload),
    }
}

fn split<'a>(text: &str, separator: &str, limit: usize, meter: &Meter) -> Result<Val<'a>> {
    let parts: Box<dyn Iterator<Item = &str>> = match separator {
        // Rust gives an empty part at each end, and Go does not.
        "" => Box::new(text.splitn(limit.saturating_add(1), "").filter(|part| !part.is_empty()).take(limit)),
        _ => Box::new(text.splitn(limit, separator)),
    };
    parts.map(|part| meter.charge(2).map(|()| Val::text(part))).collect::<Result<Vec<_>>>().map(Val::list)
}

fn offset(text: &str, position: i64) -> Result<usize> {
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    let found = usize::try_from(position).ok().and_then(|position| offsets.nth(position));
    found.ok_or_else(|| error(format!("index out of range: {position}")))
}

fn position<'a>(text: &str, offset: Option<usize>) -> Val<'a> {
    offset.map_or(Val::Int(-1), |offset| Val::count(text[..offset].chars().count()))
}
