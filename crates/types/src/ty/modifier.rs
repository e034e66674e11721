//! Type modifiers, in PostgreSQL's encoding, which drivers read from row descriptions.

use super::{Kind, Type};
use crate::datetime::IntervalFields;
use crate::{Context, Error, Result, bail, error};

/// PostgreSQL counts a four-byte header into the modifiers of strings and numerics.
const HEADER: i32 = 4;
const MAX_CHARACTERS: i32 = 10_485_760;
const FULL_PRECISION: i32 = 0xFFFF;

impl Type {
    /// Applies the numbers in `varchar(10)` or `numeric(5, 2)`; for `interval`, the grammar's field mask and then the
    /// precision. Also returns the warning that a precision above 6 earns.
    pub fn with_arguments(self, arguments: &[i32], cx: &dyn Context) -> Result<(Type, Option<Error>)> {
        let mut warning = None;
        let mut precision = |digits: i32, name: &str, suffix: &str| {
            if digits < 0 {
                bail!(INVALID_PARAMETER_VALUE, "{name}({digits}){suffix} precision must not be negative");
            }
            warning = (digits > 6).then(|| {
                error!(INVALID_PARAMETER_VALUE, "{name}({digits}){suffix} precision reduced to maximum allowed, 6")
            });
            Ok(digits.min(6))
        };
        let modifier = match (self.scalar_kind, arguments) {
            (_, []) => return Ok((self, None)),
            _ if self.has_domain() => {
                bail!(SYNTAX_ERROR, "type modifier is not allowed for type \"{}\"", self.name(cx))
            }
            (Kind::Varchar, &[length]) => checked_length("varchar", length, MAX_CHARACTERS)? + HEADER,
            (Kind::Bpchar, &[length]) => checked_length("char", length, MAX_CHARACTERS)? + HEADER,
            (Kind::Bit | Kind::VarBit, &[length]) => {
                checked_length(self.scalar_kind.facts().name, length, 8 * MAX_CHARACTERS)?
            }
            (Kind::Numeric, &[digits]) => numeric_modifier(digits, 0)?,
            (Kind::Numeric, &[digits, scale]) => numeric_modifier(digits, scale)?,
            (Kind::Numeric, _) => bail!(INVALID_PARAMETER_VALUE, "invalid NUMERIC type modifier"),
            (Kind::Time, &[digits]) => precision(digits, "TIME", "")?,
            (Kind::TimeTz, &[digits]) => precision(digits, "TIME", " WITH TIME ZONE")?,
            (Kind::Timestamp, &[digits]) => precision(digits, "TIMESTAMP", "")?,
            (Kind::TimestampTz, &[digits]) => precision(digits, "TIMESTAMP", " WITH TIME ZONE")?,
            (Kind::Interval, &[mask]) if mask == IntervalFields::ALL.0 => -1,
            (Kind::Interval, &[mask]) if IntervalFields(mask).name().is_some() => mask << 16 | FULL_PRECISION,
            (Kind::Interval, &[mask, digits]) if IntervalFields(mask).name().is_some() => {
                mask << 16 | precision(digits, "INTERVAL", "")?
            }
            (Kind::Interval, _) => bail!(INVALID_PARAMETER_VALUE, "invalid INTERVAL type modifier"),
            (Kind::Varchar | Kind::Bpchar | Kind::Bit | Kind::VarBit, _)
            | (Kind::Time | Kind::TimeTz | Kind::Timestamp | Kind::TimestampTz, _) => {
                bail!(INVALID_PARAMETER_VALUE, "invalid type modifier")
            }
            _ => {
                let name = if self.is_user_defined() { self.name(cx) } else { self.scalar_kind.facts().name.into() };
                bail!(SYNTAX_ERROR, "type modifier is not allowed for type \"{name}\"")
            }
        };
        Ok((self.with_modifier(modifier), warning))
    }

    /// The `n` of `varchar(n)` or `char(n)`.
    pub fn max_characters(self) -> Option<usize> {
        let limited = matches!(self.scalar_kind, Kind::Varchar | Kind::Bpchar) && self.modifier >= HEADER;
        limited.then(|| (self.modifier - HEADER) as usize)
    }

    /// The `(p, s)` of `numeric(p, s)`.
    pub fn precision_and_scale(self) -> Option<(i32, i32)> {
        (self.scalar_kind == Kind::Numeric && self.modifier >= HEADER).then(|| {
            let bits = self.modifier - HEADER;
            (bits >> 16, ((bits & 0x7FF) ^ 1024) - 1024)
        })
    }

    /// The digits kept of a second, where the type limits them.
    pub fn second_digits(self) -> Option<u32> {
        let digits = match self.scalar_kind {
            Kind::Time | Kind::TimeTz | Kind::Timestamp | Kind::TimestampTz => self.modifier,
            Kind::Interval => self.modifier & FULL_PRECISION,
            _ => -1,
        };
        (0..=6).contains(&digits).then_some(digits as u32)
    }

    pub(crate) fn interval_fields(self) -> IntervalFields {
        if self.modifier < 0 { IntervalFields::ALL } else { IntervalFields(self.modifier >> 16) }
    }

    pub(super) fn modifier_text(self) -> String {
        let digits = self.second_digits().map_or(String::new(), |digits| format!("({digits})"));
        if let Some(length) = self.max_characters() {
            format!("({length})")
        } else if let Some((precision, scale)) = self.precision_and_scale() {
            format!("({precision},{scale})")
        } else if self.modifier >= 0 && matches!(self.scalar_kind, Kind::Bit | Kind::VarBit) {
            format!("({})", self.modifier)
        } else if self.scalar_kind == Kind::Interval {
            format!("{}{digits}", self.interval_fields().name().unwrap_or_default())
        } else {
            digits
        }
    }

    /// The name with its modifier, as `format_type` prints it: "timestamp(3) with time zone".
    pub fn full_name(self, cx: &dyn Context) -> String {
        let mut name = self.name(cx);
        if self.has_domain() {
            return name;
        }
        if self.scalar_kind == Kind::Bpchar && self.modifier < 0 {
            // A bare "character" would be read back as character(1).
            return name.replace("character", "bpchar");
        }
        if self.scalar_kind == Kind::Bit && self.modifier < 0 {
            return name.replace("bit", "\"bit\"");
        }
        if self.modifier >= 0 {
            name.insert_str(name.find(" with").or(name.find('[')).unwrap_or(name.len()), &self.modifier_text());
        }
        name
    }
}

fn checked_length(name: &str, length: i32, max: i32) -> Result<i32> {
    match length {
        ..1 => bail!(INVALID_PARAMETER_VALUE, "length for type {name} must be at least 1"),
        _ if length <= max => Ok(length),
        _ => bail!(INVALID_PARAMETER_VALUE, "length for type {name} cannot exceed {max}"),
    }
}

fn numeric_modifier(precision: i32, scale: i32) -> Result<i32> {
    if !(1..=1000).contains(&precision) {
        bail!(INVALID_PARAMETER_VALUE, "NUMERIC precision {precision} must be between 1 and 1000");
    }
    if !(-1000..=1000).contains(&scale) {
        bail!(INVALID_PARAMETER_VALUE, "NUMERIC scale {scale} must be between -1000 and 1000");
    }
    Ok((precision << 16 | scale & 0x7FF) + HEADER)
}
