//! Which types convert to which, and the conversions.

use crate::{Context, Result, Type, Value, Volatility};

/// Where a cast happens. Each allows those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CastContext {
    Implicit,
    Assignment,
    Explicit,
}

/// A conversion, which ends by applying the modifier of `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cast {
    pub from: Type,
    pub to: Type,
    /// An explicit cast cuts a string to length, where the others refuse it.
    pub context: CastContext,
}

impl Cast {
    /// `unknown` casts to every type, by reading its text.
    pub fn find(from: Type, to: Type, context: CastContext) -> Option<Cast> {
        todo!("{from}{to}{context:?}")
    }

    /// Whether every value stays as it is, as from `int4` to `int8` or `varchar` to `text`. Its key is then the same
    /// too, though its stored form may not be.
    pub fn is_noop(self) -> bool {
        todo!()
    }

    pub fn volatility(self) -> Volatility {
        todo!()
    }

    /// NULL stays NULL.
    pub fn apply(self, value: Value, cx: &dyn Context) -> Result<Value> {
        todo!("{value:?}{}", cx.statement_time())
    }
}

/// Pads, rounds or refuses a value of type `ty` as its modifier demands.
pub fn apply_modifier(value: Value, ty: Type, context: CastContext) -> Result<Value> {
    todo!("{value:?}{ty}{context:?}")
}
