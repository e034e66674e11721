//! Operators, and the forms that are defined by them: row comparisons, IN, BETWEEN, ANY, IS DISTINCT FROM and NULLIF.

use surety_syntax::ast::{self, ExprKind as Written, Literal, Pos, QualifiedName, Quantifier};
use surety_types::{Cast, CastContext, Result, Type, Value, error, resolve};

use super::boolean;
use crate::bind::ids::{Role, is_small};
use crate::bind::types::may_be_builtin;
use crate::bind::{Binder, Typed, check_database};
use crate::ir::{Call, Callee, ColumnId, Expr, ExprKind, RowComparePair};

/// An operand of a comparison. A row that is written out is compared field by field.
pub(super) enum Side {
    Value(Typed),
    Row(Vec<Typed>, Pos),
}

pub(in crate::bind) fn all_of(mut conditions: Vec<Expr>) -> Expr {
    match conditions.len() {
        0 => Expr::constant(Value::Bool(true), Type::BOOL),
        1 => conditions.swap_remove(0),
        _ => boolean(ExprKind::And(conditions)),
    }
}

pub(super) fn any_of(mut conditions: Vec<Expr>) -> Expr {
    match conditions.len() {
        0 => Expr::constant(Value::Bool(false), Type::BOOL),
        1 => conditions.swap_remove(0),
        _ => boolean(ExprKind::Or(conditions)),
    }
}

/// `body`, evaluated after each value has gone into its id.
pub(in crate::bind) fn with_values(values: Vec<(ColumnId, Expr)>, body: Expr) -> Expr {
    values.into_iter().rfold(body, |body, (id, value)| {
        let ty = body.ty;
        Expr::new(ExprKind::Let { id, value: Box::new(value), body: Box::new(body) }, ty)
    })
}

