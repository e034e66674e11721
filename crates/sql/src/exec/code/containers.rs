//! Reads and replaces parts of arrays and of `jsonb` values.

use surety_types::{Array, Result, Value, bail, json};

use super::Code;
use crate::exec::run::Run;

pub(in crate::exec) struct Subscripting {
    pub container: Code,
    pub is_json: bool,
    pub steps: Vec<Step>,
    /// The new part, if this is an assignment.
    pub assigned: Option<Code>,
}

pub(in crate::exec) enum Step {
    Index(Code),
    Slice(Option<Code>, Option<Code>),
}

impl Subscripting {
    pub(super) fn eval(&self, run: &mut Run) -> Result<Value> {
        let container = self.container.eval(run)?;
        // Among slices, a plain subscript `[j]` stands for `[1:j]`.
        let mut bounds = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let mut eval = |bound: Option<&Code>| bound.map(|bound| bound.eval(run)).transpose();
            bounds.push(match step {
                Step::Index(index) => (Some(Value::Int(1)), eval(Some(index))?),
                Step::Slice(lower, upper) => (eval(lower.as_ref())?, eval(upper.as_ref())?),
            });
        }
        let assigned = self.assigned.as_ref().map(|value| value.eval(run)).transpose()?;
        if self.is_json {
            let path: Vec<Value> = bounds.into_iter().filter_map(|(_, index)| index).collect();
            return match assigned {
                Some(item) => json::assign_subscript(&container, &path, &item),
                None => Ok(json::subscript(&container, &path)),
            };
        }

        if bounds.iter().flat_map(|(lower, upper)| lower.iter().chain(upper)).any(Value::is_null) {
            if assigned.is_some() {
                bail!(NULL_VALUE_NOT_ALLOWED, "array subscript in assignment must not be null");
            }
            return Ok(Value::Null);
        }
        let number = |bound: Option<Value>| bound.map(|bound| bound.int() as i32);
        let slices: Vec<_> = bounds.into_iter().map(|(lower, upper)| (number(lower), number(upper))).collect();
        let indexes = || slices.iter().filter_map(|&(_, index)| index).collect::<Vec<_>>();
        let is_slice = self.steps.iter().any(|step| matches!(step, Step::Slice(..)));
        let empty = Array::default();
        let array = container.non_null().map_or(&empty, Value::array);
        Ok(match assigned {
            None if container.is_null() => Value::Null,
            None if is_slice => array.slice(&slices).into(),
            None => array.get(&indexes()),
            Some(Value::Null) if is_slice => container.clone(),
            Some(source) if is_slice => array.with_slice(&slices, source.array())?.into(),
            Some(item) => array.with_item(&indexes(), item)?.into(),
        })
    }
}
