//! NOT NULL, CHECK, UNIQUE and PRIMARY KEY: adding, validating, altering and dropping them.

use std::sync::Arc;

use surety_syntax::ast::{self, ConstraintKind as Written, ObjectKind};
use surety_types::{Error, Oid, Result, bail, error};

use super::names::{self, Avoid};
use super::removal::{self, Target};
use super::{column, expressions, foreign_key, index, options};
use crate::catalog::{self, ColumnDefault, ConstraintDef, ConstraintKind, IndexDef, LockMode, NameClass, Relation};
use crate::catalog::{TableDef, TableOptions, Timing, Validity};
use crate::exec;
use crate::session::Context;

pub(super) fn timing(deferrable: bool, initially_deferred: bool) -> Timing {
    match (deferrable, initially_deferred) {
        (_, true) => Timing::InitiallyDeferred,
        (true, false) => Timing::InitiallyImmediate,
        (false, false) => Timing::NotDeferrable,
    }
}

pub(super) fn check_name_is_free(cx: &Context, table: Oid, name: &str) -> Result<()> {
    if cx.catalog.find(NameClass::Constraint, table, name).is_some() {
        bail!(DUPLICATE_OBJECT, "constraint \"{name}\" for relation \"{}\" already exists", cx.catalog.name(table));
    }
    Ok(())
}

/// Puts a new constraint into the catalog.
pub(super) fn record(
    cx: &mut Context,
    table: Oid,
    name: String,
    kind: ConstraintKind,
    timing: Timing,
    validity: Validity,
) -> Result<ConstraintDef> {
    check_name_is_free(cx, table, &name)?;
    let constraint = ConstraintDef { oid: catalog::new_oid(cx)?, table, name, kind, timing, validity };
    catalog::put(cx, constraint.clone())?;
    Ok(constraint)
}

/// Adds all but the foreign keys of CREATE TABLE. A key that repeats another is made once.
pub(super) fn add_to_new_table(cx: &mut Context, oid: Oid, constraints: &[ast::Constraint]) -> Result<()> {
    let mut table = TableDef::clone(&*catalog::table(cx, oid)?);
    let mut keys: Vec<(ast::Constraint, IndexDef)> = Vec::new();
    let mut not_null: Vec<(usize, Option<String>)> = Vec::new();
    for constraint in constraints {
        match &constraint.kind {
            Written::Check(_)
                if constraint
                    .name
                    .as_ref()
                    .is_some_and(|name| cx.catalog.find(NameClass::Constraint, oid, name).is_some()) =>
            {
                let name = constraint.name.as_deref().unwrap_or_default();
                bail!(DUPLICATE_OBJECT, "check constraint \"{name}\" already exists");
            }
            Written::Check(expr) => add_check(cx, oid, constraint, expr)?,
            Written::NotNull { column } => not_null.push((not_null_column(&table, column)?, constraint.name.clone())),
            Written::PrimaryKey(key) | Written::Unique(key) => {
                if key.using_index.is_some() {
                    let error = error!(FEATURE_NOT_SUPPORTED, "cannot use an existing index in CREATE TABLE");
                    return Err(constraint.pos.locate(error));
                }
                let index = key_index(cx, &table, constraint, key)?;
                if index.primary && keys.iter().any(|(_, earlier)| earlier.primary) {
                    return Err(constraint.pos.locate(second_primary_key(&table)));
                }
                let primary_columns = index.plain_columns().filter(|_| index.primary).unwrap_or_default();
                not_null.extend(primary_columns.into_iter().map(|column| (column, None)));
                keys.insert(if index.primary { 0 } else { keys.len() }, (constraint.clone(), index));
            }
            _ => {}
        }
    }

    for (position, (column, name)) in not_null.iter().enumerate() {
        if std::mem::replace(&mut table.columns[*column].not_null, true) {
            continue;
        }
        let mut given =
            not_null[position..].iter().filter(|(other, _)| other == column).filter_map(|(_, name)| name.as_ref());
        let name = name.as_ref().or_else(|| given.next());
        if let (Some(first), Some(second)) = (name, given.find(|other| Some(*other) != name)) {
            return Err(Error::internal(format!("conflicting not-null constraint names \"{first}\" and \"{second}\"")));
        }
        let name = name.cloned().unwrap_or_else(|| not_null_name(cx, &table, *column));
        record(cx, oid, name, ConstraintKind::NotNull { column: *column }, Timing::NotDeferrable, Validity::Valid)?;
    }
    catalog::put(cx, table)?;

    let mut distinct: Vec<(Timing, IndexDef)> = Vec::new();
    for (constraint, index) in keys {
        let timing = timing(constraint.deferrable, constraint.initially_deferred);
        let shape = |index: &IndexDef| (index.plain_columns(), index.include.clone(), index.nulls_not_distinct);
        match distinct.iter_mut().find(|(other, earlier)| *other == timing && shape(earlier) == shape(&index)) {
            Some((_, earlier)) if earlier.name.is_empty() => earlier.name = index.name,
            Some(_) => {}
            None => distinct.push((timing, index)),
        }
    }
    distinct.into_iter().try_for_each(|(timing, index)| add_key_index(cx, index, timing).map(drop))
}

