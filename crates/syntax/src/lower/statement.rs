//! Statements as a whole, and those that steer a connection.

use rupg_sql::nodes::{self as raw, List, Node};
use surety_types::Result;

use super::expr::{exprs, type_name};
use super::query::{into_clause, query};
use super::{
    ddl, dml, each, malformed, node_as, optional_text, options, refuse_if, relation, relations, required, strings,
    table, text, unsupported,
};
use crate::ast::{
    DeclareCursor, Discard, FetchDirection, IsolationLevel, Set, SetValue, Statement, TableLockMode, Transaction,
    TransactionMode, Vacuum,
};

pub(crate) fn statement(node: &Node) -> Result<Statement> {
    match node {
        Node::SelectStmt(select) => match into_clause(select) {
            None => query(select, false).map(Statement::Query),
            Some(into) => {
                let query = Statement::Query(query(select, true)?);
                Ok(Statement::Ddl(Box::new(crate::ast::Ddl::CreateTableAs(table::create_table_as(
                    into, query, false,
                )?))))
            }
        },
        Node::InsertStmt(_) | Node::UpdateStmt(_) | Node::DeleteStmt(_) | Node::MergeStmt(_) => {
            dml::row_statement(node)
        }
        Node::TransactionStmt(control) => transaction(control).map(Statement::Transaction),
        other => utility(other),
    }
}

fn utility(node: &Node) -> Result<Statement> {
    Ok(match node {
        Node::CallStmt(call) => super::routine::call_procedure(call)?,
        Node::DoStmt(block) => super::routine::anonymous_block(block)?,
        Node::CopyStmt(copy) => dml::copy(copy)?,
        Node::VariableSetStmt(change) => Statement::Set(set(change)?),
        Node::AlterSystemStmt(alter) => Statement::AlterSystem(set(required(&alter.setstmt)?)?),
        Node::VariableShowStmt(show) => Statement::Show(text(&show.name)?),
        Node::ConstraintsSetStmt(set) => {
            Statement::SetConstraints { names: relations(&set.constraints)?, deferred: set.deferred }
        }
        Node::DeclareCursorStmt(declare) => declare_cursor(declare)?,
        Node::FetchStmt(fetch) => {
            let direction = match fetch.direction {
                raw::FetchDirection::FETCH_FORWARD => FetchDirection::Forward,
                raw::FetchDirection::FETCH_BACKWARD => FetchDirection::Backward,
                raw::FetchDirection::FETCH_ABSOLUTE => FetchDirection::Absolute,
                _ => FetchDirection::Relative,
            };
            let cursor = text(&fetch.portalname)?;
            Statement::Fetch { cursor, direction: direction(fetch.howMany), is_move: fetch.ismove }
        }
        Node::ClosePortalStmt(close) => Statement::Close(optional_text(&close.portalname)),
        Node::PrepareStmt(prepare) => Statement::Prepare {
            name: text(&prepare.name)?,
            parameter_types: each(&prepare.argtypes, |node| type_name(node_as(node)?))?,
            statement: Box::new(dml::row_statement(required(&prepare.query)?)?),
        },
        Node::ExecuteStmt(execute) => {
            Statement::Execute { name: text(&execute.name)?, arguments: exprs(&execute.params)? }
        }
        Node::DeallocateStmt(deallocate) => Statement::Deallocate(optional_text(&deallocate.name)),
        Node::LockStmt(lock) => {
            Statement::Lock { tables: relations(&lock.relations)?, mode: lock_mode(lock.mode), nowait: lock.nowait }
        }
        Node::VacuumStmt(vacuum) => Statement::Vacuum(Vacuum {
            is_vacuum: vacuum.is_vacuumcmd,
            options: options(&vacuum.options)?,
            tables: each(&vacuum.rels, |node| {
                let table: &raw::VacuumRelation = node_as(node)?;
                Ok((relation(&table.relation)?, strings(&table.va_cols)?))
            })?,
        }),
        Node::CheckPointStmt(checkpoint) => {
            refuse_if(!checkpoint.options.is_empty(), "CHECKPOINT with options", -1)?;
            Statement::Checkpoint
        }
        Node::ExplainStmt(explain) => Statement::Explain {
            statement: Box::new(statement(required(&explain.query)?)?),
            options: options(&explain.options)?,
        },
        Node::DiscardStmt(discard) => Statement::Discard(match discard.target {
            raw::DiscardMode::DISCARD_ALL => Discard::All,
            raw::DiscardMode::DISCARD_PLANS => Discard::Plans,
            raw::DiscardMode::DISCARD_SEQUENCES => Discard::Sequences,
            _ => Discard::Temporary,
        }),
        Node::ListenStmt(listen) => Statement::Listen(text(&listen.conditionname)?),
        Node::UnlistenStmt(unlisten) => Statement::Unlisten(optional_text(&unlisten.conditionname)),
        Node::NotifyStmt(notify) => {
            Statement::Notify { channel: text(&notify.conditionname)?, payload: optional_text(&notify.payload) }
        }
        other => Statement::Ddl(Box::new(ddl::ddl(other)?)),
    })
}

fn lock_mode(mode: i32) -> TableLockMode {
    match mode {
        raw::AccessShareLock => TableLockMode::AccessShare,
        raw::RowShareLock => TableLockMode::RowShare,
        raw::RowExclusiveLock => TableLockMode::RowExclusive,
        raw::ShareUpdateExclusiveLock => TableLockMode::ShareUpdateExclusive,
        raw::ShareLock => TableLockMode::Share,
        raw::ShareRowExclusiveLock => TableLockMode::ShareRowExclusive,
        raw::ExclusiveLock => TableLockMode::Exclusive,
        _ => TableLockMode::AccessExclusive,
    }
}

