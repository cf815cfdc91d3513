//! Functions on lists, and on lists taken as sets.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::{A, Context, Library, Run};
use crate::Type::{Bool, Bytes, Double, Duration, Dyn, Int, String, Timestamp, Uint};
use crate::error::error;
use crate::operators::Operator;
use crate::value::List;
use crate::{Error, Meter, Result, Type, Val, cost};

const ORDERED: [Type; 8] = [Int, Uint, Double, Bool, Duration, Timestamp, String, Bytes];

pub(super) fn declare(library: &mut Library) {
    for of in ORDERED {
        let list = [Type::list(of.clone())];
        library.method("isSorted", &list, Bool, is_sorted).priced(cost::traverses_first);
        library.method("min", &list, of.clone(), min).priced(cost::traverses_first);
        library.method("max", &list, of, max).priced(cost::traverses_first);
        library.method("sort", &list, list[0].clone(), sort);
    }
    let sums: [(_, Run); 4] = [
        (Int, |arguments, context| sum(Val::Int(0), arguments, context)),
        (Uint, |arguments, context| sum(Val::Uint(0), arguments, context)),
        (Double, |arguments, context| sum(Val::Double(0.0), arguments, context)),
        (Duration, |arguments, context| sum(Val::Duration(0), arguments, context)),
    ];
    for (of, run) in sums {
        library.method("sum", &[Type::list(of.clone())], of, run).priced(cost::traverses_first);
    }
    let list = || Type::list(A);
    library.method("indexOf", &[list(), A], Int, index_of).priced(cost::traverses_first);
    library.method("lastIndexOf", &[list(), A], Int, last_index_of).priced(cost::traverses_first);
    library.method("includes", &[Dyn, Dyn], Bool, includes);

    library.method("slice", &[list(), Int, Int], list(), slice);
    library.method("flatten", &[Type::list(list())], list(), flatten);
    library.method("flatten", &[Type::list(Dyn), Int], Type::list(Dyn), flatten);
    library.method("distinct", &[list()], list(), distinct);
    library.method("reverse", &[list()], list(), |arguments, context| {
        collect(arguments[0].as_list()?.iter().rev(), context.meter)
    });
    library.function("lists.range", &[Int], Type::list(Int), |arguments, context| {
        let count = usize::try_from(arguments[0].as_int()?).unwrap_or(0);
        collect((0..count).map(Val::count), context.meter)
    });

    let sets: [(_, Run); 3] = [
        ("sets.contains", |arguments, context| covers(&arguments[0], &arguments[1], context).map(Val::Bool)),
        ("sets.equivalent", |arguments, context| {
            let both_ways = covers(&arguments[0], &arguments[1], context)?
                && covers(&arguments[1], &arguments[0], context)?;
            Ok(both_ways.into())
        }),
        ("sets.intersects", intersects),
    ];
    for (name, run) in sets {
        let overload = library.function(name, &[list(), list()], Bool, run);
        overload.priced(|arguments| 1 + cost::size(&arguments[0]) * cost::size(&arguments[1]));
    }
}

fn collect<'a>(items: impl ExactSizeIterator<Item = Val<'a>>, meter: &Meter) -> Result<Val<'a>> {
    meter.charge_values(items.len())?;
    Ok(Val::list(items))
}

/// The elements of the first argument, once reading them all is paid for.
fn elements<'a>(arguments: &[Val<'a>], context: &Context) -> Result<impl Iterator<Item = Val<'a>>> {
    let list = arguments[0].as_list()?;
    context.meter.charge(list.size())?;
    Ok(list.iter())
}

/// The apiserver passes over elements that cannot be compared with each other, but not one that has no order at all.
fn order(earlier: &Val, later: &Val, meter: &Meter) -> Result<Option<Ordering>> {
    if !ORDERED.iter().any(|of| of.admits(later)) {
        return Err(Error::NoOverload);
    }
    meter.charge_bytes(later.as_str().map_or(0, str::len))?;
    Ok(earlier.compare(later).ok())
}

fn is_sorted<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    for (earlier, later) in elements(arguments, context)?.zip(elements(arguments, context)?.skip(1)) {
        if order(&earlier, &later, context.meter)? == Some(Ordering::Greater) {
            return Ok(false.into());
        }
    }
    Ok(true.into())
}

fn min<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    extreme(arguments, context, Ordering::Greater)?.ok_or_else(|| error("min called on empty list"))
}

fn max<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    extreme(arguments, context, Ordering::Less)?.ok_or_else(|| error("max called on empty list"))
}

