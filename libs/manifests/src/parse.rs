//! The calls to the JSON and YAML libraries, with the options that make them read as kubectl does.

use serde_content::Value as Content;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    DuplicateKeyPolicy, ExternalMessageSource, MergeKeyPolicy, NonFiniteFloatPolicy, Options,
};

const MAX_DEPTH: usize = 100;
/// Keys and values. Parsed, a small map takes a hundred times the room of its text.
const MAX_NODES: usize = 3_000_000;
/// The YAML library recurses, and at that depth needs more than a thread has by default.
const STACK_BYTES: usize = 16 << 20;
/// What aliases may add to a file, beyond one event for each of its bytes.
const ALIAS_EVENTS: usize = 1_000_000;
/// How much of a file may be read again for comments that have no space before them.
const REREAD_BYTES: usize = 16 << 20;

/// The message may quote the file, and `line` does not.
#[derive(Debug, thiserror::Error)]
#[error("not valid YAML or JSON: {message}")]
pub struct Invalid {
    pub line: Option<u64>,
    message: String,
}

fn invalid(message: impl ToString) -> Invalid {
    Invalid { line: None, message: message.to_string() }
}

pub(crate) fn json(source: &str) -> Result<Vec<Value>, Invalid> {
    if source.len() > MAX_NODES && nodes_in_json(source) > MAX_NODES {
        return Err(invalid(format!("it has more than {MAX_NODES} keys and values")));
    }
    let documents: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(source).into_iter().collect();
    let mut documents =
        documents.map_err(|error| Invalid { line: Some(error.line() as u64), ..invalid(error) })?;
    documents.iter_mut().for_each(make_numbers_whole);
    Ok(documents)
}

/// Each key or value but a document itself follows one of these marks.
fn nodes_in_json(source: &str) -> usize {
    let mut bytes = source.bytes();
    let mut is_in_text = false;
    let mut nodes = 0;
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_text = !is_in_text,
            b'{' | b'[' | b',' | b':' if !is_in_text => nodes += 1,
            _ => {}
        }
    }
    nodes
}

pub(crate) fn yaml(source: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<Value>, Invalid> {
    // Files that were saved on Windows and then joined each keep their byte order mark.
    let mut source = source.replace("\n\u{feff}", "\n");
    let mut reread = 0;
    let read = move || loop {
        let error = match serde_saphyr::from_multiple_with_options(&source, options(&source, duplicate_keys))
        {
            Ok(documents) => return Vec::into_iter(documents).map(to_json).collect(),
            Err(error) => error,
        };
        // kubectl takes `"a"# note`, and the library has no option for it.
        match unspaced_comment(&error, &source).filter(|_| reread < REREAD_BYTES) {
            Some(position) => source.insert(position, ' '),
            None => return Err(refusal(&error)),
        }
        reread += source.len();
    };
    std::thread::scope(|scope| {
        let reader = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, read);
        reader.map_err(invalid)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn refusal(error: &serde_saphyr::Error) -> Invalid {
    let line = error.location().map(|location| location.line());
    let message = match error {
        // The library would print the word, which may be a password that lacks its quotes.
        serde_saphyr::Error::NonFiniteFloat { location, .. } => {
            format!("a word at line {} reads as too large a number; quote it", location.line())
        }
        _ => error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    };
    Invalid { line, message }
}

/// The budget limits what a file becomes, since its own size is limited already.
fn options(source: &str, duplicate_keys: DuplicateKeyPolicy) -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: duplicate_keys,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::Reject,
        emit_comments: false,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIAS_EVENTS + source.len() },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: MAX_NODES,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            max_recorded_anchor_events: ALIAS_EVENTS + source.len(),
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Where the `#` is, if that is what `error` is about.
fn unspaced_comment(error: &serde_saphyr::Error, text: &str) -> Option<usize> {
    let serde_saphyr::Error::ExternalMessage { source, .. } = error else { return None };
    let ExternalMessageSource::Parser(cause) = &**source else { return None };
    let (position, _) = text.char_indices().nth(cause.marker().index())?;
    (*cause.kind() == ErrorKind::CommentNotSeparated && text[position..].starts_with('#')).then_some(position)
}

/// kubectl reads a key as it reads a value, and lets a merge override the keys before it. The library's own
/// reading of a map does neither, and would hide a field that kubectl sends.
fn to_json(content: Content) -> Result<Value, Invalid> {
    match content {
        Content::Seq(items) => items.into_iter().map(to_json).collect(),
        Content::Map(entries) => {
            let mut fields = Map::new();
            for (key, value) in entries {
                insert(&mut fields, to_json(key)?, to_json(value)?)?;
            }
            Ok(fields.into())
        }
        scalar => {
            let mut value = serde_json::to_value(scalar).map_err(invalid)?;
            make_numbers_whole(&mut value);
            Ok(value)
        }
    }
}

fn insert(fields: &mut Map<String, Value>, key: Value, value: Value) -> Result<(), Invalid> {
    match (key, value) {
        (key, Value::Object(merged)) if key == "<<" => fields.extend(merged),
        // Of several merged maps, the first wins.
        (key, Value::Array(merged)) if key == "<<" => {
            merged.into_iter().rev().try_for_each(|one| insert(fields, key.clone(), one))?
        }
        (Value::String(key), value) => _ = fields.insert(key, value),
        (key @ (Value::Bool(_) | Value::Number(_)), value) => _ = fields.insert(key.to_string(), value),
        _ => {
            return Err(invalid(
                "a key is null, a list or a map, as in a template's {{ }} that was not filled in",
            ));
        }
    }
    Ok(())
}

/// kubectl sends `30.0` and `1e3` as integers.
fn make_numbers_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_numbers_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_numbers_whole),
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < i64::MAX as f64)
            {
                *value = (float as i64).into();
            }
        }
        _ => {}
    }
}
