//! SEARCH and CYCLE, which add columns to a recursive query that record the way to each row.

use std::sync::Arc;

use surety_syntax::ast::{self, Pos};
use surety_types::{Field, Result, RowShape, Type, Value};

use super::{projection, relation};
use crate::bind::from::relations;
use crate::bind::ids::Role;
use crate::bind::scope::ItemColumn;
use crate::bind::{Binder, Typed};
use crate::ir::{self, ColumnId, Expr, ExprKind, Source};

/// The two clauses, with their columns as positions among the query's own.
pub(super) struct Traversal {
    search: Option<(Vec<usize>, bool)>,
    /// With the marks for a cycle and for none.
    cycle: Option<(Vec<usize>, Expr, Expr)>,
    /// The columns that they add.
    pub added: Vec<ItemColumn>,
    pos: Pos,
}

const PATH: Type = Type::RECORD.array();

fn positions(clause: &str, names: &[String], columns: &[ItemColumn], pos: Pos) -> Result<Vec<usize>> {
    let position = |(at, name): (usize, &String)| match columns.iter().position(|column| column.name == *name) {
        None => fail!(pos, SYNTAX_ERROR, "{clause} column \"{name}\" not in WITH query column list"),
        Some(_) if names[..at].contains(name) => {
            fail!(pos, DUPLICATE_COLUMN, "{clause} column \"{name}\" specified more than once")
        }
        Some(position) => Ok(position),
    };
    names.iter().enumerate().map(position).collect()
}

fn record(fields: Vec<(String, Expr)>) -> Expr {
    let (shape, fields) = fields.into_iter().map(|(name, expr)| (Field { name, ty: expr.ty }, expr)).unzip();
    Expr::new(ExprKind::Row { fields, shape: Arc::new(RowShape { ty: Type::RECORD, fields: shape }) }, Type::RECORD)
}

impl Binder<'_> {
    pub(super) fn traversal(&mut self, written: &ast::Traversal, columns: &[ItemColumn]) -> Result<Traversal> {
        let mut traversal = Traversal { search: None, cycle: None, added: Vec::new(), pos: Pos::NONE };
        let mut added = Vec::new();
        if let Some(search) = &written.search {
            traversal.search = Some((positions("search", &search.columns, columns, search.pos)?, search.breadth_first));
            added.push((
                "search sequence",
                &search.set,
                if search.breadth_first { Type::RECORD } else { PATH },
                search.pos,
            ));
        }
        if let Some(cycle) = &written.cycle {
            let marks = self.with_hiding(false, |binder| binder.exprs(&cycle.marks))?;
            let (mut marks, ty) = self.unify("CYCLE", marks)?;
            self.require_equality(ty, cycle.pos)?;
            let columns = positions("cycle", &cycle.columns, columns, cycle.pos)?;
            traversal.cycle = Some((columns, marks.remove(0), marks.remove(0)));
            added.extend([("cycle mark", &cycle.set, ty, cycle.pos), ("cycle path", &cycle.path, PATH, cycle.pos)]);
        }
        for (at, &(what, name, ty, pos)) in added.iter().enumerate() {
            if columns.iter().any(|column| column.name == *name) {
                fail!(pos, SYNTAX_ERROR, "{what} column name \"{name}\" already used in WITH query column list");
            }
            if let Some((other, ..)) = added[..at].iter().find(|earlier| earlier.1 == name) {
                fail!(pos, SYNTAX_ERROR, "{other} column name and {what} column name are the same");
            }
            let pattern = self.new_id(Role::Column, name, ty);
            traversal.added.push(ItemColumn { in_star: false, ..ItemColumn::new(name, self.ids.expr(pattern)) });
            traversal.pos = pos;
        }
        Ok(traversal)
    }

    /// A term of the recursive query, with the added columns. `is_first` tells the non-recursive term.
    pub(super) fn traverse(
        &mut self,
        traversal: &Traversal,
        names: &[String],
        mut term: Box<ir::Query>,
        is_first: bool,
    ) -> Result<Box<ir::Query>> {
        let pos = traversal.pos;
        if !is_first {
            let is_plain = term.grouping.is_none() && term.targets.len() == term.width;
            let table = term.from.iter().flat_map(relations).find(|table| matches!(table.source, Source::WorkTable(_)));
            let Some(table) = table.filter(|_| is_plain) else {
                fail!(
                    pos,
                    FEATURE_NOT_SUPPORTED,
                    "with a SEARCH or CYCLE clause, the recursive reference must be at the top level of its right-hand SELECT"
                );
            };
            term.targets.extend(table.columns[names.len()..].iter().map(|&id| self.ids.expr(id)));
            term.width = term.targets.len();
        }
        let ids: Vec<ColumnId> =
            term.targets[..term.width].iter().map(|target| self.id_for(Role::Column, "", target)).collect();
        let mut targets: Vec<Expr> = ids.iter().map(|&id| self.ids.expr(id)).collect();
        // What the row that led here has in the added columns. The first term has none of it.
        let mut earlier = targets.split_off(names.len()).into_iter();
        let own = targets.clone();
        let fields =
            |positions: &[usize]| positions.iter().map(|&at| (names[at].clone(), own[at].clone())).collect::<Vec<_>>();
        let typed = |expr| Typed::new(expr, pos);
        let mut filter = None;
        match &traversal.search {
            Some((positions, true)) => {
                let number = |number| Expr::constant(Value::Int(number), Type::INT8);
                let depth = match earlier.next().map(|record| ExprKind::Field { record: Box::new(record), index: 0 }) {
                    Some(depth) => self.binary("+", typed(Expr::new(depth, Type::INT8)), typed(number(1)), pos)?,
                    None => number(0),
                };
                targets.push(record([vec![("*DEPTH*".to_owned(), depth)], fields(positions)].concat()));
            }
            Some((positions, false)) => {
                targets.push(self.extend_path(earlier.next(), record(fields(positions)), pos)?)
            }
            None => {}
        }
        if let Some((positions, in_cycle, no_cycle)) = &traversal.cycle {
            let (key, mut mark) = (record(fields(positions)), no_cycle.clone());
            let (earlier_mark, path) = (earlier.next(), earlier.next());
            if let Some((earlier_mark, path)) = earlier_mark.zip(path.clone()) {
                filter = Some(self.binary("<>", typed(earlier_mark), typed(in_cycle.clone()), pos)?);
                let branches =
                    vec![(self.quantified("=", typed(key.clone()), typed(path), false, pos)?, in_cycle.clone())];
                mark = Expr::new(ExprKind::Case { operand: None, branches, otherwise: Box::new(mark) }, in_cycle.ty);
            }
            targets.extend([mark, self.extend_path(path, key, pos)?]);
        }
        let mut query = projection(Some(relation(Source::Query(term), ids, "")), targets);
        query.filter = filter;
        Ok(query)
    }

    fn extend_path(&mut self, path: Option<Expr>, key: Expr, pos: Pos) -> Result<Expr> {
        let step = Expr::new(ExprKind::Array(vec![key]), PATH);
        match path {
            Some(path) => self.call_by_name("array_cat", vec![path, step], pos),
            None => Ok(step),
        }
    }
}
