//! The total order of values, and a hash that agrees with it. The key codec must agree with both.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::Value;

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Value) -> Ordering {
        match (self, other) {
            (Value::Int(a), Value::Int(b)) => a.cmp(b),
            _ => self.compare_others(other),
        }
    }
}

impl Value {
    fn compare_others(&self, other: &Value) -> Ordering {
        use Value::*;
        match (self, other) {
            (Text(a), Text(b)) => a.significant().cmp(b.significant()),
            (Bool(a), Bool(b)) => a.cmp(b),
            (Float(a), Float(b)) => a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
            (Numeric(a), Numeric(b)) => a.cmp(b),
            (Bytes(a), Bytes(b)) => a.cmp(b),
            (Date(a), Date(b)) => a.cmp(b),
            (Time(a), Time(b)) | (Timestamp(a), Timestamp(b)) => a.cmp(b),
            (TimeTz { .. }, TimeTz { .. }) => self.time_tz_order().cmp(&other.time_tz_order()),
            (Interval(a), Interval(b)) => a.span().cmp(&b.span()),
            (Uuid(a), Uuid(b)) => a.cmp(b),
            (Jsonb(a), Jsonb(b)) => a.compare_documents(b),
            (Unsigned(a), Unsigned(b)) | (Enum(a), Enum(b)) => a.cmp(b),
            (Tid { page: a, slot: x }, Tid { page: b, slot: y }) => (a, x).cmp(&(b, y)),
            (Array(a), Array(b)) => a.items().cmp(b.items()).then_with(|| a.shape_order().cmp(b.shape_order())),
            (Record(a), Record(b)) => a.values.cmp(&b.values),
            _ => self.variant().cmp(&other.variant()),
        }
    }

    /// By the time in UTC, then from east to west.
    pub(crate) fn time_tz_order(&self) -> (i64, i32) {
        let (micros, seconds_east) = self.time_tz();
        (micros - i64::from(seconds_east) * 1_000_000, -seconds_east)
    }

    /// A number for the variant, which is also its tag in the spill codec. NULL has the highest.
    pub(crate) fn variant(&self) -> u8 {
        match self {
            Value::Bool(_) => 0,
            Value::Int(_) => 1,
            Value::Float(_) => 2,
            Value::Numeric(_) => 3,
            Value::Text(_) => 4,
            Value::Bytes(_) => 5,
            Value::Date(_) => 6,
            Value::Time(_) => 7,
            Value::TimeTz { .. } => 8,
            Value::Timestamp(_) => 9,
            Value::Interval(_) => 10,
            Value::Uuid(_) => 11,
            Value::Jsonb(_) => 12,
            Value::Unsigned(_) => 13,
            Value::Tid { .. } => 14,
            Value::Enum(_) => 15,
            Value::Array(_) => 16,
            Value::Record(_) => 17,
            Value::Null => 18,
        }
    }

    /// Equality that also tells apart what prints differently, such as `1.0` and `1.00`.
    pub fn is_identical(&self, other: &Value) -> bool {
        let all = |a: &[Value], b: &[Value]| a.iter().zip(b).all(|(a, b)| a.is_identical(b));
        self == other
            && match (self, other) {
                (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
                (Value::Numeric(a), Value::Numeric(b)) => a.scale() == b.scale(),
                (Value::Text(a), Value::Text(b)) => a.len() == b.len(),
                (Value::Interval(a), Value::Interval(b)) => a == b,
                (Value::Jsonb(a), Value::Jsonb(b)) => a.to_string() == b.to_string(),
                (Value::Array(a), Value::Array(b)) => all(a.items(), b.items()),
                (Value::Record(a), Value::Record(b)) => all(&a.values, &b.values),
                _ => true,
            }
    }
}

impl PartialOrd for Value {
    #[inline]
    fn partial_cmp(&self, other: &Value) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Value) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Value::Null => state.write_u8(0xA5),
            Value::Int(number) | Value::Time(number) | Value::Timestamp(number) => state.write_i64(*number),
            Value::Text(text) => text.significant().hash(state),
            Value::Bool(flag) => flag.hash(state),
            Value::Date(days) => days.hash(state),
            Value::Bytes(bytes) => bytes.hash(state),
            Value::Uuid(bytes) => bytes.hash(state),
            Value::Unsigned(number) | Value::Enum(number) => number.hash(state),
            Value::Float(number) => (if number.is_nan() { u64::MAX } else { (number + 0.0).to_bits() }).hash(state),
            Value::Numeric(number) => {
                (number.is_negative(), number.exponent()).hash(state);
                number.with_digits(|digits| digits.trim_end_matches('0').hash(state));
            }
            Value::Interval(interval) => interval.span().hash(state),
            Value::Array(array) => array.items().hash(state),
            Value::Record(record) => record.values.hash(state),
            _ => {
                let mut key = Vec::with_capacity(32);
                crate::codec::write_key(self, crate::codec::SortOrder::ASCENDING, &mut key);
                state.write(&key);
            }
        }
    }
}
