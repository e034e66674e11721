//! Portals: statements that have their arguments and can rest between rows. A cursor is a portal made by DECLARE.
//!
//! A portal ends with its transaction, or with the rollback of the savepoint that it was made under. A cursor WITH HOLD
//! has its remaining rows stored at commit, and from then on needs no transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;
use surety_types::{Context as _, Oid, Result, Type, Value, bail, codec, error};

use super::cursor::Cursor;
use super::prepared::Prepared;
use super::transaction::Moment;
use super::{Binary, Client, Context, Output, Tag};
use crate::exec::RowStore;

pub(crate) struct Portal {
    pub statement: Arc<Prepared>,
    pub binary: Binary,
    pub created_at: i64,
    pub hold: bool,
    pub scroll: bool,
    /// A FOR loop is reading it, and will close it.
    pub(super) pinned: bool,
    /// `None` once it has outlived the transaction that made it.
    pub(super) created_in: Option<Moment>,
    pub(super) state: State,
}

pub(super) enum State {
    Unstarted(SmallVec<[Value; 4]>),
    Open(Cursor),
    /// It has finished without rows, or failed, or is running now.
    Spent,
}

/// By name; the unnamed portal's is empty.
pub(crate) type Portals = BTreeMap<String, Portal>;

/// How an Execute ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Complete,
    /// The row limit was reached, and more rows may follow.
    Suspended,
}

impl Portal {
    pub(super) fn new(cx: &Context, statement: Arc<Prepared>, binary: Binary, state: State) -> Portal {
        let (created_at, created_in) = (cx.statement_time(), Some(cx.transaction.moment()));
        Portal { statement, binary, created_at, hold: false, scroll: false, pinned: false, created_in, state }
    }

    fn release(self, cx: &mut Context) {
        if let State::Open(mut cursor) = self.state {
            cursor.stop(cx, &self.statement);
        }
    }
}

pub(super) fn find<'a>(portals: &'a mut Portals, noun: &str, name: &str) -> Result<&'a mut Portal> {
    portals.get_mut(name).ok_or_else(|| error!(UNDEFINED_CURSOR, "{noun} \"{name}\" does not exist"))
}

pub(super) fn check_name_is_free(cx: &Context, name: &str) -> Result<()> {
    if cx.portals.contains_key(name) {
        bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already exists");
    }
    Ok(())
}

pub(super) fn close(cx: &mut Context, name: &str) {
    if let Some(portal) = cx.portals.remove(name) {
        portal.release(cx);
    }
}

#[inline]
pub(super) fn close_where(cx: &mut Context, doomed: impl Fn(&Portal) -> bool) {
    if !cx.portals.is_empty() {
        let closed: SmallVec<[Portal; 1]> =
            cx.portals.extract_if(.., |_, portal| doomed(portal)).map(|(_, portal)| portal).collect();
        closed.into_iter().for_each(|portal| portal.release(cx));
    }
}

/// Stores the rows of this transaction's cursors WITH HOLD, and closes its other portals.
pub(super) fn before_commit(cx: &mut Context) -> Result<()> {
    close_where(cx, |portal| !portal.hold);
    let new = cx.portals.iter().filter(|(_, portal)| portal.created_in.is_some());
    for name in new.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        match cx.portals[&name].state {
            State::Open(_) => with_cursor(cx, &name, |cx, cursor, statement| cursor.store_rest(cx, statement))?,
            _ => close(cx, &name),
        }
    }
    Ok(())
}

/// Takes out what must outlive a COMMIT or ROLLBACK in a procedure: the portal that is running it, and the cursors of
/// the loops around it, with their rows stored.
pub(super) fn take_outliving(cx: &mut Context) -> Result<Portals> {
    let pinned = cx.portals.iter().filter(|(_, portal)| portal.pinned && portal.created_in.is_some());
    for name in pinned.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        with_cursor(cx, &name, |cx, cursor, statement| cursor.store_rest(cx, statement))?;
        find(&mut cx.portals, "cursor", &name)?.created_in = None;
    }
    Ok(cx.portals.extract_if(.., |_, portal| portal.pinned || matches!(portal.state, State::Spent)).collect())
}

/// Refuses DDL on a relation that one of this connection's portals is still reading.
pub fn check_not_in_use(cx: &Context, relation: Oid, command: &str) -> Result<()> {
    if cx.portals.values().any(|portal| matches!(&portal.state, State::Open(cursor) if cursor.uses(relation))) {
        let name = cx.catalog.name(relation);
        bail!(OBJECT_IN_USE, "cannot {command} \"{name}\" because it is being used by active queries in this session");
    }
    Ok(())
}

