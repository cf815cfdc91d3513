//! The functions, each declared with its types and the apiserver's price.

mod addresses;
pub(crate) mod authorizer;
pub(crate) mod conversions;
mod formats;
pub(crate) mod lists;
mod operators;
mod optionals;
mod patterns;
pub(crate) mod printf;
pub(crate) mod protobuf;
mod quantities;
mod semvers;
mod strings;
mod time;
mod urls;

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::cost::{self, Price};
use crate::error::error;
use crate::{Authorizer, Error, Meter, Result, Type, Val};

/// A declaration's type parameters.
const A: Type = Type::Parameter(0);
const B: Type = Type::Parameter(1);

pub(crate) struct Context<'a> {
    pub meter: &'a Meter,
    pub authorizer: Option<&'a dyn Authorizer>,
}

/// Is given as many arguments as were declared, each of its declared type.
type Run = for<'a> fn(&[Val<'a>], &Context) -> Result<Val<'a>>;

pub(crate) struct Overload {
    name: &'static str,
    pub is_method: bool,
    /// A method's target comes first.
    pub parameters: Vec<Type>,
    pub result: Type,
    pub run: Run,
    price: Price,
    /// The apiserver knows the price of one of CEL's own functions only if the types leave one overload.
    is_standard: bool,
    /// Its types hold only at compile time.
    takes_any_value: bool,
}

impl Overload {
    pub(crate) fn admits(&self, arguments: &[Val]) -> bool {
        self.takes_any_value
            || self.parameters.iter().zip(arguments).all(|(parameter, argument)| parameter.admits(argument))
    }

    pub(crate) fn cost(&self, arguments: &[Val], is_only_one: bool) -> u64 {
        if self.is_standard && !is_only_one { 1 } else { (self.price)(arguments) }
    }

    pub(crate) fn mismatch(&self, arguments: &[Val]) -> Error {
        if self.is_standard {
            return Error::NoOverload;
        }
        let types: Vec<_> = arguments.iter().map(Val::type_name).collect();
        error(format!("no such overload: {}({})", self.name, types.join(", ")))
    }

    fn priced(&mut self, price: Price) -> &mut Self {
        self.price = price;
        self
    }

    fn standard(&mut self) -> &mut Self {
        self.is_standard = true;
        self
    }
}

#[derive(Default)]
struct Library(HashMap<&'static str, Vec<Overload>>);

impl Library {
    fn function(&mut self, name: &'static str, parameters: &[Type], result: Type, run: Run) -> &mut Overload {
        let parameters = parameters.to_vec();
        let overload = Overload {
            name,
            is_method: false,
            parameters,
            result,
            run,
            price: cost::unit,
            is_standard: false,
            takes_any_value: false,
        };
        self.0.entry(name).or_default().push_mut(overload)
    }

    fn method(&mut self, name: &'static str, parameters: &[Type], result: Type, run: Run) -> &mut Overload {
        let overload = self.function(name, parameters, result, run);
        overload.is_method = true;
        overload
    }

    /// For what the compiler makes a node of its own for.
    fn syntax(&mut self, name: &'static str, parameters: &[Type], result: Type) -> &mut Overload {
        self.function(name, parameters, result, |_, _| Err(Error::NoOverload))
    }
}

/// In the apiserver's order, which decides between them when a type is not known.
pub(crate) fn overloads(name: &str) -> &'static [Overload] {
    static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
        let mut library = Library::default();
        let parts = [
            operators::declare,
            conversions::declare,
            time::declare,
            urls::declare,
            patterns::declare,
            lists::declare,
            authorizer::declare,
            optionals::declare,
            quantities::declare,
            strings::declare,
            printf::declare,
            addresses::declare,
            formats::declare,
            semvers::declare,
            protobuf::declare,
        ];
        parts.iter().for_each(|declare| declare(&mut library));
        library
    });
    LIBRARY.0.get(name).map_or(&[], Vec::as_slice)
}

/// The type that a name such as `int` or `net.IP` stands for.
pub(crate) fn named_type(name: &str) -> Option<Type> {
    Some(match name {
        "bool" => Type::Bool,
        "bytes" => Type::Bytes,
        "double" => Type::Double,
        "int" => Type::Int,
        "uint" => Type::Uint,
        "string" => Type::String,
        "null_type" => Type::Null,
        "list" => Type::list(Type::Dyn),
        "map" => Type::map(Type::Dyn, Type::Dyn),
        "optional_type" => Type::optional(Type::Dyn),
        "type" => Type::Meta(Type::Dyn.into()),
        "google.protobuf.Duration" => Type::Duration,
        "google.protobuf.Timestamp" => Type::Timestamp,
        "net.IP" => addresses::IP,
        "net.CIDR" => addresses::CIDR,
        _ => return None,
    })
}
