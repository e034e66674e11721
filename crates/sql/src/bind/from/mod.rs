//! The FROM clause. Each item is bound with the items to its left in sight for lateral references only.

mod function;
mod join;
mod stored;

pub(super) use stored::Stored;

use std::rc::Rc;

use surety_syntax::ast::{self, Alias, QualifiedName};
use surety_types::{Error, Result, Type, Value, error};

use super::clause::Clause;
use super::ids::{Role, as_column};
use super::query::{Unknowns, relation};
use super::scope::{Item, ItemColumn, Visible, check_distinct_names};
use super::{Binder, check_depth};
use crate::ir::{ColumnId, Expr, FromItem, Join, JoinKind, Relation, Sample, Source};

/// A bound FROM item with the names that it brings.
struct Joined {
    tree: FromItem,
    /// The last of them has the item's columns.
    visible: Vec<Visible>,
}

impl Joined {
    fn top(&self) -> &Rc<Item> {
        &self.visible[self.visible.len() - 1].item
    }
}

fn not_sampled(name: &QualifiedName) -> Error {
    name.pos.locate(error!(
        FEATURE_NOT_SUPPORTED,
        "TABLESAMPLE clause can only be applied to tables and materialized views"
    ))
}

pub(super) fn cross_join(left: Option<FromItem>, right: FromItem) -> FromItem {
    match left {
        Some(left) => FromItem::Join(Box::new(Join { kind: JoinKind::Inner, left, right, on: None })),
        None => right,
    }
}

/// The leaves of a tree of joins, from left to right.
pub(super) fn relations(tree: &FromItem) -> impl Iterator<Item = &Relation> {
    let mut pending = vec![tree];
    std::iter::from_fn(move || {
        loop {
            match pending.pop()? {
                FromItem::Relation(relation) => return Some(&**relation),
                FromItem::Join(join) => pending.extend([&join.right, &join.left]),
            }
        }
    })
}

