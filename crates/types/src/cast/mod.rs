//! Which types convert to which, and where.

mod convert;

pub(crate) use convert::{int_out_of_range, narrow_float, numeric_to_int, numeric_to_lsn};

use crate::codec::number::fits;
use crate::datetime::{self, round_micros};
use crate::{Category, Context, Kind, Result, Text, Type, Value, Volatility, bail};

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

/// Numbers convert implicitly up this ladder, and by assignment down it.
fn rung(kind: Kind) -> Option<usize> {
    [Kind::Int2, Kind::Int4, Kind::Int8, Kind::Numeric, Kind::Float4, Kind::Float8].iter().position(|&k| k == kind)
}

fn is_oid(kind: Kind) -> bool {
    kind == Kind::Oid || kind.is_reg()
}

/// The least context that allows the cast.
fn required_context(from: Type, to: Type) -> Option<CastContext> {
    use CastContext::*;
    use Kind::*;
    Some(match (from.kind(), to.kind()) {
        _ if from.is(to) => Implicit,
        (Unknown, _) => Implicit,
        (a, b) if let (Some(a), Some(b)) = (rung(a), rung(b)) => {
            if a < b {
                Implicit
            } else {
                Assignment
            }
        }
        (Text | Varchar | Bpchar, Text | Varchar | Bpchar | Name) | (Name | Char | NodeTree, Text) => Implicit,
        (Text | Varchar | Bpchar, Char) => Assignment,
        (Text | Varchar, RegClass) | (RegProc, RegProcedure) | (RegProcedure, RegProc) => Implicit,
        (Int2 | Int4 | Int8 | Oid, b) if is_oid(b) => Implicit,
        (a, Oid) if is_oid(a) => Implicit,
        (a, Int4 | Int8) if is_oid(a) => Assignment,
        (Int4, Bool | Char) | (Bool | Char, Int4) | (Xid8, Xid) => Explicit,
        (Int2 | Int4 | Int8, Bytea) | (Bytea, Int2 | Int4 | Int8) => Explicit,
        (Date, Timestamp | TimestampTz) | (Timestamp, TimestampTz) | (Time, Interval | TimeTz) => Implicit,
        (Timestamp | TimestampTz, Date | Time) | (TimestampTz, Timestamp | TimeTz) | (Interval | TimeTz, Time) => {
            Assignment
        }
        (Cidr, Inet) | (Bit, VarBit) | (VarBit, Bit) => Implicit,
        (Int4 | Int8, Bit) | (Bit, Int4 | Int8) => Explicit,
        (Inet, Cidr) | (Json, Jsonb) | (Jsonb, Json) => Assignment,
        (Jsonb, b) if b == Bool || rung(b).is_some() => Explicit,
        (Composite, Record) | (Record, Composite) => Implicit,
        (Array | Int2Vector | OidVector, Array) => required_context(from.element()?, to.element()?)?,
        _ if to.category() == Category::String => Assignment,
        _ if from.category() == Category::String && !to.is_polymorphic() => Explicit,
        _ => return None,
    })
}

impl Cast {
    /// `unknown` casts to every type, by reading its text.
    pub fn find(from: Type, to: Type, context: CastContext) -> Option<Cast> {
        (required_context(from, to)? <= context).then_some(Cast { from, to, context })
    }

    /// Whether every value stays as it is, as from `int4` to `int8` or `varchar` to `text`. Its key is then the same
    /// too, though its stored form may not be.
    pub fn is_noop(self) -> bool {
        use Kind::*;
        let same_values = match (self.from.kind(), self.to.kind()) {
            _ if self.from.is(self.to) => true,
            (Int2, Int4 | Int8) | (Int4, Int8) | (Float4, Float8) | (Composite, Record) => true,
            (Cidr, Inet) | (Bit, VarBit) | (VarBit, Bit) => true,
            (Text | Varchar | Name | NodeTree | Unknown, Text | Varchar) => true,
            (Array, Array) => return self.of_items().is_some_and(Cast::is_noop),
            (a, b) => is_oid(a) && (is_oid(b) || b == Int8),
        };
        let same_limit = self.from.is(self.to) && self.from.modifier() == self.to.modifier();
        let wider = self.from.kind() == Varchar && (0..=self.to.modifier()).contains(&self.from.modifier());
        same_values && (self.to.modifier() < 0 || same_limit || wider)
    }

