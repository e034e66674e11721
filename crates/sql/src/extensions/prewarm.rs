//! `pg_prewarm`: reads a relation's pages into the buffer pool.

use surety_types::{Oid, Result, Type, Value, bail, error};

use crate::catalog::{self, LockMode, Object, Relation};
use crate::ir::SystemFunction as F;
use crate::session::{Context, EngineResult};
use crate::store::files;

pub static FUNCTIONS: &[F] = &[
    F::new("pg_prewarm", &[Type::REGCLASS], Type::INT8, |cx, args| {
        prewarm(cx, &[args[0].clone(), Value::text("buffer"), Value::text("main"), Value::Null, Value::Null])
    })
    .takes_null(),
    F::new("pg_prewarm", &[Type::REGCLASS, Type::TEXT, Type::TEXT, Type::INT8, Type::INT8], Type::INT8, prewarm)
        .takes_null(),
];

fn open(cx: &mut Context, oid: Oid) -> Result<Relation> {
    crate::access::require(cx, oid, catalog::Privileges::SELECT)?;
    // An index's file is replaced under its table's lock.
    if let Some(Object::Index(index)) = cx.catalog.row(oid) {
        catalog::lock(cx, index.table, LockMode::AccessShare)?;
    }
    let found = catalog::open(cx, oid, LockMode::AccessShare)?;
    found.ok_or_else(|| error!(UNDEFINED_TABLE, "relation with OID {oid} has no pages to read"))
}

fn prewarm(cx: &mut Context, args: &[Value]) -> Result<Value> {
    if let Some(at) = args[..3].iter().position(Value::is_null) {
        bail!(INVALID_PARAMETER_VALUE, "{} cannot be null", ["relation", "prewarm type", "relation fork"][at]);
    }
    if !["prefetch", "read", "buffer"].contains(&args[1].str()) {
        return Err(error!(INVALID_PARAMETER_VALUE, "invalid prewarm type")
            .with_hint("Valid prewarm types are \"prefetch\", \"read\", and \"buffer\"."));
    }
    match args[2].str() {
        "main" => {}
        fork @ ("fsm" | "vm" | "init") => {
            bail!(INVALID_PARAMETER_VALUE, "fork \"{fork}\" does not exist for this relation")
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid fork name"),
    }
    let (file, pages) = match open(cx, args[0].oid())? {
        Relation::Table(table) => (table.file, files::heap(cx, &table)?.pages()),
        Relation::Index(index) => (index.file, files::tree(cx, &index)?.pages()),
        Relation::Sequence(sequence) => (sequence.counter, 0),
        view @ Relation::View(_) => {
            return Err(view.unfit(error!(WRONG_OBJECT_TYPE, "relation \"{}\" does not have storage", view.name())));
        }
    };
    let block = |given: &Value, which: &str| match *given {
        Value::Int(number) if (0..i64::from(pages)).contains(&number) => Ok(Some(number as u32)),
        Value::Null => Ok(None),
        _ => bail!(INVALID_PARAMETER_VALUE, "{which} block number must be between 0 and {}", i64::from(pages) - 1),
    };
    let range = block(&args[3], "starting")?.unwrap_or(0)..block(&args[4], "ending")?.map_or(pages, |last| last + 1);
    for page in range.clone() {
        cx.check_now()?;
        cx.engine.engine().prewarm(file, page).sql()?;
    }
    Ok(Value::Int(range.len() as i64))
}