fn declare_cursor(declare: &raw::DeclareCursorStmt) -> Result<Statement> {
    let has = |flag: i32| declare.options & flag != 0;
    for (flags, words) in [
        ([raw::CURSOR_OPT_SCROLL, raw::CURSOR_OPT_NO_SCROLL], "SCROLL and NO SCROLL"),
        ([raw::CURSOR_OPT_ASENSITIVE, raw::CURSOR_OPT_INSENSITIVE], "ASENSITIVE and INSENSITIVE"),
    ] {
        if flags.into_iter().all(has) {
            let state = surety_types::SqlState::INVALID_CURSOR_DEFINITION;
            return Err(super::error_at(state, format!("cannot specify both {words}"), -1));
        }
    }
    Ok(Statement::DeclareCursor(Box::new(DeclareCursor {
        name: text(&declare.portalname)?,
        binary: has(raw::CURSOR_OPT_BINARY),
        scroll: has(raw::CURSOR_OPT_SCROLL | raw::CURSOR_OPT_NO_SCROLL).then(|| has(raw::CURSOR_OPT_SCROLL)),
        insensitive: has(raw::CURSOR_OPT_INSENSITIVE),
        hold: has(raw::CURSOR_OPT_HOLD),
        query: dml::row_statement(required(&declare.query)?)?,
    })))
}

fn transaction(control: &raw::TransactionStmt) -> Result<Transaction> {
    use raw::TransactionStmtKind as Kind;
    Ok(match control.kind {
        Kind::TRANS_STMT_BEGIN | Kind::TRANS_STMT_START => Transaction::Begin {
            modes: transaction_modes(&control.options)?,
            spelled_start: control.kind == Kind::TRANS_STMT_START,
        },
        Kind::TRANS_STMT_COMMIT => Transaction::Commit { chain: control.chain },
        Kind::TRANS_STMT_ROLLBACK => Transaction::Rollback { chain: control.chain },
        Kind::TRANS_STMT_SAVEPOINT => Transaction::Savepoint(text(&control.savepoint_name)?),
        Kind::TRANS_STMT_RELEASE => Transaction::Release(text(&control.savepoint_name)?),
        Kind::TRANS_STMT_ROLLBACK_TO => Transaction::RollbackTo(text(&control.savepoint_name)?),
        Kind::TRANS_STMT_PREPARE => Transaction::Prepare(text(&control.gid)?),
        Kind::TRANS_STMT_COMMIT_PREPARED => Transaction::CommitPrepared(text(&control.gid)?),
        Kind::TRANS_STMT_ROLLBACK_PREPARED => Transaction::RollbackPrepared(text(&control.gid)?),
        _ => return Err(malformed()),
    })
}

fn transaction_modes(modes: &List) -> Result<Vec<TransactionMode>> {
    each(modes, |node| {
        let mode: &raw::DefElem = node_as(node)?;
        let value: &raw::A_Const = node_as(required(&mode.arg)?)?;
        Ok(match (&**required(&mode.defname)?, required(&value.val)?) {
            ("transaction_read_only", Node::Integer(flag)) => TransactionMode::ReadOnly(*flag != 0),
            ("transaction_deferrable", Node::Integer(flag)) => TransactionMode::Deferrable(*flag != 0),
            (_, Node::String(level)) => TransactionMode::Isolation(match &**level {
                "read uncommitted" => IsolationLevel::ReadUncommitted,
                "read committed" => IsolationLevel::ReadCommitted,
                "repeatable read" => IsolationLevel::RepeatableRead,
                _ => IsolationLevel::Serializable,
            }),
            _ => return Err(malformed()),
        })
    })
}

pub(super) fn set(change: &raw::VariableSetStmt) -> Result<Set> {
    use raw::VariableSetKind as Kind;
    if change.kind == Kind::VAR_RESET_ALL {
        return Ok(Set::ResetAll);
    }
    let (name, local) = (text(&change.name)?, change.is_local);
    Ok(match change.kind {
        Kind::VAR_SET_VALUE => Set::Value { name, values: each(&change.args, set_value)?, local },
        Kind::VAR_SET_DEFAULT => Set::Default { name, local },
        Kind::VAR_SET_CURRENT => Set::Current { name, local },
        Kind::VAR_RESET => Set::Reset(name),
        _ => match name.as_str() {
            "TRANSACTION" => Set::Transaction(transaction_modes(&change.args)?),
            "SESSION CHARACTERISTICS" => Set::SessionCharacteristics(transaction_modes(&change.args)?),
            _ => match each(&change.args, set_value)?.pop() {
                Some(SetValue::Text(id)) => Set::TransactionSnapshot(id),
                _ => return Err(malformed()),
            },
        },
    })
}

fn set_value(node: &Node) -> Result<SetValue> {
    if let Node::TypeCast(interval) = node {
        return match set_value(required(&interval.arg)?)? {
            SetValue::Text(text) => Ok(SetValue::Interval(text)),
            _ => Err(malformed()),
        };
    }
    let constant: &raw::A_Const = node_as(node)?;
    match &constant.val {
        Some(Node::Integer(value)) => Ok(SetValue::Number(value.to_string())),
        Some(Node::Float(digits)) => Ok(SetValue::Number(digits.to_string())),
        Some(Node::String(text)) => Ok(SetValue::Text(text.to_string())),
        _ => Err(unsupported("NULL as the value of a setting", constant.location)),
    }
}
