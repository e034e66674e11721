//! From Rust's types to the parameters of a statement.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use surety_types::{Oid, Result, Type, Value, bail, codec, datetime, error};

/// A type that can be given for `$1`, `$2` and so on. A parameter is only ever a value, never SQL.
///
/// | Rust | SQL |
/// |---|---|
/// | `bool` | `boolean` |
/// | `i16`, `i32` | `smallint`, `integer` |
/// | `i64`, `u32`, `u64`, `usize` | `bigint`, if the value fits |
/// | `f32`, `f64` | `real`, `double precision` |
/// | `&str`, `String` | Like a quoted literal: text, or the text form of the type that its place asks for |
/// | `&[u8]`, `Vec<u8>` | `bytea` |
/// | `SystemTime` | `timestamptz`, to the microsecond |
/// | `&[T]`, `Vec<T>`, `[T; N]` | An array; `text[]` for strings |
/// | `Option<T>` | `None` is NULL |
///
/// So pass a `numeric`, `uuid`, `date`, `jsonb` or enum as a string. Your own type goes through one of these:
///
/// ```
/// use suretydb::{Parameter, ToSql};
///
/// struct Cents(i64);
///
/// impl ToSql for Cents {
///     fn to_sql(&self) -> Parameter {
///         self.0.to_sql()
///     }
///
///     fn null() -> Parameter {
///         i64::null()
///     }
/// }
/// ```
pub trait ToSql {
    /// Converts the value.
    fn to_sql(&self) -> Parameter;

    /// A NULL of the same SQL type, for `None` and for an empty array.
    fn null() -> Parameter
    where
        Self: Sized;
}

/// A value with its SQL type, on its way through [`ToSql`].
pub struct Parameter {
    ty: Type,
    value: Result<Value>,
}

impl Parameter {
    /// The type is 0 where the statement decides it.
    pub(crate) fn into_parts(self) -> Result<(Oid, Value)> {
        Ok((if self.ty.is(Type::UNKNOWN) { Oid(0) } else { self.ty.oid() }, self.value?))
    }
}

impl fmt::Debug for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Parameter").field("type", &self.ty).finish_non_exhaustive()
    }
}

macro_rules! scalars {
    ($($($rust:ty),* => $sql:ident, |$name:ident| $value:expr;)*) => {$($(
        impl ToSql for $rust {
            #[inline]
            fn to_sql(&self) -> Parameter {
                let $name = self;
                Parameter { ty: Type::$sql, value: $value }
            }

            fn null() -> Parameter {
                Parameter { ty: Type::$sql, value: Ok(Value::Null) }
            }
        }
    )*)*};
}

scalars! {
    bool => BOOL, |value| Ok(Value::Bool(*value));
    i16 => INT2, |value| Ok(Value::from(*value));
    i32 => INT4, |value| Ok(Value::from(*value));
    i64 => INT8, |value| Ok(Value::Int(*value));
    u32 => INT8, |value| Ok(Value::Int((*value).into()));
    u64, usize => INT8, |value| i64::try_from(*value).map(Value::Int).map_err(|_| too_large());
    f32 => FLOAT4, |value| Ok(Value::Float((*value).into()));
    f64 => FLOAT8, |value| Ok(Value::Float(*value));
    &str, String => UNKNOWN, |text| string(text);
    &[u8], Vec<u8> => BYTEA, |bytes| check_length(bytes.len()).map(|()| Value::from(&bytes[..]));
    SystemTime => TIMESTAMPTZ, |time| timestamp(*time);
}

fn too_large() -> surety_types::Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "bigint out of range")
}

fn check_length(bytes: usize) -> Result<()> {
    codec::check_length(bytes).map_err(|error| error.with_detail("A value has at most 1 GiB."))
}

fn string(text: &str) -> Result<Value> {
    check_length(text.len())?;
    codec::check_utf8(text.as_bytes()).map(Value::text)
}

fn timestamp(time: SystemTime) -> Result<Value> {
    let nanos = match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos().cast_signed(),
        Err(before) => -before.duration().as_nanos().cast_signed(),
    };
    datetime::checked_timestamp(nanos.div_euclid(1000) + i128::from(datetime::from_unix_micros(0)))
        .map(Value::Timestamp)
}

fn array<T: ToSql>(items: Option<&[T]>) -> Parameter {
    let element = T::null().ty;
    let item = |item: &T| {
        let Parameter { ty, value } = item.to_sql();
        if !ty.is(element) {
            bail!(DATATYPE_MISMATCH, "an array of {element} cannot hold a value of type {ty}");
        }
        value
    };
    let value = match items {
        _ if element.is_array() => Err(surety_types::Error::unsupported("a parameter that is an array of arrays")),
        None => Ok(Value::Null),
        Some(items) => items.iter().map(item).collect::<Result<_>>().map(Value::list),
    };
    Parameter { ty: if element.is(Type::UNKNOWN) { Type::TEXT } else { element }.array(), value }
}

macro_rules! arrays {
    ($([$($generics:tt)*] $rust:ty;)*) => {$(
        impl<T: ToSql, $($generics)*> ToSql for $rust {
            fn to_sql(&self) -> Parameter {
                array(Some(&self[..]))
            }

            fn null() -> Parameter {
                array::<T>(None)
            }
        }
    )*};
}

arrays! {
    [] &[T];
    [] Vec<T>;
    [const N: usize] [T; N];
}

impl<T: ToSql> ToSql for Option<T> {
    fn to_sql(&self) -> Parameter {
        self.as_ref().map_or_else(T::null, T::to_sql)
    }

    fn null() -> Parameter {
        T::null()
    }
}

impl<T: ToSql> ToSql for &T {
    fn to_sql(&self) -> Parameter {
        T::to_sql(self)
    }

    fn null() -> Parameter {
        T::null()
    }
}
