//! Generators of values, which favour small ones, near neighbours and the ends of each range.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::codec::network::Network;
use crate::datetime::{DAY, FIRST_DAY, valid_date, valid_timestamp};
use crate::{Array, Dimension, Interval, Json, Kind, Numeric, RowShape, Text, Type, Value};

const PATHS: [&str; 4] =
    ["$.**", "strict $[*].\"a\"", "($[last] * -1)", "$.*?(@ > 0 || @ like_regex \"a\").decimal(2,1)"];

/// The types that a column can have and that need no catalog.
pub fn column_types() -> impl Iterator<Item = Type> {
    let is_generated = |ty: Type| {
        let kind = if ty.is_array() { ty.element().unwrap_or(ty) } else { ty }.kind();
        !kind.is_reg() && !matches!(kind, Kind::Int2Vector | Kind::OidVector | Kind::NodeTree | Kind::AclItem)
    };
    Type::builtins().filter(move |&ty| !ty.is_pseudo() && is_generated(ty))
}

fn integer(low: i64, high: i64) -> impl Strategy<Value = i64> {
    let of_any_length = (any::<i64>(), 0..64).prop_map(|(number, shift)| number >> shift);
    prop_oneof![-3..=3i64, of_any_length, select(vec![low, high])].prop_map(move |number| number.clamp(low, high))
}

fn int4() -> impl Strategy<Value = i32> {
    integer(i32::MIN.into(), i32::MAX.into()).prop_map(|number| number as i32)
}

fn float() -> impl Strategy<Value = f64> {
    let special = select(vec![0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN_POSITIVE]);
    prop_oneof![special, any::<f64>(), (-9..9).prop_map(|halves| f64::from(halves) / 2.0)]
}

fn numeric() -> impl Strategy<Value = Numeric> {
    let text =
        prop_oneof!["-?[019]{1,3}(\\.[019]{1,3})?", "-?[0-9]{1,30}\\.[0-9]{0,30}(e-?[0-9]{1,2})?", "NaN|-?Infinity"];
    text.prop_map(|text| Numeric::parse(&text).expect("the pattern makes numbers"))
}

fn string() -> impl Strategy<Value = String> {
    prop_oneof!["[ab ]{0,3}", "[ -~é😀\n\u{1}]{0,15}", "[\\\\\"'{}(),%_*$1 a]{0,30}", "NULL|hex|year|UTC|FMDD|S9D9"]
}

fn json() -> impl Strategy<Value = Json> {
    let scalar = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::Bool),
        numeric().prop_map(|number| if number.is_finite() { Json::Number(number) } else { Json::Null }),
        string().prop_map(|text| Json::String(Text::new(&text))),
    ];
    scalar.prop_recursive(3, 12, 3, |inner| {
        let member = ("[ab]{0,2}".prop_map(|key| Text::new(&key)), inner.clone());
        prop_oneof![
            vec(inner, 0..3).prop_map(|items| Json::Array(items.into())),
            vec(member, 0..3).prop_map(Json::object)
        ]
    })
}

fn array(element: Type) -> impl Strategy<Value = Value> {
    let dimension = (select(vec![1, 1, 1, 0, -7]), 1..3).prop_map(|(lower, length)| Dimension { lower, length });
    (vec(dimension, 0..3), vec(nullable(element), 4)).prop_map(|(dimensions, mut items)| {
        items.truncate(Array::count(&dimensions).expect("the array is small"));
        Array::new(dimensions, items).expect("the array is small").into()
    })
}

pub fn nullable(ty: Type) -> impl Strategy<Value = Value> {
    prop_oneof![1 => Just(Value::Null), 7 => of_type(ty)]
}

