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
use surety_types::{Error, Oid, Result, bail};

use self::foreign_key::Link;
pub(crate) use self::lookup::can_reference;
pub(super) use self::pending::{Event, Happening};
pub(crate) use self::pending::{Pending, PendingMark, nested, using};
pub(super) use self::validate::contains_nulls;
pub(crate) use self::validate::validate;
use super::table::{KeyMaker, Keyed, RowReader, Triggers};
use crate::access::{Acting, act_as};
use crate::catalog::{self, ConstraintDef, NameClass, Object, ReferentialAction, TableDef, Timing, TriggerDef};
use crate::session::{Context, EngineResult};

/// A connection keeps no more constraints open between statements.
const KEPT_RULES: usize = 64;

/// The constraints that a connection has checked lately. They stay open while the catalog stays the same.
#[derive(Default)]
struct Checker {
    rules: Vec<(Oid, Rule)>,
    catalog_version: (u64, u64),
}

enum Rule {
    Constraint(Box<Constraint>),
    Trigger(Arc<TriggerDef>, Box<Triggers>),
}

struct Constraint {
    table: Arc<TableDef>,
    constraint: Arc<ConstraintDef>,
    link: Option<Box<Link>>,
    unique: Option<(RowReader, KeyMaker)>,
}

impl Checker {
    fn with(cx: &mut Context, work: impl FnOnce(&mut Checker, &mut Context) -> Result<()>) -> Result<()> {
        let mut checker = std::mem::take(&mut cx.pending.checker);
        work(&mut checker, cx)?;
        checker.rules.truncate(KEPT_RULES);
        for (_, rule) in &mut checker.rules {
            if let Rule::Constraint(constraint) = rule {
                constraint.link.iter_mut().for_each(|link| link.release());
            }
        }
        cx.pending.checker = checker;
        Ok(())
    }

    /// `None` if the constraint or trigger has been dropped since.
    fn rule(&mut self, cx: &mut Context, event: Event) -> Result<Option<&mut Rule>> {
        if std::mem::replace(&mut self.catalog_version, cx.catalog.version()) != self.catalog_version {
            self.rules.clear();
        }
        if let Some(at) = self.rules.iter().position(|&(oid, _)| oid == event.constraint) {
            return Ok(Some(&mut self.rules[at].1));
        }
        let Some(table) = cx.catalog.as_table(event.table) else { return Ok(None) };
        let rule = match table.constraint_by_oid(event.constraint).cloned() {
            Some(constraint) => {
                Some(Rule::Constraint(Box::new(Constraint { table, constraint, link: None, unique: None })))
            }
            None => {
                let trigger = table.triggers.iter().find(|trigger| trigger.oid == event.constraint).cloned();
                trigger.zip(Triggers::new(cx, &table)?).map(|(trigger, all)| Rule::Trigger(trigger, all))
            }
        };
        Ok(rule.map(|rule| &mut self.rules.push_mut((event.constraint, rule)).1))
    }
}

impl Rule {
    /// Of what a change to a referenced row calls for, only the check of NO ACTION can wait.
    fn is_deferred(&self, cx: &Context, event: Event) -> bool {
        let timing = match self {
            Rule::Trigger(trigger, _) => trigger.timing,
            Rule::Constraint(rule) => {
                Some(rule.constraint.timing).filter(|_| match (event.what, rule.constraint.foreign_key()) {
                    (Happening::Deleted(_), Some(key)) => key.on_delete == ReferentialAction::NoAction,
                    (Happening::Rekeyed { .. }, Some(key)) => key.on_update == ReferentialAction::NoAction,
                    _ => true,
                })
            }
        };
        timing.is_some_and(|timing| cx.pending.is_deferred(event.constraint, timing))
    }

    fn enforce(&mut self, cx: &mut Context, what: Happening) -> Result<()> {
        cx.check_cancel()?;
        match (self, what) {
            (Rule::Trigger(trigger, all), Happening::Written { role, .. }) if role != cx.role() => {
                act_as(cx, role, Acting::Definer, |cx| all.fire(cx, trigger, what))
            }
            (Rule::Trigger(trigger, all), _) => all.fire(cx, trigger, what),
            (Rule::Constraint(rule), Happening::Keyed(id)) => rule.check_unique(cx, id),
            (Rule::Constraint(rule), Happening::Refers(id)) => rule.link(cx)?.check_child(cx, id)?.map_or(Ok(()), Err),
            (Rule::Constraint(rule), Happening::Deleted(old)) => rule.link(cx)?.parent_changed(cx, old, None),
            (Rule::Constraint(rule), Happening::Rekeyed { old, new }) => {
                rule.link(cx)?.parent_changed(cx, old, Some(new))
            }
            (Rule::Constraint(_), _) => Err(Error::internal("the event is not a constraint's")),
        }
    }
}

