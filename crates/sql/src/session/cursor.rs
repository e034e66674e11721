//! A position among a statement's rows, and the SQL that declares and moves one.
//!
//! Plans run forward only. A cursor that may go back keeps the rows that it has passed, on disk beyond `work_mem`.

use surety_engine::Snapshot;
use surety_syntax::ast::{DeclareCursor, FetchDirection};
use surety_types::{Oid, Result, RowShape, Type, Value, error};

use super::compiled::{Arguments, Compiled};
use super::portal::{self, Portal, State};
use super::prepared::Prepared;
use super::{Binary, Column, Context, Output, Tag};
use crate::bind::Parameters;
use crate::catalog;
use crate::exec::{self, RowStore};
use crate::ir::SystemFunction;

/// Rows count from 1. Position 0 is before the first, and one past the last is after it.
pub(super) struct Cursor {
    /// `None` once every row is produced.
    running: Option<Box<Compiled>>,
    /// Every row produced so far, if they are kept.
    store: Option<Box<RowStore>>,
    /// How many rows had been passed when the store was made.
    unstored: u64,
    produced: u64,
    position: u64,
    /// The tables whose row ids follow the columns of each row.
    tables: Vec<Oid>,
    /// Those ids, for the row that it was last on.
    row_ids: Vec<Value>,
    /// Keeps those ids from being given to other rows, even after the plan has ended.
    snapshot: Option<Snapshot>,
    tag: Tag,
}

impl Cursor {
    pub fn start(cx: &mut Context, mut compiled: Box<Compiled>, values: &[Value], keep_rows: bool) -> Result<Cursor> {
        compiled.start(cx, values)?;
        Ok(Cursor::started(cx, compiled, keep_rows))
    }

    fn started(cx: &Context, compiled: Box<Compiled>, keep_rows: bool) -> Cursor {
        let store = keep_rows.then(|| Box::new(RowStore::new(cx.settings().work_mem_bytes)));
        Cursor { running: Some(compiled), store, ..Cursor::stored(None, Tag::counted("SELECT", 0)) }
    }

    /// A cursor over the rows that a finished statement left.
    pub fn stored(store: Option<RowStore>, tag: Tag) -> Cursor {
        let produced = store.as_ref().map_or(0, |store| store.len());
        Cursor {
            running: None,
            store: store.map(Box::new),
            unstored: 0,
            produced,
            position: 0,
            tables: Vec::new(),
            row_ids: Vec::new(),
            snapshot: None,
            tag,
        }
    }

    /// The statement's tag, with the rows of one Execute.
    pub fn tag(&self, rows: u64) -> Tag {
        Tag { command: self.tag.command.clone(), rows: self.tag.rows.and(Some(rows)) }
    }

    pub fn uses(&self, relation: Oid) -> bool {
        self.running.as_ref().is_some_and(|compiled| compiled.uses(relation))
    }

    pub fn stop(&mut self, cx: &mut Context, statement: &Prepared) {
        if let Some(mut compiled) = self.running.take() {
            compiled.stop(cx);
            statement.rest(compiled);
        }
    }

    /// Runs the plan to its end without moving.
    pub fn store_rest(&mut self, cx: &mut Context, statement: &Prepared) -> Result<()> {
        let position = self.position;
        if self.store.is_none() {
            (self.store, self.unstored) = (Some(Box::new(RowStore::new(cx.settings().work_mem_bytes))), self.produced);
        }
        self.go_to(cx, statement, u64::MAX, None)?;
        (self.position, self.snapshot) = (position, None);
        Ok(())
    }

    /// Moves to a row and sends it. Returns false, and stops at that end, if there is no such row.
    fn go_to(
        &mut self,
        cx: &mut Context,
        statement: &Prepared,
        target: u64,
        output: Option<&mut Output>,
    ) -> Result<bool> {
        let columns = statement.columns.as_deref().unwrap_or_default();
        let row_ids = &mut self.row_ids;
        let arrive = |cx: &mut Context, row: &[Value]| {
            let (values, ids) = row.split_at(columns.len());
            ids.clone_into(row_ids);
            output.map_or(Ok(()), |output| output.row(cx, columns, values))
        };
        self.position = target;
        if target <= self.produced {
            cx.check_cancel()?;
            if let (Some(store), 1..) = (&mut self.store, target.saturating_sub(self.unstored)) {
                arrive(cx, store.get(target - self.unstored - 1)?)?;
            }
            return Ok(target > 0);
        }
        while let Some(compiled) = &mut self.running {
            let Some(row) = compiled.next(cx)? else { break };
            if let Some(store) = &mut self.store {
                store.push(cx, row)?;
            }
            self.produced += 1;
            if self.produced == target {
                return arrive(cx, row).map(|()| true);
            }
        }
        self.stop(cx, statement);
        self.position = self.produced + 1;
        Ok(false)
    }

