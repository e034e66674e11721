//! SQL values, their forms, casts and built-in functions, with PostgreSQL's results and errors.
//!
//! A [`Value`] knows how to compare and hash itself; its [`Type`] says how it is read, printed and stored.
//! Nothing here touches storage or a catalog: what depends on the connection comes through [`Context`].

mod cast;
pub mod codec;
mod context;
pub mod datetime;
mod error;
mod functions;
pub mod json;
pub mod numeric;
mod regex;
pub mod registry;
pub mod resolve;
mod sqlstate;
#[cfg(test)]
mod tests;
mod ty;
mod value;

pub use cast::{Cast, CastContext, apply_modifier};
pub use codec::Jsonb;
pub use context::{ByteaOutput, Context, EnumLabel, Formats, PlainContext, Random};
pub use datetime::{DateStyle, Interval, IntervalStyle, TimeZone};
pub use error::{Error, ErrorFields, Result, check_memory};
pub use json::Json;
pub use numeric::Numeric;
pub use registry::{Accumulator, Body, Call, Comparison, Function, Rows, Signature, Volatility};
pub use sqlstate::SqlState;
pub use ty::{Category, Collation, Kind, Oid, Type};
pub use value::{Array, Dimension, Field, Record, RowShape, Text, Value};
