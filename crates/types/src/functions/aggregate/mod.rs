//! Aggregates, but for those that build JSON.

mod collect;
mod ordered;
mod statistics;
mod steps;
mod sum;

use super::{ok, ty::*};
use crate::registry::Registry;
use crate::{Accumulator, Call, Result, Value};

/// Starts an aggregate whose state begins as its default.
pub(super) fn start<T: Accumulator + Default + 'static>() -> Box<dyn Accumulator> {
    Box::new(T::default())
}

#[derive(Default)]
struct Count(i64);

impl Accumulator for Count {
    fn add(&mut self, _: &Call, _: &[Value]) -> Result<()> {
        self.0 += 1;
        Ok(())
    }

    fn remove(&mut self, _: &[Value]) -> bool {
        self.0 -= 1;
        true
    }

    fn result(&self, _: &Call) -> Result<Value> {
        ok(self.0)
    }
}

/// An aggregate that begins as its first input, and takes in each later one by `merge`.
struct Fold<F> {
    state: Value,
    merge: F,
    /// The state is always one of the inputs, and the others make no difference.
    selects: bool,
}

fn fold(merge: impl Fn(&mut Value, &Value) + Send + 'static) -> Box<dyn Accumulator> {
    Box::new(Fold { state: Value::Null, merge, selects: false })
}

fn select(merge: impl Fn(&mut Value, &Value) + Send + 'static) -> Box<dyn Accumulator> {
    Box::new(Fold { state: Value::Null, merge, selects: true })
}

impl<F: Fn(&mut Value, &Value) + Send> Accumulator for Fold<F> {
    fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
        match &mut self.state {
            Value::Null => self.state = args[0].clone(),
            state => (self.merge)(state, &args[0]),
        }
        Ok(())
    }

    fn remove(&mut self, args: &[Value]) -> bool {
        self.selects && args[0] != self.state
    }

    fn result(&self, _: &Call) -> Result<Value> {
        Ok(self.state.clone())
    }
}

/// Of equal values that print differently the last wins, as in PostgreSQL.
fn keep_least(least: &mut Value, input: &Value) {
    if input <= least {
        least.clone_from(input);
    }
}

fn keep_greatest(greatest: &mut Value, input: &Value) {
    if input >= greatest {
        greatest.clone_from(input);
    }
}

pub(super) fn register(r: &mut Registry) {
    r.aggregate("count", &[], INT8, start::<Count>);
    r.aggregate("count", &[ANY], INT8, start::<Count>);
    r.aggregate("regr_count", &[FLOAT8, FLOAT8], INT8, start::<Count>);
    r.aggregate("any_value", &[ANYELEMENT], ANYELEMENT, || fold(|_, _| ()));
    for ty in [
        INT2,
        INT4,
        INT8,
        FLOAT4,
        FLOAT8,
        NUMERIC,
        TEXT,
        BYTEA,
        DATE,
        TIME,
        TIMETZ,
        TIMESTAMP,
        TIMESTAMPTZ,
        INTERVAL,
        OID,
        TID,
        XID8,
        PG_LSN,
        INET,
        ANYARRAY,
        ANYENUM,
        RECORD,
    ] {
        r.aggregate("min", &[ty], ty, || select(keep_least));
        r.aggregate("max", &[ty], ty, || select(keep_greatest));
    }
    // Here the first wins.
    r.aggregate("min", &[BPCHAR], BPCHAR, || fold(|least, input| *least = (&*least).min(input).clone()));
    r.aggregate("max", &[BPCHAR], BPCHAR, || fold(|greatest, input| *greatest = input.max(greatest).clone()));
    r.aggregate("bool_and every", &[BOOL], BOOL, || select(keep_least));
    r.aggregate("bool_or", &[BOOL], BOOL, || select(keep_greatest));
    for ty in INTEGERS {
        r.aggregate("bit_and", &[ty], ty, || fold(|bits, input| *bits = (bits.int() & input.int()).into()));
        r.aggregate("bit_or", &[ty], ty, || fold(|bits, input| *bits = (bits.int() | input.int()).into()));
        r.aggregate("bit_xor", &[ty], ty, || fold(|bits, input| *bits = (bits.int() ^ input.int()).into()));
    }
    sum::register(r);
    statistics::register(r);
    collect::register(r);
    ordered::register(r);
    steps::register(r);
}
