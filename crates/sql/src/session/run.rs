//! Hands each kind of statement to whatever carries it out.

use std::sync::Arc;

use surety_syntax::ast::{Ddl, Discard, NamedOption, QualifiedName, Statement, TableLockMode};
use surety_types::{Error, Result, Value, bail};

use super::compiled::{Arguments, Compiled, planned_command};
use super::{Column, Context, EngineResult, Output, Tag, cursor, portal, prepared, set, transaction};
use crate::catalog::{self, LockMode, Privileges, Relation};
use crate::exec::{self, ExplainOptions};
use crate::{access, bind, copy, ddl, store};

/// Runs a statement whose plan, if it has one, is not kept.
pub(super) fn statement(
    cx: &mut Context,
    statement: &Statement,
    text: &str,
    arguments: Arguments,
    output: &mut Output,
) -> Result<Tag> {
    transaction::check_usable(cx, statement)?;
    catalog::refresh(cx)?;
    access::check_unrestricted(cx, statement)?;
    match statement {
        Statement::Query(_)
        | Statement::Insert(_)
        | Statement::Update(_)
        | Statement::Delete(_)
        | Statement::Merge(_)
        | Statement::Call(_) => Compiled::new(cx, statement, arguments)?.run(cx, arguments.values, output),
        Statement::Do { language, body } => {
            crate::routine::run_block(cx, language, body, super::inner::may_commit(cx))?;
            Ok(Tag::plain("DO"))
        }
        Statement::Transaction(command) => transaction::run(cx, command),
        Statement::Ddl(definition) => define(cx, definition, arguments),
        Statement::Copy(command) => Ok(Tag::counted("COPY", copy::run(cx, command, output.client)?)),
        Statement::Set(command) => set::set(cx, command),
        Statement::AlterSystem(change) => super::reload::alter_system(cx, change),
        Statement::Show(name) => set::show(cx, name, output),
        Statement::SetConstraints { names, deferred } => {
            set::warn_outside_block(cx, "SET CONSTRAINTS");
            exec::set_constraints(cx, names, *deferred).map(|()| Tag::plain("SET CONSTRAINTS"))
        }
        Statement::DeclareCursor(declaration) => cursor::declare(cx, declaration, text, arguments),
        Statement::Fetch { cursor, direction, is_move } => cursor::fetch(cx, cursor, *direction, *is_move, output),
        Statement::Close(name) => cursor::close(cx, name.as_deref()),
        Statement::Prepare { name, parameter_types, statement } => {
            prepared::prepare(cx, name, parameter_types, statement, text)
        }
        Statement::Execute { name, arguments } => {
            let (prepared, values) = prepared::evaluate(cx, name, arguments)?;
            if prepared.tree.as_ref().and_then(planned_command).is_none() {
                return Err(Error::unsupported("EXECUTE of a statement that is not a query or a write"));
            }
            Ok(prepared.run(cx, &values, output)?.unwrap_or(Tag::plain("EXECUTE")))
        }
        Statement::Deallocate(name) => cx.statements.deallocate(name.as_deref()),
        Statement::Lock { tables, mode, nowait } => lock_tables(cx, tables, *mode, *nowait),
        Statement::Vacuum(command) => {
            cx.server.require_primary(if command.is_vacuum { "VACUUM" } else { "ANALYZE" })?;
            if command.is_vacuum {
                cx.require_no_block("VACUUM")?;
            }
            store::vacuum(cx, command).map(|()| Tag::plain(if command.is_vacuum { "VACUUM" } else { "ANALYZE" }))
        }
        Statement::Checkpoint => {
            access::check_may_checkpoint(cx)?;
            cx.server.engine.checkpoint().sql().map(|_| Tag::plain("CHECKPOINT"))
        }
        Statement::Explain { statement, options } => explain(cx, statement, options, arguments, output),
        Statement::Discard(what) => discard(cx, *what),
        Statement::Listen(channel) => {
            cx.server.require_primary("LISTEN")?;
            cx.notifications.listen(channel);
            Ok(Tag::plain("LISTEN"))
        }
        Statement::Unlisten(channel) => {
            cx.notifications.unlisten(channel.as_deref());
            Ok(Tag::plain("UNLISTEN"))
        }
        Statement::Notify { channel, payload } => {
            cx.server.require_primary("NOTIFY")?;
            cx.notify(channel, payload.as_deref().unwrap_or_default()).map(|()| Tag::plain("NOTIFY"))
        }
        Statement::Refused(error) => Err((**error).clone()),
    }
}

