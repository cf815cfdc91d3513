//! Functions on lists, and on lists as sets.

use std::cmp::Ordering;

use super::signature::{Signature, function, method};
use crate::cel::compare::{equal, order};
use crate::cel::operators::{Operator, binary};
use crate::cel::value::List;
use crate::cel::{Error, Meter, Result, Val, error};

pub(super) const DECLARED: &[Signature] = &[
    method("isSorted", 0),
    method("sum", 0),
    method("min", 0),
    method("max", 0),
    method("indexOf", 1),
    method("lastIndexOf", 1),
    method("slice", 2),
    method("flatten", 0),
    method("flatten", 1),
    method("distinct", 0),
    method("sort", 0),
    method("reverse", 0),
    method("first", 0),
    method("last", 0),
    method("unwrapOpt", 0),
    function("optional.unwrap", 1),
    function("lists.range", 1),
    function("sets.contains", 2),
    function("sets.equivalent", 2),
    function("sets.intersects", 2),
];

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], meter: &Meter) -> Result<Val<'a>> {
    let (list, rest) = match (name, arguments) {
        ("lists.range", [Val::Int(end)]) => {
            return meter.charge((*end).try_into().unwrap_or(0)).map(|()| Val::list((0..*end).map(Val::Int)));
        }
        (_, [Val::List(list), rest @ ..]) => (list, rest),
        _ => return Err(Error::NoOverload),
    };
    meter.charge(list.size())?;
    let mut items = list.iter();
    Ok(match (name, rest) {
        ("first", []) => Val::optional(items.next()),
        ("last", []) => Val::optional(items.next_back()),
        ("reverse", []) => Val::list(items.rev()),
        ("sort", []) => sorted_by_key(items.map(|item| (item.clone(), item)).collect(), meter)?,
        ("isSorted", []) => {
            let mut orders = items.zip(list.iter().skip(1)).map(|(one, next)| order(&one, &next, meter));
            orders.try_fold(true, |sorted, order| Ok(sorted && order?.is_le()))?.into()
        }
        ("sum", []) => {
            let first = items.next().unwrap_or(Val::Int(0));
            items.try_fold(first, |sum, item| binary(Operator::Add, &sum, &item, meter))?
        }
        ("min" | "max", []) => {
            let better = if name == "min" { Ordering::Less } else { Ordering::Greater };
            let first = items.next().ok_or_else(|| error(format!("{name} called on empty list")))?;
            items.try_fold(first, |best, item| {
                Ok(if order(&item, &best, meter)? == better { item } else { best })
            })?
        }
        ("indexOf" | "lastIndexOf", [wanted]) => {
            let same = items.map(|item| equal(&item, wanted, meter)).collect::<Result<Vec<_>>>()?;
            let mut same = same.into_iter();
            let found =
                if name == "indexOf" { same.position(|same| same) } else { same.rposition(|same| same) };
            found.map_or(Val::Int(-1), Val::count)
        }
        ("slice", [Val::Int(start), Val::Int(end)]) => {
            if !(0 <= *start && start <= end && *end <= list.size() as i64) {
                return Err(error(format!("cannot slice({start}, {end}), list is length {}", list.size())));
            }
            Val::list(items.take(*end as usize).skip(*start as usize))
        }
        ("flatten", []) => Val::list(flatten(list, 1, meter)?),
        ("flatten", [Val::Int(depth @ 0..)]) => Val::list(flatten(list, *depth, meter)?),
        ("distinct", []) => {
            let mut kept = Vec::new();
            for item in items {
                if !kept.iter().try_fold(false, |seen, known| Ok(seen || equal(known, &item, meter)?))? {
                    kept.push(item);
                }
            }
            Val::list(kept)
        }
        ("unwrapOpt" | "optional.unwrap", []) => {
            Val::list(items.filter_map(|item| item.into_option().transpose()).collect::<Result<Vec<_>>>()?)
        }
        ("sets.contains", [Val::List(other)]) => (shared(list, other, meter)? == other.size()).into(),
        ("sets.intersects", [Val::List(other)]) => (shared(list, other, meter)? > 0).into(),
        ("sets.equivalent", [Val::List(other)]) => {
            (shared(list, other, meter)? == other.size() && shared(other, list, meter)? == list.size()).into()
        }
        _ => return Err(Error::NoOverload),
    })
}

/// How many of `wanted` are in `list`.
fn shared<'a>(list: &List<'a>, wanted: &List<'a>, meter: &Meter) -> Result<usize> {
    meter.charge(wanted.size())?;
    wanted.iter().map(|item| list.contains(&item, meter).map(usize::from)).sum()
}

fn flatten<'a>(list: &List<'a>, depth: i64, meter: &Meter) -> Result<Vec<Val<'a>>> {
    meter.charge(list.size())?;
    let mut flat = Vec::new();
    for item in list.iter() {
        match item {
            Val::List(inner) if depth > 0 => flat.extend(flatten(&inner, depth - 1, meter)?),
            _ => flat.push(item),
        }
    }
    Ok(flat)
}

/// The values of `pairs`, in the order of their keys.
pub(crate) fn sorted_by_key<'a>(mut pairs: Vec<(Val<'a>, Val<'a>)>, meter: &Meter) -> Result<Val<'a>> {
    // Keys of one type that each have an order are totally ordered, which the sort insists on.
    let rounds = pairs.len().checked_ilog2().unwrap_or(0) as usize + 1;
    for (key, _) in &pairs {
        if key.type_name() != pairs[0].0.type_name() {
            return Err(error("list elements must have the same type"));
        }
        order(key, key, meter)?;
        meter.charge_bytes(rounds * (16 + key.as_str().map_or(0, str::len)))?;
    }
    pairs.sort_by(|(left, _), (right, _)| order(left, right, &Meter::default()).unwrap_or(Ordering::Equal));
    Ok(Val::list(pairs.into_iter().map(|(_, value)| value)))
}
