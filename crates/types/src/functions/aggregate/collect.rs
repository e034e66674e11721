//! `string_agg` and `array_agg`.

use super::start;
use crate::codec::{check_length, into_string};
use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Accumulator, Array, Call, Result, Value, bail};

#[derive(Default)]
struct Joined(Option<Vec<u8>>);

impl Accumulator for Joined {
    fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
        let Some(part) = args[0].non_null().map(Value::octets) else { return Ok(()) };
        let separator = args[1].non_null().filter(|_| self.0.is_some()).map_or(&[][..], Value::octets);
        let joined = self.0.get_or_insert_default();
        check_length(joined.len() + separator.len() + part.len())?;
        joined.extend_from_slice(separator);
        joined.extend_from_slice(part);
        Ok(())
    }

    fn result(&self, call: &Call) -> Result<Value> {
        if call.result.is(BYTEA) { ok(self.0.as_deref()) } else { ok(self.0.clone().map(into_string)) }
    }

    fn heap_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, Vec::capacity)
    }
}

/// The inputs so far, and the memory that they hold.
#[derive(Default)]
pub(in crate::functions) struct Inputs {
    pub values: Vec<Value>,
    pub bytes: usize,
}

impl Inputs {
    pub fn push(&mut self, value: &Value) -> Result<()> {
        if self.values.len() >= Array::MAX_ITEMS {
            return Err(Array::too_large());
        }
        self.bytes += size_of::<Value>() + value.heap_bytes();
        self.values.push(value.clone());
        crate::check_memory(self.bytes)
    }
}

#[derive(Default)]
struct Listed<const OF_ARRAYS: bool>(Inputs);

impl<const OF_ARRAYS: bool> Accumulator for Listed<OF_ARRAYS> {
    fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
        match (&args[0], self.0.values.first()) {
            _ if !OF_ARRAYS => {}
            (Value::Null, _) => bail!(NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays"),
            (array, None) if array.array().items().is_empty() => {
                bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate empty arrays")
            }
            (array, Some(first)) if array.array().dimensions() != first.array().dimensions() => {
                bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate arrays of different dimensionality")
            }
            _ => {}
        }
        self.0.push(&args[0])
    }

    fn result(&self, _: &Call) -> Result<Value> {
        match self.0.values.as_slice() {
            [] => Ok(Value::Null),
            arrays if OF_ARRAYS => ok(Array::nest(arrays)?),
            items => Ok(Value::list(items.to_vec())),
        }
    }

    fn heap_bytes(&self) -> usize {
        self.0.bytes
    }
}

pub(super) fn register(r: &mut Registry) {
    for ty in [TEXT, BYTEA] {
        r.aggregate("string_agg", &[ty, ty], ty, start::<Joined>).takes_null();
    }
    r.aggregate("array_agg", &[ANYNONARRAY], ANYARRAY, start::<Listed<false>>).takes_null();
    r.aggregate("array_agg", &[ANYARRAY], ANYARRAY, start::<Listed<true>>).takes_null();
}
