//! The constraints that span rows: foreign keys, and unique constraints that can be deferred.
//!
//! A write only notes what happened, as an [`Event`]. When its statement ends, each event is checked, or acted on, or
//! put off until the transaction commits or is prepared. An action's own writes add events to the same queue.
//!
//! An event names row versions by id. They stay in place until the transaction ends, since it made or deleted them.

mod foreign_key;
mod lookup;
mod pending;
mod validate;

use std::sync::Arc;

use surety_engine::{RowBuf, RowId};
use surety_syntax::ast::QualifiedName;
use surety_types::{Oid, Result, bail};

use self::foreign_key::Link;
pub(crate) use self::lookup::can_reference;
pub(super) use self::pending::{Event, Happening};
pub(crate) use self::pending::{Pending, PendingMark, nested};
pub(super) use self::validate::contains_nulls;
pub(crate) use self::validate::validate;
use super::table::{KeyMaker, Keyed, RowReader};
use crate::catalog::{self, ConstraintDef, NameClass, Object, ReferentialAction, TableDef, Timing};
use crate::session::{Context, EngineResult};

/// A connection keeps no more constraints open between statements.
const KEPT_RULES: usize = 64;

/// The constraints that a connection has checked lately. They stay open while the catalog stays the same.
#[derive(Default)]
struct Checker {
    rules: Vec<Rule>,
    catalog_version: (u64, u64),
}

struct Rule {
    table: Arc<TableDef>,
    constraint: Arc<ConstraintDef>,
    link: Option<Box<Link>>,
    unique: Option<(RowReader, KeyMaker)>,
}

impl Checker {
    fn with(cx: &mut Context, work: impl FnOnce(&mut Checker, &mut Context) -> Result<()>) -> Result<()> {
        let (mut checker, catalog_version) = (std::mem::take(&mut cx.pending.checker), cx.catalog.version());
        if checker.catalog_version != catalog_version || checker.rules.len() > KEPT_RULES {
            checker = Checker { rules: Vec::new(), catalog_version };
        }
        work(&mut checker, cx)?;
        checker.rules.iter_mut().filter_map(|rule| rule.link.as_mut()).for_each(|link| link.release());
        cx.pending.checker = checker;
        Ok(())
    }

    /// `None` if the constraint has been dropped since.
    fn rule(&mut self, cx: &Context, event: Event) -> Option<&mut Rule> {
        let known = self.rules.iter().position(|rule| rule.constraint.oid == event.constraint);
        if known.is_none() {
            let table = cx.catalog.table(event.table)?;
            let constraint = table.constraint_by_oid(event.constraint)?.clone();
            self.rules.push(Rule { table, constraint, link: None, unique: None });
        }
        let at = known.unwrap_or(self.rules.len() - 1);
        self.rules.get_mut(at)
    }
}

impl Rule {
    /// Of what a change to a referenced row calls for, only the check of NO ACTION can wait.
    fn is_deferred(&self, cx: &Context, what: Happening) -> bool {
        let can_wait = match (what, self.constraint.foreign_key()) {
            (Happening::Deleted(_), Some(key)) => key.on_delete == ReferentialAction::NoAction,
            (Happening::Rekeyed { .. }, Some(key)) => key.on_update == ReferentialAction::NoAction,
            _ => true,
        };
        can_wait && cx.pending.is_deferred(&self.constraint)
    }

    fn link(&mut self, cx: &mut Context) -> Result<&mut Link> {
        let mut link = self.link.take();
        if let Some(known) = &mut link
            && !known.acquire(cx)?
        {
            link = None;
        }
        let link = link.map_or_else(|| Link::new(cx, self.table.oid, &self.constraint).map(Box::new), Ok)?;
        Ok(self.link.insert(link))
    }

    fn enforce(&mut self, cx: &mut Context, what: Happening) -> Result<()> {
        cx.check_cancel()?;
        match what {
            Happening::Keyed(id) => self.check_unique(cx, id),
            Happening::Refers(id) => self.link(cx)?.check_child(cx, id)?.map_or(Ok(()), Err),
            Happening::Deleted(old) => self.link(cx)?.parent_changed(cx, old, None),
            Happening::Rekeyed { old, new } => self.link(cx)?.parent_changed(cx, old, Some(new)),
        }
    }

    fn check_unique(&mut self, cx: &mut Context, id: RowId) -> Result<()> {
        let Some(index) = self.constraint.own_index().and_then(|oid| self.table.index(oid)) else { return Ok(()) };
        let (reader, keys) = match &self.unique {
            Some(opened) => opened,
            None => self.unique.insert((RowReader::new(cx, &self.table)?, KeyMaker::new(cx, &self.table, index)?)),
        };
        let (snapshot, mut row, mut values, mut key) =
            (cx.engine.snapshot(), RowBuf::default(), Vec::new(), Vec::new());
        if reader.heap().fetch(&cx.engine, &snapshot, id, &mut row).sql()?.is_none() {
            return Ok(());
        }
        reader.read_all(row.row(), &mut values)?;
        let tree = cx.engine.engine().index(index.file).sql()?;
        if keys.write(cx, &values, &mut key)? == Keyed::Unique
            && tree.find_live(&mut cx.engine, reader.heap(), &key, Some(id)).sql()?.is_some()
        {
            return Err(keys.duplicate(cx, &self.table, index, &values)?);
        }
        Ok(())
    }
}

