//! From the values of a row to Rust's types.

use std::any::type_name;
use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use surety_types::{Context, Kind, Type, Value, codec, datetime, error};

use crate::{Error, Result};

/// A type that a column can be read as.
///
/// | SQL | Rust |
/// |---|---|
/// | `boolean` | `bool` |
/// | `smallint`, `integer`, `bigint`, `oid` | `i16`, `i32`, `i64`, `u32`, `u64`, `usize`, if the value fits |
/// | `real` | `f32`, `f64` |
/// | `double precision` | `f64` |
/// | `bytea` | `&[u8]`, `Vec<u8>` |
/// | `timestamptz`, and `timestamp` as if in UTC | `SystemTime` |
/// | An array with one dimension | `Vec<T>` |
/// | Text, and the text form of every other type | `&str`, `String` |
/// | A `numeric` that is a whole number, such as a `sum` | Also the integers |
/// | Whatever may be NULL | `Option<T>` |
///
/// Another type is SQLSTATE 42804, an unexpected NULL is 22004, and a number that does not fit is 22003.
///
/// Your own type goes through one of these:
///
/// ```
/// use suretydb::{Field, FromSql, Result};
///
/// struct Cents(i64);
///
/// impl FromSql<'_> for Cents {
///     fn from_sql(field: Field) -> Result<Cents> {
///         i64::from_sql(field).map(Cents)
///     }
/// }
/// ```
pub trait FromSql<'a>: Sized {
    /// Converts one value.
    fn from_sql(field: Field<'a>) -> Result<Self>;
}

/// A value of a [`Row`](crate::Row), on its way through [`FromSql`].
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub(crate) value: &'a Value,
    pub(crate) ty: Type,
    pub(crate) column: &'a str,
}

/// Gives text for the types that Rust has none for, while the connection's catalog and formats are at hand.
pub(crate) fn detach(value: &Value, ty: Type, cx: &dyn Context) -> surety_types::Result<Value> {
    use Kind::*;
    Ok(match (value, ty.kind(), ty.element()) {
        (Value::Null | Value::Text(_), ..) => value.clone(),
        (_, Bool | Int2 | Int4 | Int8 | Oid | Float4 | Float8 | Bytea | Timestamp | TimestampTz, _) => value.clone(),
        (Value::Array(array), _, Some(element)) => array.try_map(|item| detach(item, element, cx))?.into(),
        _ => codec::to_text(value, ty, cx)?.into(),
    })
}

impl<'a> Field<'a> {
    /// The error, with SQLSTATE 22000, for a value that your own type has no place for.
    ///
    /// ```
    /// use suretydb::{Field, FromSql, Result};
    ///
    /// struct Address(std::net::IpAddr);
    ///
    /// impl FromSql<'_> for Address {
    ///     fn from_sql(field: Field) -> Result<Address> {
    ///         <&str>::from_sql(field)?.parse().map(Address).map_err(|cause| field.invalid(cause))
    ///     }
    /// }
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let mut connection = suretydb::Database::open(folder.path())?.connect()?;
    /// let row = connection.query_one("SELECT '::1'::inet AS near, 'the moon' AS far", &[])?;
    /// assert!(row.get::<Address>("near")?.0.is_loopback());
    /// assert!(row.get::<Address>("far").is_err_and(|error| error.sqlstate() == "22000"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn invalid(self, cause: impl fmt::Display) -> Error {
        Error(error!(DATA_EXCEPTION, "the value in column \"{}\" is invalid: {cause}", self.column))
    }

    fn mismatch<T>(self) -> Error {
        let Field { value, ty, column } = self;
        let wanted = type_name::<T>();
        Error(match value {
            Value::Null => {
                error!(NULL_VALUE_NOT_ALLOWED, "column \"{column}\" is NULL, and cannot be read as {wanted}")
                    .with_hint("Read it as an Option.")
            }
            _ => error!(DATATYPE_MISMATCH, "column \"{column}\" has type {ty}, and cannot be read as {wanted}")
                .with_hint("Read it as another type, or cast it in the query."),
        })
    }

    fn out_of_range<T>(self) -> Error {
        let (column, wanted) = (self.column, type_name::<T>());
        Error(error!(NUMERIC_VALUE_OUT_OF_RANGE, "the value in column \"{column}\" does not fit {wanted}"))
    }

    fn integer<T: TryFrom<i128>>(self) -> Result<T> {
        let number = match self.value {
            Value::Int(number) => Some(i128::from(*number)),
            Value::Text(text) if self.ty.is(Type::NUMERIC) => {
                let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
                whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
            }
            _ => return Err(self.mismatch::<T>()),
        };
        number.and_then(|number| number.try_into().ok()).ok_or_else(|| self.out_of_range::<T>())
    }

    fn items(self) -> Option<impl Iterator<Item = Field<'a>>> {
        let (Value::Array(array), Some(ty)) = (self.value, self.ty.element()) else { return None };
        Some(array.items().iter().map(move |value| Field { value, ty, ..self }))
    }
}

