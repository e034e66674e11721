//! Values: owned, 24 bytes, and cheap to clone.
//!
//! Types that share a representation share a variant, so `int4` and `int8` values compare, hash and make keys alike.
//! `Eq`, `Ord` and `Hash` are those of GROUP BY and ORDER BY: NULL equals NULL and sorts last, NaN equals NaN,
//! `1.0` equals `1.00`, and `char(n)` ignores trailing blanks.
//!
//! The accessors (`int`, `str` and so on) panic on another variant, since the binder has already checked the types.

mod array;
mod order;
mod text;

use std::sync::Arc;

pub use array::{Array, Dimension};
pub use text::Text;

use crate::{Error, Interval, Json, Jsonb, Numeric, Oid, Result, Type, bail};

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// `int2`, `int4`, `int8`; and, never negative, `"char"`, `oid`, the `reg*` types, `xid` and `cid`.
    Int(i64),
    /// `float8`, and `float4` widened exactly.
    Float(f64),
    Numeric(Numeric),
    /// The string types, `json`, `jsonpath`, `unknown`, `pg_node_tree`, `aclitem`, and `void` (empty).
    Text(Text),
    /// `bytea`; `inet` and `cidr`, in a form that compares as they do; bit strings, with a digit for each bit.
    Bytes(Arc<[u8]>),
    /// Days since 2000-01-01. The extremes of the integer are the infinities.
    Date(i32),
    /// Microseconds since midnight.
    Time(i64),
    TimeTz {
        micros: i64,
        seconds_east: i32,
    },
    /// Microseconds since 2000-01-01, in UTC for `timestamptz`. The extremes of the integer are the infinities.
    Timestamp(i64),
    Interval(Interval),
    Uuid([u8; 16]),
    Jsonb(Arc<Jsonb>),
    /// `pg_lsn` and `xid8`.
    Unsigned(u64),
    Tid {
        page: u32,
        slot: u16,
    },
    /// The [`rank`](crate::EnumLabel::rank) of a label.
    Enum(u64),
    /// Arrays, `int2vector` and `oidvector`.
    Array(Arc<Array>),
    Record(Arc<Record>),
}

const _: () = assert!(size_of::<Value>() == 24);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

/// The fields of a row value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowShape {
    /// `record`, or a row type.
    pub ty: Type,
    pub fields: Vec<Field>,
}

impl RowShape {
    /// The shape of `ROW(...)`, whose fields are called f1, f2 and so on.
    pub fn anonymous(types: impl IntoIterator<Item = Type>) -> Arc<RowShape> {
        let fields = types.into_iter().enumerate().map(|(i, ty)| Field { name: format!("f{}", i + 1), ty }).collect();
        Arc::new(RowShape { ty: Type::RECORD, fields })
    }

    pub fn named(fields: &[(&str, Type)]) -> Arc<RowShape> {
        let fields = fields.iter().map(|&(name, ty)| Field { name: name.into(), ty }).collect();
        Arc::new(RowShape { ty: Type::RECORD, fields })
    }
}

#[derive(Clone, Debug)]
pub struct Record {
    pub shape: Arc<RowShape>,
    pub values: Vec<Value>,
    extent: Extent,
}

/// How deep rows nest in a value, and how many values it holds in all, counting those that it shares once for each use.
#[derive(Clone, Copy, Debug)]
struct Extent {
    depth: u32,
    cells: usize,
}

impl Extent {
    /// Lets comparing, storing and dropping a value recurse without checking the stack.
    const MAX_DEPTH: u32 = 1000;

    fn of(values: &[Value]) -> Extent {
        values.iter().fold(Extent { depth: 0, cells: values.len() }, |all, value| {
            let inner = match value {
                Value::Record(record) => Extent { depth: record.extent.depth + 1, ..record.extent },
                Value::Array(array) => Extent::of(array.items()),
                _ => return all,
            };
            Extent { depth: all.depth.max(inner.depth), cells: all.cells.saturating_add(inner.cells) }
        })
    }
}

macro_rules! accessors {
    ($($name:ident -> $result:ty: $pattern:pat => $value:expr;)*) => {$(
        #[inline]
        #[track_caller]
        pub fn $name(&self) -> $result {
            match self {
                $pattern => $value,
                other => other.mistyped(stringify!($name)),
            }
        }
    )*};
}

impl Value {
    pub const VOID: Value = Value::Text(Text::EMPTY);

    #[inline]
    pub fn text(text: &str) -> Value {
        Value::Text(Text::new(text))
    }

    pub fn record(shape: Arc<RowShape>, values: Vec<Value>) -> Value {
        Value::Record(Arc::new(Record { shape, extent: Extent::of(&values), values }))
    }