fn extreme<'a>(arguments: &[Val<'a>], context: &Context, loses: Ordering) -> Result<Option<Val<'a>>> {
    let mut items = elements(arguments, context)?;
    let Some(mut best) = items.next() else { return Ok(None) };
    for item in items {
        if order(&best, &item, context.meter)? == Some(loses) {
            best = item;
        }
    }
    Ok(Some(best))
}

fn sum<'a>(zero: Val<'a>, arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    elements(arguments, context)?.try_fold(zero, |sum, item| Operator::Add.apply(&sum, &item, context.meter))
}

fn index_of<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let found = List::position(arguments[0].as_list()?.iter(), &arguments[1], context.meter)?;
    Ok(found.map_or(Val::Int(-1), Val::count))
}

fn last_index_of<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let list = arguments[0].as_list()?;
    let from_the_end = List::position(list.iter().rev(), &arguments[1], context.meter)?;
    Ok(from_the_end.map_or(Val::Int(-1), |back| Val::count(list.size() - 1 - back)))
}

fn includes<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    match &arguments[0] {
        Val::List(list) => list.contains(&arguments[1], context.meter).map(Val::Bool),
        single => single.equals(&arguments[1], context.meter).map(Val::Bool),
    }
}

fn slice<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let list = arguments[0].as_list()?;
    let start = arguments[1].as_int()?;
    let end = arguments[2].as_int()?;
    let refuse = |cause: &str| Err(error(format!("cannot slice({start}, {end}), {cause}")));
    if start < 0 || end < 0 {
        return refuse("negative indexes not supported");
    }
    if start > end {
        return refuse("start index must be less than or equal to end index");
    }
    if end as usize > list.size() {
        return refuse(&format!("list is length {}", list.size()));
    }
    collect((start as usize..end as usize).map(|index| list.get(index).unwrap_or(Val::Null)), context.meter)
}

fn flatten<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    fn gather<'a>(list: &List<'a>, depth: i64, flat: &mut Vec<Val<'a>>, meter: &Meter) -> Result<()> {
        meter.charge_values(list.size())?;
        for item in list.iter() {
            match item {
                Val::List(inner) if depth > 0 => gather(&inner, depth - 1, flat, meter)?,
                other => flat.push(other),
            }
        }
        Ok(())
    }
    let depth = arguments.get(1).map_or(Ok(1), Val::as_int)?;
    if depth < 0 {
        return Err(error("level must be non-negative"));
    }
    let mut flat = Vec::new();
    gather(arguments[0].as_list()?, depth, &mut flat, context.meter)?;
    Ok(Val::list(flat))
}

fn distinct<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let mut kept: Vec<Val> = Vec::new();
    let mut texts = BTreeSet::new();
    let items: Vec<Val> = elements(arguments, context)?.collect();
    for item in &items {
        let is_new = match item {
            Val::Str(text) => texts.insert(&**text),
            _ => List::position(kept.iter().cloned(), item, context.meter)?.is_none(),
        };
        if is_new {
            context.meter.charge_values(2)?;
            kept.push(item.clone());
        }
    }
    Ok(Val::list(kept))
}

fn sort<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let list = arguments[0].as_list()?;
    context.meter.charge_values(list.size())?;
    sorted_by_key(list.iter().collect(), list.iter().collect(), context.meter)
}

pub(crate) fn sorted_by_key<'a>(keys: Vec<Val<'a>>, items: Vec<Val<'a>>, meter: &Meter) -> Result<Val<'a>> {
    meter.charge_values(2 * items.len())?;
    if let Some(first) = keys.first() {
        let of = ORDERED
            .iter()
            .find(|of| of.admits(first))
            .ok_or_else(|| error("list elements must be comparable"))?;
        if !keys.iter().all(|key| of.admits(key)) {
            return Err(error("list elements must have the same type"));
        }
    }
    let mut pairs: Vec<_> = keys.into_iter().zip(items).collect();
    pairs.sort_by(|(left, _), (right, _)| match (left, right) {
        (Val::Double(left), Val::Double(right)) => left.total_cmp(right),
        _ => left.compare(right).unwrap_or(Ordering::Equal),
    });
    Ok(Val::list(pairs.into_iter().map(|(_, item)| item)))
}

fn covers<'a>(whole: &Val<'a>, part: &Val<'a>, context: &Context) -> Result<bool> {
    for item in part.as_list()?.iter() {
        if !whole.as_list()?.contains(&item, context.meter)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn intersects<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    for item in elements(arguments, context)? {
        if arguments[1].as_list()?.contains(&item, context.meter)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}