impl fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.value {
            Value::Null => f.write_str("NULL"),
            Value::Bool(value) => value.fmt(f),
            Value::Int(value) => value.fmt(f),
            Value::Float(value) => value.fmt(f),
            Value::Text(value) => value.fmt(f),
            Value::Bytes(value) => value.fmt(f),
            Value::Timestamp(_) => SystemTime::from_sql(*self).ok().fmt(f),
            _ => f.debug_list().entries(self.items().into_iter().flatten()).finish(),
        }
    }
}

macro_rules! integers {
    ($($rust:ty),*) => {$(
        impl FromSql<'_> for $rust {
            fn from_sql(field: Field) -> Result<$rust> {
                field.integer()
            }
        }
    )*};
}

integers!(i16, i32, i64, u32, u64, usize);

macro_rules! plain {
    ($($rust:ty: $pattern:pat => $value:expr;)*) => {$(
        impl<'a> FromSql<'a> for $rust {
            fn from_sql(field: Field<'a>) -> Result<$rust> {
                match (field.value, field.ty.kind()) {
                    $pattern => Ok($value),
                    _ => Err(field.mismatch::<$rust>()),
                }
            }
        }
    )*};
}

plain! {
    bool: (Value::Bool(value), _) => *value;
    f32: (Value::Float(value), Kind::Float4) => *value as f32;
    f64: (Value::Float(value), _) => *value;
    &'a str: (Value::Text(text), _) => text.as_str();
    String: (Value::Text(text), _) => text.as_str().to_owned();
    &'a [u8]: (Value::Bytes(bytes), _) => &bytes[..];
    Vec<u8>: (Value::Bytes(bytes), _) => bytes.to_vec();
}

impl FromSql<'_> for SystemTime {
    fn from_sql(field: Field) -> Result<SystemTime> {
        let &Value::Timestamp(stamp) = field.value else { return Err(field.mismatch::<SystemTime>()) };
        let epoch = datetime::from_unix_micros(0);
        let distance = Duration::from_micros(stamp.abs_diff(epoch));
        let time = match stamp {
            // The infinities.
            i64::MIN | i64::MAX => None,
            _ if stamp < epoch => UNIX_EPOCH.checked_sub(distance),
            _ => UNIX_EPOCH.checked_add(distance),
        };
        time.ok_or_else(|| field.out_of_range::<SystemTime>())
    }
}

impl<'a, T: FromSql<'a>> FromSql<'a> for Option<T> {
    fn from_sql(field: Field<'a>) -> Result<Option<T>> {
        (!field.value.is_null()).then(|| T::from_sql(field)).transpose()
    }
}

impl<'a, T: FromSql<'a>> FromSql<'a> for Vec<T> {
    fn from_sql(field: Field<'a>) -> Result<Vec<T>> {
        if matches!(field.value, Value::Array(array) if array.dimensions().len() > 1) {
            let error = error!(DATATYPE_MISMATCH, "the array in column \"{}\" has several dimensions", field.column);
            return Err(Error(error.with_hint("Cast it to text, or unnest it, in the query.")));
        }
        field.items().ok_or_else(|| field.mismatch::<Vec<T>>())?.map(T::from_sql).collect()
    }
}
