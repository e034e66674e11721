//! ON CONFLICT, and the choice of the unique indexes that it is about.

use surety_syntax::ast::{self, Arbiter, ConflictAction, ExprKind as Written};
use surety_types::{Result, Type, Value, bail, error};

use super::target::Target;
use crate::bind::clause::{Clause, ExprUse};
use crate::bind::ids::{as_column, operands, renumber};
use crate::bind::scope::ItemColumn;
use crate::bind::{Binder, check_collation};
use crate::catalog::{self, IndexColumn, IndexDef, IndexKey};
use crate::ir::{ColumnId, ConflictUpdate, Expr, ExprKind, OnConflict};

/// One entry of the list after ON CONFLICT.
struct Element<'a> {
    /// In the form that [`canonical`] gives.
    key: Expr,
    operator_class: Option<&'a str>,
}

/// Numbers an expression's ids so that it can be compared with one bound elsewhere: `columns` by their positions, and
/// its own in order of appearance.
fn canonical(mut expr: Expr, columns: impl Iterator<Item = ColumnId>) -> Result<Expr> {
    let mut known: Vec<ColumnId> = columns.collect();
    renumber(&mut expr, &mut |id| {
        let position = known.iter().position(|&other| other == id).unwrap_or_else(|| {
            known.push(id);
            known.len() - 1
        });
        ColumnId(position as u32)
    })?;
    Ok(expr)
}

/// Whether `needed` is true wherever `known` is, as far as their forms show.
fn implies(known: &Expr, needed: &Expr) -> bool {
    match (&known.kind, &needed.kind) {
        _ if surety_os::stack::is_low() => false,
        _ if known == needed => true,
        (_, ExprKind::Const(value)) => value.is_true(),
        (_, ExprKind::And(parts)) => parts.iter().all(|part| implies(known, part)),
        (ExprKind::Or(parts), _) => parts.iter().all(|part| implies(part, needed)),
        (ExprKind::And(parts), _) => parts.iter().any(|part| implies(part, needed)),
        (_, ExprKind::Or(parts)) => parts.iter().any(|part| implies(known, part)),
        (ExprKind::Call(call), ExprKind::IsNull { arg, negated: true }) => {
            call.callee.is_strict() && !arg.ty.is_row() && operands(known).contains(&&**arg)
        }
        (ExprKind::Call(known), ExprKind::Call(needed)) => bound_implies(known, needed).unwrap_or(false),
        _ => false,
    }
}

/// Whether `x op a` implies `x op b`, for two comparisons of one value with constants.
fn bound_implies(known: &crate::ir::Call, needed: &crate::ir::Call) -> Option<bool> {
    use surety_types::Comparison::*;
    let ([subject, a], [other, b]) = (known.args.as_slice(), needed.args.as_slice()) else { return None };
    let (ExprKind::Const(a), ExprKind::Const(b)) = (&a.kind, &b.kind) else { return None };
    let (known, needed) = (known.callee.comparison()?, needed.callee.comparison()?);
    let order = (subject == other).then_some(a.non_null()?.cmp(b.non_null()?))?;
    Some(match (known, needed) {
        (Equal, _) | (LessOrEqual, Less | LessOrEqual) | (GreaterOrEqual, Greater | GreaterOrEqual) => {
            needed.holds(order)
        }
        (Less, Less | LessOrEqual | NotEqual) => order.is_le(),
        (Greater, Greater | GreaterOrEqual | NotEqual) => order.is_ge(),
        _ => false,
    })
}

fn usual_operator_class(ty: Type) -> String {
    format!("{}_ops", if ty.is(Type::VARCHAR) { Type::TEXT } else { ty }.catalog_name())
}

