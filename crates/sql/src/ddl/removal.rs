//! Dropping objects together with what depends on them.
//!
//! Each object is locked before its dependents are listed. Whoever makes a new dependent locks the object too, so the
//! list is complete.

use std::collections::BTreeMap;

use surety_types::{Error, Oid, Result, error};

use super::{column, sequence};
use crate::catalog::{self, ColumnDef, ColumnDefault, ConstraintDef, ConstraintKind, Key, LockMode, Object, TableDef};
use crate::session::Context;
use crate::store;

/// The most dependents that a message names.
const MAX_REPORTED: usize = 100;

/// Something that can be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Object(Oid),
    Column(Oid, usize),
    Default(Oid, usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Bond {
    /// It is a part of the other, and goes with it unasked.
    Part,
    /// It goes only under CASCADE.
    Use,
}

/// How a target came to be dropped.
struct Reason {
    /// The first thing found that it depends on. `None` if the statement names it, or it is a part of something.
    depends_on: Option<Target>,
}

fn column_at(cx: &Context, owner: Oid, position: usize) -> Option<ColumnDef> {
    cx.catalog.row(owner)?.live_columns().find(|&(i, _)| i == position).map(|(_, column)| column.clone())
}

/// The way that messages name a target: "column a of table t".
pub(super) fn describe(cx: &Context, target: Target) -> String {
    let oid = match target {
        Target::Object(oid) => oid,
        Target::Default(table, column) => {
            return format!("default value for {}", describe(cx, Target::Column(table, column)));
        }
        Target::Column(oid, column) => {
            let name = column_at(cx, oid, column).map(|found| found.name).unwrap_or_default();
            let kind = if matches!(cx.catalog.row(oid), Some(Object::Composite(_))) { "composite " } else { "" };
            return format!("column {name} of {kind}{}", describe(cx, Target::Object(oid)));
        }
    };
    let name = catalog::visible_name(cx, oid).unwrap_or_default();
    match cx.catalog.object(oid) {
        Some(Object::Constraint(rule)) if cx.catalog.domain(rule.table).is_some() => {
            format!("constraint {}", rule.name)
        }
        Some(Object::Constraint(rule)) => {
            format!("constraint {} on {}", rule.name, describe(cx, Target::Object(rule.table)))
        }
        Some(Object::Function(found)) if found.is_operator() => format!("operator {}", found.describe(cx)),
        Some(Object::Function(function)) => format!("function {}", function.describe(cx)),
        Some(Object::Trigger(trigger)) => {
            format!("trigger {} on {}", trigger.name, describe(cx, Target::Object(trigger.table)))
        }
        Some(Object::Extension(extension)) => format!("extension {}", extension.name),
        Some(Object::Schema(schema)) => format!("schema {}", schema.name),
        Some(Object::Enum(_) | Object::Composite(_) | Object::Domain(_)) => format!("type {name}"),
        other => {
            format!("{} {name}", other.and_then(Object::into_relation).map_or("object", |found| found.kind_name()))
        }
    }
}

/// What messages call an object, or one of its columns, if it exists.
pub fn describe_object(cx: &Context, oid: Oid, column: Option<usize>) -> Option<String> {
    let target = match column {
        Some(position) => column_at(cx, oid, position).map(|_| Target::Column(oid, position))?,
        None => cx.catalog.row(oid).map(|_| Target::Object(oid))?,
    };
    Some(describe(cx, target))
}

pub(super) fn uses_column(table: &TableDef, constraint: &ConstraintDef, column: usize) -> bool {
    match &constraint.kind {
        ConstraintKind::NotNull { column: own } => *own == column,
        ConstraintKind::Check(expr) => expr.columns_of(table.oid).any(|used| used == column),
        ConstraintKind::PrimaryKey { index } | ConstraintKind::Unique { index } => table
            .index(*index)
            .is_some_and(|index| index.include.contains(&column) || index.columns_read().any(|used| used == column)),
        ConstraintKind::ForeignKey(key) => key.columns.contains(&column),
    }
}

fn dependents_of_column(cx: &Context, table: &TableDef, column: usize) -> Vec<(Target, Bond)> {
    let generated = table.live_columns().filter(|(_, other)| {
        other.is_generated()
            && other.default.expression().is_some_and(|expr| expr.columns_of(table.oid).any(|i| i == column))
    });
    let mut found: Vec<_> = generated.map(|(i, _)| (Target::Column(table.oid, i), Bond::Use)).collect();
    for referrer in cx.catalog.referrers(table.oid) {
        let bond = match &referrer {
            user if user.bound_text().is_some_and(|query| query.columns_of(table.oid).any(|used| used == column)) => {
                Bond::Use
            }
            Object::Trigger(trigger)
                if trigger.table == table.oid && trigger.columns_read().any(|used| used == column) =>
            {
                Bond::Use
            }
            Object::Sequence(sequence) if sequence.owned_by == Some((table.oid, column)) => Bond::Part,
            Object::Index(index) if index.table == table.oid && table.constraint_of_index(index.oid).is_none() => {
                if !index.include.contains(&column) && index.columns_read().all(|used| used != column) {
                    continue;
                }
                Bond::Part
            }
            Object::Constraint(rule) if rule.table == table.oid && uses_column(table, rule, column) => Bond::Part,
            Object::Constraint(rule) => match rule.foreign_key() {
                Some(key) if key.parent == table.oid && key.parent_columns.contains(&column) => Bond::Use,
                _ => continue,
            },
            _ => continue,
        };
        found.push((Target::Object(referrer.oid()), bond));
    }
    found
}

fn dependents_of_object(cx: &Context, oid: Oid) -> Vec<(Target, Bond)> {
    let mut found = Vec::new();
    if let Some(Object::Constraint(constraint)) = cx.catalog.object(oid) {
        found.extend(constraint.own_index().map(|index| (Target::Object(index), Bond::Part)));
    }
    if let Some(Object::Extension(extension)) = cx.catalog.object(oid) {
        found.extend(extension.functions.iter().map(|&function| (Target::Object(function), Bond::Part)));
    }
    for referrer in cx.catalog.referrers(oid) {
        let whole = Target::Object(referrer.oid());
        match &referrer {
            Object::Table(table) if table.materialized.is_some() => found.push((whole, Bond::Use)),
            Object::Table(_) | Object::Composite(_) if referrer.namespace() != oid => {
                for (i, column) in referrer.live_columns() {
                    let in_default = column.default.expression().is_some_and(|expr| expr.references().contains(&oid));
                    if column.type_owner() == Some(oid) || (in_default && column.is_generated()) {
                        found.push((Target::Column(referrer.oid(), i), Bond::Use));
                    } else if in_default {
                        found.push((Target::Default(referrer.oid(), i), Bond::Use));
                    }
                }
            }
            Object::Index(index) if index.table == oid || index.schema == oid => found.push((whole, Bond::Part)),
            Object::Constraint(rule) if rule.table == oid || rule.own_index() == Some(oid) => {
                found.push((whole, Bond::Part));
            }
            Object::Trigger(trigger) if trigger.table == oid || trigger.referenced == Some(oid) => {
                found.push((whole, Bond::Part))
            }
            Object::Sequence(sequence) if sequence.schema != oid => found.push((whole, Bond::Part)),
            _ => found.push((whole, Bond::Use)),
        }
    }
    found
}

fn lock(cx: &mut Context, target: Target) -> Result<()> {
    let (Target::Object(oid) | Target::Column(oid, _) | Target::Default(oid, _)) = target;
    let tables = match cx.catalog.object(oid) {
        Some(Object::Index(index)) => [Some(index.table), None],
        Some(Object::Trigger(trigger)) => [Some(trigger.table), None],
        Some(Object::Constraint(rule)) => [Some(rule.table), rule.foreign_key().map(|key| key.parent)],
        _ => [None, None],
    };
    for oid in tables.into_iter().flatten().chain([oid]) {
        catalog::open(cx, oid, LockMode::AccessExclusive)?;
    }
    Ok(())
}

/// Everything that goes with the targets, each before its dependents, in the order that PostgreSQL reports.
fn gather(cx: &mut Context, targets: &[Target]) -> Result<Vec<(Target, Reason)>> {
    enum Step {
        Visit(Target, Option<Target>),
        Finish(Target),
    }
    let mut reasons: BTreeMap<Target, Reason> = BTreeMap::new();
    let mut order = Vec::new();
    let mut steps: Vec<Step> = targets.iter().rev().map(|&target| Step::Visit(target, None)).collect();
    while let Some(step) = steps.pop() {
        cx.check_cancel()?;
        let (target, depends_on) = match step {
            Step::Visit(target, depends_on) => (target, depends_on),
            Step::Finish(target) => {
                order.push(target);
                continue;
            }
        };
        if let Some(reason) = reasons.get_mut(&target) {
            reason.depends_on = reason.depends_on.filter(|_| depends_on.is_some());
            continue;
        }
        lock(cx, target)?;
        let dependents = match target {
            Target::Object(oid) if cx.catalog.exists(oid) => dependents_of_object(cx, oid),
            Target::Column(table, column) => match cx.catalog.table(table) {
                Some(table) => dependents_of_column(cx, &table, column),
                None if cx.catalog.exists(table) => vec![],
                None => continue,
            },
            Target::Default(table, _) if cx.catalog.exists(table) => vec![],
            // Another transaction dropped it while this one waited.
            Target::Object(_) | Target::Default(..) => continue,
        };
        reasons.insert(target, Reason { depends_on });
        steps.push(Step::Finish(target));
        steps.extend(
            dependents.into_iter().map(|(next, bond)| Step::Visit(next, (bond == Bond::Use).then_some(target))),
        );
    }
    order.retain(|&target| match target {
        Target::Object(_) => true,
        Target::Column(table, _) => !reasons.contains_key(&Target::Object(table)),
        Target::Default(table, column) => {
            !reasons.contains_key(&Target::Object(table)) && !reasons.contains_key(&Target::Column(table, column))
        }
    });
    Ok(order.into_iter().rev().filter_map(|target| Some((target, reasons.remove(&target)?))).collect())
}

/// Refuses to drop by itself what is an inner part of something else.
fn check_standalone(cx: &Context, target: Target) -> Result<()> {
    let Target::Object(oid) = target else { return Ok(()) };
    let owner = match cx.catalog.object(oid) {
        Some(Object::Index(index)) => {
            cx.catalog.table(index.table).and_then(|table| Some(Target::Object(table.constraint_of_index(oid)?.oid)))
        }
        Some(Object::Function(_)) => {
            let extensions = cx.catalog.extensions();
            extensions.iter().find(|owner| owner.functions.contains(&oid)).map(|owner| Target::Object(owner.oid))
        }
        Some(Object::Sequence(found)) if sequence::is_identity_sequence(cx, &found) => {
            found.owned_by.map(|(table, column)| Target::Column(table, column))
        }
        _ => None,
    };
    owner.map_or(Ok(()), |owner| Err(required_by(&describe(cx, target), &describe(cx, owner))))
}

pub(super) fn required_by(part: &str, owner: &str) -> Error {
    error!(DEPENDENT_OBJECTS_STILL_EXIST, "cannot drop {part} because {owner} requires it")
        .with_hint(format!("You can drop {owner} instead."))
}

fn report(cx: &mut Context, targets: &[Target], all: &[(Target, Reason)], cascade: bool) -> Result<()> {
    let users: Vec<(Target, Target)> = all.iter().filter_map(|(user, why)| Some((*user, why.depends_on?))).collect();
    let line = |&(user, used): &(Target, Target)| match (cascade, user, used) {
        (true, ..) => format!("drop cascades to {}", describe(cx, user)),
        (false, Target::Column(table, column), Target::Object(_)) => {
            let ty = column_at(cx, table, column).map(|found| found.ty).filter(|ty| ty.owner().is_some());
            let used = ty.map_or_else(|| describe(cx, used), |ty| format!("type {}", ty.name(cx)));
            format!("{} depends on {used}", describe(cx, user))
        }
        (false, ..) => format!("{} depends on {}", describe(cx, user), describe(cx, used)),
    };
    let mut lines: Vec<String> = users.iter().take(MAX_REPORTED).map(line).collect();
    match users.len().saturating_sub(MAX_REPORTED) {
        0 => {}
        1 => lines.push("and 1 other object".into()),
        more => lines.push(format!("and {more} other objects")),
    }
    match (users.len(), cascade) {
        (0, _) => {}
        (1, true) => cx.notice(error!(SUCCESSFUL_COMPLETION, "{}", lines[0])),
        (count, true) => {
            cx.notice(
                error!(SUCCESSFUL_COMPLETION, "drop cascades to {count} other objects").with_detail(lines.join("\n")),
            );
        }
        (_, false) => {
            let message = match targets {
                [one] => format!("cannot drop {} because other objects depend on it", describe(cx, *one)),
                _ => "cannot drop desired object(s) because other objects depend on them".to_owned(),
            };
            return Err(error!(DEPENDENT_OBJECTS_STILL_EXIST, "{message}")
                .with_detail(lines.join("\n"))
                .with_hint("Use DROP ... CASCADE to drop the dependent objects too."));
        }
    }
    Ok(())
}

/// Removes one object's rows, and its file at commit. What depends on it is the caller's concern.
pub(super) fn destroy(cx: &mut Context, object: &Object) -> Result<()> {
    match object {
        Object::Table(table) => {
            super::check_not_in_use(cx, table.oid, "DROP TABLE")?;
            store::files::remove(cx, table.file)?;
        }
        Object::Index(index) => {
            super::check_not_in_use(cx, index.table, "DROP INDEX")?;
            store::files::remove(cx, index.file)?;
        }
        Object::Sequence(sequence) => store::files::remove(cx, sequence.counter)?,
        _ => {}
    }
    catalog::remove(cx, object.oid())
}

fn destroy_all(cx: &mut Context, all: &[(Target, Reason)]) -> Result<()> {
    for &(target, _) in all.iter().rev() {
        match target {
            Target::Object(oid) => cx.catalog.row(oid).map_or(Ok(()), |object| destroy(cx, &object))?,
            Target::Default(table, i) => column::change(cx, table, i, |column| column.default = ColumnDefault::None)?,
            Target::Column(table, i) => {
                super::retype::check_row_type_unused(cx, table)?;
                let name = format!("........pg.dropped.{}........", i + 1);
                column::change(cx, table, i, |old| *old = ColumnDef { dropped: true, ..ColumnDef::new(name, old.ty) })?;
                catalog::write(cx, Key::comment(table, Some(i)), None)?;
                catalog::lock_grants(cx, table)?;
                let mut grants = cx.catalog.grants(table).map(std::sync::Arc::unwrap_or_clone).unwrap_or_default();
                grants.columns.retain(|&(column, _)| column != i);
                catalog::put_grants(cx, table, grants)?;
            }
        }
    }
    Ok(())
}

/// Drops what a statement names. Other dependents are an error, or with `cascade` a notice.
pub(super) fn remove(cx: &mut Context, targets: &[Target], cascade: bool) -> Result<()> {
    targets.iter().try_for_each(|&target| check_standalone(cx, target))?;
    let all = gather(cx, targets)?;
    report(cx, targets, &all, cascade)?;
    // A table's indexes go first, and would be blamed in its place.
    for &target in targets {
        if let Target::Object(oid) = target
            && cx.catalog.table(oid).is_some()
        {
            super::check_not_in_use(cx, oid, "DROP TABLE")?;
        }
    }
    destroy_all(cx, &all)
}

/// Fails as [`remove`] would if anything needs the object, and takes no lock.
pub(super) fn check_unneeded(cx: &mut Context, oid: Oid) -> Result<()> {
    let target = Target::Object(oid);
    check_standalone(cx, target)?;
    let dependents = dependents_of_object(cx, oid).into_iter();
    let all: Vec<_> = dependents.map(|(user, _)| (user, Reason { depends_on: Some(target) })).collect();
    report(cx, &[target], &all, false)
}

/// Drops with CASCADE and without a notice.
pub(super) fn remove_quietly(cx: &mut Context, targets: &[Target]) -> Result<()> {
    let all = gather(cx, targets)?;
    destroy_all(cx, &all)
}
