//! INSERT, UPDATE and DELETE.

use super::{ColumnId, Cte, Expr, FromItem, Query, TableSource};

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
    /// Evaluated for each row that is written, as `returning` is. They are true or raise an error.
    pub checks: Vec<Expr>,
    pub returning: Vec<Expr>,
    /// Ids for `old.*` in RETURNING, laid out like `columns`; NULLs for an inserted row. Empty if not needed.
    pub old_columns: Vec<ColumnId>,
    /// Ids for `new.*` in RETURNING; NULLs for a deleted row. Empty if not needed.
    pub new_columns: Vec<ColumnId>,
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
    /// The unique indexes whose conflicts are handled, as positions in the table's list of indexes.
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
