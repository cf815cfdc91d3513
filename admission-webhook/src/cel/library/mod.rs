//! The functions that expressions can call.

mod format;
mod lists;
mod measures;
mod network;
mod patterns;
mod signature;
mod standard;
mod strings;

pub(super) use self::format::display;
pub(super) use self::lists::sorted_by_key;
pub(super) use self::patterns::compile_pattern;
use self::signature::Signature;
use super::{Error, Meter, Result, Val};

/// Takes a method's receiver as its first argument. Answers `NoOverload` to types that are not its own.
type Call = for<'a> fn(&str, &[Val<'a>], &Meter) -> Result<Val<'a>>;

const LIBRARIES: [(&[Signature], Call); 6] = [
    (standard::DECLARED, standard::call),
    (strings::DECLARED, strings::call),
    (patterns::DECLARED, patterns::call),
    (lists::DECLARED, lists::call),
    (measures::DECLARED, measures::call),
    (network::DECLARED, network::call),
];

pub(super) struct Function {
    name: Box<str>,
    overloads: Vec<Call>,
}

impl Function {
    pub(super) fn find(name: &str, is_method: bool, arguments: usize) -> Option<Self> {
        let wanted = Signature { name, is_method, arguments };
        let declaring = LIBRARIES.iter().filter(|(declared, _)| declared.contains(&wanted));
        let overloads: Vec<_> = declaring.map(|(_, call)| *call).collect();
        (!overloads.is_empty()).then(|| Self { name: name.into(), overloads })
    }

    pub(super) fn call<'a>(&self, arguments: &[Val<'a>], meter: &Meter) -> Result<Val<'a>> {
        // Pays for one pass over each text. A function that does more charges for it.
        for argument in arguments {
            match argument {
                Val::Str(text) => meter.charge_bytes(text.len())?,
                Val::Bytes(bytes) => meter.charge_bytes(bytes.len())?,
                _ => {}
            }
        }
        let mut outcomes = self.overloads.iter().map(|call| call(&self.name, arguments, meter));
        outcomes.find(|outcome| !matches!(outcome, Err(Error::NoOverload))).unwrap_or(Err(Error::NoOverload))
    }
}
