//! Creating, replacing and measuring the files of tables and indexes.
//!
//! A file is never emptied in place. Its owner gets a new one, and the engine removes the old one at commit or the
//! new one at rollback.

use surety_engine::{FileId, Index, PAGE_BYTES, Table};
use surety_types::Result;

use crate::catalog::{self, IndexDef, IndexState, TableDef};
use crate::exec;
use crate::session::{Context, EngineResult};

pub fn create_heap(cx: &mut Context) -> Result<FileId> {
    Ok(cx.engine.create_table().sql()?.id())
}

/// Removes a file when the transaction commits.
pub fn remove(cx: &mut Context, file: FileId) -> Result<()> {
    cx.engine.drop_file(file).sql()
}

pub fn heap(cx: &Context, table: &TableDef) -> Result<Table> {
    cx.engine.engine().table(table.file).sql()
}

pub fn tree(cx: &Context, index: &IndexDef) -> Result<Index> {
    cx.engine.engine().index(index.file).sql()
}

pub fn bytes(pages: u32) -> i64 {
    i64::from(pages) * PAGE_BYTES as i64
}

/// Gives an index a new file, built from the table as `table` defines it.
pub fn rebuild_index(cx: &mut Context, table: &TableDef, index: &IndexDef) -> Result<()> {
    let file = exec::build_index(cx, table, index)?;
    remove(cx, index.file)?;
    catalog::put(cx, IndexDef { file, state: IndexState::Valid, twin_of: None, ..index.clone() })
}

/// An invalid index with a new, empty file. It is not built, since the rows may well be what kept it from being valid.
pub fn emptied(cx: &mut Context, index: &IndexDef) -> Result<IndexDef> {
    Ok(IndexDef { file: cx.engine.create_index().sql()?.id(), state: IndexState::Declared, ..index.clone() })
}

/// Records a table's new definition, which has a new file, and rebuilds its indexes.
pub fn replace_heap(cx: &mut Context, old: &TableDef, new: &TableDef) -> Result<()> {
    remove(cx, old.file)?;
    catalog::put(cx, new.clone())?;
    for index in &new.invalid_indexes {
        remove(cx, index.file)?;
        let index = emptied(cx, index)?;
        catalog::put(cx, index)?;
    }
    new.indexes.iter().try_for_each(|index| rebuild_index(cx, new, index))
}
