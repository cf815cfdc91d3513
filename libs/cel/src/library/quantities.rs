//! Resource quantities.

use std::cmp::Ordering;

use super::{Context, Library};
use crate::Type::{Bool, Double, Int, String};
use crate::error::error;
use crate::go::quantity::Quantity;
use crate::value::Opaque;
use crate::{Error, Meter, Result, Type, Val, cost};

const QUANTITY: Type = Type::QUANTITY;

pub(super) fn declare(library: &mut Library) {
    library
        .function("quantity", &[String], QUANTITY, |arguments, context| {
            Val::quantity(arguments[0].as_str()?, context.meter)
        })
        .priced(cost::reads_first);
    library
        .function("isQuantity", &[String], Bool, |arguments, context| {
            Ok(Quantity::parse(arguments[0].as_str()?, context.meter).is_ok().into())
        })
        .priced(cost::reads_first);
    library.function("sign", &[QUANTITY], Int, |arguments, _| {
        Ok(Val::Int(of(&arguments[0])?.compare(&Quantity::from(0)) as i64))
    });
    let two = &[QUANTITY, QUANTITY];
    library.method("isGreaterThan", two, Bool, |arguments, _| Ok(order(arguments)?.is_gt().into()));
    library.method("isLessThan", two, Bool, |arguments, _| Ok(order(arguments)?.is_lt().into()));
    library.method("compareTo", two, Int, |arguments, _| Ok(Val::Int(order(arguments)? as i64)));
    library.method("asApproximateFloat", &[QUANTITY], Double, |arguments, _| {
        Ok(Val::Double(of(&arguments[0])?.approximately()))
    });
    library.method("isInteger", &[QUANTITY], Bool, |arguments, _| {
        Ok(of(&arguments[0])?.as_integer().is_some().into())
    });
    library.method("asInteger", &[QUANTITY], Int, |arguments, _| {
        of(&arguments[0])?.as_integer().map(Val::Int).ok_or_else(|| error("cannot convert value to integer"))
    });
    for other in [QUANTITY, Int] {
        let parameters = [QUANTITY, other];
        library.method("add", &parameters, QUANTITY, |arguments, context| add(arguments, false, context));
        library.method("sub", &parameters, QUANTITY, |arguments, context| add(arguments, true, context));
    }
}

impl Val<'_> {
    /// As `quantity(text)`.
    pub fn quantity(text: &str, meter: &Meter) -> Result<Self> {
        Ok(Opaque::Quantity(Quantity::parse(text, meter)?).into())
    }
}

fn of<'v>(value: &'v Val) -> Result<&'v Quantity> {
    if let Opaque::Quantity(quantity) | Opaque::Sum(quantity) = value.as_opaque()? {
        Ok(quantity)
    } else {
        Err(Error::NoOverload)
    }
}

fn order(arguments: &[Val]) -> Result<Ordering> {
    Ok(of(&arguments[0])?.compare(of(&arguments[1])?))
}

fn add<'a>(arguments: &[Val<'a>], subtracts: bool, context: &Context) -> Result<Val<'a>> {
    let other = match &arguments[1] {
        Val::Int(number) => Quantity::from(*number),
        quantity => of(quantity)?.clone(),
    };
    let other = if subtracts { other.negated() } else { other };
    Ok(Opaque::Sum(of(&arguments[0])?.plus(&other, context.meter)?).into())
}
