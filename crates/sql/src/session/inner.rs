//! Statements that run inside another, as those of a function do.

use std::sync::Arc;

use surety_syntax::ast::Statement;
use surety_types::{Error, Result, Value, bail};

use super::transaction::{self, Block};
use super::{Arguments, Binary, Client, Column, Context, Output, Row, Severity, Tag, portal, run};
use crate::exec::{self, RowStore};

/// Runs a function's body under these settings, and leaves the calling statement's snapshot as it was.
pub(crate) fn within_statement<T>(
    cx: &mut Context,
    settings: &[(String, String)],
    work: impl FnOnce(&mut Context) -> Result<T>,
) -> Result<T> {
    let (snapshot, block) = (cx.snapshot.clone(), cx.transaction.block);
    let earlier: Vec<Option<String>> = settings.iter().map(|(name, _)| cx.show_setting(name).ok()).collect();
    cx.transaction.mark_implicit_block();
    let outcome = exec::nested(cx, |cx| {
        if cx.snapshot.is_none() {
            cx.take_snapshot()?;
        }
        settings.iter().try_for_each(|(name, value)| cx.change_setting(name, Some(value), true))?;
        work(cx)
    });
    (cx.snapshot, cx.transaction.block) = (snapshot, block);
    // After an error, the rollback that follows restores them.
    let result = outcome?;
    for ((name, _), value) in settings.iter().zip(earlier) {
        cx.change_setting(name, value.as_deref(), true)?;
    }
    Ok(result)
}

/// Whether a CALL or DO that is the client's own statement may end the transaction.
pub(super) fn may_commit(cx: &Context) -> bool {
    cx.transaction.block == Block::Single
}

/// COMMIT or ROLLBACK in a body that nothing but CALL and DO have led to, so that no plan is running around it.
pub(crate) fn end_and_begin(cx: &mut Context, commits: bool, chain: bool) -> Result<()> {
    if cx.transaction.has_savepoints() {
        let verb = if commits { "commit" } else { "roll back" };
        bail!(INVALID_TRANSACTION_TERMINATION, "cannot {verb} while a subtransaction is active");
    }
    let (modes, mut outliving) = (cx.transaction.modes, portal::take_outliving(cx)?);
    let mut outcome = Ok(());
    match commits {
        true => outcome = transaction::commit(cx),
        false => transaction::roll_back(cx),
    }
    transaction::ensure_started(cx);
    cx.portals.append(&mut outliving);
    (cx.transaction.block, cx.transaction.started_at) = (Block::Implicit, super::now());
    if chain {
        cx.transaction.modes = modes;
    }
    outcome
}

type Columns = Option<Arc<[Column]>>;

/// Stands in for the client, which is busy with the outer statement.
#[derive(Default)]
struct Absent {
    columns: Columns,
    rows: Vec<Vec<Value>>,
    notices: Vec<(Severity, Error)>,
}

fn no_copy() -> Error {
    Error::unsupported("COPY to or from the client in a function")
}

impl Client for Absent {
    fn columns(&mut self, columns: &[Column], _: &Binary) {
        self.columns = Some(columns.into());
    }

    fn row(&mut self, row: Row) -> Result<()> {
        self.rows.push(row.values.to_vec());
        Ok(())
    }

    fn complete(&mut self, _: Option<&Tag>) {}

    fn notice(&mut self, severity: Severity, notice: &Error) {
        self.notices.push((severity, notice.clone()));
    }

    fn start_copy_in(&mut self, _: bool, _: usize) -> Result<()> {
        Err(no_copy())
    }

    fn copy_in(&mut self, _: &mut Vec<u8>) -> Result<bool> {
        Err(no_copy())
    }

    fn start_copy_out(&mut self, _: bool, _: usize) {}

    fn copy_out(&mut self, _: &[u8]) -> Result<()> {
        Err(no_copy())
    }

    fn end_copy_out(&mut self) {}
}

/// Runs a statement that has no plan. Returns its columns if it has any, with its rows in `rows`, and the count that
/// its command tag ends with.
pub(crate) fn run_utility(
    cx: &mut Context,
    statement: &Statement,
    arguments: Arguments,
    rows: &mut RowStore,
) -> Result<(Columns, Option<u64>)> {
    match statement {
        Statement::Transaction(_) => {
            return Err(Error::unsupported("this transaction command in a function or procedure"));
        }
        Statement::Copy(_) => return Err(no_copy()),
        _ => {}
    }
    let mut client = Absent::default();
    let outcome = run::statement(cx, statement, "", arguments, &mut Output::simple(&mut client));
    cx.notices.splice(..0, client.notices);
    let tag = outcome?;
    let count = tag.rows.or_else(|| tag.command.rsplit_once(' ')?.1.parse().ok());
    client.rows.iter().try_for_each(|row| rows.push(cx, row)).map(|()| (client.columns, count))
}
