//! Window functions, window definitions and frames.

use surety_syntax::ast::{self, Over, Pos};
use surety_types::{Category, Kind, Result, Signature, Type, Value, error};

use super::call::{Choice, Chosen, LATERAL_HINT};
use super::{all_of, boolean};
use crate::bind::clause::Clause;
use crate::bind::ids::Role;
use crate::bind::{Binder, Typed};
use crate::ir::{
    AggregateCall, Expr, ExprKind, Frame, FrameBound, FrameExclusion, FrameUnit, RangeTest, SortKey, WindowCall,
    WindowFunction,
};

/// An entry of the WINDOW clause.
pub(in crate::bind) struct NamedWindow {
    name: String,
    window: Window,
}

#[derive(Clone, Default)]
struct Window {
    partition_by: Vec<Expr>,
    order_by: Vec<SortKey>,
    frame: Option<Frame>,
}

pub(super) fn window_signatures(name: &str) -> Vec<Signature> {
    let (any, compatible) = (Type::ANYELEMENT, Type::ANYCOMPATIBLE);
    match name {
        "row_number" | "rank" | "dense_rank" => vec![Signature::new(&[], Type::INT8)],
        "percent_rank" | "cume_dist" => vec![Signature::new(&[], Type::FLOAT8)],
        "ntile" => vec![Signature::new(&[Type::INT4], Type::INT4)],
        "first_value" | "last_value" => vec![Signature::new(&[any], any)],
        "nth_value" => vec![Signature::new(&[any, Type::INT4], any)],
        "lag" | "lead" => vec![
            Signature::new(&[any], any),
            Signature::new(&[any, Type::INT4], any),
            Signature::new(&[compatible, Type::INT4, compatible], compatible),
        ],
        _ => Vec::new(),
    }
}

/// `args` fit one of the [`window_signatures`] of `name`.
fn window_function(name: &str, args: Vec<Expr>) -> Option<WindowFunction> {
    let mut args = args.into_iter();
    Some(match name {
        "row_number" => WindowFunction::RowNumber,
        "rank" => WindowFunction::Rank,
        "dense_rank" => WindowFunction::DenseRank,
        "percent_rank" => WindowFunction::PercentRank,
        "cume_dist" => WindowFunction::CumeDist,
        "ntile" => WindowFunction::Ntile(args.next()?),
        "first_value" => WindowFunction::FirstValue(args.next()?),
        "last_value" => WindowFunction::LastValue(args.next()?),
        "nth_value" => WindowFunction::NthValue { value: args.next()?, n: args.next()? },
        "lag" => WindowFunction::Lag { value: args.next()?, offset: args.next(), default: args.next() },
        "lead" => WindowFunction::Lead { value: args.next()?, offset: args.next(), default: args.next() },
        _ => return None,
    })
}

/// The type of a RANGE offset for a key of this type, if it can have one.
fn offset_type(key: Type) -> Option<Type> {
    match key.kind() {
        Kind::Int2 | Kind::Int4 | Kind::Int8 => Some(Type::INT8),
        Kind::Float4 | Kind::Float8 => Some(Type::FLOAT8),
        Kind::Numeric => Some(Type::NUMERIC),
        _ => matches!(key.category(), Category::DateTime | Category::Timespan).then_some(Type::INTERVAL),
    }
}

