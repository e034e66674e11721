//! TRUNCATE: the table and its indexes get new, empty files, and the old ones go at commit.

use std::sync::Arc;

use surety_syntax::ast::QualifiedName;
use surety_types::{Result, error};

use super::{names, sequence};
use crate::access::{self, Need};
use crate::catalog::{self, Key, LockMode, Privileges, TableDef};
use crate::session::Context;
use crate::store;

pub(super) fn run(cx: &mut Context, names: &[QualifiedName], restart_identity: bool, cascade: bool) -> Result<()> {
    let mut tables: Vec<Arc<TableDef>> = Vec::new();
    let mut listed = std::collections::BTreeSet::new();
    for name in names {
        let table = names::table(cx, name, LockMode::AccessExclusive, Need::Privilege(Privileges::TRUNCATE))?;
        tables.extend(listed.insert(table.oid).then_some(table));
    }
    let mut next = 0;
    while let Some(table) = tables.get(next).cloned() {
        next += 1;
        super::check_not_in_use(cx, table.oid, "TRUNCATE")?;
        for reference in table.referenced_by.iter().filter(|reference| listed.insert(reference.child)) {
            let child = cx.catalog.name(reference.child);
            if !cascade {
                return Err(error!(
                    FEATURE_NOT_SUPPORTED,
                    "cannot truncate a table referenced in a foreign key constraint"
                )
                .with_detail(format!("Table \"{child}\" references \"{}\".", table.name))
                .with_hint(format!("Truncate table \"{child}\" at the same time, or use TRUNCATE ... CASCADE.")));
            }
            cx.notice(error!(SUCCESSFUL_COMPLETION, "truncate cascades to table \"{child}\""));
            access::require(cx, reference.child, Privileges::TRUNCATE)?;
            tables.push(catalog::open_table(cx, reference.child, LockMode::AccessExclusive)?);
        }
    }
    crate::exec::around_truncate(cx, &tables, |cx| {
        for table in &tables {
            empty(cx, table)?;
            for owned in sequence::owned_by(cx, table.oid).iter().filter(|_| restart_identity) {
                Need::Owner.check_oid(cx, owned.oid)?;
                sequence::restart(cx, owned.oid)?;
            }
        }
        Ok(())
    })
}

pub(super) fn empty(cx: &mut Context, table: &TableDef) -> Result<()> {
    cx.note_write(table.oid, &crate::serializable::Touch::Whole, None)?;
    let emptied = TableDef { file: store::files::create_heap(cx)?, ..table.clone() };
    catalog::write(cx, Key::statistics(table.oid), None)?;
    replace_file(cx, table, emptied)
}

/// Records a table's new definition and file, in which every row has every column, and rebuilds its indexes.
pub(super) fn replace_file(cx: &mut Context, old: &TableDef, mut new: TableDef) -> Result<()> {
    new.columns.iter_mut().for_each(|column| column.missing = None);
    store::files::replace_heap(cx, old, &new)
}
