//! Statements, and those of them that steer a connection.

use super::{
    Call, Copy, Ddl, Delete, Expr, ExprKind, FromItem, Insert, Merge, NamedOption, QualifiedName, Query, QueryBody,
    TypeName, Update,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Query(Box<Query>),
    Insert(Box<Insert>),
    Update(Box<Update>),
    Delete(Box<Delete>),
    Merge(Box<Merge>),
    /// `CALL`, as a query that selects all that the procedure returns.
    Call(Box<Query>),
    Do {
        language: String,
        body: String,
    },
    Copy(Box<Copy>),
    Ddl(Box<Ddl>),
    Transaction(Transaction),
    /// `SET` and `RESET`.
    Set(Set),
    AlterSystem(Set),
    /// `SHOW name`; `SHOW ALL` has the name `all`, and `SHOW TIME ZONE` has `timezone`.
    Show(String),
    /// `SET CONSTRAINTS`; no names means `ALL`.
    SetConstraints {
        names: Vec<QualifiedName>,
        deferred: bool,
    },
    DeclareCursor(Box<DeclareCursor>),
    /// `FETCH`, or `MOVE`.
    Fetch {
        cursor: String,
        direction: FetchDirection,
        is_move: bool,
    },
    /// `CLOSE name`, or `CLOSE ALL`.
    Close(Option<String>),
    Prepare {
        name: String,
        parameter_types: Vec<TypeName>,
        statement: Box<Statement>,
    },
    Execute {
        name: String,
        arguments: Vec<Expr>,
    },
    /// `DEALLOCATE name`, or `DEALLOCATE ALL`.
    Deallocate(Option<String>),
    Lock {
        tables: Vec<QualifiedName>,
        mode: TableLockMode,
        nowait: bool,
    },
    /// `VACUUM`, or `ANALYZE`.
    Vacuum(Vacuum),
    Checkpoint,
    Explain {
        statement: Box<Statement>,
        options: Vec<NamedOption>,
    },
    Discard(Discard),
    Listen(String),
    /// `UNLISTEN channel`, or `UNLISTEN *`.
    Unlisten(Option<String>),
    Notify {
        channel: String,
        payload: Option<String>,
    },
    /// Valid SQL that Surety does not carry out, with the error to give when its turn comes. The statements before it
    /// in the same text still run, and a failed transaction still answers 25P02.
    Refused(Box<surety_types::Error>),
}

impl Statement {
    pub fn procedure_call(&self) -> Option<&Call> {
        let Statement::Call(query) = self else { return None };
        let QueryBody::Select(select) = &query.body else { return None };
        let FromItem::Functions { calls, .. } = select.from.first()? else { return None };
        if let ExprKind::Procedure(call) = &calls.first()?.call.kind { Some(call) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transaction {
    /// `BEGIN`, or `START TRANSACTION`, which differs in its command tag.
    Begin {
        modes: Vec<TransactionMode>,
        spelled_start: bool,
    },
    Commit {
        chain: bool,
    },
    Rollback {
        chain: bool,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Prepare(String),
    CommitPrepared(String),
    RollbackPrepared(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionMode {
    Isolation(IsolationLevel),
    ReadOnly(bool),
    Deferrable(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IsolationLevel {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

/// Special spellings arrive under their setting's name: `SET TIME ZONE` is `timezone`, `SET NAMES` is
/// `client_encoding`, `SET SCHEMA` is `search_path`, `SET ROLE` is `role`.
#[derive(Clone, Debug, PartialEq)]
pub enum Set {
    Value {
        name: String,
        values: Vec<SetValue>,
        local: bool,
    },
    /// `SET name TO DEFAULT`
    Default {
        name: String,
        local: bool,
    },
    /// `SET name FROM CURRENT`
    Current {
        name: String,
        local: bool,
    },
    Reset(String),
    ResetAll,
    /// `SET TRANSACTION ...`
    Transaction(Vec<TransactionMode>),
    /// `SET SESSION CHARACTERISTICS AS TRANSACTION ...`
    SessionCharacteristics(Vec<TransactionMode>),
    /// `SET TRANSACTION SNAPSHOT 'id'`
    TransactionSnapshot(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SetValue {
    /// A string or a word. In a list of names, such as `search_path`, it is one name and may need quoting.
    Text(String),
    /// A number, as written.
    Number(String),
    /// The string of `SET TIME ZONE INTERVAL '...'`.
    Interval(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeclareCursor {
    pub name: String,
    pub binary: bool,
    /// `[NO] SCROLL`, if written.
    pub scroll: Option<bool>,
    pub insensitive: bool,
    pub hold: bool,
    /// Always a [`Statement::Query`].
    pub query: Statement,
}

/// A count of [`FetchDirection::ALL`] means all the rows. Counts may be negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetchDirection {
    Forward(i64),
    Backward(i64),
    Absolute(i64),
    Relative(i64),
}

impl FetchDirection {
    pub const ALL: i64 = i64::MAX;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableLockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vacuum {
    /// False for the `ANALYZE` statement.
    pub is_vacuum: bool,
    /// `full`, `analyze`, `verbose`, `freeze` and so on.
    pub options: Vec<NamedOption>,
    /// Each table with the columns to analyse; no tables means all of them.
    pub tables: Vec<(QualifiedName, Vec<String>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    All,
    Plans,
    Sequences,
    Temporary,
}
