//! Copying a template database's objects and rows into a new database. Nobody is connected to either.

use std::collections::BTreeMap;
use std::sync::Arc;

use surety_types::{Error, Kind, Oid, Result};

use crate::catalog::{self, IndexDef, Key, LockMode, Object, Renumbering};
use crate::exec;
use crate::session::{Context, EngineResult};
use crate::store::{files, sequence};

/// The schemas of a database with all that is in them, but for temporary ones.
fn objects(cx: &Context, database: Oid) -> Vec<Object> {
    let mut found = cx.catalog.referrers(database);
    found.retain(|schema| !cx.catalog.is_temporary_schema(schema.oid()));
    let contents: Vec<Object> = found.iter().flat_map(|schema| cx.catalog.referrers(schema.oid())).collect();
    for object in &contents {
        if let Some(table) = cx.catalog.as_table(object.oid()) {
            found.extend(table.constraints.iter().cloned().map(Object::Constraint));
            found.extend(table.triggers.iter().cloned().map(Object::Trigger));
        }
    }
    found.extend(contents);
    // The copies' OIDs keep the order of creation.
    found.sort_by_key(Object::oid);
    found
}

/// Such values hold OIDs of the template's objects, which the copy does not share.
fn check_portable(object: &Object) -> Result<()> {
    let holds_oids = |ty: surety_types::Type| {
        matches!(
            ty.element().unwrap_or(ty).kind(),
            Kind::Composite | Kind::RegClass | Kind::RegType | Kind::RegNamespace | Kind::RegProc | Kind::RegProcedure
        )
    };
    match object {
        Object::Table(table) if table.live_columns().any(|(_, column)| holds_oids(column.ty)) => {
            let what = format!("copying table \"{}\", which has a column of a row type or a reg* type,", table.name);
            Err(Error::unsupported(what))
        }
        _ => Ok(()),
    }
}

fn copy_default_grants(cx: &mut Context, from: Oid, to: Oid) -> Result<()> {
    let mut all = cx.catalog.default_grants(from);
    for each in &mut all {
        each.oid = catalog::new_oid(cx)?;
    }
    catalog::put_default_grants(cx, to, all)
}

pub(super) fn copy(cx: &mut Context, template: Oid, database: Oid) -> Result<()> {
    let originals = objects(cx, template);
    let mut numbers = BTreeMap::from([(template, database)]);
    for original in &originals {
        check_portable(original)?;
        numbers.insert(original.oid(), catalog::new_oid(cx)?);
    }
    let renumbering = Renumbering(|oid| numbers.get(&oid).copied().unwrap_or(oid));
    let mut indexes: Vec<Arc<IndexDef>> = Vec::new();
    for original in &originals {
        cx.check_cancel()?;
        let mut copy = original.clone();
        renumbering.apply(&mut copy);
        let oid = copy.oid();
        match &mut copy {
            Object::Table(table) => {
                catalog::lock(cx, original.oid(), LockMode::AccessExclusive)?;
                let (source, target) = (files::heap(cx, table)?, cx.engine.create_table().sql()?);
                source.copy_into(&mut cx.engine, &target, exec::fill_of(table)).sql()?;
                catalog::write(cx, Key::statistics(oid), table.statistics.clone().map(Object::Statistics))?;
                copy = catalog::TableDef { file: target.id(), ..(**table).clone() }.into();
            }
            Object::Sequence(definition) => {
                let state = sequence::read_state(cx, definition)?;
                Arc::make_mut(definition).counter = cx.engine.create_counter(state).sql()?.id();
            }
            Object::Index(index) => indexes.push(index.clone()),
            _ => {}
        }
        // Not `put`, since what it refers to may come later, and nobody else can reach these names.
        catalog::write(cx, Key::definition(oid), Some(copy))?;
        if let Some(grants) = cx.catalog.grants(original.oid()) {
            catalog::put_grants(cx, oid, Arc::unwrap_or_clone(grants))?;
        }
        original.owner().map_or(Ok(()), |owner| catalog::hold_role(cx, owner))?;
        copy_default_grants(cx, original.oid(), oid)?;
        for (column, text) in cx.catalog.comments(original.oid()) {
            catalog::write(cx, Key::comment(oid, column), Some(Object::Comment(text)))?;
        }
    }
    copy_default_grants(cx, template, database)?;
    for index in indexes {
        if index.state != catalog::IndexState::Valid {
            let index = files::emptied(cx, &index)?;
            catalog::put(cx, index)?;
            continue;
        }
        let file = exec::build_index(cx, &*catalog::table(cx, index.table)?, &index)?;
        catalog::put(cx, IndexDef { file, ..Arc::unwrap_or_clone(index) })?;
    }
    Ok(())
}
