//! AT TIME ZONE and AT LOCAL.

use super::timestamp;
use crate::datetime::{DAY, SECOND, is_finite};
use crate::functions::ty::*;
use crate::registry::Registry;
use crate::{Call, Result, TimeZone, Value, bail, codec};

fn zone(call: &Call, zone: &Value) -> Result<TimeZone> {
    let Value::Interval(offset) = *zone else { return call.formats().time_zone.lookup(zone.str()) };
    let fault = match i32::try_from(offset.micros / SECOND) {
        _ if !offset.is_finite() => "must be finite",
        _ if offset.months != 0 || offset.days != 0 => "must not include months or days",
        Ok(seconds) if seconds.unsigned_abs() < 168 * 3600 => return Ok(TimeZone::fixed(seconds)),
        _ => "must be shorter than a week",
    };
    bail!(INVALID_PARAMETER_VALUE, "interval time zone \"{}\" {fault}", codec::to_text(zone, INTERVAL, call.cx)?)
}

fn convert(call: &Call, args: &[Value]) -> Result<Value> {
    let (zone, value) = match args {
        [_, infinite @ Value::Timestamp(moment)] if !is_finite(*moment) => return Ok(infinite.clone()),
        [named, value] => (&zone(call, named)?, value),
        _ => (&call.formats().time_zone, &args[0]),
    };
    match *value {
        Value::TimeTz { micros, seconds_east: before } => {
            let seconds_east = zone.offset_at(call.cx.transaction_time().into());
            Ok(Value::TimeTz {
                micros: (micros + i64::from(seconds_east - before) * SECOND).rem_euclid(DAY),
                seconds_east,
            })
        }
        _ if call.result.is(TIMESTAMP) => timestamp(zone.checked_local(value.timestamp())),
        _ => timestamp(zone.checked_utc(value.timestamp())),
    }
}

pub(super) fn register(r: &mut Registry) {
    for (from, to) in [(TIMESTAMP, TIMESTAMPTZ), (TIMESTAMPTZ, TIMESTAMP), (TIMETZ, TIMETZ)] {
        r.scalar("timezone", &[from], to, convert).stable();
        r.scalar("timezone", &[INTERVAL, from], to, convert);
        let by_name = r.scalar("timezone", &[TEXT, from], to, convert);
        if from == TIMETZ {
            by_name.stable();
        }
    }
}