/// The protocol's Bind.
pub(super) fn bind(
    cx: &mut Context,
    name: &str,
    statement_name: &str,
    parameters: &[Option<&[u8]>],
    binary_parameters: &Binary,
    binary_results: Binary,
) -> Result<()> {
    let statement = cx.statements.get(statement_name)?.clone();
    let (supplied, required) = (parameters.len(), statement.parameters.len());
    if let Some(formats) = binary_parameters.mismatch(supplied) {
        bail!(PROTOCOL_VIOLATION, "bind message has {formats} parameter formats but {supplied} parameters");
    }
    if supplied != required {
        bail!(
            PROTOCOL_VIOLATION,
            "bind message supplies {supplied} parameters, but prepared statement \"{statement_name}\" requires {required}"
        );
    }
    cx.report_statement(&statement.text);
    statement.check_usable(cx)?;
    if let Some(width) = statement.columns.as_ref().map(|columns| columns.len())
        && let Some(formats) = binary_results.mismatch(width)
    {
        bail!(PROTOCOL_VIOLATION, "bind message has {formats} result formats but query has {width} columns");
    }
    if name.is_empty() {
        close(cx, name);
    }
    check_name_is_free(cx, name)?;

    let mut values = SmallVec::with_capacity(supplied);
    for (i, (bytes, &ty)) in parameters.iter().zip(&statement.parameters).enumerate() {
        let value = match bytes {
            None => Ok(Value::Null),
            Some(bytes) => read_parameter(cx, bytes, ty, binary_parameters.at(i)),
        };
        values.push(value.map_err(|error| match name {
            "" => error.with_context(format!("unnamed portal parameter ${}", i + 1)),
            _ => error.with_context(format!("portal \"{name}\" parameter ${}", i + 1)),
        })?);
    }
    let state = start(cx, &statement, values)?;
    cx.portals.insert(name.to_owned(), Portal::new(cx, statement, binary_results, state));
    Ok(())
}

#[inline]
fn read_parameter(cx: &Context, bytes: &[u8], ty: Type, binary: bool) -> Result<Value> {
    let encoding = cx.settings().client_encoding;
    match binary {
        false => codec::parse_text(&encoding.decode(bytes)?, ty, cx),
        true if encoding.converts(ty, true)? => codec::parse_binary(encoding.decode(bytes)?.as_bytes(), ty, cx),
        true => codec::parse_binary(bytes, ty, cx),
    }
}

/// A query that only reads takes its snapshot now. Anything else waits for Execute.
fn start(cx: &mut Context, statement: &Prepared, values: SmallVec<[Value; 4]>) -> Result<State> {
    if let Some(tree) = statement.tree.as_ref().filter(|_| statement.is_query()) {
        let compiled = statement.take_plan(cx, tree, &values)?;
        if !compiled.plan.writes() {
            let cursor = Cursor::start(cx, compiled, &values, false)?;
            cx.release_snapshot();
            return Ok(State::Open(cursor));
        }
        statement.rest(compiled);
    }
    Ok(State::Unstarted(values))
}

/// Lends out a portal's cursor. An error leaves the portal spent.
pub(super) fn with_cursor<T>(
    cx: &mut Context,
    name: &str,
    work: impl FnOnce(&mut Context, &mut Cursor, &Prepared) -> Result<T>,
) -> Result<T> {
    let portal = find(&mut cx.portals, "cursor", name)?;
    let statement = portal.statement.clone();
    let State::Open(mut cursor) = std::mem::replace(&mut portal.state, State::Spent) else {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "portal \"{name}\" cannot be run");
    };
    let outcome = work(cx, &mut cursor, &statement);
    match cx.portals.get_mut(name) {
        Some(portal) if outcome.is_ok() => portal.state = State::Open(cursor),
        _ => cursor.stop(cx, &statement),
    }
    outcome
}

/// The protocol's Execute. The inner `None` stands for an empty statement, and the outer for a suspended portal.
pub(super) fn execute(
    cx: &mut Context,
    name: &str,
    limit: Option<u64>,
    client: &mut dyn Client,
) -> Result<Option<Option<Tag>>> {
    let portal = find(&mut cx.portals, "portal", name)?;
    let (statement, binary) = (portal.statement.clone(), portal.binary.clone());
    let unstarted = match &mut portal.state {
        State::Unstarted(values) => Some(std::mem::take(values)),
        _ => None,
    };
    statement.check_usable(cx)?;
    if let Some(values) = unstarted {
        if statement.tree.is_none() {
            return Ok(Some(None));
        }
        find(&mut cx.portals, "portal", name)?.state = State::Spent;
        let mut store = limit.and(statement.columns.as_ref()).map(|_| RowStore::new(cx.settings().work_mem_bytes));
        let tag = statement.run(cx, &values, &mut Output::portal(client, &binary, store.as_mut()))?;
        let Some((store, tag)) = store.zip(tag.clone()) else {
            if let Some((portal, tag)) = statement.columns.as_ref().and(cx.portals.get_mut(name)).zip(tag.clone()) {
                portal.state = State::Open(Cursor::stored(None, tag));
            }
            return Ok(Some(tag));
        };
        find(&mut cx.portals, "portal", name)?.state = State::Open(Cursor::stored(Some(store), tag));
    }
    with_cursor(cx, name, |cx, cursor, statement| {
        let mut output = Output::portal(client, &binary, None);
        let rows = cursor.forward(cx, statement, limit.unwrap_or(u64::MAX), Some(&mut output))?;
        Ok((Some(rows) != limit).then(|| Some(cursor.tag(rows))))
    })
}
