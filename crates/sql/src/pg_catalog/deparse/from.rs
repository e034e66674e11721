//! Printing the FROM clause, and choosing names for its items that cannot be confused.

use std::collections::BTreeSet;

use surety_types::{Error, Oid, Result};

use super::printer::{HALF_STEP, Meaning, Printer, unused_name};
use crate::catalog;
use crate::ir::{
    ColumnId, FromFunction, FromItem, Join, JoinKind, LockStrength, LockWait, Relation, Source, SystemColumn,
};
use crate::pg_catalog::{relation_name, relation_oid};

impl<'a> Printer<'a> {
    /// An item without the one-row constant that the binder joins to it to tell whether its row is there.
    fn written(&self, mut item: &'a FromItem) -> &'a FromItem {
        while let FromItem::Join(join) = item
            && let FromItem::Relation(right) = &join.right
            && right.alias.is_empty()
            && matches!(right.columns[..], [id] if self.columns.get(id).name == "*")
        {
            item = &join.left;
        }
        item
    }

    fn relations(&self, from: Option<&'a FromItem>) -> Vec<&'a Relation> {
        let (mut found, mut pending) = (Vec::new(), Vec::from_iter(from));
        while let Some(item) = pending.pop() {
            match self.written(item) {
                FromItem::Relation(relation) => found.push(&**relation),
                FromItem::Join(join) => pending.extend([&join.right, &join.left]),
            }
        }
        found
    }

    /// The table or view that an item reads, with the name that the stored text knows it by.
    fn stored(&self, relation: &'a Relation) -> Option<(Oid, &'a str)> {
        match &relation.source {
            Source::Table(source) => Some((source.table.oid, &source.table.name)),
            Source::Query(_) => {
                let (_, found) = self.relations.iter().find(|(first, _)| relation.columns.first() == Some(first))?;
                Some((found.oid(), found.name()))
            }
            _ => None,
        }
    }

    fn column_names(&self, relation: &'a Relation) -> Vec<(ColumnId, String)> {
        if let Some(stored) = self.stored(relation).and_then(|(oid, _)| self.cx.catalog.relation(oid))
            && !matches!(stored, catalog::Relation::Sequence(_))
        {
            let live = relation.columns.iter().zip(stored.columns()).filter(|(_, column)| !column.dropped);
            return live.map(|(&id, column)| (id, column.name.clone())).collect();
        }
        let mut taken = BTreeSet::new();
        let name = |&id: &ColumnId| {
            let name = unused_name(&self.columns.get(id).name, |name| taken.contains(name));
            taken.insert(name.clone());
            (id, name)
        };
        relation.columns.iter().map(name).collect()
    }

    /// Gives each item of a query's FROM clause its alias, and each of their columns its name.
    pub fn name_relations(&mut self, from: Option<&'a FromItem>) {
        let (relations, depth) = (self.relations(from), self.levels.len() - 1);
        self.levels[depth].qualifies = depth > 0 || relations.len() != 1;
        for relation in relations {
            let stem = match self.stored(relation) {
                Some((oid, known)) if known == relation.alias => self.cx.catalog.name(oid),
                _ => relation.alias.clone(),
            };
            let alias = unused_name(&stem, |name| {
                self.levels.iter().flat_map(|level| &level.aliases).any(|other| other == name)
            });
            let mut columns = self.column_names(relation);
            if let Source::Cte(id) | Source::WorkTable(id) = relation.source {
                let names = self
                    .cte_columns
                    .entry(id.0)
                    .or_insert_with(|| columns.iter().map(|(_, name)| name.clone()).collect());
                columns = relation.columns.iter().copied().zip(names.iter().cloned()).collect();
            }
            self.name_columns(&alias, columns);
            if let Source::Table(source) = &relation.source {
                for &(column, id) in &source.system_columns {
                    let name = match column {
                        SystemColumn::Ctid => "ctid",
                        SystemColumn::Xmin => "xmin",
                        SystemColumn::Xmax => "xmax",
                        SystemColumn::TableOid => "tableoid",
                    };
                    self.meanings
                        .insert(id, Meaning::Column { relation: alias.clone(), name: name.into(), depth, width: 0 });
                }
            }
            self.levels[depth].aliases.push(alias);
        }
    }

    pub fn sources(&mut self, from: &'a FromItem) -> Result<()> {
        let (mut items, mut rest) = (Vec::new(), self.written(from));
        while let FromItem::Join(join) = rest
            && let Join { kind: JoinKind::Inner, on: None, left, right } = &**join
        {
            items.push(right);
            rest = self.written(left);
        }
        let mut aliases = self.levels[self.levels.len() - 1].aliases.clone().into_iter();
        self.clause(3, "FROM ").item(rest, &mut aliases)?;
        items.into_iter().rev().try_for_each(|item| self.push(",").clause(HALF_STEP, "").item(item, &mut aliases))
    }

    /// `aliases` are those of the relations yet to be printed.
    fn item(&mut self, item: &'a FromItem, aliases: &mut dyn Iterator<Item = String>) -> Result<()> {
        self.descend()?;
        let join = match self.written(item) {
            FromItem::Relation(relation) => return self.relation(relation, &aliases.next().unwrap_or_default()),
            FromItem::Join(join) => join,
        };
        self.guarded(|p| {
            p.item(&join.left, aliases)?;
            let keyword = match (join.kind, &join.on) {
                (JoinKind::Left, _) => "LEFT JOIN ",
                (JoinKind::Right, _) => "RIGHT JOIN ",
                (JoinKind::Full, _) => "FULL JOIN ",
                (_, None) => "CROSS JOIN ",
                (_, Some(_)) => "JOIN ",
            };
            let nests = p.pretty && matches!(p.written(&join.right), FromItem::Join(_));
            p.clause(HALF_STEP + 1, keyword).parenthesized_if(nests, |p| p.item(&join.right, aliases))?;
            match &join.on {
                Some(condition) => p.push(" ON ").guarded(|p| p.expr(condition))?,
                None => drop(p.push(if join.kind == JoinKind::Inner { "" } else { " ON TRUE" })),
            }
            Ok(())
        })
    }

    fn relation(&mut self, relation: &'a Relation, alias: &str) -> Result<()> {
        let named = match (&relation.source, self.stored(relation)) {
            (_, Some((oid, _))) => {
                Some((catalog::visible_name(self.cx, oid).unwrap_or_default(), self.cx.catalog.name(oid)))
            }
            (Source::SystemView(view), _) => {
                relation_name(self.cx, relation_oid(view)).map(|name| (name, view.name.into()))
            }
            (Source::Cte(id) | Source::WorkTable(id), _) => self
                .cte_names
                .get(&id.0)
                .map(|&name| (surety_types::codec::quote_identifier(name).into_owned(), name.to_owned())),
            _ => None,
        };
        if let Some((reference, own_name)) = named {
            self.push(&reference);
            if alias != own_name {
                self.push(" ").identifier(alias);
            }
            if let Source::Table(crate::ir::TableSource { sample: Some(sample), .. }) = &relation.source {
                let method = if sample.takes_pages { " TABLESAMPLE system (" } else { " TABLESAMPLE bernoulli (" };
                self.enclosed(method, ")", |p| p.count(&sample.percent))?;
                sample.seed.iter().try_for_each(|seed| self.enclosed(" REPEATABLE (", ")", |p| p.count(seed)))?;
            }
            return Ok(());
        }
        let depth = self.levels.len() - 1;
        let (start, mentions) = (self.out.len(), self.levels[depth].mentions);
        let names: Vec<String> = self.column_names(relation).into_iter().map(|(_, name)| name).collect();
        let names_inside = matches!(&relation.source, Source::Query(query) if !super::query::is_values(query));
        match &relation.source {
            Source::Query(query) => self.enclosed("(", ") ", |p| p.query(query, names_inside.then_some(&names)))?,
            Source::Values(rows) => self.enclosed("( ", ") ", |p| p.values(rows))?,
            Source::Functions { functions, ordinality } => self.functions(functions, *ordinality)?,
            _ => return Err(Error::internal("a view has a FROM item that cannot be printed")),
        }
        self.identifier(alias);
        if !names_inside && !super::query::are_default_names(&names) {
            self.name_list(&names);
        }
        if self.levels[depth].mentions > mentions {
            self.out.insert_str(start, "LATERAL ");
        }
        Ok(())
    }

    fn functions(&mut self, functions: &'a [FromFunction], ordinality: bool) -> Result<()> {
        let cx = self.cx;
        // Without output parameters, only a column definition list says what the record holds.
        let definitions = |function: &'a FromFunction| match &function.expr.kind {
            crate::ir::ExprKind::Call(call) if function.expr.ty.is(surety_types::Type::RECORD) => {
                function.fields.as_ref().filter(|_| crate::bind::output_shape(cx, call).is_none())
            }
            _ => None,
        };
        match functions {
            [only] if definitions(only).is_none() && super::expr::looks_like_call(&only.expr) => {
                self.expr(&only.expr)?
            }
            _ => self.enclosed("ROWS FROM(", ")", |p| {
                p.separated(functions, ", ", |p, function| {
                    p.expr(&function.expr)?;
                    let Some(shape) = definitions(function) else { return Ok(()) };
                    p.enclosed(" AS (", ")", |p| {
                        p.separated(&shape.fields, ", ", |p, field| {
                            let ty = field.ty.full_name(p.cx);
                            p.identifier(&field.name).push(" ").push(&ty);
                            Ok(())
                        })
                    })
                })
            })?,
        }
        self.push(if ordinality { " WITH ORDINALITY " } else { " " });
        Ok(())
    }

    pub fn locking(&mut self, from: Option<&'a FromItem>) {
        let aliases = self.levels[self.levels.len() - 1].aliases.clone();
        for (relation, alias) in self.relations(from).into_iter().zip(aliases) {
            let Source::Table(crate::ir::TableSource { lock: Some(lock), .. }) = &relation.source else { continue };
            let strength = match lock.strength {
                LockStrength::KeyShare => "FOR KEY SHARE OF ",
                LockStrength::Share => "FOR SHARE OF ",
                LockStrength::NoKeyUpdate => "FOR NO KEY UPDATE OF ",
                LockStrength::Update => "FOR UPDATE OF ",
            };
            self.clause(1, strength).identifier(&alias).push(match lock.wait {
                LockWait::Block => "",
                LockWait::SkipLocked => " SKIP LOCKED",
                LockWait::NoWait => " NOWAIT",
            });
        }
    }
}
