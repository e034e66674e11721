//! Requests from a program in the same process. Values pass as they are, and no portal is made.

use surety_engine::{Durability, Lsn};
use surety_syntax::ast::Transaction as Command;
use surety_types::{Oid, Result, Type, Value, bail, codec};

use super::transaction::{self, Block};
use super::{Client, Connection, Context, Output, prepared};

/// A step of a transaction that needs no SQL text.
#[derive(Clone, Copy, Debug)]
pub enum Control<'a> {
    Begin,
    /// Whatever `synchronous_commit` says.
    Commit(Durability),
    Prepare(&'a str),
    CommitPrepared(&'a str),
    RollbackPrepared(&'a str),
}

impl Connection {
    /// Runs one statement, and commits it unless it is in a transaction block. A parameter whose type is 0 is NULL or
    /// text, which is read as the type that its place asks for.
    pub fn run_with_values(
        &mut self,
        text: &str,
        types: &[Oid],
        values: &mut [Value],
        client: &mut dyn Client,
    ) -> Result<()> {
        let outcome = self.start_message().and_then(|cx| run(cx, text, types, values, client));
        self.settle(outcome, text)
    }

    /// Where SQL would warn, or roll back in place of a commit, this fails.
    pub fn control(&mut self, control: Control) -> Result<()> {
        let outcome = self.start_message().and_then(|cx| {
            let command = command(cx, control)?;
            let outcome = transaction::run(cx, &command);
            cx.transaction.durability = None;
            cx.end_statement();
            outcome.and_then(|_| transaction::end_implicit(cx))
        });
        self.settle(outcome, "")
    }

    /// Unlike ROLLBACK, it cannot be cancelled.
    pub fn roll_back(&mut self) {
        transaction::roll_back(self.context_mut());
    }

    /// The end of the log record of this connection's last commit that wrote.
    pub fn last_commit_lsn(&self) -> Option<Lsn> {
        self.context().engine.last_commit_lsn()
    }
}

fn run(cx: &mut Context, text: &str, types: &[Oid], values: &mut [Value], client: &mut dyn Client) -> Result<()> {
    cx.report_statement(text);
    prepared::parse(cx, "", text, types)?;
    let statement = cx.statements.get("")?.clone();
    let (given, required) = (values.len(), statement.parameters_used);
    if given != required {
        bail!(SYNTAX_ERROR, "wrong number of parameters: the statement takes {required}, and was given {given}");
    }
    for (number, ((value, &given), &ty)) in (1..).zip(values.iter_mut().zip(types).zip(&statement.parameters)) {
        if given == Oid(0) && !value.is_null() && !ty.is(Type::TEXT) {
            let parsed = codec::parse_text(value.str(), ty, cx);
            *value = parsed.map_err(|error| error.with_context(format!("parameter ${number}")))?;
        }
    }
    let tag = statement.run(cx, values, &mut Output::simple(client))?;
    cx.end_statement();
    transaction::end_implicit(cx)?;
    cx.log_if_slow(text);
    client.complete(tag.as_ref());
    Ok(())
}

fn command(cx: &mut Context, control: Control) -> Result<Command> {
    if let Control::Prepare(gid) | Control::CommitPrepared(gid) | Control::RollbackPrepared(gid) = control {
        codec::check_utf8(gid.as_bytes())?;
    }
    match (control, cx.transaction.block) {
        (Control::Begin, Block::Explicit) => {
            bail!(ACTIVE_SQL_TRANSACTION, "there is already a transaction in progress")
        }
        (Control::Commit(_) | Control::Prepare(_), Block::Single) => {
            bail!(NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress")
        }
        (Control::Commit(_) | Control::Prepare(_), Block::Failed) => {
            transaction::roll_back(cx);
            bail!(IN_FAILED_SQL_TRANSACTION, "the transaction was rolled back, because a statement in it had failed");
        }
        _ => {}
    }
    let (name, command) = match control {
        Control::Begin => ("BEGIN", Command::Begin { modes: Vec::new(), spelled_start: false }),
        Control::Commit(durability) => {
            cx.transaction.durability = Some(durability);
            ("COMMIT", Command::Commit { chain: false })
        }
        Control::Prepare(gid) => ("PREPARE TRANSACTION", Command::Prepare(gid.into())),
        Control::CommitPrepared(gid) => ("COMMIT PREPARED", Command::CommitPrepared(gid.into())),
        Control::RollbackPrepared(gid) => ("ROLLBACK PREPARED", Command::RollbackPrepared(gid.into())),
    };
    cx.report_statement(name);
    Ok(command)
}
