//! Functions on strings. Positions count letters, not bytes.

use super::{Context, Library};
use crate::Type::{Bool, Int};
use crate::error::error;
use crate::{Result, Type, Val, cost};

const STRING: Type = Type::String;

pub(super) fn declare(library: &mut Library) {
    let two = &[STRING, STRING];
    let shorter: cost::Price = |arguments| cost::reads_the_shorter(&arguments[0], &arguments[1]);
    library
        .method("contains", two, Bool, |arguments, _| test(arguments, |text, part| text.contains(part)))
        .standard()
        .priced(|arguments| cost::reads_first(arguments) * cost::reads_first(&arguments[1..]));
    library
        .method("startsWith", two, Bool, |arguments, _| test(arguments, |text, part| text.starts_with(part)))
        .standard()
        .priced(shorter);
    library
        .method("endsWith", two, Bool, |arguments, _| test(arguments, |text, part| text.ends_with(part)))
        .standard()
        .priced(shorter);

    library.method("charAt", &[STRING, Int], STRING, char_at);
    for parameters in [&[STRING, STRING][..], &[STRING, STRING, Int]] {
        library.method("indexOf", parameters, Int, index_of).priced(cost::traverses_first);
        library.method("lastIndexOf", parameters, Int, last_index_of).priced(cost::traverses_first);
        library.method("split", parameters, Type::list(STRING), split).priced(cost::rewrites_first);
    }
    for parameters in [&[STRING, STRING, STRING][..], &[STRING, STRING, STRING, Int]] {
        library.method("replace", parameters, STRING, replace).priced(cost::rewrites_first);
    }
    for parameters in [&[STRING, Int][..], &[STRING, Int, Int]] {
        library.method("substring", parameters, STRING, substring).priced(cost::reads_first);
    }
    library.method("join", &[Type::list(STRING)], STRING, join).priced(joining);
    library.method("join", &[Type::list(STRING), STRING], STRING, join).priced(joining);
    let rewrites: [(_, super::Run); 3] = [
        ("lowerAscii", |arguments, context| rewrite(arguments, context, str::to_ascii_lowercase)),
        ("upperAscii", |arguments, context| rewrite(arguments, context, str::to_ascii_uppercase)),
        ("trim", trim),
    ];
    for (name, run) in rewrites {
        library.method(name, &[STRING], STRING, run).priced(cost::reads_first);
    }
    library
        .function("strings.quote", &[STRING], STRING, |arguments, context| rewrite(arguments, context, quote))
        .priced(cost::reads_first);
    library.function("jsonpatch.escapeKey", &[STRING], STRING, |arguments, context| {
        rewrite(arguments, context, |key| key.replace('~', "~0").replace('/', "~1"))
    });
}

fn test<'a>(arguments: &[Val], holds: fn(&str, &str) -> bool) -> Result<Val<'a>> {
    Ok(holds(arguments[0].as_str()?, arguments[1].as_str()?).into())
}

fn rewrite<'a>(arguments: &[Val], context: &Context, change: fn(&str) -> String) -> Result<Val<'a>> {
    let text = arguments[0].as_str()?;
    context.meter.charge(text.len())?;
    Ok(change(text).into())
}

/// The byte at which a letter starts. The end counts as one.
fn byte_of(text: &str, letter: i64) -> Option<usize> {
    let mut starts = text.char_indices().map(|(byte, _)| byte).chain([text.len()]);
    starts.nth(usize::try_from(letter).ok()?)
}

fn out_of_range(letter: i64) -> crate::Error {
    error(format!("index out of range: {letter}"))
}

fn position<'a>(text: &str, byte: Option<usize>) -> Val<'a> {
    byte.map_or(Val::Int(-1), |byte| Val::count(text[..byte].chars().count()))
}

/// A count that is absent or negative sets no limit.
pub(super) fn at_most(count: Option<&Val>) -> Result<usize> {
    let Some(count) = count else { return Ok(usize::MAX) };
    Ok(usize::try_from(count.as_int()?).unwrap_or(usize::MAX))
}

