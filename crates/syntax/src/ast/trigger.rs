//! Triggers.

use super::{Expr, QualifiedName};

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTrigger {
    pub name: String,
    pub table: QualifiedName,
    pub or_replace: bool,
    pub when: TriggerTime,
    pub for_each_row: bool,
    pub operations: Vec<TriggerOperation>,
    /// The list of `UPDATE OF`.
    pub columns: Vec<String>,
    pub condition: Option<Expr>,
    pub function: QualifiedName,
    pub args: Vec<String>,
    /// `REFERENCING`, as written.
    pub transitions: Vec<Transition>,
    pub is_constraint: bool,
    /// `FROM` in a constraint trigger.
    pub referenced: Option<QualifiedName>,
    pub deferrable: bool,
    pub initially_deferred: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Transition {
    pub is_new: bool,
    pub name: String,
}

/// The discriminants are PostgreSQL's bits in `pg_trigger.tgtype`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TriggerTime {
    After = 0,
    Before = 2,
    InsteadOf = 64,
}

impl TriggerTime {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::After => "AFTER",
            Self::Before => "BEFORE",
            Self::InsteadOf => "INSTEAD OF",
        }
    }
}

/// The discriminants are PostgreSQL's bits in `pg_trigger.tgtype`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TriggerOperation {
    Insert = 4,
    Delete = 8,
    Update = 16,
    Truncate = 32,
}

impl TriggerOperation {
    pub const ALL: [Self; 4] = [Self::Insert, Self::Delete, Self::Update, Self::Truncate];

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Insert => "INSERT",
            Self::Delete => "DELETE",
            Self::Update => "UPDATE",
            Self::Truncate => "TRUNCATE",
        }
    }
}

/// Under which `session_replication_role` a trigger fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Firing {
    Origin,
    Replica,
    Always,
    Never,
}

/// What `ENABLE TRIGGER` and `DISABLE TRIGGER` name.
#[derive(Clone, Debug, PartialEq)]
pub enum Triggers {
    Named(String),
    User,
    /// Those of the user, and the table's foreign keys.
    All,
}
