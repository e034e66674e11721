//! Arrays and rows: making them, taking them apart, and assigning to their parts.

use std::sync::Arc;

use surety_syntax::ast::{self, Accessor, ExprKind as Written, Pos};
use surety_types::{Cast, CastContext, Result, RowShape, Type, error};

use super::call::output_shape;
use super::subquery::row_shape;
use crate::bind::coerce::REWRITE_HINT;
use crate::bind::scope::ItemColumn;
use crate::bind::{Binder, Typed, check_depth};
use crate::ir::{Expr, ExprKind, SubqueryKind, Subscript};

/// The most fields of a row, and the most entries of a select list.
pub(in crate::bind) const MAX_FIELDS: usize = 1664;

fn is_subscript(step: &Accessor) -> bool {
    matches!(step, Accessor::Index(_) | Accessor::Slice(..))
}

fn field(record: &Expr, index: usize, ty: Type) -> Expr {
    match &record.kind {
        ExprKind::Row { fields, .. } => fields[index].clone(),
        _ => Expr::new(ExprKind::Field { record: Box::new(record.clone()), index }, ty),
    }
}

impl Binder<'_> {
    pub(super) fn array_type(&self, element: Type, pos: Pos) -> Result<Type> {
        match element.array_type() {
            Some(array) => Ok(array),
            None => fail!(pos, UNDEFINED_OBJECT, "could not find array type for data type {}", self.type_text(element)),
        }
    }

    /// `ARRAY[...]`. Under a cast to `target`, each element is cast on its own.
    pub(super) fn array(&mut self, written: &[ast::Expr], target: Option<Type>, pos: Pos) -> Result<Expr> {
        check_depth()?;
        let mut elements = Vec::with_capacity(written.len());
        for element in written {
            elements.push(match &element.kind {
                Written::Array(inner) => Typed::new(self.array(inner, target, element.pos)?, element.pos),
                _ => self.expr(element)?,
            });
        }
        let is_nested = elements.iter().any(|element| element.ty().is_array());
        let Some(target) = target else {
            if elements.is_empty() {
                let error = error!(INDETERMINATE_DATATYPE, "cannot determine type of empty array");
                return Err(
                    pos.locate(error.with_hint("Explicitly cast to the desired type, for example ARRAY[]::integer[]."))
                );
            }
            let (elements, ty) = self.unify("ARRAY", elements)?;
            if is_nested && ty.domain().is_some() {
                let what = format!("an array of {}, which is a domain over an array,", self.type_text(ty));
                return Err(pos.locate(surety_types::Error::unsupported(what)));
            }
            return Ok(Expr::new(
                ExprKind::Array(elements),
                if is_nested { ty.underlying() } else { self.array_type(ty, pos)? },
            ));
        };
        let ty = target.element().filter(|_| !is_nested).unwrap_or(target);
        let elements = elements.into_iter().map(|element| {
            let pos = element.pos;
            self.cast(element, ty, pos)
        });
        Ok(Expr::new(ExprKind::Array(elements.collect::<Result<_>>()?), target))
    }

    /// The columns of `t.*` or `(row).*`, if that is what is written.
    pub(in crate::bind) fn star_columns(&mut self, written: &ast::Expr) -> Result<Option<Vec<ItemColumn>>> {
        let record = match &written.kind {
            Written::Star(qualifiers) => match self.starred_variable(qualifiers, written.pos)? {
                Some(variable) => variable,
                None => return self.star(qualifiers, written.pos).map(Some),
            },
            Written::Access { operand, path } if matches!(path.last(), Some(Accessor::AllFields)) => {
                self.access(operand, &path[..path.len() - 1])?
            }
            _ => return Ok(None),
        };
        let fields = self.fields_of(record, written.pos)?;
        Ok(Some(fields.into_iter().map(|(name, expr)| ItemColumn::new(&name, expr)).collect()))
    }

    /// Binds a list in which a star stands for several values.
    pub(in crate::bind) fn expanded(&mut self, written: &[ast::Expr]) -> Result<Vec<Typed>> {
        let mut values = Vec::with_capacity(written.len());
        for expr in written {
            match self.star_columns(expr)? {
                Some(columns) => values.extend(columns.into_iter().map(|column| Typed::new(column.expr, expr.pos))),
                None => values.push(self.expr(expr)?),
            }
        }
        Ok(values)
    }

    pub(super) fn row(&mut self, written: &[ast::Expr], pos: Pos) -> Result<Expr> {
        let fields = self.expanded(written)?;
        self.row_of(fields, pos)
    }

    pub(super) fn row_of(&self, fields: Vec<Typed>, pos: Pos) -> Result<Expr> {
        if fields.len() > MAX_FIELDS {
            fail!(pos, TOO_MANY_COLUMNS, "ROW expressions can have at most {MAX_FIELDS} entries");
        }
        let shape = RowShape::anonymous(fields.iter().map(Typed::ty));
        Ok(Expr::new(
            ExprKind::Row { fields: fields.into_iter().map(|field| field.expr).collect(), shape },
            Type::RECORD,
        ))
    }

    /// The fields of a row value, where they are known before it is evaluated.
    pub(in crate::bind) fn shape_of(&self, mut expr: &Expr) -> Option<Arc<RowShape>> {
        if !expr.ty.is(Type::RECORD) {
            return expr.ty.is_row().then(|| self.named_shape(expr.ty)).flatten();
        }
        loop {
            expr = match &expr.kind {
                ExprKind::Row { shape, .. } => return Some(shape.clone()),
                ExprKind::Column(id) => return self.ids.facts(*id).shape.clone(),
                ExprKind::Call(call) => return output_shape(self.cx, call),
                ExprKind::Param(index) => {
                    let variables = self.parameters.variables.as_ref()?;
                    return variables.types[variables.used[*index]].1.clone();
                }
                ExprKind::Subquery(subquery) if subquery.kind == SubqueryKind::Row => {
                    return Some(row_shape(&subquery.query));
                }
                ExprKind::Subquery(subquery) => subquery.query.targets.first()?,
                // A whole row that an outer join may leave NULL.
                ExprKind::Case { branches, otherwise, .. }
                    if branches.iter().all(|(_, result)| matches!(result.kind, ExprKind::Const(_))) =>
                {
                    otherwise
                }
                _ => return None,
            };
        }
    }

    pub(in crate::bind) fn fields_of(&self, record: Expr, pos: Pos) -> Result<Vec<(String, Expr)>> {
        let Some(shape) = self.shape_of(&record) else {
            if record.ty.is_row() {
                fail!(Pos::NONE, WRONG_OBJECT_TYPE, "record type has not been registered");
            }
            fail!(pos, WRONG_OBJECT_TYPE, "type {} is not composite", self.type_text(record.ty));
        };
        let fields = shape.fields.iter().enumerate();
        Ok(fields.map(|(index, each)| (each.name.clone(), field(&record, index, each.ty))).collect())
    }

    /// The field of this name, if the value is a row that has one.
    pub(in crate::bind) fn find_field(&self, record: &Expr, name: &str) -> Option<Expr> {
        let shape = self.shape_of(record)?;
        let index = shape.fields.iter().position(|field| field.name == name)?;
        Some(field(record, index, shape.fields[index].ty))
    }

    pub(super) fn access(&mut self, operand: &ast::Expr, path: &[Accessor]) -> Result<Expr> {
        const MAX_STEPS: usize = 1000;
        if path.len() > MAX_STEPS {
            return Err(surety_types::Error::stack_depth());
        }
        let Typed { mut expr, pos, .. } = self.expr(operand)?;
        if let (Written::Column(names), [Accessor::Field(name), ..]) = (&operand.kind, path)
            && matches!(expr.kind, ExprKind::Row { .. })
            && self.find_field(&expr, name).is_none()
        {
            // A whole row also has its table's system columns, and lacks a column in the same words.
            let column = ast::Expr { kind: Written::Column([&names[..], std::slice::from_ref(name)].concat()), pos };
            return self.access(&column, &path[1..]);
        }
        for steps in path.chunk_by(|a, b| is_subscript(a) && is_subscript(b)) {
            expr = match &steps[0] {
                Accessor::Field(name) => self.select_field(expr, name, pos)?,
                Accessor::AllFields => {
                    fail!(pos, FEATURE_NOT_SUPPORTED, "row expansion via \"*\" is not supported here")
                }
                Accessor::Index(index) if expr.ty.is(Type::NAME) && steps.len() == 1 => {
                    let index = self.expr(index)?.expr;
                    self.call_by_name("surety_name_byte", vec![expr, index], pos)?
                }
                _ => {
                    let (subscripts, ty) = self.subscripts(expr.ty, steps, pos)?;
                    Expr::new(ExprKind::Subscript { container: Box::new(expr), subscripts }, ty)
                }
            };
        }
        Ok(expr)
    }

    fn select_field(&mut self, record: Expr, name: &str, pos: Pos) -> Result<Expr> {
        if let Some(field) = self.find_field(&record, name) {
            return Ok(field);
        }
        let ty = record.ty;
        // `(value).f` may also stand for `f(value)`.
        match self.call_by_name(name, vec![record], pos) {
            Err(error) if error.state == surety_types::SqlState::UNDEFINED_FUNCTION => {}
            outcome => return outcome,
        }
        let text = self.type_text(ty);
        match (ty.is(Type::RECORD), ty.is_row()) {
            (true, _) => fail!(pos, UNDEFINED_COLUMN, "could not identify column \"{name}\" in record data type"),
            (_, true) => fail!(pos, UNDEFINED_COLUMN, "column \"{name}\" not found in data type {text}"),
            _ => fail!(
                pos,
                WRONG_OBJECT_TYPE,
                "column notation .{name} applied to type {text}, which is not a composite type"
            ),
        }
    }

    /// Binds subscripts of a value of type `container`, and returns them with the type of what they select.
    fn subscripts(&mut self, container: Type, steps: &[Accessor], pos: Pos) -> Result<(Vec<Subscript>, Type)> {
        if container.is(Type::JSONB) {
            let subscripts = steps.iter().map(|step| self.jsonb_subscript(step, pos).map(Subscript::Index));
            return Ok((subscripts.collect::<Result<_>>()?, Type::JSONB));
        }
        let Some(element) = container.element() else {
            let ty = self.type_text(container);
            fail!(pos, DATATYPE_MISMATCH, "cannot subscript type {ty} because it does not support subscripting");
        };
        let limit = surety_types::Array::MAX_DIMENSIONS;
        if steps.len() > limit {
            let count = steps.len();
            fail!(
                Pos::NONE,
                PROGRAM_LIMIT_EXCEEDED,
                "number of array dimensions ({count}) exceeds the maximum allowed ({limit})"
            );
        }
        let mut subscripts = Vec::with_capacity(steps.len());
        for step in steps {
            let mut bound = |bound: &Option<ast::Expr>| bound.as_ref().map(|bound| self.array_index(bound)).transpose();
            subscripts.push(match step {
                Accessor::Slice(lower, upper) => Subscript::Slice { lower: bound(lower)?, upper: bound(upper)? },
                Accessor::Index(index) => Subscript::Index(self.array_index(index)?),
                Accessor::Field(_) | Accessor::AllFields => continue,
            });
        }
        let is_slice = steps.iter().any(|step| matches!(step, Accessor::Slice(..)));
        Ok((subscripts, if is_slice { element.array() } else { element }))
    }

    fn array_index(&mut self, written: &ast::Expr) -> Result<Expr> {
        let index = self.expr(written)?;
        let pos = index.pos;
        let index = self.coerce(index, Type::INT4, CastContext::Assignment)?;
        index.ok_or_else(|| pos.locate(error!(DATATYPE_MISMATCH, "array subscript must have type integer")))
    }

    fn jsonb_subscript(&mut self, step: &Accessor, pos: Pos) -> Result<Expr> {
        let Accessor::Index(written) = step else {
            fail!(pos, DATATYPE_MISMATCH, "jsonb subscript does not support slices");
        };
        let key = self.expr(written)?;
        let fits = |to: &Type| key.ty().is(*to) || Cast::find(key.ty(), *to, CastContext::Implicit).is_some();
        let Some(ty) = [Type::TEXT, Type::INT4].into_iter().find(fits) else {
            let error = error!(DATATYPE_MISMATCH, "subscript type {} is not supported", self.type_text(key.ty()));
            return Err(key
                .pos
                .locate(error.with_hint("jsonb subscript must be coercible to either integer or text.")));
        };
        self.implicitly(key, ty)
    }

    /// `whole` with the part at `path` replaced by `value`. `name` is the column or field that `whole` is.
    pub(in crate::bind) fn assign_part(
        &mut self,
        whole: Expr,
        name: &str,
        path: &[Accessor],
        value: Typed,
        pos: Pos,
    ) -> Result<Expr> {
        check_depth()?;
        // The result is not known to be of the domain.
        let ty = whole.ty.underlying();
        let count = path.iter().take_while(|step| is_subscript(step)).count();
        if count > 0 {
            let (subscripts, part_type) = self.subscripts(ty, &path[..count], pos)?;
            let part = if count == path.len() {
                self.part_value(value, part_type, format_args!("subscripted assignment to \"{name}\" requires"), pos)?
            } else {
                let kind = ExprKind::Subscript { container: Box::new(whole.clone()), subscripts: subscripts.clone() };
                self.assign_part(Expr::new(kind, part_type), name, &path[count..], value, pos)?
            };
            let kind = ExprKind::SubscriptAssign { container: Box::new(whole), subscripts, value: Box::new(part) };
            return Ok(Expr::new(kind, ty));
        }
        let Some((Accessor::Field(wanted), rest)) = path.split_first() else {
            fail!(pos, FEATURE_NOT_SUPPORTED, "row expansion via \"*\" is not supported here");
        };
        let (refusal, text) = (format!("cannot assign to field \"{wanted}\" of column \"{name}\""), self.type_text(ty));
        let Some(shape) = self.shape_of(&whole) else {
            fail!(pos, DATATYPE_MISMATCH, "{refusal} because its type {text} is not a composite type");
        };
        let Some(index) = shape.fields.iter().position(|field| field.name == *wanted) else {
            fail!(pos, UNDEFINED_COLUMN, "{refusal} because there is no such column in data type {text}");
        };
        let mut fields: Vec<Expr> = self.fields_of(whole, pos)?.into_iter().map(|(_, field)| field).collect();
        fields[index] = match rest {
            [] => self.part_value(value, shape.fields[index].ty, format_args!("subfield \"{wanted}\" is of"), pos)?,
            _ => self.assign_part(fields[index].clone(), wanted, rest, value, pos)?,
        };
        Ok(Expr::new(ExprKind::Row { fields, shape }, ty))
    }

    /// Converts a value for storing. `subject` is how the error starts, before the word "type".
    pub(in crate::bind) fn part_value(
        &mut self,
        value: Typed,
        to: Type,
        subject: std::fmt::Arguments,
        pos: Pos,
    ) -> Result<Expr> {
        let from = value.ty();
        self.coerce(value, to, CastContext::Assignment)?.ok_or_else(|| {
            let (from, to) = (self.type_text(from), self.type_text(to));
            let error = error!(DATATYPE_MISMATCH, "{subject} type {to} but expression is of type {from}");
            pos.locate(error.with_hint(REWRITE_HINT))
        })
    }
}