    pub fn forward(
        &mut self,
        cx: &mut Context,
        statement: &Prepared,
        count: u64,
        mut output: Option<&mut Output>,
    ) -> Result<u64> {
        let mut rows = 0;
        while rows < count && self.go_to(cx, statement, self.position + 1, output.as_deref_mut())? {
            rows += 1;
        }
        Ok(rows)
    }

    fn backward(
        &mut self,
        cx: &mut Context,
        statement: &Prepared,
        count: u64,
        mut output: Option<&mut Output>,
    ) -> Result<u64> {
        let mut rows = 0;
        while rows < count && self.go_to(cx, statement, self.position.saturating_sub(1), output.as_deref_mut())? {
            rows += 1;
        }
        Ok(rows)
    }

    /// Whether the movement needs a row that is already passed.
    fn goes_back(&self, direction: FetchDirection, is_move: bool) -> bool {
        use FetchDirection::*;
        let on_row = (1..=self.produced).contains(&self.position);
        match direction {
            Forward(0) | Backward(0) | Relative(0) => on_row && !is_move,
            Forward(count) | Relative(count) => count < 0,
            Backward(FetchDirection::ALL) if is_move => self.position > 0,
            Backward(count) => count > 0,
            Absolute(row) => row < 0 || (self.position > 0 && row.unsigned_abs() <= self.position),
        }
    }

    fn fetch(
        &mut self,
        cx: &mut Context,
        statement: &Prepared,
        direction: FetchDirection,
        output: Option<&mut Output>,
    ) -> Result<u64> {
        use FetchDirection::*;
        let target = match direction {
            Forward(count @ 1..) | Backward(count @ ..=-1) => {
                return self.forward(cx, statement, count.unsigned_abs(), output);
            }
            Backward(count @ 1..) | Forward(count @ ..=-1) => {
                return self.backward(cx, statement, count.unsigned_abs(), output);
            }
            Forward(count) | Backward(count) | Relative(count) => self.position.saturating_add_signed(count),
            Absolute(row @ 0..) => row.unsigned_abs(),
            Absolute(from_end) => {
                self.go_to(cx, statement, u64::MAX, None)?;
                self.position.saturating_add_signed(from_end)
            }
        };
        self.go_to(cx, statement, target, output).map(u64::from)
    }
}

pub(super) fn declare(cx: &mut Context, cursor: &DeclareCursor, text: &str, arguments: Arguments) -> Result<Tag> {
    open_cursor(cx, cursor, text, arguments, true).map(|()| Tag::plain("DECLARE CURSOR"))
}

/// Without `takes_snapshot` it reads under that of the running statement.
pub(crate) fn open_cursor(
    cx: &mut Context,
    cursor: &DeclareCursor,
    text: &str,
    arguments: Arguments,
    takes_snapshot: bool,
) -> Result<()> {
    let mut parameters = arguments.parameters();
    parameters.cursor_tables = Some(Vec::new());
    let values = &mut |_: &mut Context, _: &Parameters| Ok(arguments.values.to_vec());
    let mut compiled = Compiled::with_late_values(cx, &cursor.query, &mut parameters, values)?;
    if compiled.plan.writes() {
        return Err(error!(FEATURE_NOT_SUPPORTED, "DECLARE CURSOR must not contain data-modifying statements in WITH"));
    }
    let locking = compiled.plan.writes.first().map(|(command, _)| command.trim_start_matches("SELECT "));
    if let Some(clause) = locking {
        let conflicts = [
            (cursor.hold, "CURSOR WITH HOLD", "Holdable"),
            (cursor.scroll == Some(true), "SCROLL CURSOR", "Scrollable"),
            (cursor.insensitive, "INSENSITIVE CURSOR", "Insensitive"),
        ];
        if let Some((_, spelling, kind)) = conflicts.into_iter().find(|(given, ..)| *given) {
            let error = match kind {
                "Insensitive" => error!(INVALID_CURSOR_DEFINITION, "DECLARE {spelling} ... {clause} is not valid"),
                _ => error!(FEATURE_NOT_SUPPORTED, "DECLARE {spelling} ... {clause} is not supported"),
            };
            return Err(error.with_detail(format!("{kind} cursors must be READ ONLY.")));
        }
    }
    if !cursor.hold {
        cx.require_block("DECLARE CURSOR")?;
    }
    portal::check_name_is_free(cx, &cursor.name)?;
    let scroll = cursor.scroll.unwrap_or(locking.is_none());
    let statement = Prepared::new(text, Some(cursor.query.clone()), arguments.types.to_vec(), compiled.columns.clone());
    compiled.check_writable(cx)?;
    if takes_snapshot {
        cx.take_snapshot()?;
    }
    compiled.start_under_snapshot(cx, arguments.values)?;
    let started = Cursor::started(cx, compiled, scroll || cursor.hold);
    let tables = parameters.cursor_tables.unwrap_or_default();
    let snapshot = (!tables.is_empty()).then(|| cx.snapshot().clone());
    let state = State::Open(Cursor { tables, snapshot, ..started });
    let binary = if cursor.binary { Binary::All } else { Binary::None };
    let portal = Portal { hold: cursor.hold, scroll, ..Portal::new(cx, statement.into(), binary, state) };
    cx.portals.insert(cursor.name.clone(), portal);
    Ok(())
}

