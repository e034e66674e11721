//! The VACUUM and ANALYZE statements. VACUUM takes one transaction for each table, so that it holds one lock at a time.

use surety_engine::VacuumReport;
use surety_syntax::ast::{self, NamedOption};
use surety_types::{Oid, Result, bail, error};

use super::{analyze, files};
use crate::catalog::{self, LockMode, Relation, TableDef};
use crate::session::{Context, EngineResult};
use crate::{access, ddl, exec};

#[derive(Default)]
struct Options {
    full: bool,
    analyze: bool,
    verbose: bool,
    skip_locked: bool,
    /// ONLY_DATABASE_STATS, which asks for no table at all.
    nothing: bool,
}

impl Options {
    fn new(command: &ast::Vacuum) -> Result<Options> {
        let mut options = Options { analyze: !command.is_vacuum, ..Options::default() };
        for option in &command.options {
            let NamedOption { name, pos, .. } = option;
            match (name.as_str(), command.is_vacuum) {
                ("verbose", _) => options.verbose = ddl::flag(option)?,
                ("skip_locked", _) => options.skip_locked = ddl::flag(option)?,
                ("full", true) => options.full = ddl::flag(option)?,
                ("analyze", true) => options.analyze = ddl::flag(option)?,
                ("only_database_stats", true) => options.nothing = ddl::flag(option)?,
                // These tune steps that the engine does not have.
                ("buffer_usage_limit", _) | ("parallel" | "index_cleanup", true) => {}
                ("freeze" | "disable_page_skipping" | "process_main" | "process_toast", true)
                | ("truncate" | "skip_database_stats", true) => ddl::flag(option).map(drop)?,
                (_, is_vacuum) => {
                    let statement = if is_vacuum { "VACUUM" } else { "ANALYZE" };
                    return Err(pos.locate(error!(SYNTAX_ERROR, "unrecognized {statement} option \"{name}\"")));
                }
            }
        }
        if !options.analyze && command.tables.iter().any(|(_, columns)| !columns.is_empty()) {
            bail!(FEATURE_NOT_SUPPORTED, "ANALYZE option must be specified when a column list is provided");
        }
        Ok(options)
    }
}

pub fn vacuum(cx: &mut Context, command: &ast::Vacuum) -> Result<()> {
    let options = Options::new(command)?;
    if options.nothing {
        return Ok(());
    }
    let (work, targets) = (if command.is_vacuum { "vacuum" } else { "analyze" }, targets(cx, command)?);
    let names: Vec<String> = targets.iter().map(|&(oid, _)| cx.catalog.name(oid)).collect();
    for ((oid, columns), name) in targets.into_iter().zip(names) {
        if !may_maintain(cx, oid) {
            cx.warning(error!(WARNING, "permission denied to {work} \"{name}\", skipping it"));
            continue;
        }
        let mode = if options.full { LockMode::AccessExclusive } else { LockMode::ShareUpdateExclusive };
        if options.skip_locked && !catalog::try_lock(cx, oid, mode)? {
            cx.warning(error!(LOCK_NOT_AVAILABLE, "skipping {work} of \"{name}\" --- lock not available"));
            continue;
        }
        let Some(Relation::Table(table)) = catalog::open(cx, oid, mode)? else {
            if !command.tables.is_empty() {
                cx.warning(error!(UNDEFINED_TABLE, "skipping {work} of \"{name}\" --- relation no longer exists"));
            }
            continue;
        };
        if command.is_vacuum {
            clean(cx, &table, &options)?;
        }
        if options.analyze {
            analyze::table(cx, &*catalog::table(cx, oid)?, columns)?;
        }
        if command.is_vacuum {
            cx.commit_and_continue()?;
        }
    }
    if command.is_vacuum && command.tables.is_empty() {
        clean_catalog(cx)?;
    }
    Ok(())
}

/// The owner of a database may tend all its tables.
fn may_maintain(cx: &Context, table: Oid) -> bool {
    !cx.catalog.exists(table)
        || access::Need::Owner.check_oid(cx, cx.catalog.database()).is_ok()
        || access::has_on(cx, cx.role(), table, catalog::Privileges::MAINTAIN)
}

fn targets<'a>(cx: &mut Context, command: &'a ast::Vacuum) -> Result<Vec<(Oid, &'a [String])>> {
    if command.tables.is_empty() {
        return Ok(cx.catalog.tables().into_iter().map(|oid| (oid, &[][..])).collect());
    }
    let mut targets = Vec::new();
    for (name, columns) in &command.tables {
        crate::bind::check_database(cx, name)?;
        let schema = name.schema.as_deref();
        match catalog::resolve(cx, catalog::NameClass::Relation, schema, &name.name) {
            Some(oid) if cx.catalog.table(oid).is_some() => targets.push((oid, columns.as_slice())),
            Some(_) => {
                let work = if command.is_vacuum { "vacuum" } else { "analyze" };
                let message =
                    format!("skipping \"{}\" --- cannot {work} non-tables or special system tables", name.name);
                cx.warning(error!(WARNING, "{message}"));
            }
            // The system catalogs are all views of one table.
            None if crate::system::view(schema, &name.name).is_some() => clean_catalog(cx)?,
            None => return Err(catalog::undefined_relation(schema, &name.name)),
        }
    }
    Ok(targets)
}

fn clean(cx: &mut Context, table: &TableDef, options: &Options) -> Result<()> {
    cx.release_snapshot();
    let report = if options.full {
        crate::session::check_not_in_use(cx, table.oid, "VACUUM")?;
        let target = cx.engine.create_table().sql()?;
        let report = files::heap(cx, table)?.copy_into(&mut cx.engine, &target, exec::fill_of(table)).sql()?;
        files::replace_heap(cx, table, &TableDef { file: target.id(), ..table.clone() })?;
        report
    } else {
        remove_dead_rows(cx, table)?
    };
    if options.verbose {
        let name = format!("{}.{}.{}", cx.database_name(), cx.catalog.name(table.schema), table.name);
        let (pages, removed, live) = (report.pages, report.removed_rows, report.live_rows);
        let counts = format!("pages: {pages} remain\ntuples: {removed} removed, {live} remain");
        cx.info(error!(SUCCESSFUL_COMPLETION, "finished vacuuming \"{name}\"\n{counts}"));
    }
    analyze::record_size(cx, table.oid, report.live_rows)
}

pub(super) fn remove_dead_rows(cx: &mut Context, table: &TableDef) -> Result<VacuumReport> {
    let indexes = table.maintained_indexes().map(|index| files::tree(cx, index)).collect::<Result<Vec<_>>>()?;
    files::heap(cx, table)?.vacuum(&mut cx.engine, &indexes).sql()
}

/// Removes the dead versions of the catalog's own rows, unless another connection is at it.
pub fn clean_catalog(cx: &mut Context) -> Result<()> {
    // No object has OID 0.
    if catalog::try_lock(cx, Oid(0), LockMode::ShareUpdateExclusive)? {
        let (table, index) = (cx.engine.engine().root_table(), cx.engine.engine().root_index());
        table.vacuum(&mut cx.engine, &[index]).sql()?;
    }
    Ok(())
}
