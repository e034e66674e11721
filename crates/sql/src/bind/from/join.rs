//! Joins, and the columns that USING merges.

use std::mem;

use surety_syntax::ast::{self, JoinCondition, Pos};
use surety_types::{Result, bail};

use super::Joined;
use crate::bind::clause::Clause;
use crate::bind::expr::all_of;
use crate::bind::ids::as_column;
use crate::bind::scope::{Item, ItemColumn, Visible, check_distinct_names};
use crate::bind::{Binder, Typed};
use crate::ir::{Expr, ExprKind, FromItem, Join, JoinKind};

const MAX_JOIN_COLUMNS: usize = 32_767;

fn common_column(item: &Item, name: &str, side: &str) -> Result<ItemColumn> {
    let mut matches = item.columns.iter().filter(|column| column.name == name);
    match (matches.next(), matches.next()) {
        (Some(column), None) => Ok(column.clone()),
        (Some(_), Some(_)) => {
            bail!(AMBIGUOUS_COLUMN, "common column name \"{name}\" appears more than once in {side} table")
        }
        _ => bail!(UNDEFINED_COLUMN, "column \"{name}\" specified in USING clause does not exist in {side} table"),
    }
}

impl Binder<'_> {
    #[inline(never)]
    pub(super) fn join(&mut self, written: &ast::Join) -> Result<Joined> {
        let (kind, left_nullable, right_nullable) = match written.kind {
            ast::JoinKind::Inner => (JoinKind::Inner, false, false),
            ast::JoinKind::Left => (JoinKind::Left, false, true),
            ast::JoinKind::Right => (JoinKind::Right, true, false),
            ast::JoinKind::Full => (JoinKind::Full, true, true),
        };
        let side = |binder: &mut Self, item, nullable: bool| {
            binder.behind_barrier(nullable.then_some("an outer join"), |binder| binder.table_reference(item))
        };
        let left = side(self, &written.left, left_nullable)?;
        let outside = self.level().visible.len();
        self.level().visible.extend(left.visible.iter().map(|visible| visible.clone().lateral(!left_nullable)));
        let right = side(self, &written.right, right_nullable)?;
        self.level().visible.truncate(outside);
        self.join_sides(written, kind, [(left, left_nullable), (right, right_nullable)])
    }

    #[inline(never)]
    fn join_sides(&mut self, written: &ast::Join, kind: JoinKind, sides: [(Joined, bool); 2]) -> Result<Joined> {
        let [(left, left_nullable), (right, right_nullable)] = sides;
        check_distinct_names(&left.visible, &right.visible)?;
        let tops = [left.top().clone(), right.top().clone()];
        let left_count = left.visible.len();
        let mut visible = left.visible;
        visible.extend(right.visible);

        let common: Vec<&str> = match &written.condition {
            JoinCondition::Using { columns, .. } => columns.iter().map(String::as_str).collect(),
            JoinCondition::Natural => {
                let names = tops[0].columns.iter().map(|column| column.name.as_str());
                names.filter(|name| tops[1].columns.iter().any(|column| column.name == *name)).collect()
            }
            JoinCondition::Cross | JoinCondition::On(_) => Vec::new(),
        };
        let (mut columns, mut conditions) = (Vec::new(), Vec::new());
        for (position, name) in common.iter().enumerate() {
            if common[..position].contains(name) {
                bail!(DUPLICATE_COLUMN, "column name \"{name}\" appears more than once in USING clause");
            }
            let pair = [common_column(&tops[0], name, "left")?, common_column(&tops[1], name, "right")?];
            let (merged, condition) = self.merge(kind, pair)?;
            columns.push(merged);
            conditions.push(condition);
        }
        if let JoinCondition::On(condition) = &written.condition {
            let outside = mem::replace(&mut self.level().visible, visible);
            conditions.push(self.within(Clause::JoinOn, |binder| binder.condition(condition, "JOIN/ON"))?);
            visible = mem::replace(&mut self.level().visible, outside);
        }
        let on = (!conditions.is_empty()).then(|| all_of(conditions));
        let tree = FromItem::Join(Box::new(Join { kind, left: left.tree, right: right.tree, on }));

        for (position, inner) in visible.iter_mut().enumerate() {
            inner.by_column = false;
            inner.nullable |= if position < left_count { left_nullable } else { right_nullable };
        }
        visible.retain(|inner| inner.by_name);
        if let JoinCondition::Using { alias: Some(alias), .. } = &written.condition {
            let merged = Visible { by_column: false, ..self.level().register(Item::new(alias, columns.clone())) };
            check_distinct_names(&visible, std::slice::from_ref(&merged))?;
            visible.push(merged);
        }
        let others =
            tops.iter().flat_map(|item| &item.columns).filter(|column| !common.contains(&column.name.as_str()));
        columns.extend(others.cloned());
        if columns.len() > MAX_JOIN_COLUMNS {
            bail!(PROGRAM_LIMIT_EXCEEDED, "joins can have at most {MAX_JOIN_COLUMNS} columns");
        }
        let Some(alias) = &written.alias else {
            visible.push(Visible { by_name: false, ..Visible::new(Item::new("unnamed_join", columns)) });
            return Ok(Joined { tree, visible });
        };
        let mut item = Item::new(&alias.name, columns);
        item.rename_columns(&alias.columns, "join expression")?;
        let tree = self.with_presence(tree, &mut item);
        Ok(Joined { tree, visible: vec![self.level().register(item)] })
    }

    /// The column that stands for both of a pair, and the condition that they are equal.
    fn merge(&mut self, kind: JoinKind, pair: [ItemColumn; 2]) -> Result<(ItemColumn, Expr)> {
        let [left, right] = pair.map(|column| self.use_column(column, Pos::NONE));
        let typed = |column: &ItemColumn| Typed::new(column.expr.clone(), Pos::NONE);
        let condition = self.binary("=", typed(&left), typed(&right), Pos::NONE)?;
        let (mut values, ty) = self.unify("JOIN/USING", vec![typed(&left), typed(&right)])?;
        let is_plain = |position: usize| as_column(&values[position]).is_some();
        let (expr, origin) = match kind {
            JoinKind::Full => (Expr::new(ExprKind::Coalesce(values), ty), None),
            JoinKind::Right => (values.swap_remove(1), right.origin),
            JoinKind::Inner if !is_plain(0) && is_plain(1) => (values.swap_remove(1), right.origin),
            _ => (values.swap_remove(0), left.origin),
        };
        let origin = origin.filter(|_| as_column(&expr).is_some());
        Ok((ItemColumn { origin, ..ItemColumn::new(&left.name, expr) }, condition))
    }
}