impl Binder<'_> {
    pub(super) fn on_conflict(&mut self, target: &Target, written: &ast::OnConflict) -> Result<OnConflict> {
        let table = &target.source.table;
        let excluded = match written.action {
            ConflictAction::Nothing => None,
            ConflictAction::Update { .. } => {
                let (item, ids) = self.other_row(target, "excluded")?;
                Some((self.level().register(item), ids))
            }
        };
        let mut arbiters = match &written.arbiter {
            None if excluded.is_some() => {
                let error =
                    error!(SYNTAX_ERROR, "ON CONFLICT DO UPDATE requires inference specification or constraint name");
                return Err(written.pos.locate(error.with_hint("For example, ON CONFLICT (column_name).")));
            }
            None => (0..table.indexes.len()).filter(|&position| table.indexes[position].unique).collect(),
            Some(Arbiter::Constraint(name)) => {
                let Some(constraint) = table.constraint(name) else {
                    bail!(UNDEFINED_OBJECT, "constraint \"{name}\" for table \"{}\" does not exist", table.name);
                };
                match table.indexes.iter().position(|index| Some(index.oid) == constraint.own_index()) {
                    Some(position) => {
                        // Whether there is a conflict tells of the key's columns.
                        let key: Vec<ColumnId> =
                            table.indexes[position].columns_read().map(|at| target.ids[at]).collect();
                        let is_in_key =
                            |column: &&ItemColumn| as_column(&column.expr).is_some_and(|id| key.contains(&id));
                        target
                            .item
                            .columns
                            .iter()
                            .filter(is_in_key)
                            .for_each(|column| self.ids.needs.read_column(column));
                        vec![position]
                    }
                    None => bail!(WRONG_OBJECT_TYPE, "constraint in ON CONFLICT clause has no associated index"),
                }
            }
            Some(Arbiter::Index { elements, predicate, pos }) => {
                self.with_hiding(false, |binder| binder.infer_arbiters(target, elements, predicate.as_ref(), *pos))?
            }
        };
        let mut update = None;
        if let (ConflictAction::Update { assignments, filter }, Some((visible, excluded))) = (&written.action, excluded)
        {
            self.level().visible.push(visible);
            let set = self.assignments(target, assignments)?;
            update = Some(ConflictUpdate { excluded, set, filter: self.filter(filter.as_ref())? });
            self.level().visible.pop();
        }
        if arbiters.is_empty() && written.arbiter.is_some() {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "there is no unique or exclusion constraint matching the ON CONFLICT specification"
            );
        }
        if arbiters.iter().any(|&position| table.indexes[position].deferrable) {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "ON CONFLICT does not support deferrable unique constraints/exclusion constraints as arbiters"
            );
        }
        // A duplicate may show first in an index's twin, or without a target in any other that is not valid yet.
        for (position, index) in table.maintained_indexes().enumerate().skip(table.indexes.len()) {
            let is_original =
                |&arbiter: &usize| table.indexes.get(arbiter).is_some_and(|own| Some(own.oid) == index.twin_of);
            if index.unique && (written.arbiter.is_none() || arbiters.iter().any(is_original)) {
                arbiters.push(position);
            }
        }
        Ok(OnConflict { arbiters, update })
    }

    fn infer_arbiters(
        &mut self,
        target: &Target,
        written: &[ast::IndexElement],
        predicate: Option<&ast::Expr>,
        pos: ast::Pos,
    ) -> Result<Vec<usize>> {
        let elements = written.iter().map(|element| self.element(target, element, pos)).collect::<Result<Vec<_>>>()?;
        let predicate = match predicate {
            Some(written) => {
                let clause = Clause::Standalone(ExprUse::IndexPredicate);
                canonical(
                    self.within(clause, |binder| binder.condition(written, "WHERE"))?,
                    target.ids.iter().copied(),
                )?
            }
            None => Expr::constant(Value::Bool(true), Type::BOOL),
        };
        let mut arbiters = Vec::new();
        for (position, index) in target.source.table.indexes.iter().enumerate() {
            if index.unique && self.is_arbiter(target, index, &elements, &predicate)? {
                arbiters.push(position);
            }
        }
        Ok(arbiters)
    }

    fn element<'a>(&mut self, target: &Target, written: &'a ast::IndexElement, pos: ast::Pos) -> Result<Element<'a>> {
        if written.descending.is_some() {
            fail!(pos, INVALID_COLUMN_REFERENCE, "ASC/DESC is not allowed in ON CONFLICT clause");
        }
        if written.nulls_first.is_some() {
            fail!(pos, INVALID_COLUMN_REFERENCE, "NULLS FIRST/LAST is not allowed in ON CONFLICT clause");
        }
        let key = self.within(Clause::Standalone(ExprUse::IndexExpr), |binder| match &written.key {
            ast::IndexKey::Column(name) => binder.expr(&ast::Expr { kind: Written::Column(vec![name.clone()]), pos }),
            ast::IndexKey::Expr(expr) => binder.expr(expr),
        })?;
        if let Some(collation) = &written.collation {
            check_collation(self.cx, collation, key.ty())?;
        }
        let operator_class = written.operator_class.as_ref().map(|class| class.name.as_str());
        Ok(Element { key: canonical(key.expr, target.ids.iter().copied())?, operator_class })
    }

    /// The index's keys and the elements must be the same set, and the predicate must imply the index's.
    fn is_arbiter(
        &mut self,
        target: &Target,
        index: &IndexDef,
        elements: &[Element],
        predicate: &Expr,
    ) -> Result<bool> {
        let table = &target.source.table;
        let in_order = || (0..table.columns.len() as u32).map(ColumnId);
        let mut keys: Vec<(Expr, &IndexColumn)> = Vec::new();
        for column in &index.columns {
            let key = match &column.key {
                &IndexKey::Column(position) => Expr::column(ColumnId(position as u32), table.columns[position].ty),
                IndexKey::Expr(stored) => canonical(catalog::bind_stored(self.cx, table, stored)?.expr, in_order())?,
            };
            keys.push((key, column));
        }
        let has_class = |column: &IndexColumn, class: &str| {
            column.operator_class.clone().unwrap_or_else(|| usual_operator_class(column.ty)) == class
        };
        let is_indexed = |element: &Element| {
            let mut same = keys.iter().filter(|(key, _)| *key == element.key);
            same.any(|(_, column)| element.operator_class.is_none_or(|class| has_class(column, class)))
        };
        let is_listed = |(key, _): &(Expr, _)| elements.iter().any(|element| element.key == *key);
        if !elements.iter().all(is_indexed) || !keys.iter().all(is_listed) {
            return Ok(false);
        }
        let Some(stored) = &index.predicate else { return Ok(true) };
        Ok(implies(predicate, &canonical(catalog::bind_condition(self.cx, table, stored)?.expr, in_order())?))
    }
}
