//! Statements that write rows.

use super::{
    Accessor, Expr, FromItem, IndexElement, NamedOption, Pos, QualifiedName, Query, SelectItem, Statement, With,
};

/// The table that a statement writes.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub name: QualifiedName,
    pub alias: Option<String>,
}

/// A column that is written, whole or in part (`a[1]`).
#[derive(Clone, Debug, PartialEq)]
pub struct TargetColumn {
    pub name: String,
    pub path: Vec<Accessor>,
    pub pos: Pos,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub with: Option<With>,
    pub target: Target,
    pub columns: Vec<TargetColumn>,
    pub overriding: Option<Overriding>,
    /// `None` is `DEFAULT VALUES`.
    pub source: Option<Query>,
    pub on_conflict: Option<OnConflict>,
    pub returning: Option<Returning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overriding {
    SystemValue,
    UserValue,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OnConflict {
    pub arbiter: Option<Arbiter>,
    pub action: ConflictAction,
    pub pos: Pos,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Arbiter {
    Index { elements: Vec<IndexElement>, predicate: Option<Expr>, pos: Pos },
    Constraint(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConflictAction {
    Nothing,
    Update { assignments: Vec<Assignment>, filter: Option<Expr> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Assignment {
    /// `a = value`
    Single(TargetColumn, Expr),
    /// `(a, b) = row` or `(a, b) = (SELECT ...)`
    Multiple(Vec<TargetColumn>, Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Returning {
    /// The names given by `WITH (OLD AS ..., NEW AS ...)`.
    pub old_alias: Option<(String, Pos)>,
    pub new_alias: Option<(String, Pos)>,
    pub items: Vec<SelectItem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub with: Option<With>,
    pub target: Target,
    pub assignments: Vec<Assignment>,
    pub from: Vec<FromItem>,
    pub filter: Option<Expr>,
    pub returning: Option<Returning>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Delete {
    pub with: Option<With>,
    pub target: Target,
    pub using: Vec<FromItem>,
    pub filter: Option<Expr>,
    pub returning: Option<Returning>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Merge {
    pub with: Option<With>,
    pub target: Target,
    pub source: FromItem,
    pub on: Expr,
    pub clauses: Vec<MergeClause>,
    pub returning: Option<Returning>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MergeClause {
    pub case: MergeCase,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

/// Which sides of MERGE's join a row has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeCase {
    Matched,
    /// `NOT MATCHED [BY TARGET]`
    SourceOnly,
    /// `NOT MATCHED BY SOURCE`
    TargetOnly,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MergeAction {
    Nothing,
    /// Without values it is `DEFAULT VALUES`.
    Insert {
        columns: Vec<TargetColumn>,
        overriding: Option<Overriding>,
        values: Vec<Expr>,
    },
    Update(Vec<Assignment>),
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Copy {
    pub subject: CopySubject,
    /// `COPY ... FROM`, as opposed to `TO`.
    pub is_from: bool,
    /// A file on the server; `None` is `STDIN` or `STDOUT`.
    pub file: Option<String>,
    pub options: Vec<NamedOption>,
    pub filter: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CopySubject {
    Table {
        name: QualifiedName,
        columns: Vec<String>,
    },
    /// A query, or a statement with `RETURNING`.
    Query(Statement),
}
