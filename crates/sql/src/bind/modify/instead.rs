//! Writes to a view that its INSTEAD OF triggers carry out.

use surety_types::{Error, Result, Value};

use super::target::substitute;
use crate::bind::Binder;
use crate::bind::expr::with_values;
use crate::bind::from::cross_join;
use crate::bind::query::projection;
use crate::catalog::TriggerOperation;
use crate::ir::{Action, ColumnId, Expr, ExprKind, FromItem, Instead, Modify};

impl Binder<'_> {
    /// Turns the write into one whose source gives the old row and the new. `rows` are those of the view.
    /// They keep the write's ids, so the row that the triggers return goes into `columns`.
    pub(super) fn by_triggers(&self, modify: Modify, rows: FromItem, columns: Vec<ColumnId>) -> Result<Modify> {
        let shape = crate::exec::shape_of(&modify.target.table);
        let record = |fields| Expr::new(ExprKind::Row { fields, shape: shape.clone() }, shape.ty);
        let none = || Expr::constant(Value::Null, shape.ty);
        let old: Vec<Expr> = modify.columns.iter().map(|&id| self.ids.expr(id)).collect();
        let joined = |others: Option<FromItem>, filter, targets| {
            let from = others.into_iter().fold(rows, |rows, others| cross_join(Some(rows), others));
            let mut query = projection(Some(from), targets);
            query.filter = filter;
            query
        };
        let mut assigned = vec![false; old.len()];
        let (operation, source) = match modify.action {
            Action::Insert { mut source, .. } => {
                (source.targets, source.width) = (vec![none(), record(source.targets)], 2);
                (TriggerOperation::Insert, source)
            }
            Action::Update { from, filter, set } => {
                let mut new = old.clone();
                for (position, value) in set.columns {
                    (new[position], assigned[position]) = (value, true);
                }
                (
                    TriggerOperation::Update,
                    joined(from, filter, vec![record(old), with_values(set.shared, record(new))]),
                )
            }
            Action::Delete { using, filter } => {
                (TriggerOperation::Delete, joined(using, filter, vec![record(old), none()]))
            }
            Action::Merge(_) => return Err(Error::internal("MERGE has reached a view's triggers")),
        };
        let returned: Vec<Expr> = columns.iter().map(|&id| self.ids.expr(id)).collect();
        let over_returned = |exprs: Vec<Expr>| -> Result<Vec<Expr>> {
            exprs.into_iter().map(|expr| substitute(expr, &modify.columns, &returned)).collect()
        };
        let (checks, returning) = (over_returned(modify.checks)?, over_returned(modify.returning)?);
        let (action, instead) = (Action::Insert { source, on_conflict: None }, Some(Instead { operation, assigned }));
        Ok(Modify { columns, action, checks, returning, instead, ..modify })
    }
}