fn char_at<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_text()?;
    let letter = arguments[1].as_int()?;
    let start = byte_of(text, letter).ok_or_else(|| out_of_range(letter))?;
    text.slice(start..text.ceil_char_boundary(start + 1), context.meter)
}

/// The byte from which to search, or none if that is past the end.
fn search_start(text: &str, offset: &Val) -> Result<Option<usize>> {
    let letter = offset.as_int()?;
    if letter < 0 {
        return Err(out_of_range(letter));
    }
    Ok(byte_of(text, letter).filter(|byte| *byte < text.len()))
}

fn index_of<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_str()?;
    let part = arguments[1].as_str()?;
    let offset = arguments.get(2).unwrap_or(&Val::Int(0));
    if part.is_empty() {
        return Ok(offset.clone());
    }
    let found = search_start(text, offset)?.and_then(|start| Some(start + text[start..].find(part)?));
    Ok(position(text, found))
}

fn last_index_of<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_str()?;
    let part = arguments[1].as_str()?;
    let Some(offset) = arguments.get(2) else { return Ok(position(text, text.rfind(part))) };
    if part.is_empty() {
        return Ok(offset.clone());
    }
    let search = |start: usize| text[..text.floor_char_boundary(start + part.len())].rfind(part);
    Ok(position(text, search_start(text, offset)?.and_then(search)))
}

fn substring<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_text()?;
    let first = arguments[1].as_int()?;
    let last = arguments.get(2).map(Val::as_int).transpose()?;
    if let Some(last) = last.filter(|last| first > *last) {
        return Err(error(format!("invalid substring range. start: {first}, end: {last}")));
    }
    let byte = |letter| byte_of(text, letter).ok_or_else(|| out_of_range(letter));
    text.slice(byte(first)?..last.map_or(Ok(text.len()), byte)?, context.meter)
}

fn trim<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_text()?;
    let end = text.trim_end().len();
    text.slice(end - text[..end].trim_start().len()..end, context.meter)
}

fn split<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_text()?;
    let separator = arguments[1].as_str()?;
    let most = at_most(arguments.get(2))?;
    if most == 0 || text.is_empty() && separator.is_empty() {
        return Ok(Val::list([]));
    }
    // An empty separator is found between letters, and not at the ends.
    let is_cut = |byte: &usize| !separator.is_empty() || (1..text.len()).contains(byte);
    let cuts = text.match_indices(separator).map(|(byte, _)| byte).filter(is_cut).take(most - 1);
    let mut parts = Vec::new();
    let mut start = 0;
    for end in cuts.chain([text.len()]) {
        context.meter.charge_values(1)?;
        parts.push(text.slice(start..end, context.meter)?);
        start = end + separator.len();
    }
    Ok(Val::list(parts))
}

fn replace<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_str()?;
    let old = arguments[1].as_str()?;
    let new = arguments[2].as_str()?;
    let count = text.matches(old).take(at_most(arguments.get(3))?).count();
    context.meter.charge(text.len().saturating_add(count.saturating_mul(new.len())))?;
    Ok(text.replacen(old, new, count).into())
}

fn joining(arguments: &[Val]) -> u64 {
    let Val::List(list) = &arguments[0] else { return 1 };
    let between = arguments.get(1).map_or(0, cost::size) * list.size().saturating_sub(1) as u64;
    let items = list.iter().take(10 * cost::LIMIT as usize);
    cost::tenth(2 * (between + items.map(|item| item.as_str().map_or(0, str::len) as u64 / 4).sum::<u64>()))
}

fn join<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let separator = arguments.get(1).map_or(Ok(""), Val::as_str)?;
    let mut joined = String::new();
    for (index, item) in arguments[0].as_list()?.iter().enumerate() {
        let part =
            item.as_str().map_err(|_| error(format!("join: invalid input: a {}", item.type_name())))?;
        context.meter.charge(1 + separator.len() + part.len())?;
        if index > 0 {
            joined += separator;
        }
        joined += part;
    }
    Ok(joined.into())
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match crate::go::quote::short_escape(letter) {
            Some(escape) => quoted += escape,
            None => quoted.push(letter),
        }
    }
    quoted + "\""
}
