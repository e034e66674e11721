//! Ordered-set aggregates. The expression of WITHIN GROUP is the last argument, and the caller sorts the rows by it.

use super::{collect::Inputs, start};
use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Accumulator, Call, Result, Value, bail, codec};

#[derive(Default)]
struct Mode {
    /// A value, and how often it came.
    current: (Value, u64),
    best: (Value, u64),
}

impl Accumulator for Mode {
    fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
        if self.current.0 != args[0] {
            self.current = (args[0].clone(), 0);
        }
        self.current.1 += 1;
        if self.current.1 > self.best.1 {
            self.best.clone_from(&self.current);
        }
        Ok(())
    }

    fn result(&self, _: &Call) -> Result<Value> {
        Ok(self.best.0.clone())
    }
}

#[derive(Default)]
struct Percentile<const CONTINUOUS: bool> {
    /// One fraction, or an array of them.
    fractions: Value,
    sorted: Inputs,
}

impl<const CONTINUOUS: bool> Percentile<CONTINUOUS> {
    fn at(&self, fraction: &Value) -> Result<Value> {
        let (values, Value::Float(part)) = (&self.sorted.values, fraction) else { return Ok(Value::Null) };
        if !(0.0..=1.0).contains(part) {
            let shown = codec::float::brief(*part);
            bail!(NUMERIC_VALUE_OUT_OF_RANGE, "percentile value {shown} is not between 0 and 1");
        }
        if !CONTINUOUS {
            return Ok(values[((part * values.len() as f64).ceil() as usize).saturating_sub(1)].clone());
        }
        let place = part * (values.len() - 1) as f64;
        match (&values[place as usize], &values[place.ceil() as usize]) {
            (exact, _) if place.fract() == 0.0 => Ok(exact.clone()),
            (Value::Float(low), high) => ok(low + place.fract() * (high.float() - low)),
            (low, high) => ok(high.interval().add(low.interval(), -1)?.times(place.fract())?.add(low.interval(), 1)?),
        }
    }
}

impl<const CONTINUOUS: bool> Accumulator for Percentile<CONTINUOUS> {
    fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
        self.fractions.clone_from(&args[0]);
        self.sorted.push(&args[1])
    }

    fn result(&self, _: &Call) -> Result<Value> {
        match &self.fractions {
            Value::Array(fractions) => ok(fractions.try_map(|fraction| self.at(fraction))?),
            fraction => self.at(fraction),
        }
    }

    fn heap_bytes(&self) -> usize {
        self.sorted.bytes
    }
}

pub(super) fn register(r: &mut Registry) {
    r.aggregate("mode", &[ANYELEMENT], ANYELEMENT, start::<Mode>);
    r.aggregate("percentile_disc", &[FLOAT8, ANYELEMENT], ANYELEMENT, start::<Percentile<false>>);
    r.aggregate("percentile_disc", &[FLOAT8.array(), ANYELEMENT], ANYARRAY, start::<Percentile<false>>);
    for ty in [FLOAT8, INTERVAL] {
        r.aggregate("percentile_cont", &[FLOAT8, ty], ty, start::<Percentile<true>>);
        r.aggregate("percentile_cont", &[FLOAT8.array(), ty], ty.array(), start::<Percentile<true>>);
    }
}