/// The query or write that gives a statement its parameters.
pub(super) fn query_within(statement: &Statement) -> Option<&Statement> {
    match statement {
        Statement::DeclareCursor(cursor) => query_within(&cursor.query),
        Statement::Explain { statement, .. } => query_within(statement),
        Statement::Ddl(definition) => match &**definition {
            Ddl::CreateTableAs(create) => query_within(&create.query),
            _ => None,
        },
        _ => planned_command(statement).map(|_| statement),
    }
}

/// The columns of a statement that has no plan, if it returns rows.
pub(super) fn utility_columns(cx: &Context, statement: &Statement) -> Result<Option<Arc<[Column]>>> {
    Ok(match statement {
        Statement::Show(name) => Some(set::show_columns(cx, name)?.into()),
        Statement::Explain { options, .. } => Some(explain_columns(&ExplainOptions::new(options)?).into()),
        Statement::Fetch { cursor, is_move: false, .. } => {
            cx.portals.get(cursor).and_then(|portal| portal.statement.columns.clone())
        }
        Statement::Execute { name, .. } => cx.statements.get(name).ok().and_then(|prepared| prepared.columns.clone()),
        _ => None,
    })
}

fn define(cx: &mut Context, definition: &Ddl, arguments: Arguments) -> Result<Tag> {
    if let Some(command) = ddl::transaction_rule(definition) {
        cx.require_no_block(command)?;
    }
    cx.transaction.has_read = true;
    Ok(Tag { command: ddl::run(cx, definition, arguments)?.into(), rows: None })
}

fn lock_tables(cx: &mut Context, names: &[QualifiedName], mode: TableLockMode, nowait: bool) -> Result<Tag> {
    cx.require_block("LOCK TABLE")?;
    let mode = match mode {
        TableLockMode::AccessShare => LockMode::AccessShare,
        TableLockMode::RowShare => LockMode::RowShare,
        TableLockMode::RowExclusive => LockMode::RowExclusive,
        TableLockMode::ShareUpdateExclusive => LockMode::ShareUpdateExclusive,
        TableLockMode::Share => LockMode::Share,
        TableLockMode::ShareRowExclusive => LockMode::ShareRowExclusive,
        TableLockMode::Exclusive => LockMode::Exclusive,
        TableLockMode::AccessExclusive => LockMode::AccessExclusive,
    };
    if !matches!(mode, LockMode::AccessShare | LockMode::RowShare | LockMode::RowExclusive) {
        cx.server.require_primary("LOCK TABLE")?;
    }
    for name in names {
        bind::check_database(cx, name)?;
        let schema = name.schema.as_deref();
        if let Some(oid) = catalog::resolve(cx, catalog::NameClass::Relation, schema, &name.name) {
            check_may_lock(cx, cx.role(), oid, mode)?;
            if nowait {
                try_lock(cx, oid, mode)?;
            }
        }
        let relation = catalog::relation(cx, schema, &name.name, mode)?;
        if !matches!(relation, Relation::Table(_) | Relation::View(_)) {
            bail!(WRONG_OBJECT_TYPE, "cannot lock relation \"{}\"", name.name);
        }
        check_may_lock(cx, cx.role(), relation.oid(), mode)?;
        lock_beneath(cx, relation, mode, nowait)?;
    }
    Ok(Tag::plain("LOCK TABLE"))
}

fn check_may_lock(cx: &Context, role: surety_types::Oid, relation: surety_types::Oid, mode: LockMode) -> Result<()> {
    let mut any = Privileges::UPDATE | Privileges::DELETE | Privileges::TRUNCATE | Privileges::MAINTAIN;
    match mode {
        LockMode::AccessShare => any |= Privileges::SELECT | Privileges::INSERT,
        LockMode::RowShare | LockMode::RowExclusive => any |= Privileges::INSERT,
        _ => {}
    }
    match cx.catalog.row(relation) {
        Some(found) if !access::has_on(cx, role, relation, any) => Err(access::denied(cx, &found)),
        _ => Ok(()),
    }
}

