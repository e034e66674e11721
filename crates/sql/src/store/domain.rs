//! Testing values against domains.
//!
//! A domain's rules are tested where a value is converted to it, and where a row is written to a table that has a
//! column of it. The elements of an array and the fields of a row are tested against their own domains.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use surety_engine::TableScan;
use surety_types::{Call, Context as _, Error, Function, Oid, Result, Type, Value, error};

use super::files;
use crate::catalog::{self, ConstraintKind, TableDef};
use crate::exec::{RowExpr, RowReader};
use crate::ir::SystemFunction;
use crate::session::{Context, EngineResult};

/// The last step of a conversion to a type that [holds a domain](applies). It takes the value and the type's OID.
pub static CAST: SystemFunction =
    SystemFunction::new("domain", &[Type::ANYELEMENT, Type::OID], Type::ANYELEMENT, |cx, args| {
        let ty = cx.type_by_oid(args[1].oid());
        let ty = ty.ok_or_else(|| error!(UNDEFINED_OBJECT, "type with OID {} does not exist", args[1].oid()))?;
        check(cx, ty, &args[0]).map(|()| args[0].clone())
    })
    .stable()
    .takes_null();

/// The rules of a domain and of those that it is based on, the innermost domain's first.
#[derive(Default)]
struct Rules {
    not_null: bool,
    checks: Vec<(String, RowExpr)>,
}

/// The rules that a connection has compiled, good for one version of the catalog.
#[derive(Default)]
pub struct Compiled {
    version: (u64, u64),
    rules: BTreeMap<Oid, Arc<Rules>>,
}

fn rules(cx: &mut Context, oid: Oid) -> Result<Arc<Rules>> {
    let version = cx.catalog.version();
    if cx.store.domains.version != version {
        cx.store.domains = Compiled { version, rules: BTreeMap::new() };
    }
    if let Some(known) = cx.store.domains.rules.get(&oid) {
        return Ok(known.clone());
    }
    let mut rules = Rules::default();
    for domain in cx.catalog.domain_chain(oid).iter().rev() {
        rules.not_null |= domain.value.not_null;
        let mut table = cx.catalog.domain_as_table(domain);
        table.constraints.sort_by(|a, b| a.name.cmp(&b.name));
        for constraint in &table.constraints {
            if let ConstraintKind::Check(stored) = &constraint.kind {
                let bound = catalog::bind_condition(cx, &table, stored)?;
                rules.checks.push((constraint.name.clone(), RowExpr::compile(cx, bound)?));
            }
        }
    }
    Ok(cx.store.domains.rules.entry(oid).or_insert(Arc::new(rules)).clone())
}

/// Whether a value of the type has a domain anywhere in it.
pub fn applies(cx: &Context, ty: Type) -> bool {
    let (mut waiting, mut seen) = (Vec::new(), BTreeSet::new());
    let mut next = Some(ty);
    while let Some(ty) = next.take().or_else(|| waiting.pop()) {
        if ty.has_domain() {
            return true;
        }
        if let Some(owner) = ty.owner().filter(|&owner| seen.insert(owner)).and_then(|owner| cx.catalog.row(owner)) {
            waiting.extend(owner.live_columns().map(|(_, column)| column.ty));
        }
    }
    false
}

/// Tests a value and its parts against their domains.
pub fn check(cx: &mut Context, ty: Type, value: &Value) -> Result<()> {
    match (value, ty.element()) {
        (Value::Array(array), Some(item_type)) if item_type.has_domain() || item_type.is_row() => {
            array.items().iter().try_for_each(|item| check(cx, item_type, item))?;
        }
        (Value::Record(record), _) => {
            let mut fields = record.shape.fields.iter().zip(&record.values);
            fields.try_for_each(|(field, value)| check(cx, field.ty, value))?;
        }
        _ => {}
    }
    ty.domain().map_or(Ok(()), |domain| check_rules(cx, domain, value))
}

/// Whether a built-in function fills rows from a document, with no regard to domains.
pub fn fills_rows(function: &Function) -> bool {
    function.name.starts_with("json") && function.name.contains("_record")
}

/// Tests the result of a function that [fills rows](fills_rows).
pub fn check_filled(cx: &mut Context, arg_types: &[Type], args: &[Value], ty: Type, result: Value) -> Result<Value> {
    if !result.is_true() {
        return check(cx, ty, &result).map(|()| result);
    }
    // `jsonb_populate_record_valid` has found the fields well formed.
    let populate = &surety_types::registry::named("jsonb_populate_record")[0];
    let row = populate.call(&Call::new(cx, arg_types, arg_types[0]), args)?;
    match check(cx, arg_types[0], &row) {
        Err(error) if !is_violation(&error) => Err(error),
        outcome => Ok(outcome.is_ok().into()),
    }
}

/// Whether [`check`] failed because of the value, and not while it evaluated a rule.
pub fn is_violation(error: &Error) -> bool {
    error.data_type.is_some()
}

fn check_rules(cx: &mut Context, oid: Oid, value: &Value) -> Result<()> {
    if surety_os::stack::is_low() {
        return Err(Error::stack_depth());
    }
    let rules = rules(cx, oid)?;
    let violation = |cx: &Context, make: &dyn Fn(String) -> Error| {
        let mut error = make(catalog::visible_name(cx, oid).unwrap_or_default());
        error.schema = cx.catalog.row(oid).map(|domain| cx.catalog.name(domain.namespace()));
        error.data_type = Some(cx.catalog.name(oid));
        Err(error)
    };
    if rules.not_null && value.is_null() {
        return violation(cx, &|domain| error!(NOT_NULL_VIOLATION, "domain {domain} does not allow null values"));
    }
    for (name, condition) in &rules.checks {
        if condition.eval(cx, std::slice::from_ref(value))? == Value::Bool(false) {
            return violation(cx, &|domain| {
                error!(CHECK_VIOLATION, "value for domain {domain} violates check constraint \"{name}\"")
                    .with_constraint(name)
            });
        }
    }
    Ok(())
}

/// Hands `test` a column's value in each row. The table is locked against writers.
pub fn each_value(
    cx: &mut Context,
    table: &TableDef,
    column: usize,
    mut test: impl FnMut(&mut Context, &Value) -> Result<()>,
) -> Result<()> {
    let (reader, heap, snapshot) = (RowReader::new(cx, table)?, files::heap(cx, table)?, cx.engine.snapshot());
    let (mut scan, mut values) = (TableScan::default(), Vec::new());
    scan.start(&heap, 0..heap.pages());
    while let Some((_, row)) = scan.next(&cx.engine, &snapshot).sql()? {
        reader.read_all(row, &mut values)?;
        cx.check_cancel()?;
        test(cx, &values[column])?;
    }
    Ok(())
}

/// Tests the rows of a table against the domain that one of its columns has just been given, if it has one.
pub fn check_column(cx: &mut Context, table: Oid, column: usize) -> Result<()> {
    let table = catalog::table(cx, table)?;
    let ty = table.columns[column].ty;
    if applies(cx, ty) { each_value(cx, &table, column, |cx, value| check(cx, ty, value)) } else { Ok(()) }
}
