//! `sum` and `avg`.

use super::start;
use crate::cast::{int_out_of_range, narrow_float};
use crate::functions::{math::checked_float, ok, ty::*};
use crate::registry::Registry;
use crate::{Accumulator, Call, Interval, Numeric, Result, Value};

/// An exact sum. Integers, and short numerics of one scale, are added as machine integers, which no number of rows
/// that can be counted overflows.
#[derive(Default)]
pub(super) struct Exact {
    coefficient: i128,
    scale: u16,
    rest: Option<Numeric>,
}

impl Exact {
    #[inline]
    pub fn add(&mut self, number: &Numeric) -> Result<()> {
        match number.small() {
            Some((coefficient, scale)) if scale == self.scale => self.coefficient += i128::from(coefficient),
            Some((coefficient, scale)) => {
                *self = Exact { coefficient: coefficient.into(), scale, rest: Some(self.total()?) }
            }
            None => self.rest = Some(self.rest.as_ref().unwrap_or(&Numeric::ZERO).plus(number)?),
        }
        Ok(())
    }

    pub fn total(&self) -> Result<Numeric> {
        Numeric::wide(self.coefficient, self.scale).plus(self.rest.as_ref().unwrap_or(&Numeric::ZERO))
    }
}

#[derive(Default)]
struct ExactSum<const AVERAGE: bool> {
    sum: Exact,
    count: i64,
}

impl<const AVERAGE: bool> Accumulator for ExactSum<AVERAGE> {
    fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
        self.count += 1;
        match &args[0] {
            Value::Int(number) => self.sum.coefficient += i128::from(*number),
            number => self.sum.add(number.numeric())?,
        }
        Ok(())
    }

    /// Numerics of several scales are not taken out, since the sum's scale is the largest among them.
    fn remove(&mut self, args: &[Value]) -> bool {
        let is_uniform = self.sum.rest.as_ref().is_none_or(|rest| rest.is_zero() && rest.scale() == 0);
        let coefficient = match &args[0] {
            Value::Int(number) => Some(*number),
            number => number
                .numeric()
                .small()
                .filter(|&(_, scale)| is_uniform && scale == self.sum.scale)
                .map(|small| small.0),
        };
        self.count -= 1;
        coefficient.map(|coefficient| self.sum.coefficient -= i128::from(coefficient)).is_some() && self.count > 0
    }

    fn result(&self, call: &Call) -> Result<Value> {
        match self.count {
            0 => Ok(Value::Null),
            count if AVERAGE => ok(self.sum.total()?.divided_by(&count.into())?),
            _ if call.result.is(INT8) => ok(i64::try_from(self.sum.coefficient).map_err(|_| int_out_of_range(INT8))?),
            _ => ok(self.sum.total()?),
        }
    }
}

#[derive(Default)]
struct FloatSum(Option<f64>);

impl Accumulator for FloatSum {
    fn add(&mut self, call: &Call, args: &[Value]) -> Result<()> {
        let input = args[0].float();
        let sum = self.0.map_or(Ok(input), |sum| checked_float(sum + input, &[sum, input]))?;
        self.0 = Some(if call.result.is(FLOAT4) { narrow_float(sum)? } else { sum });
        Ok(())
    }

    fn result(&self, _: &Call) -> Result<Value> {
        ok(self.0)
    }
}

#[derive(Default)]
struct IntervalSum<const AVERAGE: bool> {
    sum: Interval,
    count: i64,
}

impl<const AVERAGE: bool> Accumulator for IntervalSum<AVERAGE> {
    fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
        (self.sum, self.count) = (self.sum.add(args[0].interval(), 1)?, self.count + 1);
        Ok(())
    }

    fn result(&self, _: &Call) -> Result<Value> {
        match self.count {
            0 => Ok(Value::Null),
            count if AVERAGE => ok(self.sum.divided_by(count as f64)?),
            _ => ok(self.sum),
        }
    }
}

pub(super) fn register(r: &mut Registry) {
    for (ty, total) in [(INT2, INT8), (INT4, INT8), (INT8, NUMERIC), (NUMERIC, NUMERIC)] {
        r.aggregate("sum", &[ty], total, start::<ExactSum<false>>);
        r.aggregate("avg", &[ty], NUMERIC, start::<ExactSum<true>>);
    }
    for ty in [FLOAT4, FLOAT8] {
        r.aggregate("sum", &[ty], ty, start::<FloatSum>);
    }
    r.aggregate("sum", &[INTERVAL], INTERVAL, start::<IntervalSum<false>>);
    r.aggregate("avg", &[INTERVAL], INTERVAL, start::<IntervalSum<true>>);
}