/// ADD CONSTRAINT.
pub(super) fn add(cx: &mut Context, oid: Oid, constraint: &ast::Constraint) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    match &constraint.kind {
        Written::Check(expr) => add_check(cx, oid, constraint, expr),
        Written::NotNull { column } => {
            let (column, is_valid) = (not_null_column(&table, column)?, constraint.validity == Validity::Valid);
            if is_valid {
                check_not_pending(&table, column)?;
            }
            add_not_null(cx, oid, column, constraint.name.as_deref(), is_valid)
        }
        Written::PrimaryKey(key) | Written::Unique(key) => {
            let timing = timing(constraint.deferrable, constraint.initially_deferred);
            let index = match &key.using_index {
                Some(name) => adopt_index(cx, &table, constraint, name, timing)?,
                None => {
                    let index = key_index(cx, &table, constraint, key)?;
                    add_key_index(cx, index, timing)?
                }
            };
            require_primary_columns(cx, &index)
        }
        Written::ForeignKey(key) => foreign_key::add(cx, oid, constraint, key),
        Written::Null | Written::Default(_) | Written::Identity { .. } | Written::Generated { .. } => {
            Err(Error::internal("a column's clause was given as a table constraint"))
        }
    }
}

fn require_primary_columns(cx: &mut Context, index: &IndexDef) -> Result<()> {
    for column in index.plain_columns().filter(|_| index.primary).unwrap_or_default() {
        let table = catalog::table(cx, index.table)?;
        check_not_pending(&table, column).map_err(|mut error| {
            error.message = format!("cannot create primary key on column \"{}\"", table.columns[column].name);
            error
        })?;
        add_not_null(cx, index.table, column, None, true)?;
    }
    Ok(())
}

/// Refuses to build on a NOT NULL that has yet to be validated.
pub(super) fn check_not_pending(table: &TableDef, column: usize) -> Result<()> {
    let Some(pending) = table.not_null_constraint(column).filter(|rule| !rule.is_valid()) else { return Ok(()) };
    let message = format!("incompatible NOT VALID constraint \"{}\" on relation \"{}\"", pending.name, table.name);
    Err(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "{message}")
        .with_hint("You might need to validate it using ALTER TABLE ... VALIDATE CONSTRAINT."))
}

fn add_check(cx: &mut Context, oid: Oid, constraint: &ast::Constraint, expr: &ast::Expr) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    let stored = expressions::check(cx, &table, expr)?;
    let name = constraint.name.clone().unwrap_or_else(|| {
        let used: Vec<&str> = stored.columns_of(oid).map(|column| table.columns[column].name.as_str()).collect();
        names::choose(cx, &table, if used.len() == 1 { &used } else { &[] }, "check", Avoid::Constraints)
    });
    let added = record(cx, oid, name, ConstraintKind::Check(stored), Timing::NotDeferrable, constraint.validity)?;
    if added.is_valid() { exec::validate(cx, &table, &added) } else { Ok(()) }
}

fn not_null_column(table: &TableDef, name: &str) -> Result<usize> {
    table.column(name).ok_or_else(|| match names::is_system_column(name) {
        true => error!(FEATURE_NOT_SUPPORTED, "cannot add not-null constraint on system column \"{name}\""),
        false => names::undefined_column(&table.name, name),
    })
}

fn not_null_name(cx: &Context, table: &TableDef, column: usize) -> String {
    names::choose(cx, table, &[&table.columns[column].name], "not_null", Avoid::Constraints)
}

/// Makes a column NOT NULL, unless it is already.
pub(super) fn add_not_null(cx: &mut Context, oid: Oid, column: usize, name: Option<&str>, valid: bool) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    if let Some(existing) = table.not_null_constraint(column) {
        if let Some(name) = name.filter(|&name| name != existing.name) {
            let (column, old) = (&table.columns[column].name, &existing.name);
            let message = format!("cannot create not-null constraint \"{name}\" on column \"{column}\"");
            return Err(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "{message} of table \"{}\"", table.name)
                .with_detail(format!("A not-null constraint named \"{old}\" already exists for this column.")));
        }
        return if valid { validate(cx, oid, &existing.name) } else { Ok(()) };
    }
    let name = name.map_or_else(|| not_null_name(cx, &table, column), str::to_owned);
    let added = record(cx, oid, name, ConstraintKind::NotNull { column }, Timing::NotDeferrable, Validity::NotValid)?;
    if valid { validate(cx, oid, &added.name) } else { Ok(()) }
}

