//! WHERE CURRENT OF, and the row ids that a cursor carries for it.

use surety_types::{Oid, Result, Type, Value, bail};

use crate::bind::from::relations;
use crate::bind::ids::Role;
use crate::bind::scope::Item;
use crate::bind::{Binder, Typed};
use crate::ir::{self, Call, Callee, Distinct, Expr, ExprKind, FromItem, Source, SystemColumn};
use crate::session::CURRENT_OF;
use surety_syntax::ast::Pos;

impl Binder<'_> {
    /// Adds an output for the row id of each table that the query locks, or else of its only table. Returns the tables.
    pub(in crate::bind) fn add_row_ids(&mut self, query: &mut ir::Query) -> Vec<Oid> {
        if query.grouping.is_some() || query.distinct != Distinct::No || !query.windows.is_empty() {
            return Vec::new();
        }
        let is_alone = query.from.iter().flat_map(relations).count() == 1;
        let (mut tables, mut ids) = (Vec::new(), Vec::new());
        let mut pending: Vec<&mut FromItem> = query.from.iter_mut().collect();
        while let Some(item) = pending.pop() {
            match item {
                FromItem::Join(join) => pending.extend([&mut join.right, &mut join.left]),
                FromItem::Relation(relation) => match &mut relation.source {
                    Source::Table(source) if is_alone || source.lock.is_some() => {
                        let id = self.new_id_at(0, Role::Column, "ctid", Type::TID);
                        source.system_columns.push((SystemColumn::Ctid, id));
                        tables.push(source.table.oid);
                        ids.push(self.ids.expr(id));
                    }
                    _ => {}
                },
            }
        }
        let width = query.width;
        query.order_by.iter_mut().filter(|key| key.target >= width).for_each(|key| key.target += ids.len());
        query.width += ids.len();
        query.targets.splice(width..width, ids);
        tables
    }

    /// The condition that a row of `item`, which is the table `table`, is the one that the cursor is on.
    pub(in crate::bind) fn current_of(&mut self, cursor: &str, item: &Item, table: Oid) -> Result<Expr> {
        let Some(&(_, row_id)) = item.system_columns.first() else {
            bail!(FEATURE_NOT_SUPPORTED, "WHERE CURRENT OF on a view is not implemented");
        };
        let variable =
            self.variable(&[cursor.to_owned()], Pos::NONE)?.filter(|variable| variable.ty == Type::REFCURSOR);
        let args = vec![
            variable.unwrap_or_else(|| Expr::constant(Value::text(cursor), Type::TEXT)),
            Expr::constant(table.into(), Type::OID),
        ];
        let current = Expr::new(ExprKind::Call(Call { callee: Callee::System(&CURRENT_OF), args }), Type::TID);
        let [own, current] = [self.mention(row_id, Pos::NONE), current].map(|expr| Typed::new(expr, Pos::NONE));
        self.binary("=", own, current, Pos::NONE)
    }
}
