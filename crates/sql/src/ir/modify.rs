//! INSERT, UPDATE, DELETE and MERGE.

pub use surety_syntax::ast::MergeCase;

use super::{ColumnId, Cte, Expr, FromItem, Query, SystemColumn, TableSource};

#[derive(Clone, Debug, PartialEq)]
pub struct Modify {
    pub ctes: Vec<Cte>,
    pub target: TableSource,
    /// For EXPLAIN only.
    pub alias: String,
    /// One id for each column of the table's definition. They hold the row as it is in WHERE, SET and ON CONFLICT. In
    /// RETURNING they hold the row as written, or as it was for DELETE.
    pub columns: Vec<ColumnId>,
    pub action: Action,
    /// Present if the target is a view whose triggers do the write. The action is then always an INSERT, whose source
    /// has two outputs: the old row and the new, each a record or NULL.
    pub instead: Option<Instead>,
    /// Evaluated for each row that is written, as `returning` is. They are true or raise an error.
    pub checks: Vec<Expr>,
    pub returning: Vec<Expr>,
    /// For `old.*` in RETURNING; NULLs for an inserted row.
    pub old: RowVersion,
    /// For `new.*` in RETURNING; NULLs for a deleted row.
    pub new: RowVersion,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instead {
    pub operation: crate::catalog::TriggerOperation,
    /// By position: whether an UPDATE assigns the column.
    pub assigned: Vec<bool>,
}

/// Ids for one version of the written row. Empty if it is not needed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowVersion {
    /// Laid out like [`Modify::columns`].
    pub columns: Vec<ColumnId>,
    pub system: Vec<(SystemColumn, ColumnId)>,
}

impl RowVersion {
    pub fn ids(&self) -> impl Iterator<Item = ColumnId> {
        self.columns.iter().copied().chain(self.system.iter().map(|&(_, id)| id))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// The source has one output for each column of the table's definition, in order, with defaults and identity
    /// values filled in. Dropped and generated columns are NULL: the table's writer computes the latter.
    Insert {
        source: Box<Query>,
        on_conflict: Option<OnConflict>,
    },
    Update {
        from: Option<FromItem>,
        filter: Option<Expr>,
        set: Assignments,
    },
    Delete {
        using: Option<FromItem>,
        filter: Option<Expr>,
    },
    Merge(Box<Merge>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Merge {
    pub source: FromItem,
    pub on: Expr,
    /// What a row of the table must meet to be one of the view that is named.
    pub filter: Option<Expr>,
    pub clauses: Vec<MergeClause>,
    /// Receives `INSERT`, `UPDATE` or `DELETE` for each row that is written.
    pub done: ColumnId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MergeClause {
    pub case: MergeCase,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MergeAction {
    Nothing,
    /// Laid out like the outputs of an INSERT's source.
    Insert(Vec<Expr>),
    Update(Assignments),
    Delete,
}

impl MergeClause {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let (values, set) = match &self.action {
            MergeAction::Insert(values) => (&values[..], None),
            MergeAction::Update(set) => (&[][..], Some(set)),
            MergeAction::Nothing | MergeAction::Delete => (&[][..], None),
        };
        self.condition.iter().chain(values).chain(set.into_iter().flat_map(Assignments::exprs))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assignments {
    /// Evaluated first, into their ids. `SET (a, b) = (SELECT ...)` puts the row here and assigns its fields.
    pub shared: Vec<(ColumnId, Expr)>,
    /// A position in the table's definition, at most once, with its new value. Generated columns are left out.
    pub columns: Vec<(usize, Expr)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OnConflict {
    /// The unique indexes whose conflicts are handled, as positions among the table's maintained indexes.
    pub arbiters: Vec<usize>,
    /// `None` for DO NOTHING.
    pub update: Option<ConflictUpdate>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConflictUpdate {
    /// Ids for `excluded.*`, laid out like [`Modify::columns`].
    pub excluded: Vec<ColumnId>,
    pub set: Assignments,
    pub filter: Option<Expr>,
}
