//! Kubernetes' quantities and semantic versions.

use podpath_kit::quantity::Quantity;
use semver::Version;

use super::signature::{Signature, function, method};
use crate::cel::operators::overflow;
use crate::cel::{Error, Meter, Result, Val, error};

pub(super) const DECLARED: &[Signature] = &[
    function("quantity", 1),
    function("isQuantity", 1),
    function("sign", 1),
    method("sign", 0),
    method("isInteger", 0),
    method("asInteger", 0),
    method("asApproximateFloat", 0),
    method("add", 1),
    method("sub", 1),
    function("semver", 1),
    function("semver", 2),
    function("isSemver", 1),
    function("isSemver", 2),
    method("major", 0),
    method("minor", 0),
    method("patch", 0),
    method("isLessThan", 1),
    method("isGreaterThan", 1),
    method("compareTo", 1),
];

const UNIT: i128 = 1_000_000_000;
const NOT_A_QUANTITY: &str =
    "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'";

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], _: &Meter) -> Result<Val<'a>> {
    let integer = |nanos: i128| i64::try_from(nanos / UNIT).ok().filter(|_| nanos % UNIT == 0);
    let part = |number: u64| number.try_into().map(Val::Int).map_err(|_| overflow());
    Ok(match (name, arguments) {
        ("quantity", [Val::Str(text)]) => {
            Val::Quantity(text.parse::<Quantity>().map_err(|_| error(NOT_A_QUANTITY))?.nanos().into())
        }
        ("isQuantity", [Val::Str(text)]) => text.parse::<Quantity>().is_ok().into(),
        ("sign", [Val::Quantity(nanos)]) => Val::Int(nanos.signum() as i64),
        ("isInteger", [Val::Quantity(nanos)]) => integer(**nanos).is_some().into(),
        ("asInteger", [Val::Quantity(nanos)]) => {
            Val::Int(integer(**nanos).ok_or_else(|| error("cannot convert value to integer"))?)
        }
        ("asApproximateFloat", [Val::Quantity(nanos)]) => Val::Double(**nanos as f64 / UNIT as f64),
        ("add" | "sub", [Val::Quantity(left), right]) => {
            let right = match right {
                Val::Quantity(nanos) => **nanos,
                Val::Int(units) => i128::from(*units) * UNIT,
                _ => return Err(Error::NoOverload),
            };
            let result = if name == "add" { left.checked_add(right) } else { left.checked_sub(right) };
            Val::Quantity(result.ok_or_else(overflow)?.into())
        }
        ("semver" | "isSemver", [Val::Str(text), normalize @ ..]) => {
            let lenient = normalize.first().map_or(Ok(false), Val::as_bool)?;
            let version = if lenient { Version::parse(&normalized(text)) } else { Version::parse(text) };
            if name == "isSemver" {
                version.is_ok().into()
            } else {
                Val::Semver(version.map_err(error)?.into())
            }
        }
        ("major", [Val::Semver(version)]) => part(version.major)?,
        ("minor", [Val::Semver(version)]) => part(version.minor)?,
        ("patch", [Val::Semver(version)]) => part(version.patch)?,
        ("isLessThan" | "isGreaterThan" | "compareTo", [left, right]) => {
            let order = match (left, right) {
                (Val::Quantity(left), Val::Quantity(right)) => left.cmp(right),
                (Val::Semver(left), Val::Semver(right)) => left.cmp_precedence(right),
                _ => return Err(Error::NoOverload),
            };
            match name {
                "isLessThan" => order.is_lt().into(),
                "isGreaterThan" => order.is_gt().into(),
                _ => Val::Int(order as i64),
            }
        }
        _ => return Err(Error::NoOverload),
    })
}

/// `v1.02` as `1.2.0`.
fn normalized(text: &str) -> String {
    let unpadded = |part: &str| match part.trim_start_matches('0') {
        rest if rest.len() < part.len() && !rest.starts_with(|first: char| first.is_ascii_digit()) => {
            format!("0{rest}")
        }
        rest => rest.to_owned(),
    };
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(unpadded).collect();
    // A short version has no room for a pre-release or a build.
    if !text.contains(['-', '+']) {
        parts.resize(3, "0".to_owned());
    }
    parts.join(".")
}