impl Constraint {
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
    if cx.pending.has_events() {
        Checker::with(cx, drain_statement)?;
    }
    cx.pending.end_statement();
    Ok(())
}

fn drain_statement(checker: &mut Checker, cx: &mut Context) -> Result<()> {
    while let Some(event) = cx.pending.pop() {
        match checker.rule(cx, event)? {
            Some(rule @ Rule::Trigger(..)) if cx.identity.is_restricted() && rule.is_deferred(cx, event) => {
                bail!(INSUFFICIENT_PRIVILEGE, "cannot fire deferred trigger within security-restricted operation")
            }
            Some(rule) if rule.is_deferred(cx, event) => cx.pending.defer(event),
            Some(rule) => rule.enforce(cx, event.what)?,
            None => {}
        }
    }
    Ok(())
}

/// Keeps the queue of a long statement short, by dropping the checks that pass already. The referenced rows are then
/// locked, and should the transaction remove one itself, that is an event of its own.
#[inline]
pub(super) fn thin_out(cx: &mut Context) -> Result<()> {
    let Some(recent) = cx.pending.take_batch() else { return Ok(()) };
    Checker::with(cx, |checker, cx| {
        for event in recent {
            let has_passed = match (event.what, checker.rule(cx, event)?) {
                (Happening::Refers(id), Some(Rule::Constraint(rule))) => rule.link(cx)?.check_child(cx, id)?.is_none(),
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
        // A trigger's statements may put off more.
        for position in 0.. {
            if position >= cx.pending.deferred.len() {
                break;
            }
            let Some(event) = cx.pending.unchecked(position) else { continue };
            if let Some(rule) = checker.rule(cx, event)?.filter(|rule| all || !rule.is_deferred(cx, event)) {
                cx.pending.mark_checked(position);
                rule.enforce(cx, event.what)?;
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
        for (constraint, timing) in constraints_named(cx, name)? {
            if timing != Timing::NotDeferrable {
                cx.pending.set_mode(Some(constraint), deferred);
            } else if deferred {
                bail!(WRONG_OBJECT_TYPE, "constraint \"{}\" is not deferrable", name.name);
            }
        }
    }
    run_deferred(cx, false)
}

/// All those of the first schema that has any.
fn constraints_named(cx: &mut Context, name: &QualifiedName) -> Result<Vec<(Oid, Timing)>> {
    crate::bind::check_database(cx, name)?;
    let path = match &name.schema {
        Some(schema) => vec![catalog::schema(cx, schema)?],
        None => catalog::search_path(cx, true),
    };
    let named = [NameClass::Constraint, NameClass::Trigger].map(|class| cx.catalog.named(class, &name.name)).concat();
    for schema in path {
        let in_schema = |object: &Object| {
            let timing = match object {
                Object::Constraint(constraint) => constraint.timing,
                Object::Trigger(trigger) => trigger.timing?,
                _ => return None,
            };
            (cx.catalog.table(object.namespace())?.schema == schema).then_some((object.oid(), timing))
        };
        let found: Vec<_> = named.iter().filter_map(in_schema).collect();
        if !found.is_empty() {
            return Ok(found);
        }
    }
    bail!(UNDEFINED_OBJECT, "constraint \"{}\" does not exist", name.name)
}

/// Refuses a command that would change the table under a running statement, or move or remove rows whose events wait.
pub(crate) fn check_no_pending(cx: &Context, table: Oid, command: &str) -> Result<()> {
    let is_parent = |constraint: Oid| matches!(cx.catalog.row(constraint), Some(Object::Constraint(rule)) if rule.foreign_key().is_some_and(|key| key.parent == table));
    let concerns_table = |event: Event| match event.what {
        Happening::Deleted(_) | Happening::Rekeyed { .. } => is_parent(event.constraint),
        _ => event.table == table,
    };
    let reason = match () {
        () if cx.pending.in_use.contains(&table) => "it is being used by active queries in this session",
        () if cx.pending.waiting().any(concerns_table) => "it has pending trigger events",
        () => return Ok(()),
    };
    bail!(OBJECT_IN_USE, "cannot {command} \"{}\" because {reason}", cx.catalog.name(table))
}