impl Binder<'_> {
    /// The symbol of an operator, after its schema and a dot unless it may be built in.
    pub(in crate::bind) fn symbol(&self, name: &QualifiedName) -> Result<String> {
        check_database(self.cx, name)?;
        let schema = name.schema.as_deref().filter(|_| !may_be_builtin(name));
        Ok(schema.map_or_else(|| name.name.clone(), |schema| format!("{schema}.{}", name.name)))
    }

    pub(super) fn operator(
        &mut self,
        name: &QualifiedName,
        left: Option<&ast::Expr>,
        right: &ast::Expr,
        pos: Pos,
    ) -> Result<Expr> {
        let symbol = &self.symbol(name)?;
        match (left, &right.kind) {
            (Some(left @ ast::Expr { kind: Written::Row(_), .. }), _) => self.row_operator(symbol, left, right, pos),
            _ => {
                let mut operands = Vec::with_capacity(2);
                for operand in left.into_iter().chain([right]) {
                    operands.push(self.expr(operand)?);
                }
                let (call, ty) = self.operator_call(symbol, operands, pos)?;
                Ok(Expr::new(ExprKind::Call(call), ty))
            }
        }
    }

    fn row_operator(&mut self, symbol: &str, left: &ast::Expr, right: &ast::Expr, pos: Pos) -> Result<Expr> {
        match (self.side(left)?, &right.kind) {
            (Side::Row(fields, _), Written::Subquery(query)) => {
                let subquery = self.nested_query(query, right.pos)?;
                self.check_subquery_width(&subquery, fields.len(), pos)?;
                let row = self.row_subquery(subquery);
                let id = self.id_for(Role::Local, "row", &row);
                let columns = self.fields_of(self.ids.expr(id), pos)?;
                let columns = columns.into_iter().map(|(_, field)| Typed::new(field, right.pos)).collect();
                Ok(with_values(vec![(id, row)], self.compare_rows(symbol, fields, columns, pos)?))
            }
            (left, _) => {
                let right = self.side(right)?;
                self.compare(symbol, left, right, pos)
            }
        }
    }

    fn operator_call(&mut self, symbol: &str, operands: Vec<Typed>, pos: Pos) -> Result<(Call, Type)> {
        let types: Vec<Type> = operands.iter().map(Typed::ty).collect();
        let (callee, resolved) = self.find_operator(symbol, &types, pos)?;
        let args = operands.into_iter().zip(resolved.arg_types).map(|(operand, ty)| self.implicitly(operand, ty));
        Ok((Call { callee, args: args.collect::<Result<_>>()? }, resolved.result))
    }

    fn equality(&mut self, construct: &str, operands: Vec<Typed>, pos: Pos) -> Result<Call> {
        let (call, ty) = self.operator_call("=", operands, pos)?;
        if !ty.is(Type::BOOL) {
            fail!(pos, DATATYPE_MISMATCH, "{construct} requires = operator to yield boolean");
        }
        Ok(call)
    }

    pub(in crate::bind) fn binary(&mut self, symbol: &str, left: Typed, right: Typed, pos: Pos) -> Result<Expr> {
        let (call, ty) = self.operator_call(symbol, vec![left, right], pos)?;
        Ok(Expr::new(ExprKind::Call(call), ty))
    }

    pub(super) fn side(&mut self, written: &ast::Expr) -> Result<Side> {
        match &written.kind {
            Written::Row(fields) => {
                self.leftmost = self.leftmost.min(written.pos);
                Ok(Side::Row(self.expanded(fields)?, written.pos))
            }
            _ => self.expr(written).map(Side::Value),
        }
    }

    fn as_value(&mut self, side: Side) -> Result<Typed> {
        match side {
            Side::Value(typed) => Ok(typed),
            Side::Row(fields, pos) => Ok(Typed::new(self.row_of(fields, pos)?, pos)),
        }
    }

    /// Prepares a side for several uses: what is costly to copy goes into an id, which is added to `values`.
    fn share(&mut self, side: &mut Side, values: &mut Vec<(ColumnId, Expr)>) {
        let parts = match side {
            Side::Value(typed) => std::slice::from_mut(typed),
            Side::Row(fields, _) => fields,
        };
        for part in parts.iter_mut().filter(|part| !is_small(&part.expr)) {
            let id = self.id_for(Role::Local, "?column?", &part.expr);
            values.push((id, std::mem::replace(&mut part.expr, self.ids.expr(id))));
        }
    }

    fn duplicate_side(&mut self, side: &Side) -> Side {
        match side {
            Side::Value(typed) => Side::Value(self.duplicate(typed)),
            Side::Row(fields, pos) => Side::Row(fields.iter().map(|field| self.duplicate(field)).collect(), *pos),
        }
    }

    fn compare(&mut self, symbol: &str, left: Side, right: Side, pos: Pos) -> Result<Expr> {
        match (left, right) {
            (Side::Row(left, _), Side::Row(right, _)) => self.compare_rows(symbol, left, right, pos),
            (left, right) => {
                let (left, right) = (self.as_value(left)?, self.as_value(right)?);
                self.binary(symbol, left, right, pos)
            }
        }
    }

    /// The calls of an operator on each pair of fields.
    fn field_calls(&mut self, symbol: &str, left: Vec<Typed>, right: Vec<Typed>, pos: Pos) -> Result<Vec<Call>> {
        if left.len() != right.len() {
            fail!(pos, SYNTAX_ERROR, "unequal number of entries in row expressions");
        }
        let mut calls = Vec::with_capacity(left.len());
        for pair in left.into_iter().zip(right) {
            let (call, ty) = self.operator_call(symbol, vec![pair.0, pair.1], pos)?;
            if ty != Type::BOOL {
                let ty = self.type_text(ty);
                fail!(pos, DATATYPE_MISMATCH, "row comparison operator must yield type boolean, not type {ty}");
            }
            calls.push(call);
        }
        Ok(calls)
    }

    pub(super) fn compare_rows(&mut self, symbol: &str, left: Vec<Typed>, right: Vec<Typed>, pos: Pos) -> Result<Expr> {
        let calls = self.field_calls(symbol, left, right, pos)?;
        let each = |calls: Vec<Call>| calls.into_iter().map(|call| boolean(ExprKind::Call(call))).collect();
        match symbol {
            _ if calls.is_empty() => fail!(pos, FEATURE_NOT_SUPPORTED, "cannot compare rows of zero length"),
            _ if calls.len() == 1 => Ok(all_of(each(calls))),
            "=" => Ok(all_of(each(calls))),
            "<>" => Ok(any_of(each(calls))),
            "<" | "<=" | ">" | ">=" | "~<~" | "~<=~" | "~>~" | "~>=~" => {
                let pairs = calls.into_iter().map(|compare| {
                    let types = [compare.args[0].ty, compare.args[1].ty];
                    let (equal, _) = resolve::operator("=", &types, &*self.cx).map_err(|error| pos.locate(error))?;
                    Ok(RowComparePair { compare, equal: Callee::Builtin(equal) })
                });
                Ok(boolean(ExprKind::RowCompare(pairs.collect::<Result<_>>()?)))
            }
            _ => {
                let error = error!(
                    FEATURE_NOT_SUPPORTED,
                    "could not determine interpretation of row comparison operator {symbol}"
                );
                Err(pos.locate(
                    error.with_hint("Row comparison operators must be associated with btree operator families."),
                ))
            }
        }
    }

    pub(super) fn is_distinct(&mut self, left: &ast::Expr, right: &ast::Expr, negated: bool, pos: Pos) -> Result<Expr> {
        for (null, other) in [(right, left), (left, right)] {
            if null.kind == Written::Literal(Literal::Null) {
                let other = self.expr(other)?.expr;
                // IS NULL would look at the fields of a row, where this looks at the row itself.
                let arg = match other.ty.is_row() {
                    true => self.cast(Typed::new(other, pos), Type::TEXT, pos)?,
                    false => other,
                };
                return Ok(boolean(ExprKind::IsNull { arg: Box::new(arg), negated: !negated }));
            }
        }
        let calls = match (self.side(left)?, self.side(right)?) {
            (Side::Row(left, _), Side::Row(right, _)) => self.field_calls("=", left, right, pos)?,
            (left, right) => {
                let operands = vec![self.as_value(left)?, self.as_value(right)?];
                vec![self.equality("IS DISTINCT FROM", operands, pos)?]
            }
        };
        let distinct = any_of(calls.into_iter().map(|call| boolean(ExprKind::IsDistinct(call))).collect());
        Ok(if negated { boolean(ExprKind::Not(Box::new(distinct))) } else { distinct })
    }

    pub(super) fn null_if(&mut self, left: &ast::Expr, right: &ast::Expr, pos: Pos) -> Result<Expr> {
        let operands = vec![self.expr(left)?, self.expr(right)?];
        let call = self.equality("NULLIF", operands, pos)?;
        let ty = call.args[0].ty;
        Ok(Expr::new(ExprKind::NullIf(call), ty))
    }

    pub(super) fn between(
        &mut self,
        written: [&ast::Expr; 3],
        negated: bool,
        symmetric: bool,
        pos: Pos,
    ) -> Result<Expr> {
        let mut sides = [self.side(written[0])?, self.side(written[1])?, self.side(written[2])?];
        let mut values = Vec::new();
        for side in &mut sides[..if symmetric { 3 } else { 1 }] {
            self.share(side, &mut values);
        }
        let [operand, low, high] = sides;
        let mut orders = Vec::new();
        if symmetric {
            orders.push((self.duplicate_side(&operand), self.duplicate_side(&high), self.duplicate_side(&low)));
        }
        orders.insert(0, (operand, low, high));
        let mut tests = Vec::new();
        for (operand, low, high) in orders {
            let copy = self.duplicate_side(&operand);
            let mut ends = Vec::new();
            for (symbol, operand, end) in
                [(if negated { "<" } else { ">=" }, copy, low), (if negated { ">" } else { "<=" }, operand, high)]
            {
                let (operand, end) = (self.as_inferred(operand), self.as_inferred(end));
                ends.push(self.compare(symbol, operand, end, pos)?);
            }
            tests.push(if negated { any_of(ends) } else { all_of(ends) });
        }
        Ok(with_values(values, if negated { all_of(tests) } else { any_of(tests) }))
    }

    /// Gives a parameter the type that has been inferred for it since it was bound.
    fn as_inferred(&self, mut side: Side) -> Side {
        if let Side::Value(Typed { expr, .. }) = &mut side
            && let (&ExprKind::Param(index), Type::UNKNOWN) = (&expr.kind, expr.ty)
            && let Some(ty) = self.parameters.types.get(index)
        {
            expr.ty = ty.base();
        }
        side
    }

    /// Items that use no column of this query are compared as one array if they share a type; the others one by one.
    pub(super) fn in_list(&mut self, operand: &ast::Expr, list: &[ast::Expr], negated: bool, pos: Pos) -> Result<Expr> {
        let symbol = if negated { "<>" } else { "=" };
        let mut operand = self.side(operand)?;
        let (mut fixed, mut varying) = (Vec::new(), Vec::new());
        for item in list {
            let since = self.mentions.len();
            match self.side(item)? {
                Side::Value(typed) if self.mentioned(since, Role::Column).is_none() => fixed.push(typed),
                other => varying.push(other),
            }
        }
        let array = match &operand {
            Side::Value(operand) if fixed.len() > 1 => self.list_type(operand, &fixed),
            _ => None,
        };
        let mut comparisons = Vec::new();
        match array {
            Some(array) => {
                let element = array.element().unwrap_or(array);
                let items = fixed.into_iter().map(|item| self.implicitly(item, element)).collect::<Result<_>>()?;
                comparisons.push((Side::Value(Typed::new(Expr::new(ExprKind::Array(items), array), pos)), true));
            }
            None => comparisons.extend(fixed.into_iter().map(|item| (Side::Value(item), false))),
        }
        comparisons.extend(varying.into_iter().map(|item| (item, false)));
        let mut values = Vec::new();
        if comparisons.len() > 1 {
            self.share(&mut operand, &mut values);
        }
        let mut operands: Vec<Side> = (1..comparisons.len()).map(|_| self.duplicate_side(&operand)).collect();
        operands.push(operand);
        let mut tests = Vec::with_capacity(comparisons.len());
        for (operand, (item, is_array)) in operands.into_iter().zip(comparisons) {
            tests.push(match (operand, item) {
                (Side::Value(operand), Side::Value(array)) if is_array => {
                    self.quantified(symbol, operand, array, negated, pos)?
                }
                (operand, item) => self.compare(symbol, operand, item, pos)?,
            });
        }
        Ok(with_values(values, if negated { all_of(tests) } else { any_of(tests) }))
    }

    /// The type of an array that can hold the items of an IN list and its operand.
    fn list_type(&self, operand: &Typed, items: &[Typed]) -> Option<Type> {
        let all = || std::iter::once(operand).chain(items);
        let ty = self.common_type("IN", all()).ok()?.declared();
        let fits = |item: &Typed| item.ty().is(ty) || Cast::find(item.ty(), ty, CastContext::Implicit).is_some();
        ty.array_type().filter(|_| ty != Type::RECORD && all().all(fits))
    }

    pub(super) fn array_comparison(
        &mut self,
        name: &QualifiedName,
        quantifier: Quantifier,
        left: &ast::Expr,
        array: &ast::Expr,
        pos: Pos,
    ) -> Result<Expr> {
        let (left, array) = (self.expr(left)?, self.expr(array)?);
        self.quantified(&self.symbol(name)?, left, array, quantifier == Quantifier::All, pos)
    }

    pub(in crate::bind) fn quantified(
        &mut self,
        symbol: &str,
        left: Typed,
        array: Typed,
        all: bool,
        pos: Pos,
    ) -> Result<Expr> {
        let Some(element) = array.ty().element().or((array.ty() == Type::UNKNOWN).then_some(Type::UNKNOWN)) else {
            fail!(pos, WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires array on right side");
        };
        let (callee, resolved) = self.find_operator(symbol, &[left.ty(), element], pos)?;
        if resolved.result != Type::BOOL {
            fail!(pos, WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires operator to yield boolean");
        }
        let left = self.implicitly(left, resolved.arg_types[0])?;
        let array = match resolved.arg_types[1] {
            wanted if wanted.is(element) && (wanted == element || !wanted.has_domain()) => array.expr,
            wanted => self.implicitly(array, self.array_type(wanted, pos)?)?,
        };
        let call = Call { callee, args: vec![left, array] };
        Ok(boolean(ExprKind::Quantified { call, all }))
    }
}
