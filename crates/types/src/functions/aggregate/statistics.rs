//! Variances, correlations and regressions. Floats use the updates of Youngs and Cramer, which lose little precision.

use super::{start, sum::Exact};
use crate::functions::{math::checked_float, ok, ty::*};
use crate::registry::{AggregateFn, Registry};
use crate::{Accumulator, Call, Numeric, Result, Value};

#[derive(Default)]
struct ExactSpread<const SAMPLE: bool, const ROOT: bool> {
    count: i64,
    sum: Exact,
    squares: Exact,
}

impl<const SAMPLE: bool, const ROOT: bool> Accumulator for ExactSpread<SAMPLE, ROOT> {
    fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
        let number = if let Value::Int(number) = args[0] { &number.into() } else { args[0].numeric() };
        self.count += 1;
        self.sum.add(number)?;
        self.squares.add(&number.times(number)?)
    }

    fn result(&self, _: &Call) -> Result<Value> {
        let (freedom, sum, count) = (self.count - i64::from(SAMPLE), self.sum.total()?, Numeric::from(self.count));
        if freedom <= 0 {
            return Ok(Value::Null);
        }
        let spread = count.times(&self.squares.total()?)?.minus(&sum.times(&sum)?)?;
        if spread <= Numeric::ZERO {
            return ok(Numeric::ZERO);
        }
        let variance = spread.divided_by(&count.times(&freedom.into())?)?;
        ok(if ROOT && variance.is_finite() { variance.sqrt_at(variance.scale().into())? } else { variance })
    }
}

/// The sum of one variable, and the sum of its squared distances from the mean.
#[derive(Clone, Copy, Default)]
pub(super) struct Axis {
    pub sum: f64,
    pub squares: f64,
}

impl Axis {
    /// Returns `count` times the input's distance from the new mean.
    pub fn add(&mut self, input: f64, count: f64, square: impl Fn(f64) -> f64) -> Result<f64> {
        let operands = [self.sum, input];
        self.sum = checked_float(self.sum + input, &operands)?;
        let distance = input * count - self.sum;
        if count > 1.0 {
            self.squares = checked_float(self.squares + square(distance), &operands)?;
        }
        if !input.is_finite() || self.squares.is_infinite() {
            self.squares = f64::NAN;
        }
        Ok(distance)
    }
}

#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    x: Axis,
    y: Axis,
    products: f64,
}

impl Moments {
    fn per_sample(&self, sum: f64) -> Option<f64> {
        (self.count > 1.0).then(|| sum / (self.count - 1.0))
    }

    /// Defined only where x varies.
    fn over_x(&self, dividend: f64) -> Option<f64> {
        (self.x.squares != 0.0).then(|| dividend / self.x.squares)
    }
}

struct FloatStatistic {
    moments: Moments,
    finish: fn(&Moments) -> Option<f64>,
}

fn statistic(finish: fn(&Moments) -> Option<f64>) -> Box<dyn Accumulator> {
    Box::new(FloatStatistic { moments: Moments::default(), finish })
}

impl Accumulator for FloatStatistic {
    fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
        let m = &mut self.moments;
        m.count += 1.0;
        let pairs = m.count * (m.count - 1.0);
        let [y, x] = args else {
            return m.x.add(args[0].float(), m.count, |distance| distance * distance / pairs).map(drop);
        };
        // Multiplying by the inverse rounds as PostgreSQL does with two variables.
        let square = |distance: f64| distance * distance * (1.0 / pairs);
        let (dx, dy) = (m.x.add(x.float(), m.count, square)?, m.y.add(y.float(), m.count, square)?);
        if m.x.squares.is_nan() || m.y.squares.is_nan() {
            m.products = f64::NAN;
        } else if m.count > 1.0 {
            m.products += dx * dy * (1.0 / pairs);
        }
        Ok(())
    }

    fn result(&self, _: &Call) -> Result<Value> {
        ok((self.moments.count > 0.0).then(|| (self.finish)(&self.moments)).flatten())
    }
}

pub(super) fn register(r: &mut Registry) {
    let spreads: [(&str, AggregateFn, AggregateFn); 4] = [
        ("var_pop", start::<ExactSpread<false, false>>, || statistic(|m| Some(m.x.squares / m.count))),
        ("var_samp variance", start::<ExactSpread<true, false>>, || statistic(|m| m.per_sample(m.x.squares))),
        ("stddev_pop", start::<ExactSpread<false, true>>, || statistic(|m| Some((m.x.squares / m.count).sqrt()))),
        ("stddev_samp stddev", start::<ExactSpread<true, true>>, || {
            statistic(|m| m.per_sample(m.x.squares).map(f64::sqrt))
        }),
    ];
    for (name, exact, float) in spreads {
        for ty in [INT2, INT4, INT8, NUMERIC] {
            r.aggregate(name, &[ty], NUMERIC, exact);
        }
        for ty in [FLOAT4, FLOAT8] {
            r.aggregate(name, &[ty], FLOAT8, float);
        }
    }
    let mean_of_x: AggregateFn = || statistic(|m| Some(m.x.sum / m.count));
    r.aggregate("avg", &[FLOAT4], FLOAT8, mean_of_x);
    r.aggregate("avg", &[FLOAT8], FLOAT8, mean_of_x);

    let mut of_pairs = |name, start: AggregateFn| _ = r.aggregate(name, &[FLOAT8, FLOAT8], FLOAT8, start);
    of_pairs("regr_avgx", mean_of_x);
    of_pairs("regr_avgy", || statistic(|m| Some(m.y.sum / m.count)));
    of_pairs("regr_sxx", || statistic(|m| Some(m.x.squares)));
    of_pairs("regr_syy", || statistic(|m| Some(m.y.squares)));
    of_pairs("regr_sxy", || statistic(|m| Some(m.products)));
    of_pairs("covar_pop", || statistic(|m| Some(m.products / m.count)));
    of_pairs("covar_samp", || statistic(|m| m.per_sample(m.products)));
    of_pairs("regr_slope", || statistic(|m| m.over_x(m.products)));
    of_pairs("regr_intercept", || statistic(|m| Some((m.y.sum - m.over_x(m.x.sum * m.products)?) / m.count)));
    of_pairs("corr", || {
        statistic(|m| {
            (m.x.squares != 0.0 && m.y.squares != 0.0).then(|| m.products / (m.x.squares * m.y.squares).sqrt())
        })
    });
    of_pairs("regr_r2", || {
        statistic(|m| match (m.x.squares, m.y.squares) {
            (0.0, _) => None,
            (_, 0.0) => Some(1.0),
            (xx, yy) => Some(m.products * m.products / (xx * yy)),
        })
    });
}