    /// For `ROW(...)`, which a recursive query can nest without end.
    pub fn checked_record(shape: Arc<RowShape>, values: Vec<Value>) -> Result<Value> {
        let extent = Extent::of(&values);
        if extent.depth >= Extent::MAX_DEPTH {
            return Err(Error::stack_depth()
                .with_detail(format!("Rows may be nested at most {} levels deep.", Extent::MAX_DEPTH)));
        }
        if extent.cells > Array::MAX_ITEMS {
            bail!(PROGRAM_LIMIT_EXCEEDED, "row holds more values than the maximum allowed ({})", Array::MAX_ITEMS);
        }
        Value::check_weight(&values, 1)?;
        Ok(Value::Record(Arc::new(Record { shape, values, extent })))
    }

    /// Fails unless the statement has the memory for so many copies of these values. Copies share their contents, but
    /// only until they are stored or printed.
    pub fn check_weight(values: &[Value], copies: usize) -> Result<()> {
        let bytes = size_of_val(values) + values.iter().map(Value::heap_bytes).sum::<usize>();
        crate::check_memory(bytes.saturating_mul(copies))
    }

    /// A one-dimensional array that starts at subscript 1.
    pub fn list(items: Vec<Value>) -> Value {
        Array::list(items).into()
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// Whether WHERE would keep the row.
    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Value::Bool(true))
    }

    /// `None` for NULL.
    #[inline]
    pub fn non_null(&self) -> Option<&Value> {
        (!self.is_null()).then_some(self)
    }

    accessors! {
        bool -> bool: Value::Bool(value) => *value;
        int -> i64: Value::Int(value) => *value;
        oid -> Oid: Value::Int(value) => Oid(*value as u32);
        float -> f64: Value::Float(value) => *value;
        numeric -> &Numeric: Value::Numeric(value) => value;
        str -> &str: Value::Text(value) => value.as_str();
        bytes -> &[u8]: Value::Bytes(value) => value;
        date -> i32: Value::Date(value) => *value;
        time -> i64: Value::Time(value) => *value;
        time_tz -> (i64, i32): Value::TimeTz { micros, seconds_east } => (*micros, *seconds_east);
        timestamp -> i64: Value::Timestamp(value) => *value;
        interval -> Interval: Value::Interval(value) => *value;
        uuid -> [u8; 16]: Value::Uuid(value) => *value;
        jsonb -> &Json: Value::Jsonb(value) => value;
        unsigned -> u64: Value::Unsigned(value) => *value;
        rank -> u64: Value::Enum(value) => *value;
        array -> &Array: Value::Array(value) => value;
        row -> &Record: Value::Record(value) => value;
    }

    /// The bytes of a `bytea` or of a string.
    #[inline]
    pub(crate) fn octets(&self) -> &[u8] {
        if let Value::Text(text) = self { text.as_bytes() } else { self.bytes() }
    }

    #[cold]
    #[track_caller]
    fn mistyped(&self, wanted: &str) -> ! {
        panic!("expected a value of kind {wanted}, found {self:?}")
    }

    /// Roughly the memory that the value holds beyond its own 24 bytes, to count against `work_mem`.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let all = |values: &[Value]| 64 + values.iter().map(|v| size_of::<Value>() + v.heap_bytes()).sum::<usize>();
        match self {
            Value::Text(text) => text.heap_bytes(),
            Value::Bytes(bytes) => 16 + bytes.len(),
            Value::Numeric(number) => number.heap_bytes(),
            Value::Jsonb(json) => json.heap_bytes(),
            Value::Array(array) => all(array.items()),
            Value::Record(record) => all(&record.values),
            _ => 0,
        }
    }
}

macro_rules! conversions {
    ($($source:ty => |$name:ident| $value:expr;)*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from($name: $source) -> Value {
                $value
            }
        }
    )*};
}

conversions! {
    bool => |v| Value::Bool(v);
    i16 => |v| Value::Int(v.into());
    i32 => |v| Value::Int(v.into());
    i64 => |v| Value::Int(v);
    usize => |v| Value::Int(v as i64);
    Oid => |v| Value::Int(v.0.into());
    f64 => |v| Value::Float(v);
    Numeric => |v| Value::Numeric(v);
    &str => |v| Value::text(v);
    String => |v| Value::text(&v);
    Text => |v| Value::Text(v);
    &[u8] => |v| Value::Bytes(v.into());
    Vec<u8> => |v| Value::Bytes(v.into());
    Interval => |v| Value::Interval(v);
    Json => |v| Value::Jsonb(Arc::new(v.into()));
    Array => |v| Value::Array(Arc::new(v));
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}
