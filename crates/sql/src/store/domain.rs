//! Testing values against domains.
//!
//! An expression has a domain's base type. The domain's rules are tested where a value is cast to it, and where a row
//! is written to a table that has a column of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use surety_engine::TableScan;
use surety_types::{Error, Oid, Result, Type, Value, error};

use super::files;
use crate::catalog::{self, ConstraintKind, TableDef};
use crate::exec::{RowExpr, RowReader};
use crate::ir::SystemFunction;
use crate::session::{Context, EngineResult};

/// A cast to a domain, from a value of its base type and its OID.
pub static CAST: SystemFunction =
    SystemFunction::new("domain", &[Type::ANYELEMENT, Type::OID], Type::ANYELEMENT, |cx, args| {
        check(cx, args[1].oid(), &args[0]).map(|()| args[0].clone())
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

pub fn check(cx: &mut Context, oid: Oid, value: &Value) -> Result<()> {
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
    let Some(domain) = table.columns[column].domain else { return Ok(()) };
    each_value(cx, &table, column, |cx, value| check(cx, domain, value))
}
