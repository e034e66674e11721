//! The built-in functions, operators and aggregates. Each file lists its own in a `register` function.

mod aggregate;
mod array;
mod compare;
mod hash;
mod identifiers;
mod inspect;
pub(crate) mod json;
mod math;
mod missing;
mod network;
mod series;
mod snapshot;
mod string;
pub(crate) mod template;
mod time;

pub(crate) use missing::is_missing;

use crate::registry::Registry;
use crate::{Result, Rows, Value};

pub(crate) fn register(r: &mut Registry) {
    compare::register(r);
    math::register(r);
    aggregate::register(r);
    series::register(r);
    string::register(r);
    time::register(r);
    json::register(r);
    template::register(r);
    array::register(r);
    hash::register(r);
    identifiers::register(r);
    network::register(r);
    inspect::register(r);
    snapshot::register(r);
}

/// Short names for the tables.
mod ty {
    use crate::Type;

    macro_rules! constants {
        ($($name:ident)*) => { $(pub(super) const $name: Type = Type::$name;)* };
    }

    constants! {
        BOOL INT2 INT4 INT8 FLOAT4 FLOAT8 NUMERIC TEXT BPCHAR NAME CHAR BYTEA DATE TIME TIMETZ TIMESTAMP TIMESTAMPTZ
        INTERVAL UUID JSON JSONB OID TID XID XID8 PG_LSN VOID RECORD ANY ANYELEMENT ANYARRAY ANYNONARRAY ANYENUM
        ANYCOMPATIBLE ANYCOMPATIBLEARRAY JSONPATH INET CIDR BIT VARBIT
    }

    pub(super) const TEXTS: Type = TEXT.array();
    pub(super) const INTEGERS: [Type; 3] = [INT2, INT4, INT8];
}

/// The result of a body that cannot fail from here on.
#[inline]
fn ok(value: impl Into<Value>) -> Result<Value> {
    Ok(value.into())
}

/// The result of a set-returning function whose rows are all at hand.
fn rows(values: Vec<Value>) -> Result<Rows> {
    Ok(Box::new(values.into_iter().map(Ok)))
}

/// For the names in the table that follow a pattern. The table is built once and never freed.
fn lasting(name: String) -> &'static str {
    name.leak()
}
