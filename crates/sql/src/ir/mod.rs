//! The bound tree: a statement with every name resolved and every expression typed.
//!
//! The binder makes it and the planner consumes it. Its invariants:
//!
//! 1. Every value that flows through a statement (a column of a FROM item, an aggregate's result, the operand of a
//!    `CASE`) has a [`ColumnId`] that is unique in the whole statement, subqueries and views included. There are no
//!    nesting levels: a subquery is correlated, and a FROM item is lateral, when it uses an id made outside it.
//! 2. All casts are explicit. Arguments have the types that their function takes, the branches of a `CASE`, a set
//!    operation or `VALUES` have one type, and a value to be stored has its column's type and modifier.
//! 3. An expression may be cloned within one statement (`GROUP BY 1`, `BETWEEN`), the ids that it defines included.

mod expr;
mod modify;
mod query;
mod system;
mod walk;

pub use expr::*;
pub use modify::*;
pub use query::*;
pub use system::*;

use surety_types::Type;

/// Names one value of a statement. At run time it is the index of the register that holds the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId(pub u32);

impl ColumnId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What is known of one [`ColumnId`].
#[derive(Clone, Debug)]
pub struct ColumnInfo {
    /// For EXPLAIN only.
    pub name: String,
    pub ty: Type,
}

/// Hands out the [`ColumnId`]s of one statement.
#[derive(Clone, Debug, Default)]
pub struct Columns(Vec<ColumnInfo>);

impl Columns {
    pub fn add(&mut self, name: impl Into<String>, ty: Type) -> ColumnId {
        self.0.push(ColumnInfo { name: name.into(), ty });
        ColumnId(self.0.len() as u32 - 1)
    }

    pub fn rename(&mut self, id: ColumnId, name: &str) {
        name.clone_into(&mut self.0[id.index()].name);
    }

    pub fn get(&self, id: ColumnId) -> &ColumnInfo {
        &self.0[id.index()]
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

/// A SELECT, VALUES, INSERT, UPDATE or DELETE, ready to be planned.
#[derive(Clone, Debug)]
pub struct Statement {
    pub body: Body,
    pub columns: Columns,
}

/// What a statement or a common table expression does.
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Query(Box<Query>),
    Modify(Box<Modify>),
}

/// An expression over one row of a table: a default, check, generated column, index expression or index predicate.
///
/// Column `i` of the table's definition (dropped columns count) is `ColumnId(i)`. Higher ids are the expression's own.
#[derive(Clone, Debug)]
pub struct TableExpr {
    pub expr: Expr,
    pub columns: Columns,
}