impl Binder<'_> {
    pub(in crate::bind) fn window_clause(&mut self, windows: &[(String, ast::Window)]) -> Result<()> {
        for (name, written) in windows {
            if self.level().named_windows.iter().any(|known| known.name == *name) {
                fail!(written.pos, WINDOWING_ERROR, "window \"{name}\" is already defined");
            }
            let window = self.window(written)?;
            self.level().named_windows.push(NamedWindow { name: name.clone(), window });
        }
        Ok(())
    }

    pub(super) fn window_call(&mut self, call: &ast::Call, over: &Over, chosen: Chosen) -> Result<Expr> {
        let Chosen { choice, args, ty, pos, since } = chosen;
        if call.distinct {
            fail!(pos, FEATURE_NOT_SUPPORTED, "DISTINCT is not implemented for window functions");
        }
        if !call.order_by.is_empty() {
            fail!(pos, FEATURE_NOT_SUPPORTED, "aggregate ORDER BY is not implemented for window functions");
        }
        let filter = self.aggregate_filter(call)?;
        let function = match choice {
            Choice::Aggregate(aggregate) => {
                WindowFunction::Aggregate(AggregateCall { aggregate, args, distinct: false, order_by: vec![], filter })
            }
            _ if filter.is_some() => {
                fail!(pos, FEATURE_NOT_SUPPORTED, "FILTER is not implemented for non-aggregate window functions")
            }
            _ => window_function(&call.name.name, args)
                .ok_or_else(|| surety_types::Error::internal("no such window function"))?,
        };
        if let Some(pos) = self.mentioned(since, Role::SetCall) {
            let error =
                error!(FEATURE_NOT_SUPPORTED, "window function calls cannot contain set-returning function calls");
            return Err(pos.locate(error.with_hint(LATERAL_HINT)));
        }
        if let Some(pos) = self.mentioned(since, Role::Window) {
            fail!(pos, WINDOWING_ERROR, "window function calls cannot be nested");
        }
        if !self.clause().allows_windows() {
            fail!(pos, WINDOWING_ERROR, "window functions are not allowed in {}", self.clause().name());
        }
        let window = match over {
            Over::Named(name, pos) => self.named_window(name, *pos)?,
            Over::Inline(written) => self.window(written)?,
        };
        let Window { partition_by, order_by, frame } = window;
        let frame = frame.unwrap_or_default();
        let known = self.level().windows.iter().find(|known| {
            (&known.function, &known.partition_by, &known.order_by, &known.frame)
                == (&function, &partition_by, &order_by, &frame)
        });
        let output = known.map(|known| known.output).unwrap_or_else(|| {
            let output = self.new_id(Role::Window, &call.name.name, ty);
            self.level().windows.push(WindowCall { output, function, partition_by, order_by, frame });
            output
        });
        Ok(self.mention(output, pos))
    }

    fn named_window(&mut self, name: &str, pos: Pos) -> Result<Window> {
        match self.level().named_windows.iter().find(|known| known.name == name) {
            Some(known) => Ok(known.window.clone()),
            None => fail!(pos, UNDEFINED_OBJECT, "window \"{name}\" does not exist"),
        }
    }

    fn window(&mut self, written: &ast::Window) -> Result<Window> {
        let pos = written.pos;
        let mut window = Window::default();
        if let Some(name) = &written.base {
            window = self.named_window(name, pos)?;
            if !written.partition_by.is_empty() {
                fail!(pos, WINDOWING_ERROR, "cannot override PARTITION BY clause of window \"{name}\"");
            }
            if !written.order_by.is_empty() && !window.order_by.is_empty() {
                fail!(pos, WINDOWING_ERROR, "cannot override ORDER BY clause of window \"{name}\"");
            }
            if window.frame.is_some() {
                fail!(pos, WINDOWING_ERROR, "cannot copy window \"{name}\" because it has a frame clause");
            }
        }
        self.within(Clause::WindowDefinition, |binder| {
            window.order_by.extend(binder.sort_keys(&written.order_by)?);
            for key in binder.exprs(&written.partition_by)? {
                binder.require_equality(key.ty(), key.pos)?;
                window.partition_by.push(binder.resolve_unknown(key)?);
            }
            Ok(())
        })?;
        if let Some(frame) = &written.frame {
            window.frame = Some(self.frame(frame, &window.order_by, pos)?);
        }
        Ok(window)
    }

    fn frame(&mut self, written: &ast::Frame, order_by: &[SortKey], pos: Pos) -> Result<Frame> {
        let unit = match written.unit {
            ast::FrameUnit::Rows => FrameUnit::Rows,
            ast::FrameUnit::Range => FrameUnit::Range,
            ast::FrameUnit::Groups if order_by.is_empty() => {
                fail!(pos, WINDOWING_ERROR, "GROUPS mode requires an ORDER BY clause")
            }
            ast::FrameUnit::Groups => FrameUnit::Groups,
        };
        let exclude = match written.exclusion {
            ast::FrameExclusion::NoOthers => FrameExclusion::NoOthers,
            ast::FrameExclusion::CurrentRow => FrameExclusion::CurrentRow,
            ast::FrameExclusion::Group => FrameExclusion::Group,
            ast::FrameExclusion::Ties => FrameExclusion::Ties,
        };
        let start = self.frame_bound(&written.start, unit, order_by, pos)?;
        Ok(Frame { unit, start, end: self.frame_bound(&written.end, unit, order_by, pos)?, exclude })
    }

    fn frame_bound(
        &mut self,
        bound: &ast::FrameBound,
        unit: FrameUnit,
        keys: &[SortKey],
        pos: Pos,
    ) -> Result<FrameBound> {
        let (written, preceding) = match bound {
            ast::FrameBound::UnboundedPreceding | ast::FrameBound::UnboundedFollowing => {
                return Ok(FrameBound::Unbounded);
            }
            ast::FrameBound::CurrentRow => return Ok(FrameBound::CurrentRow),
            ast::FrameBound::Preceding(offset) => (offset, true),
            ast::FrameBound::Following(offset) => (offset, false),
        };
        let construct = match unit {
            FrameUnit::Rows => "ROWS",
            FrameUnit::Groups => "GROUPS",
            FrameUnit::Range if keys.len() == 1 => "RANGE",
            FrameUnit::Range => {
                fail!(
                    pos,
                    WINDOWING_ERROR,
                    "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column"
                )
            }
        };
        let offset = self.without_variables(written, Clause::FrameOffset(construct), construct)?;
        if unit != FrameUnit::Range {
            return Ok(FrameBound::Offset {
                offset: self.require_type(offset, Type::INT8, construct)?,
                preceding,
                range: None,
            });
        }
        let (offset, range) = self.range_test(&keys[0], offset, preceding)?;
        Ok(FrameBound::Offset { offset, preceding, range: Some(Box::new(range)) })
    }

    fn range_test(&mut self, key: &SortKey, offset: Typed, preceding: bool) -> Result<(Expr, RangeTest)> {
        const REFUSAL: &str = "RANGE with offset PRECEDING/FOLLOWING is not supported for column type";
        let (pos, key_type, written_type) = (offset.pos, key.expr.ty, offset.ty());
        let key_text = self.type_text(key_type);
        let Some(ty) = offset_type(key_type) else { fail!(pos, FEATURE_NOT_SUPPORTED, "{REFUSAL} {key_text}") };
        let Some(offset) = self.coerce(offset, ty, surety_types::CastContext::Implicit)? else {
            let error =
                error!(FEATURE_NOT_SUPPORTED, "{REFUSAL} {key_text} and offset type {}", self.type_text(written_type));
            return Err(pos.locate(error.with_hint("Cast the offset value to an appropriate type.")));
        };
        let is_time_of_day = matches!(key_type.kind(), Kind::Time | Kind::TimeTz);
        let [current, other] = ["current", "other"].map(|name| self.new_id(Role::Local, name, key_type));
        let from = self.measure(self.ids.expr(current), key_type, pos)?;
        let tested = self.measure(self.ids.expr(other), key_type, pos)?;
        let typed = |expr: &Expr| Typed::new(expr.clone(), pos);
        let distance = match key_type.kind() {
            // Any two keys are closer than this, and the sum stays within `int8`.
            Kind::Int2 | Kind::Int4 => {
                Expr::new(ExprKind::Least(vec![offset.clone(), Expr::constant(Value::Int(1 << 32), ty)]), ty)
            }
            Kind::Time | Kind::TimeTz => {
                let moving = self.time_part(offset.clone(), pos)?;
                self.extract("epoch", moving, pos)?
            }
            _ => offset.clone(),
        };
        let adds = preceding == key.order.descending;
        let edge = self.binary(if adds { "+" } else { "-" }, typed(&from), typed(&distance), pos)?;
        let mut below = self.binary("<", typed(&tested), typed(&edge), pos)?;
        let mut above = self.binary(">", typed(&tested), typed(&edge), pos)?;
        if !key_type.is_integer() && !is_time_of_day {
            // An infinite step back from an infinity has no result, and every row but a NaN counts as within it.
            let mut compare = |expr: &Expr, symbol, text| {
                self.binary(symbol, typed(expr), Typed::new(Expr::constant(Value::text(text), Type::UNKNOWN), pos), pos)
            };
            let start = if adds { "-infinity" } else { "infinity" };
            let is_undefined = all_of(vec![compare(&offset, "=", "infinity")?, compare(&from, "=", start)?]);
            let is_nan = compare(&tested, ">", "infinity")?;
            let unless_undefined = |test, instead| {
                let branches = vec![(is_undefined.clone(), instead)];
                boolean(ExprKind::Case { operand: None, branches, otherwise: Box::new(test) })
            };
            below = unless_undefined(below, Expr::constant(Value::Bool(false), Type::BOOL));
            above = unless_undefined(above, is_nan);
        }
        Ok((offset, RangeTest { current, other, below, above }))
    }

    fn extract(&mut self, field: &str, value: Expr, pos: Pos) -> Result<Expr> {
        self.call_by_name("extract", vec![Expr::constant(Value::text(field), Type::TEXT), value], pos)
    }

    /// An interval without its days and months, which do not move a time of day.
    fn time_part(&mut self, offset: Expr, pos: Pos) -> Result<Expr> {
        let unit = Expr::constant(Value::text("day"), Type::TEXT);
        let days = self.call_by_name("date_trunc", vec![unit, offset.clone()], pos)?;
        let rest = self.binary("-", Typed::new(offset.clone(), pos), Typed::new(days, pos), pos)?;
        let branches = vec![(self.call_by_name("isfinite", vec![offset.clone()], pos)?, rest)];
        Ok(Expr::new(ExprKind::Case { operand: None, branches, otherwise: Box::new(offset) }, Type::INTERVAL))
    }

    /// A value in a type in which a RANGE offset can be added without overflow, and without wrapping at midnight.
    fn measure(&mut self, value: Expr, key_type: Type, pos: Pos) -> Result<Expr> {
        let wide = match key_type.kind() {
            Kind::Int2 | Kind::Int4 => Type::INT8,
            Kind::Int8 => Type::NUMERIC,
            Kind::Time => return self.extract("epoch", value, pos),
            // Of two equal moments, the one in the zone further east sorts first.
            Kind::TimeTz => {
                let typed = |expr| Typed::new(expr, pos);
                let zone = self.extract("timezone", value.clone(), pos)?;
                let scale = Expr::constant(Value::Int(1_000_000_000_000), Type::INT8);
                let (moment, tie) =
                    (self.extract("epoch", value, pos)?, self.binary("/", typed(zone), typed(scale), pos)?);
                return self.binary("-", typed(moment), typed(tie), pos);
            }
            _ => return Ok(value),
        };
        self.cast(Typed::new(value, pos), wide, pos)
    }

    /// Binds an expression that is evaluated once, before the query has rows.
    pub(in crate::bind) fn without_variables(
        &mut self,
        written: &ast::Expr,
        clause: Clause,
        construct: &str,
    ) -> Result<Typed> {
        let since = self.mentions.len();
        let typed = self.within(clause, |binder| binder.expr(written))?;
        if let Some(pos) = self.mentioned(since, Role::Column) {
            fail!(pos, INVALID_COLUMN_REFERENCE, "argument of {construct} must not contain variables");
        }
        Ok(typed)
    }
}