impl Binder<'_> {
    pub(super) fn bind_from(&mut self, items: &[ast::FromItem]) -> Result<Option<FromItem>> {
        const MAX_ITEMS: usize = 1000;
        if items.len() > MAX_ITEMS {
            surety_types::bail!(STATEMENT_TOO_COMPLEX, "a FROM clause can have at most {MAX_ITEMS} entries");
        }
        let mut tree = None;
        for item in items {
            let joined = self.table_reference(item)?;
            check_distinct_names(&self.level().visible, &joined.visible)?;
            self.level().visible.extend(joined.visible.into_iter().map(|visible| visible.lateral(true)));
            tree = Some(cross_join(tree, joined.tree));
        }
        for visible in &mut self.level().visible {
            (visible.lateral_only, visible.lateral_allowed) = (false, true);
        }
        Ok(tree)
    }

    fn table_reference(&mut self, written: &ast::FromItem) -> Result<Joined> {
        check_depth()?;
        match written {
            ast::FromItem::Relation { name, alias, sample: None } => self.named_relation(name, alias.as_ref()),
            ast::FromItem::Relation { name, alias, sample: Some(sample) } => self.sampled(name, alias.as_ref(), sample),
            ast::FromItem::Subquery { query, lateral, alias } => self.derived_table(query, *lateral, alias.as_ref()),
            ast::FromItem::Functions { calls, with_ordinality, alias } => {
                self.functions(calls, *with_ordinality, alias.as_ref())
            }
            ast::FromItem::Join(join) => self.join(join),
        }
    }

    fn laterally<T>(&mut self, lateral: bool, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.level().in_lateral = lateral;
        let bound = bind(self)?;
        self.level().in_lateral = false;
        Ok(bound)
    }

    #[inline(never)]
    fn named_relation(&mut self, name: &QualifiedName, alias: Option<&Alias>) -> Result<Joined> {
        if name.schema.is_none()
            && let Some((source, columns)) = self.use_cte(&name.name, name.pos)?
        {
            return self.plain_leaf(source, Item::new(&name.name, columns), alias);
        }
        if let Some(table) = self.transition_table(name) {
            return self.read_transition_table(&name.name, &table, alias);
        }
        let (source, item, ids) = self.read_stored(name)?;
        self.leaf(source, ids, item, alias)
    }

    #[inline(never)]
    fn sampled(&mut self, name: &QualifiedName, alias: Option<&Alias>, written: &ast::Sample) -> Result<Joined> {
        let mut joined = self.named_relation(name, alias)?;
        let FromItem::Relation(relation) = &mut joined.tree else { return Err(not_sampled(name)) };
        let Source::Table(table) = &mut relation.source else { return Err(not_sampled(name)) };
        let method = &written.method;
        if method.schema.as_ref().is_some_and(|schema| schema != "pg_catalog")
            || !matches!(method.name.as_str(), "system" | "bernoulli")
        {
            fail!(method.pos, UNDEFINED_OBJECT, "tablesample method {method} does not exist");
        }
        let [percent] = &written.arguments[..] else {
            let given = written.arguments.len();
            fail!(
                method.pos,
                INVALID_TABLESAMPLE_ARGUMENT,
                "tablesample method {method} requires 1 argument, not {given}"
            );
        };
        let mut argument = |written: &ast::Expr, ty: Type, construct: &str| {
            let value = self.within(Clause::From, |binder| binder.expr(written))?;
            self.require_type(value, ty, construct)
        };
        let percent = argument(percent, Type::FLOAT4, "TABLESAMPLE")?;
        let seed = written.seed.as_ref().map(|seed| argument(seed, Type::FLOAT8, "REPEATABLE")).transpose()?;
        table.sample = Some(Box::new(Sample { takes_pages: method.name == "system", percent, seed }));
        Ok(joined)
    }

    #[inline(never)]
    fn derived_table(&mut self, query: &ast::Query, lateral: bool, alias: Option<&Alias>) -> Result<Joined> {
        let bound = self.laterally(lateral, |binder| binder.query(query, Unknowns::AsText))?;
        let columns = self.output_ids(&bound).into_iter().zip(&bound.headings).map(|(id, heading)| ItemColumn {
            origin: heading.origin,
            ..ItemColumn::new(&heading.name, self.ids.expr(id))
        });
        let item = Item::new("unnamed_subquery", columns.collect());
        let mut joined = self.plain_leaf(Source::Query(bound.query), item, alias)?;
        joined.visible[0].by_name = alias.is_some();
        Ok(joined)
    }

    /// A leaf whose item shows every column of its source.
    fn plain_leaf(&mut self, source: Source, item: Item, alias: Option<&Alias>) -> Result<Joined> {
        let ids = item.columns.iter().filter_map(|column| as_column(&column.expr)).collect();
        self.leaf(source, ids, item, alias)
    }

    fn leaf(&mut self, source: Source, ids: Vec<ColumnId>, mut item: Item, alias: Option<&Alias>) -> Result<Joined> {
        if let Some(alias) = alias {
            item.name.clone_from(&alias.name);
            item.rename_columns(&alias.columns, "table")?;
            if item.relation.is_none() {
                ids.iter().zip(&alias.columns).for_each(|(&id, name)| self.ids.columns.rename(id, name));
            }
        }
        let tree = self.with_presence(relation(source, ids, &item.name), &mut item);
        Ok(Joined { tree, visible: vec![self.level().register(item)] })
    }

    /// Gives an item a [`presence`](Item::presence) if it has none, by joining it to a one-row constant.
    /// [`Binder::prune`] takes that away again unless a whole row turns out to need it.
    fn with_presence(&mut self, tree: FromItem, item: &mut Item) -> FromItem {
        if item.presence.is_some() {
            return tree;
        }
        let id = self.new_id(Role::Column, "*", Type::BOOL);
        item.presence = Some(id);
        self.ids.presences.insert(id);
        let constant = Source::Values(vec![vec![Expr::constant(Value::Bool(true), Type::BOOL)]]);
        cross_join(Some(tree), relation(constant, vec![id], ""))
    }

    /// Removes the presences and system columns that no expression used.
    pub(super) fn prune(&self, tree: FromItem) -> Result<FromItem> {
        check_depth()?;
        let is_idle_presence = |id: &ColumnId| self.ids.presences.contains(id) && !self.ids.facts(*id).used;
        match tree {
            FromItem::Relation(mut relation) => {
                if let Source::Table(table) = &mut relation.source {
                    self.drop_unused_system_columns(table);
                }
                Ok(FromItem::Relation(relation))
            }
            FromItem::Join(join) => match *join {
                Join { left, right: FromItem::Relation(right), .. }
                    if right.columns.first().is_some_and(is_idle_presence) =>
                {
                    self.prune(left)
                }
                Join { kind, left, right, on } => {
                    Ok(FromItem::Join(Box::new(Join { kind, left: self.prune(left)?, right: self.prune(right)?, on })))
                }
            },
        }
    }
}