/// Never NULL. A `record` has an integer and a text.
pub fn of_type(ty: Type) -> BoxedStrategy<Value> {
    let int = |low: i64, high: i64| integer(low, high).prop_map(Value::Int).boxed();
    match ty.kind() {
        Kind::Bool => any::<bool>().prop_map(Value::Bool).boxed(),
        Kind::Int2 => int(i16::MIN.into(), i16::MAX.into()),
        Kind::Int4 => int4().prop_map(Value::from).boxed(),
        Kind::Int8 => int(i64::MIN, i64::MAX),
        Kind::Char => int(0, 255),
        Kind::Oid | Kind::Xid | Kind::Cid => int(0, u32::MAX.into()),
        Kind::Float4 => float().prop_map(|number| Value::Float((number as f32).into())).boxed(),
        Kind::Float8 => float().prop_map(Value::Float).boxed(),
        Kind::Numeric => numeric().prop_map(Value::from).boxed(),
        Kind::Text | Kind::Varchar | Kind::Name | Kind::AclItem | Kind::RefCursor => {
            string().prop_map(Value::from).boxed()
        }
        Kind::Bpchar => string().prop_map(|text| Text::new(&text).into_padded().into()).boxed(),
        Kind::Bytea => vec(select(vec![0, 1, b'\\', b'a', 0xFF]), 0..5).prop_map(Value::from).boxed(),
        Kind::Date => integer(FIRST_DAY - 1, i64::MAX)
            .prop_map(|days| Value::Date(valid_date(days).unwrap_or(if days < 0 { i32::MIN } else { i32::MAX })))
            .boxed(),
        Kind::Time => integer(0, DAY).prop_map(Value::Time).boxed(),
        Kind::TimeTz => (integer(0, DAY), integer(-57_599, 57_599))
            .prop_map(|(micros, east)| Value::TimeTz { micros, seconds_east: east as i32 })
            .boxed(),
        Kind::Timestamp | Kind::TimestampTz => integer(i64::MIN, i64::MAX)
            .prop_map(|micros| {
                Value::Timestamp(valid_timestamp(micros.into()).unwrap_or(if micros < 0 { i64::MIN } else { i64::MAX }))
            })
            .boxed(),
        // The least number of microseconds prints as text that PostgreSQL cannot read back either.
        Kind::Interval => (int4(), int4(), integer(i64::MIN + 1, i64::MAX))
            .prop_map(|(months, days, micros)| Interval { months, days, micros }.into())
            .boxed(),
        Kind::Snapshot | Kind::TxidSnapshot => select(vec!["3:3:", "10:20:10,14"]).prop_map(Value::from).boxed(),
        Kind::JsonPath => select(PATHS.to_vec()).prop_map(Value::from).boxed(),
        Kind::Bit | Kind::VarBit => "[01]{0,20}".prop_map(|bits| bits.into_bytes().into()).boxed(),
        Kind::Inet | Kind::Cidr => (select(vec![4, 16]), vec(select(vec![0, 0, 1, 255]), 16), 0..=128u8)
            .prop_filter_map("the prefix is too long", |(length, octets, prefix)| {
                Network::from_octets(&octets[..length], prefix)
            })
            .prop_map(move |network| if ty == Type::CIDR { network.masked() } else { network }.into())
            .boxed(),
        Kind::Uuid => any::<[u8; 16]>().prop_map(Value::Uuid).boxed(),
        Kind::Json => json().prop_map(|json| json.to_string().into()).boxed(),
        Kind::Jsonb => json().prop_map(Value::from).boxed(),
        Kind::PgLsn | Kind::Xid8 => integer(i64::MIN, i64::MAX).prop_map(|bits| Value::Unsigned(bits as u64)).boxed(),
        Kind::Tid => {
            (int4(), int4()).prop_map(|(page, slot)| Value::Tid { page: page as u32, slot: slot as u16 }).boxed()
        }
        Kind::OidVector => vec(of_type(Type::OID), 0..3).prop_map(|items| Array::vector(items).into()).boxed(),
        Kind::Record => (nullable(Type::INT4), nullable(Type::TEXT))
            .prop_map(|(number, text)| Value::record(RowShape::anonymous([Type::INT4, Type::TEXT]), vec![number, text]))
            .boxed(),
        _ => array(ty.element().unwrap_or_else(|| panic!("no generator for {ty}"))).boxed(),
    }
}