fn second_primary_key(table: &TableDef) -> Error {
    error!(INVALID_TABLE_DEFINITION, "multiple primary keys for table \"{}\" are not allowed", table.name)
}

/// The index that a primary key or unique constraint calls for. Its name is empty if the constraint has none.
fn key_index(
    cx: &Context,
    table: &TableDef,
    constraint: &ast::Constraint,
    key: &ast::KeyConstraint,
) -> Result<IndexDef> {
    let primary = matches!(constraint.kind, Written::PrimaryKey(_));
    let position = |name: &String| {
        table.column(name).ok_or_else(|| match names::is_system_column(name) {
            true => index::on_system_column(),
            false => constraint.pos.locate(error!(UNDEFINED_COLUMN, "column \"{name}\" named in key does not exist")),
        })
    };
    let mut index = index::blank(table);
    for (i, name) in key.columns.iter().enumerate() {
        index.columns.push(index::column_key(cx, table, position(name)?)?);
        if key.columns[..i].contains(name) {
            let kind = if primary { "primary key" } else { "unique" };
            let error = error!(DUPLICATE_COLUMN, "column \"{name}\" appears twice in {kind} constraint");
            return Err(constraint.pos.locate(error));
        }
    }
    Ok(IndexDef {
        name: constraint.name.clone().unwrap_or_default(),
        include: key.include.iter().map(position).collect::<Result<_>>()?,
        unique: true,
        primary,
        nulls_not_distinct: key.nulls_not_distinct,
        deferrable: constraint.deferrable || constraint.initially_deferred,
        options: options::set(ObjectKind::Index, &TableOptions::default(), &key.options)?,
        ..index
    })
}

/// Builds the index of a primary key or unique constraint, and records both.
pub(super) fn add_key_index(cx: &mut Context, index: IndexDef, timing: Timing) -> Result<IndexDef> {
    let table = catalog::table(cx, index.table)?;
    if index.primary && table.primary_key().is_some() {
        return Err(second_primary_key(&table));
    }
    let index = index::add(cx, index, true)?;
    record_key(cx, &index, timing)?;
    Ok(index)
}

fn record_key(cx: &mut Context, index: &IndexDef, timing: Timing) -> Result<()> {
    let kind = match index.primary {
        true => ConstraintKind::PrimaryKey { index: index.oid },
        false => ConstraintKind::Unique { index: index.oid },
    };
    record(cx, index.table, index.name.clone(), kind, timing, Validity::Valid).map(drop)
}

/// `ADD PRIMARY KEY USING INDEX`, or `ADD UNIQUE USING INDEX`.
fn adopt_index(
    cx: &mut Context,
    table: &TableDef,
    constraint: &ast::Constraint,
    name: &str,
    timing: Timing,
) -> Result<IndexDef> {
    let fail = |error| Err(constraint.pos.locate(error));
    let unfit =
        |error: Error| fail(error.with_detail("Cannot create a primary key or unique constraint using such an index."));
    let found = cx.catalog.find(NameClass::Relation, table.schema, name);
    let old = match found.map(|oid| catalog::open(cx, oid, LockMode::AccessExclusive)).transpose()?.flatten() {
        Some(Relation::Index(index)) => index,
        Some(other) => return Err(names::wrong_kind(&other, ObjectKind::Index)),
        None => return fail(error!(UNDEFINED_OBJECT, "index \"{name}\" does not exist")),
    };
    if old.table != table.oid {
        let table = &table.name;
        return fail(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "index \"{name}\" does not belong to table \"{table}\""));
    } else if table.constraint_of_index(old.oid).is_some() {
        return fail(error!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "index \"{name}\" is already associated with a constraint"
        ));
    } else if old.state != catalog::IndexState::Valid {
        return fail(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "index \"{name}\" is not valid"));
    } else if !old.unique {
        return unfit(error!(WRONG_OBJECT_TYPE, "\"{name}\" is not a unique index"));
    } else if old.plain_columns().is_none() {
        return unfit(error!(WRONG_OBJECT_TYPE, "index \"{name}\" contains expressions"));
    } else if old.predicate.is_some() {
        return unfit(error!(WRONG_OBJECT_TYPE, "\"{name}\" is a partial index"));
    } else if let Some(i) = old.columns.iter().position(|key| key.descending || key.nulls_first) {
        let message = format!("index \"{name}\" column number {} does not have default sorting behavior", i + 1);
        return unfit(error!(WRONG_OBJECT_TYPE, "{message}"));
    }
    let primary = matches!(constraint.kind, Written::PrimaryKey(_));
    if primary && table.primary_key().is_some() {
        return Err(second_primary_key(table));
    } else if primary && old.nulls_not_distinct {
        bail!(INVALID_TABLE_DEFINITION, "primary keys cannot use NULLS NOT DISTINCT indexes");
    }
    let mut index = IndexDef { primary, deferrable: timing != Timing::NotDeferrable, ..IndexDef::clone(&old) };
    if let Some(new) = constraint.name.as_ref().filter(|&new| new != name) {
        let message = format!("ALTER TABLE / ADD CONSTRAINT USING INDEX will rename index \"{name}\" to \"{new}\"");
        cx.notice(error!(SUCCESSFUL_COMPLETION, "{message}"));
        names::claim_relation_name(cx, table.schema, new, false)?;
        index.name.clone_from(new);
    }
    catalog::put(cx, index.clone())?;
    record_key(cx, &index, timing)?;
    Ok(index)
}