fn try_lock(cx: &mut Context, oid: surety_types::Oid, mode: LockMode) -> Result<()> {
    if !catalog::try_lock(cx, oid, mode)? {
        bail!(LOCK_NOT_AVAILABLE, "could not obtain lock on relation \"{}\"", cx.catalog.name(oid));
    }
    Ok(())
}

/// Locks the tables and views that a view reads, at any depth.
fn lock_beneath(cx: &mut Context, relation: Relation, mode: LockMode, nowait: bool) -> Result<()> {
    let mut seen = std::collections::BTreeSet::new();
    let mut pending = vec![relation];
    while let Some(relation) = pending.pop() {
        let Relation::View(view) = relation else { continue };
        let role = access::checker_within(&view).unwrap_or(cx.role());
        for oid in catalog::Object::View(view).references() {
            if matches!(cx.catalog.relation(oid), Some(Relation::Table(_) | Relation::View(_)))
                && seen.insert((role, oid))
            {
                check_may_lock(cx, role, oid, mode)?;
                if nowait {
                    try_lock(cx, oid, mode)?;
                }
                pending.extend(catalog::open(cx, oid, mode)?);
            }
        }
    }
    Ok(())
}

fn explain_columns(options: &ExplainOptions) -> [Column; 1] {
    [Column { ty: options.result_type(), ..Column::text("QUERY PLAN") }]
}

fn explain(
    cx: &mut Context,
    subject: &Statement,
    options: &[NamedOption],
    arguments: Arguments,
    output: &mut Output,
) -> Result<Tag> {
    let options = ExplainOptions::new(options)?;
    let executed;
    let (tree, arguments) = match subject {
        Statement::Execute { name, arguments } => {
            executed = prepared::evaluate(cx, name, arguments)?;
            (executed.0.tree.as_ref(), Arguments::new(&executed.0.parameters, &executed.1))
        }
        Statement::DeclareCursor(cursor) => (Some(&cursor.query), arguments),
        Statement::Refused(error) => return Err((**error).clone()),
        other => (Some(other), arguments),
    };
    let tree = tree.filter(|tree| planned_command(tree).is_some());
    let compiled =
        Compiled::new(cx, tree.ok_or_else(|| Error::unsupported("EXPLAIN of this kind of statement"))?, arguments)?;
    if options.analyze {
        compiled.check_writable(cx)?;
    }
    cx.take_snapshot()?;
    let lines = exec::explain(cx, compiled.plan.clone(), arguments.values, &options)?;
    exec::end_statement(cx)?;
    let columns = explain_columns(&options);
    output.begin(cx, &columns);
    lines.iter().try_for_each(|line| output.row(cx, &columns, &[Value::text(line)]))?;
    Ok(Tag::plain("EXPLAIN"))
}

fn discard(cx: &mut Context, what: Discard) -> Result<Tag> {
    if what == Discard::All {
        cx.require_no_block("DISCARD ALL")?;
        portal::close_where(cx, |_| true);
        cx.settings.reset_all();
        cx.identity.reset();
        cx.statements.named.clear();
        cx.release_advisory_locks();
        cx.notifications.unlisten(None);
    }
    if matches!(what, Discard::All | Discard::Temporary) {
        ddl::discard_temp(cx)?;
    }
    if matches!(what, Discard::All | Discard::Sequences) {
        store::sequence::discard(cx);
    }
    // A pool discards between any two clients, and their plans are worth keeping: only PLANS itself drops them.
    cx.pools.discards += u64::from(what == Discard::Plans);
    Ok(Tag::plain(match what {
        Discard::All => "DISCARD ALL",
        Discard::Plans => "DISCARD PLANS",
        Discard::Sequences => "DISCARD SEQUENCES",
        Discard::Temporary => "DISCARD TEMP",
    }))
}