/// A cursor over the rows of a statement that has run to its end.
pub(crate) fn open_stored_cursor(
    cx: &mut Context,
    name: &str,
    text: &str,
    shape: &RowShape,
    rows: RowStore,
) -> Result<()> {
    portal::check_name_is_free(cx, name)?;
    let columns = shape.fields.iter().map(|field| Column { ty: field.ty, ..Column::text(&field.name) }).collect();
    let statement = Prepared::new(text, None, Vec::new(), Some(columns));
    let state = State::Open(Cursor::stored(Some(rows), Tag::counted("SELECT", 0)));
    let portal = Portal { scroll: true, ..Portal::new(cx, statement.into(), Binary::None, state) };
    cx.portals.insert(name.to_owned(), portal);
    Ok(())
}

/// A pinned cursor cannot be closed, and outlives COMMIT in a procedure.
pub(crate) fn pin_cursor(cx: &mut Context, name: &str, pinned: bool) {
    cx.portals.get_mut(name).into_iter().for_each(|portal| portal.pinned = pinned);
}

pub(crate) fn close_cursor(cx: &mut Context, name: &str) -> Result<()> {
    if portal::find(&mut cx.portals, "cursor", name)?.pinned {
        return Err(error!(INVALID_CURSOR_STATE, "cannot drop pinned portal \"{name}\""));
    }
    portal::close(cx, name);
    Ok(())
}

pub(super) fn fetch(
    cx: &mut Context,
    name: &str,
    direction: FetchDirection,
    is_move: bool,
    output: &mut Output,
) -> Result<Tag> {
    let portal = portal::find(&mut cx.portals, "cursor", name)?;
    let scroll = portal.scroll;
    if portal.binary == Binary::All {
        output.prefer_binary();
    }
    portal::with_cursor(cx, name, |cx, cursor, statement| {
        if !scroll && cursor.goes_back(direction, is_move) {
            return Err(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cursor can only scan forward")
                .with_hint("Declare it with SCROLL option to enable backward scan."));
        }
        if is_move {
            return Ok(Tag::counted("MOVE", cursor.fetch(cx, statement, direction, None)?));
        }
        output.begin(cx, statement.columns.as_deref().unwrap_or_default());
        Ok(Tag::counted("FETCH", cursor.fetch(cx, statement, direction, Some(output))?))
    })
}

/// Takes a cursor's name and a table's OID, and gives the id of the row that WHERE CURRENT OF stands for.
pub(crate) static CURRENT_OF: SystemFunction =
    SystemFunction::new("current_of", &[Type::TEXT, Type::OID], Type::TID, current_of).stable();

fn current_of(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let (name, table) = (args[0].str(), catalog::table(cx, args[1].oid())?);
    cx.ensure_snapshot()?;
    let portal = portal::find(&mut cx.portals, "cursor", name)?;
    let fault = match &portal.state {
        _ if portal.created_in.is_none() => "is held from a previous transaction".to_owned(),
        State::Open(cursor) => {
            let mut scans = (0..cursor.tables.len()).filter(|&at| cursor.tables[at] == table.oid);
            match (scans.next(), scans.next()) {
                (None, _) if cursor.running.as_ref().is_some_and(|running| !running.plan.writes.is_empty()) => {
                    format!("does not have a FOR UPDATE/SHARE reference to table \"{}\"", table.name)
                }
                (None, _) => format!("is not a simply updatable scan of table \"{}\"", table.name),
                (_, Some(_)) => format!("has multiple FOR UPDATE/SHARE references to table \"{}\"", table.name),
                (Some(at), None) if (1..=cursor.produced).contains(&cursor.position) => {
                    let fetched = cursor.row_ids[at].clone();
                    return exec::current_version(cx, &table, &fetched);
                }
                _ => "is not positioned on a row".to_owned(),
            }
        }
        _ => "is not positioned on a row".to_owned(),
    };
    Err(error!(INVALID_CURSOR_STATE, "cursor \"{name}\" {fault}"))
}

pub(super) fn close(cx: &mut Context, name: Option<&str>) -> Result<Tag> {
    let Some(name) = name else {
        portal::close_where(cx, |_| true);
        return Ok(Tag::plain("CLOSE CURSOR ALL"));
    };
    close_cursor(cx, name).map(|()| Tag::plain("CLOSE CURSOR"))
}
