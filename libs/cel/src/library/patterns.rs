//! `matches`, `find` and `findAll`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use super::strings::at_most;
use super::{Context, Library};
use crate::Type::{Bool, Int};
use crate::re2::Pattern;
use crate::{Meter, Result, Type, Val, cost};

const STRING: Type = Type::String;
const MAX_REMEMBERED_BYTES: usize = 8 << 20;

pub(super) fn declare(library: &mut Library) {
    // The apiserver's price table misses this one.
    library.function("matches", &[STRING, STRING], Bool, matches).standard();
    library.method("matches", &[STRING, STRING], Bool, matches).standard().priced(searching);
    library.method("find", &[STRING, STRING], STRING, find).priced(searching);
    library.method("findAll", &[STRING, STRING], Type::list(STRING), find_all).priced(searching);
    library.method("findAll", &[STRING, STRING, Int], Type::list(STRING), find_all).priced(searching);
}

fn searching(arguments: &[Val]) -> u64 {
    let letters = match &arguments[1] {
        Val::Pattern(pattern) => pattern.letters as u64,
        computed => cost::size(computed),
    };
    cost::tenth(1 + cost::size(&arguments[0])) * letters.div_ceil(4)
}

fn with_pattern<T>(pattern: &Val, meter: &Meter, search: impl FnOnce(&Pattern) -> Result<T>) -> Result<T> {
    match pattern {
        Val::Pattern(literal) => search(literal),
        computed => search(&*remembered(computed.as_str()?, meter)?),
    }
}

fn matches<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_str()?;
    with_pattern(&arguments[1], context.meter, |pattern| pattern.is_match(text, context.meter)).map(Val::Bool)
}

fn find<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_text()?;
    let found = with_pattern(&arguments[1], context.meter, |pattern| pattern.find(text, 1, context.meter))?;
    text.slice(found.into_iter().next().unwrap_or(0..0), context.meter)
}

fn find_all<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_text()?;
    let most = at_most(arguments.get(2))?;
    let found =
        with_pattern(&arguments[1], context.meter, |pattern| pattern.find(text, most, context.meter))?;
    found.into_iter().map(|bytes| text.slice(bytes, context.meter)).collect::<Result<Vec<_>>>().map(Val::list)
}

#[derive(Default)]
struct Remembered {
    by_source: HashMap<String, Arc<Pattern>>,
    bytes: usize,
}

/// Patterns from params come again with every request.
fn remembered(source: &str, meter: &Meter) -> Result<Arc<Pattern>> {
    static REMEMBERED: LazyLock<Mutex<Remembered>> = LazyLock::new(Mutex::default);
    let lock = || REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner);
    meter.charge_bytes(source.len())?;
    if let Some(known) = lock().by_source.get(source) {
        return Ok(known.clone());
    }
    let pattern = Arc::new(Pattern::new(source, meter)?);
    let mut remembered = lock();
    if remembered.bytes > MAX_REMEMBERED_BYTES {
        *remembered = Remembered::default();
    }
    remembered.bytes += source.len() + pattern.bytes();
    remembered.by_source.insert(source.to_owned(), pattern.clone());
    Ok(pattern)
}
