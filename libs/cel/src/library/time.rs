//! The parts of timestamps and durations.

use jiff::civil::DateTime;

use super::{Context, Library, Run};
use crate::Type::{Duration, Int, String, Timestamp};
use crate::go::duration::{HOUR, MILLISECOND, MINUTE, SECOND};
use crate::{Error, Result, Val};

/// Reading a zone's rules takes about this long.
const STEPS_A_ZONE: usize = 500;

pub(super) fn declare(library: &mut Library) {
    let of_timestamps: [(_, Run); 10] = [
        ("getFullYear", |arguments, context| Ok(Val::Int(civil(arguments, context)?.0))),
        ("getMonth", |arguments, context| part(arguments, context, |time| (time.month() - 1).into())),
        ("getDayOfYear", |arguments, context| part(arguments, context, |time| time.day_of_year() - 1)),
        ("getDayOfMonth", |arguments, context| part(arguments, context, |time| (time.day() - 1).into())),
        ("getDate", |arguments, context| part(arguments, context, |time| time.day().into())),
        ("getDayOfWeek", |arguments, context| {
            part(arguments, context, |time| time.weekday().to_sunday_zero_offset().into())
        }),
        ("getHours", |arguments, context| part(arguments, context, |time| time.hour().into())),
        ("getMinutes", |arguments, context| part(arguments, context, |time| time.minute().into())),
        ("getSeconds", |arguments, context| part(arguments, context, |time| time.second().into())),
        ("getMilliseconds", |arguments, context| part(arguments, context, DateTime::millisecond)),
    ];
    for (name, run) in of_timestamps {
        library.method(name, &[Timestamp], Int, run);
        library.method(name, &[Timestamp, String], Int, run);
    }
    library.method("getHours", &[Duration], Int, |arguments, _| whole(&arguments[0], HOUR));
    library.method("getMinutes", &[Duration], Int, |arguments, _| whole(&arguments[0], MINUTE));
    library.method("getSeconds", &[Duration], Int, |arguments, _| whole(&arguments[0], SECOND));
    library.method("getMilliseconds", &[Duration], Int, |arguments, _| whole(&arguments[0], MILLISECOND));
}

fn civil(arguments: &[Val], context: &Context) -> Result<(i64, DateTime)> {
    let Val::Timestamp(time) = &arguments[0] else { return Err(Error::NoOverload) };
    let Some(zone) = arguments.get(1) else { return Ok(time.civil(0)) };
    context.meter.charge(STEPS_A_ZONE)?;
    Ok(time.civil(time.offset_in(zone.as_str()?)?))
}

fn part<'a>(arguments: &[Val], context: &Context, of: fn(DateTime) -> i16) -> Result<Val<'a>> {
    Ok(Val::Int(of(civil(arguments, context)?.1).into()))
}

/// Go counts seconds and larger units in floating point, so a long duration may round up.
fn whole<'a>(duration: &Val, unit: i64) -> Result<Val<'a>> {
    let Val::Duration(nanos) = duration else { return Err(Error::NoOverload) };
    if unit == MILLISECOND {
        return Ok(Val::Int(nanos / unit));
    }
    Ok(Val::Int(((nanos / unit) as f64 + (nanos % unit) as f64 / unit as f64) as i64))
}