    fn of_items(self) -> Option<Cast> {
        Some(Cast { from: self.from.element()?, to: self.to.element()?, ..self })
    }

    pub fn volatility(self) -> Volatility {
        use Kind::*;
        let as_text = |ty: Type| matches!(ty.category(), Category::String | Category::Unknown);
        let text_varies = |kind: Kind| {
            kind.is_reg()
                || matches!(kind, Date | Timestamp | TimestampTz | Interval | Enum | Array | Record | Composite)
        };
        let stable = match (self.from.kind(), self.to.kind()) {
            _ if self.from.is(self.to) => false,
            (Array, Array) => return self.of_items().map_or(Volatility::Stable, Cast::volatility),
            (TimestampTz, _) | (_, TimestampTz | TimeTz) | (Record, Composite) => true,
            (_, b) if as_text(self.from) => text_varies(b) || b == Time,
            (a, _) => as_text(self.to) && text_varies(a),
        };
        if stable { Volatility::Stable } else { Volatility::Immutable }
    }

    /// NULL stays NULL.
    #[inline]
    pub fn apply(self, value: Value, cx: &dyn Context) -> Result<Value> {
        if let Value::Int(number) = value
            && self.from.is_integer()
            && self.to.is_integer()
        {
            return if fits(number, self.to.kind()) { Ok(value) } else { Err(int_out_of_range(self.to)) };
        }
        let value = if value.is_null() || self.from.is(self.to) { value } else { convert::convert(value, self, cx)? };
        apply_modifier(value, self.to, self.context)
    }
}

/// Pads, rounds or refuses a value of type `ty` as its modifier demands.
#[inline]
pub fn apply_modifier(value: Value, ty: Type, context: CastContext) -> Result<Value> {
    if ty.modifier() < 0 { Ok(value) } else { fit(value, ty, context) }
}

fn fit(value: Value, ty: Type, context: CastContext) -> Result<Value> {
    let round = |micros| round_micros(micros, ty.second_digits().unwrap_or(6)).unwrap_or(micros);
    Ok(match value {
        Value::Text(ref text) if let Some(limit) = ty.max_characters() => {
            let fits = if ty.kind() == Kind::Varchar {
                text.len() <= limit
            } else {
                text.is_padded() && text.chars().count() == limit
            };
            if fits { value } else { fit_string(text, ty, context)? }
        }
        Value::Numeric(number) if let Some((precision, scale)) = ty.precision_and_scale() => {
            number.fit(precision, scale)?.into()
        }
        Value::Bytes(bits) => crate::codec::bits::fit(&bits, ty, context)?,
        Value::Time(micros) => Value::Time(round(micros)),
        Value::TimeTz { micros, seconds_east } => Value::TimeTz { micros: round(micros), seconds_east },
        Value::Timestamp(micros) if datetime::is_finite(micros) => Value::Timestamp(round(micros)),
        Value::Interval(interval) => interval.fit(ty)?.into(),
        Value::Array(array) if let Some(element) = ty.element() => {
            array.try_map(|item| fit(item.clone(), element, context))?.into()
        }
        other => other,
    })
}

/// Makes a `varchar(n)` or `char(n)` value. Blanks beyond the limit are dropped without complaint.
pub(crate) fn fit_string(text: &str, ty: Type, context: CastContext) -> Result<Value> {
    const BLANKS: &str = match str::from_utf8(&[b' '; 256]) {
        Ok(blanks) => blanks,
        Err(_) => unreachable!(),
    };
    let (padded, length) = (ty.kind() == Kind::Bpchar, text.chars().count());
    let fitted = match ty.max_characters() {
        Some(limit) if length > limit => {
            let (kept, excess) = text.split_at(text.char_indices().nth(limit).map_or(text.len(), |(at, _)| at));
            if context != CastContext::Explicit && excess.bytes().any(|byte| byte != b' ') {
                bail!(STRING_DATA_RIGHT_TRUNCATION, "value too long for type {}({limit})", ty.base());
            }
            Text::new(kept)
        }
        Some(limit) if padded && length == 0 && limit <= BLANKS.len() => Text::new(&BLANKS[..limit]),
        Some(limit) if padded && length < limit => Text::new(&[text, &" ".repeat(limit - length)].concat()),
        _ => Text::new(text),
    };
    Ok(if padded { fitted.into_padded() } else { fitted }.into())
}