fn existing<'a>(table: &'a TableDef, name: &str) -> Result<&'a Arc<ConstraintDef>> {
    let missing = || error!(UNDEFINED_OBJECT, "constraint \"{name}\" of relation \"{}\" does not exist", table.name);
    table.constraint(name).ok_or_else(missing)
}

/// VALIDATE CONSTRAINT.
pub(super) fn validate(cx: &mut Context, oid: Oid, name: &str) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    let constraint = existing(&table, name)?;
    if constraint.own_index().is_some() {
        return Err(error!(WRONG_OBJECT_TYPE, "cannot validate constraint \"{name}\" of relation \"{}\"", table.name)
            .with_detail("This operation is not supported for this type of constraint."));
    }
    match constraint.validity {
        Validity::Valid => return Ok(()),
        Validity::NotEnforced => bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot validate NOT ENFORCED constraint"),
        Validity::NotValid => {}
    }
    exec::validate(cx, &table, constraint)?;
    if let ConstraintKind::NotNull { column } = constraint.kind {
        column::change(cx, oid, column, |column| column.not_null = true)?;
    }
    catalog::put(cx, ConstraintDef { validity: Validity::Valid, ..ConstraintDef::clone(constraint) })
}

/// ALTER CONSTRAINT.
pub(super) fn alter(
    cx: &mut Context,
    oid: Oid,
    name: &str,
    timing: Option<Timing>,
    enforced: Option<bool>,
) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    let old = existing(&table, name)?;
    let Some(key) = old.foreign_key() else {
        let subject = format!("constraint \"{name}\" of relation \"{}\"", table.name);
        if timing.is_none() && enforced.is_some() {
            bail!(WRONG_OBJECT_TYPE, "cannot alter enforceability of {subject}");
        }
        bail!(WRONG_OBJECT_TYPE, "{subject} is not a foreign key constraint");
    };
    let mut new = ConstraintDef { timing: timing.unwrap_or(old.timing), ..ConstraintDef::clone(old) };
    if enforced == Some(!old.is_enforced()) {
        // Writers of the parent act on the key too.
        catalog::lock(cx, key.parent, LockMode::ShareRowExclusive)?;
        super::check_not_in_use(cx, key.parent, "ALTER TABLE")?;
        new.validity = if old.is_enforced() { Validity::NotEnforced } else { Validity::Valid };
    }
    catalog::put(cx, new.clone())?;
    if new.is_valid() && !old.is_valid() { exec::validate(cx, &table, &new) } else { Ok(()) }
}

/// DROP CONSTRAINT.
pub(super) fn remove(cx: &mut Context, oid: Oid, name: &str, if_exists: bool, cascade: bool) -> Result<()> {
    let table = catalog::table(cx, oid)?;
    let constraint = match existing(&table, name) {
        Err(missing) if if_exists => {
            cx.notice(error!(SUCCESSFUL_COMPLETION, "{missing}, skipping"));
            return Ok(());
        }
        found => found?,
    };
    if let ConstraintKind::NotNull { column } = constraint.kind {
        return drop_not_null(cx, &table, column);
    }
    removal::remove(cx, &[Target::Object(constraint.oid)], cascade)
}

pub(super) fn drop_not_null(cx: &mut Context, table: &TableDef, column: usize) -> Result<()> {
    let Some(constraint) = table.not_null_constraint(column) else { return Ok(()) };
    let name = &table.columns[column].name;
    if matches!(table.columns[column].default, ColumnDefault::Identity { .. }) {
        bail!(SYNTAX_ERROR, "column \"{name}\" of relation \"{}\" is an identity column", table.name);
    }
    if table.primary_key().is_some_and(|key| key.columns_read().any(|used| used == column)) {
        bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" is in a primary key");
    }
    if let catalog::ReplicaIdentity::Index(index) = table.replica_identity
        && table.index(index).is_some_and(|index| index.columns_read().any(|used| used == column))
    {
        bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" is in index used as replica identity");
    }
    catalog::remove(cx, constraint.oid)?;
    column::change(cx, table.oid, column, |column| column.not_null = false)
}
