//! The check of a whole data folder that nobody else is using.
//!
//! It goes from the bottom up: a file's pages, its structure, the values of its rows, and each index against its table.
//! A step is left out where one below it has failed, so that one fault is not reported a thousand ways.
//!
//! It takes no lock on a table, since a prepared transaction may hold one for ever.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use surety_engine::inspect::StoredFile;
use surety_engine::{FileId, Snapshot};
use surety_types::codec::quote_identifier;
use surety_types::{Oid, Result, SqlState};

use crate::catalog::{self, NameClass, Object, TableDef};
use crate::exec;
use crate::session::{Context, Server};

/// Whoever wants to hear how a check goes.
pub trait Report {
    fn problem(&mut self, subject: &str, problem: &str);

    /// Something could not be checked, although nothing is known to be wrong with it.
    fn omission(&mut self, subject: &str, reason: &str);

    fn progress(&mut self, pages_done: u64, pages: u64);
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub tables: u64,
    pub indexes: u64,
    pub rows: u64,
    pub pages: u64,
}

struct Check<'a> {
    report: &'a mut dyn Report,
    snapshot: Snapshot,
    unchecked: BTreeMap<FileId, StoredFile>,
    all_pages: u64,
    totals: Totals,
}

fn pages(file: &StoredFile) -> u64 {
    match file {
        StoredFile::Table(table) => u64::from(table.pages()) + u64::from(table.overflow_pages()),
        StoredFile::Index(index) => index.pages().into(),
    }
}

/// Checks every database. The server must have no connections and no autovacuum.
pub fn run(server: &Arc<Server>, report: &mut dyn Report) -> Result<Totals> {
    let mut cx = server.background_context();
    cx.engine.limits.lock_timeout = Some(Duration::from_millis(1));
    let unchecked: BTreeMap<_, _> = server.engine().stored_files().into_iter().collect();
    let all_pages = unchecked.values().map(pages).sum();
    let mut check = Check { report, snapshot: cx.engine.snapshot(), unchecked, all_pages, totals: Totals::default() };
    cx.in_own_transaction(|cx| {
        catalog::refresh(cx)?;
        check.catalog(cx);
        for database in cx.catalog.all(NameClass::Database).iter().map(Object::oid) {
            cx.catalog.visit(database);
            for oid in cx.catalog.tables() {
                let Some(table) = cx.catalog.table(oid) else { continue };
                check.table(cx, &table);
            }
        }
        Ok(())
    })?;
    // These belong to prepared transactions, or are temporary tables that a crash has left.
    while let Some(&id) = check.unchecked.keys().next() {
        check.file(id, &format!("file {}", id.0));
    }
    Ok(check.totals)
}

fn subject(cx: &Context, kind: &str, schema: Oid, name: &str) -> String {
    let [database, schema] = [cx.catalog.database(), schema].map(|oid| cx.catalog.name(oid));
    format!("{kind} {}.{}.{}", quote_identifier(&database), quote_identifier(&schema), quote_identifier(name))
}

impl Check<'_> {
    /// Whether the file's pages and structure are sound.
    fn file(&mut self, id: FileId, subject: &str) -> bool {
        let Some(file) = self.unchecked.remove(&id) else {
            self.report.problem(subject, &format!("its file {} does not exist, or is another's", id.0));
            return false;
        };
        let mut is_sound = true;
        let mut flaws = |flaw: surety_engine::Error| {
            is_sound = false;
            self.report.problem(subject, &flaw.to_string());
        };
        match &file {
            StoredFile::Table(table) => table.verify(&mut flaws),
            StoredFile::Index(index) => index.verify(&mut flaws),
        }
        self.totals.pages += pages(&file);
        self.report.progress(self.totals.pages, self.all_pages);
        is_sound
    }

    /// Runs a check of contents, and gives its result if it found nothing wrong.
    fn contents<T>(
        &mut self,
        subject: &str,
        verify: impl FnOnce(&Snapshot, &mut dyn FnMut(String)) -> Result<T>,
    ) -> Option<T> {
        let mut is_sound = true;
        let outcome = verify(&self.snapshot, &mut |flaw| {
            is_sound = false;
            self.report.problem(subject, &flaw);
        });
        match &outcome {
            Err(error) if error.state == SqlState::LOCK_NOT_AVAILABLE => {
                self.report.omission(subject, "a prepared transaction has locked something that its definition uses")
            }
            Err(error) => self.report.problem(subject, &error.message),
            Ok(_) => {}
        }
        outcome.ok().filter(|_| is_sound)
    }

    fn catalog(&mut self, cx: &mut Context) {
        const INDEX: &str = "the catalog's index";
        let (table, index) = (cx.server.engine().root_table().id(), cx.server.engine().root_index().id());
        if self.file(table, "the catalog") & self.file(index, INDEX) {
            self.contents(INDEX, |snapshot, flaws| exec::verify_index(cx, snapshot, None, flaws));
        }
    }

    fn table(&mut self, cx: &mut Context, table: &TableDef) {
        let name = subject(cx, "table", table.schema, &table.name);
        let is_sound = self.file(table.file, &name);
        let rows =
            is_sound.then(|| self.contents(&name, |snapshot, flaws| exec::verify_rows(cx, snapshot, table, flaws)));
        self.totals.tables += 1;
        self.totals.rows += rows.flatten().unwrap_or(0);
        for index in table.indexes.iter() {
            let name = subject(cx, "index", index.schema, &index.name);
            self.totals.indexes += 1;
            match (self.file(index.file, &name), rows.flatten()) {
                (true, Some(_)) => {
                    self.contents(&name, |snapshot, flaws| {
                        exec::verify_index(cx, snapshot, Some((table, index)), flaws)
                    });
                }
                (true, None) => self.report.omission(&name, "its table is damaged"),
                (false, _) => {}
            }
        }
    }
}
