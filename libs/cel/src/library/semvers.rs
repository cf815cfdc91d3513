//! Semantic versions.

use std::cmp::Ordering;

use semver::Version;

use super::Library;
use crate::Type::{Bool, Int};
use crate::error::error;
use crate::value::Opaque;
use crate::{Error, Result, Type, Val, cost};

const SEMVER: Type = Type::Opaque("kubernetes.Semver");

pub(super) fn declare(library: &mut Library) {
    for parameters in [&[Type::String][..], &[Type::String, Bool]] {
        library
            .function(
                "semver",
                parameters,
                SEMVER,
                |arguments, _| Ok(Opaque::Semver(read(arguments)?).into()),
            )
            .priced(cost::reads_first);
        library
            .function("isSemver", parameters, Bool, |arguments, _| Ok(read(arguments).is_ok().into()))
            .priced(cost::reads_first);
    }
    let two = &[SEMVER, SEMVER];
    library.method("isGreaterThan", two, Bool, |arguments, _| Ok(order(arguments)?.is_gt().into()));
    library.method("isLessThan", two, Bool, |arguments, _| Ok(order(arguments)?.is_lt().into()));
    library.method("compareTo", two, Int, |arguments, _| Ok(Val::Int(order(arguments)? as i64)));
    library.method("major", &[SEMVER], Int, |arguments, _| Ok(Val::Int(of(&arguments[0])?.major as i64)));
    library.method("minor", &[SEMVER], Int, |arguments, _| Ok(Val::Int(of(&arguments[0])?.minor as i64)));
    library.method("patch", &[SEMVER], Int, |arguments, _| Ok(Val::Int(of(&arguments[0])?.patch as i64)));
}

impl Val<'_> {
    /// As `semver(text)`.
    pub fn semver(text: &str) -> Result<Self> {
        Ok(Opaque::Semver(parse(text)?).into())
    }
}

fn of<'v>(value: &'v Val) -> Result<&'v Version> {
    if let Opaque::Semver(version) = value.as_opaque()? { Ok(version) } else { Err(Error::NoOverload) }
}

fn order(arguments: &[Val]) -> Result<Ordering> {
    Ok(of(&arguments[0])?.cmp_precedence(of(&arguments[1])?))
}

fn read(arguments: &[Val]) -> Result<Version> {
    let text = arguments[0].as_str()?;
    if arguments.get(1).map_or(Ok(false), Val::as_bool)? { parse(&normalised(text)?) } else { parse(text) }
}

fn parse(text: &str) -> Result<Version> {
    let version = Version::parse(text).map_err(error)?;
    let is_huge = |part: &str| {
        !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()) && part.parse::<u64>().is_err()
    };
    if version.pre.split('.').any(is_huge) { Err(error("value out of range")) } else { Ok(version) }
}

/// Without a `v` or leading zeroes, and with all three numbers.
fn normalised(text: &str) -> Result<String> {
    let tidy = |part: &str| {
        let rest = part.trim_start_matches('0');
        match part.len() {
            0 | 1 => part.to_owned(),
            _ if rest.starts_with(|letter: char| letter.is_ascii_digit()) => rest.to_owned(),
            _ => format!("0{rest}"),
        }
    };
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(tidy).collect();
    if parts.len() < 3 && parts.last().is_some_and(|last| last.contains(['+', '-'])) {
        return Err(error("short version cannot contain PreRelease/Build meta data"));
    }
    parts.resize(3, "0".to_owned());
    Ok(parts.join("."))
}