/// Deals with the events of the statement that has just written its last row.
#[inline]
pub(crate) fn end_statement(cx: &mut Context) -> Result<()> {
    if cx.pending.statement.is_empty() { Ok(()) } else { Checker::with(cx, drain_statement) }
}

fn drain_statement(checker: &mut Checker, cx: &mut Context) -> Result<()> {
    while let Some(event) = cx.pending.statement.pop_front() {
        match checker.rule(cx, event) {
            Some(rule) if rule.is_deferred(cx, event.what) => cx.pending.defer(event),
            Some(rule) => rule.enforce(cx, event.what)?,
            None => {}
        }
    }
    cx.pending.end_statement();
    Ok(())
}

/// Keeps the queue of a long statement short, by dropping the checks that pass already. The referenced rows are then
/// locked, and should the transaction remove one itself, that is an event of its own.
#[inline]
pub(super) fn thin_out(cx: &mut Context) -> Result<()> {
    let Some(recent) = cx.pending.take_batch() else { return Ok(()) };
    Checker::with(cx, |checker, cx| {
        for event in recent {
            let has_passed = match (event.what, checker.rule(cx, event)) {
                (Happening::Refers(id), Some(rule)) => rule.link(cx)?.check_child(cx, id)?.is_none(),
                _ => false,
            };
            if !has_passed {
                cx.pending.put_back(event);
            }
        }
        Ok(())
    })
}

/// Makes every check that has been put off. It comes before a commit or PREPARE TRANSACTION.
#[inline]
pub(crate) fn check_deferred(cx: &mut Context) -> Result<()> {
    end_statement(cx)?;
    if cx.pending.deferred.is_empty() { Ok(()) } else { run_deferred(cx, true) }
}

fn run_deferred(cx: &mut Context, all: bool) -> Result<()> {
    Checker::with(cx, |checker, cx| {
        for position in 0..cx.pending.deferred.len() {
            let Some(event) = cx.pending.unchecked(position) else { continue };
            if let Some(rule) = checker.rule(cx, event).filter(|rule| all || !rule.is_deferred(cx, event.what)) {
                rule.enforce(cx, event.what)?;
                cx.pending.mark_checked(position);
            }
        }
        Ok(())
    })
}

/// SET CONSTRAINTS. No names means ALL.
pub(crate) fn set_constraints(cx: &mut Context, names: &[QualifiedName], deferred: bool) -> Result<()> {
    if names.is_empty() {
        cx.pending.set_mode(None, deferred);
    }
    for name in names {
        for constraint in constraints_named(cx, name)? {
            if constraint.timing != Timing::NotDeferrable {
                cx.pending.set_mode(Some(constraint.oid), deferred);
            } else if deferred {
                bail!(WRONG_OBJECT_TYPE, "constraint \"{}\" is not deferrable", name.name);
            }
        }
    }
    run_deferred(cx, false)
}

/// All those of the first schema that has any.
fn constraints_named(cx: &mut Context, name: &QualifiedName) -> Result<Vec<Arc<ConstraintDef>>> {
    crate::bind::check_database(cx, name)?;
    let path = match &name.schema {
        Some(schema) => vec![catalog::schema(cx, schema)?],
        None => catalog::search_path(cx, true),
    };
    let named = cx.catalog.named(NameClass::Constraint, &name.name);
    for schema in path {
        let in_schema = |object: &Object| match object {
            Object::Constraint(found) => (cx.catalog.table(found.table)?.schema == schema).then(|| found.clone()),
            _ => None,
        };
        let found: Vec<_> = named.iter().filter_map(in_schema).collect();
        if !found.is_empty() {
            return Ok(found);
        }
    }
    bail!(UNDEFINED_OBJECT, "constraint \"{}\" does not exist", name.name)
}

/// Refuses a command that would move or remove rows of the table while checks of them are waiting.
pub(crate) fn check_no_pending(cx: &Context, table: Oid, command: &str) -> Result<()> {
    let mut checker = Checker::default();
    for event in (0..cx.pending.deferred.len()).filter_map(|position| cx.pending.unchecked(position)) {
        let owner = checker.rule(cx, event).map(|rule| match (event.what, rule.constraint.foreign_key()) {
            (Happening::Deleted(_) | Happening::Rekeyed { .. }, Some(key)) => key.parent,
            _ => event.table,
        });
        if owner == Some(table) {
            let name = cx.catalog.name(table);
            bail!(OBJECT_IN_USE, "cannot {command} \"{name}\" because it has pending trigger events");
        }
    }
    Ok(())
}
