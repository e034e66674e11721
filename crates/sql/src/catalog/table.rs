//! The definition of a table, with its columns, indexes, constraints and statistics.
//!
//! A column keeps its position for life: DROP COLUMN only marks it. Column `i` is field `i` of a stored row.

use std::sync::Arc;

use surety_engine::FileId;
pub use surety_syntax::ast::{OnCommit, ReferentialAction, Validity};
use surety_types::codec::SortOrder;
use surety_types::{Oid, Result, Type, Value, error};

use super::{StoredExpr, ViewDef};

/// The most columns that a table may have, dropped ones included.
pub const MAX_COLUMNS: usize = 1600;
/// The most columns that an index or a foreign key may have.
pub const MAX_INDEX_COLUMNS: usize = 32;

#[derive(Clone, Debug)]
pub struct TableDef {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub persistence: Persistence,
    pub columns: Vec<ColumnDef>,
    pub options: TableOptions,
    /// The engine's table. TRUNCATE and rewrites replace it.
    pub file: FileId,
    /// Present if it is a materialized view.
    pub materialized: Option<Materialized>,
    /// The foreign keys, from it or to it, that DISABLE TRIGGER ALL has turned off for writes to this table.
    pub unenforced: Vec<Oid>,
    /// The index that CLUSTER ON names. Like that of `replica_identity`, it may have been dropped since.
    pub clustered_on: Option<Oid>,
    pub replica_identity: ReplicaIdentity,
    /// The valid ones, in order of creation.
    pub indexes: Vec<Arc<IndexDef>>,
    /// Those that a concurrent command is building or dropping, or has left behind. No query may rely on one.
    pub invalid_indexes: Vec<Arc<IndexDef>>,
    /// In order of creation.
    pub constraints: Vec<Arc<ConstraintDef>>,
    /// The foreign keys that point at this table, its own included.
    pub referenced_by: Vec<Reference>,
    /// In order of name.
    pub triggers: Vec<Arc<super::TriggerDef>>,
    /// `None` until the first ANALYZE.
    pub statistics: Option<Arc<TableStatistics>>,
}

pub type ReplicaIdentity = surety_syntax::ast::ReplicaIdentity<Oid>;

#[derive(Clone, Debug)]
pub struct Materialized {
    pub query: StoredExpr,
    /// False after WITH NO DATA, which makes it an error to read the view.
    pub is_populated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    Permanent,
    /// Declared UNLOGGED, and logged like any other.
    Unlogged,
    Temporary(OnCommit),
}

/// The storage parameters of `WITH (...)`, as written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableOptions(pub Vec<(String, String)>);

#[derive(Clone, Debug)]
pub struct ColumnDef {
    pub name: String,
    /// Without a collation: see [`ColumnDef::value_type`].
    pub ty: Type,
    /// As written. Every collation that is accepted sorts by code point.
    pub collation: Option<String>,
    /// The table also has a valid [`ConstraintKind::NotNull`] for the column.
    pub not_null: bool,
    pub dropped: bool,
    /// Get the bound form from [`column_default`](super::column_default).
    pub default: ColumnDefault,
    /// The stored value for rows that were written before the column was added. `None` is NULL.
    pub missing: Option<Vec<u8>>,
    /// Overrides `default_statistics_target`.
    pub statistics_target: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum ColumnDefault {
    None,
    Expr(StoredExpr),
    Identity {
        always: bool,
        sequence: Oid,
    },
    /// Computed by the table's writer. A column declared VIRTUAL is kept in the row as well.
    Generated {
        expr: StoredExpr,
        stored: bool,
    },
}

#[derive(Clone, Debug)]
pub struct IndexDef {
    pub oid: Oid,
    pub table: Oid,
    pub schema: Oid,
    pub name: String,
    pub columns: Vec<IndexColumn>,
    /// The columns of INCLUDE. They are recorded, and not copied into the index.
    pub include: Vec<usize>,
    pub predicate: Option<StoredExpr>,
    pub unique: bool,
    pub primary: bool,
    /// NULLs collide with each other in this unique index.
    pub nulls_not_distinct: bool,
    /// Its constraint is DEFERRABLE, so it may hold duplicates for a while: it is no arbiter and proves nothing.
    pub deferrable: bool,
    pub options: TableOptions,
    /// The engine's tree. TRUNCATE, REINDEX and rewrites replace it.
    pub file: FileId,
    pub state: IndexState,
    /// The index that REINDEX CONCURRENTLY made this copy of.
    pub twin_of: Option<Oid>,
}

/// The steps of a concurrent build. A concurrent drop takes them backwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IndexState {
    /// Writers count its columns as indexed, and leave its file alone.
    Declared,
    /// Writers add their entries and are held to its uniqueness, but older rows may be missing.
    Maintained,
    Valid,
}

#[derive(Clone, Debug)]
pub struct IndexColumn {
    pub key: IndexKey,
    pub ty: Type,
    /// As written, like that of a column.
    pub collation: Option<String>,
    pub descending: bool,
    pub nulls_first: bool,
    /// As written. All the operator classes of a type order it alike.
    pub operator_class: Option<String>,
}

#[derive(Clone, Debug)]
pub enum IndexKey {
    Column(usize),
    Expr(StoredExpr),
}

#[derive(Clone, Debug)]
pub struct ConstraintDef {
    pub oid: Oid,
    pub table: Oid,
    pub name: String,
    pub kind: ConstraintKind,
    pub timing: Timing,
    pub validity: Validity,
}

#[derive(Clone, Debug)]
pub enum ConstraintKind {
    NotNull { column: usize },
    Check(StoredExpr),
    PrimaryKey { index: Oid },
    Unique { index: Oid },
    ForeignKey(ForeignKey),
}

/// When a constraint is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    NotDeferrable,
    InitiallyImmediate,
    InitiallyDeferred,
}

#[derive(Clone, Debug)]
pub struct ForeignKey {
    pub columns: Vec<usize>,
    pub parent: Oid,
    /// Paired with `columns`.
    pub parent_columns: Vec<usize>,
    /// The unique index over `parent_columns`, in any order.
    pub parent_index: Oid,
    pub match_full: bool,
    pub on_update: ReferentialAction,
    pub on_delete: ReferentialAction,
    /// The columns that ON DELETE SET NULL or SET DEFAULT changes; all of `columns` when empty.
    pub on_delete_columns: Vec<usize>,
}

/// A foreign key, seen from the table that it points at.
#[derive(Clone, Debug)]
pub struct Reference {
    pub child: Oid,
    pub constraint: Oid,
    /// The columns pointed at.
    pub columns: Vec<usize>,
    pub is_enforced: bool,
}

/// What ANALYZE found.
#[derive(Clone, Debug, Default)]
pub struct TableStatistics {
    pub rows: f64,
    pub pages: u64,
    /// By position. Read them through [`TableDef::column_statistics`].
    pub columns: Vec<Option<ColumnStatistics>>,
}

#[derive(Clone, Debug)]
pub struct ColumnStatistics {
    /// The column's type when it was analysed.
    pub ty: Type,
    pub null_fraction: f32,
    /// The number of distinct values, or if negative that fraction of the rows. 0 when unknown.
    pub distinct: f32,
    /// Values with their share of all rows, the commonest first.
    pub most_common: Vec<(Value, f32)>,
    /// Ascending bounds of buckets that hold equal shares of the values not in `most_common`.
    pub histogram: Vec<Value>,
    /// From -1 to 1: how well the order of the values follows the order of the rows.
    pub correlation: f32,
    pub average_width: u32,
}

impl TableDef {
    /// A permanent table with no parts, and no file yet.
    pub fn new(oid: Oid, schema: Oid, name: &str, owner: Oid, columns: Vec<ColumnDef>) -> TableDef {
        let (options, file, materialized, indexes, constraints, referenced_by, triggers, statistics) =
            Default::default();
        let (name, persistence) = (name.to_owned(), Persistence::Permanent);
        TableDef {
            oid,
            schema,
            name,
            owner,
            persistence,
            columns,
            options,
            file,
            materialized,
            indexes,
            unenforced: Vec::new(),
            clustered_on: None,
            replica_identity: ReplicaIdentity::Default,
            invalid_indexes: Vec::new(),
            constraints,
            referenced_by,
            triggers,
            statistics,
        }
    }

    /// The position of the column with this name.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| !column.dropped && column.name == name)
    }

    /// The columns that `*` stands for, with their positions.
    pub fn live_columns(&self) -> impl Iterator<Item = (usize, &ColumnDef)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.dropped)
    }

    /// A materialized view as a plain one.
    pub fn as_view(&self) -> Option<ViewDef> {
        let query = self.materialized.as_ref()?.query.clone();
        let TableDef { oid, schema, name, owner, columns, options, .. } = self.clone();
        Some(ViewDef { oid, schema, name, owner, temporary: false, columns, options, query })
    }

    /// Fails for a materialized view that has not been filled.
    pub fn check_readable(&self) -> Result<()> {
        if self.materialized.as_ref().is_some_and(|view| !view.is_populated) {
            return Err(error!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "materialized view \"{}\" has not been populated", self.name
            )
            .with_hint("Use the REFRESH MATERIALIZED VIEW command."));
        }
        Ok(())
    }

    pub fn is_temporary(&self) -> bool {
        matches!(self.persistence, Persistence::Temporary(_))
    }

    /// Whether it has a foreign key, or one points at it.
    pub fn has_foreign_keys(&self) -> bool {
        !self.referenced_by.is_empty() || self.constraints.iter().any(|rule| rule.foreign_key().is_some())
    }

    /// The valid ones come first.
    pub fn all_indexes(&self) -> impl Iterator<Item = &Arc<IndexDef>> {
        self.indexes.iter().chain(&self.invalid_indexes)
    }

    /// Those that a write adds entries to. The valid ones come first.
    pub fn maintained_indexes(&self) -> impl Iterator<Item = &Arc<IndexDef>> {
        self.all_indexes().filter(|index| index.state >= IndexState::Maintained)
    }

    pub fn index(&self, oid: Oid) -> Option<&Arc<IndexDef>> {
        self.all_indexes().find(|index| index.oid == oid)
    }

    pub fn primary_key(&self) -> Option<&Arc<IndexDef>> {
        self.indexes.iter().find(|index| index.primary)
    }

    pub fn constraint(&self, name: &str) -> Option<&Arc<ConstraintDef>> {
        self.constraints.iter().find(|constraint| constraint.name == name)
    }

    pub fn trigger(&self, name: &str) -> Option<&Arc<super::TriggerDef>> {
        self.triggers.iter().find(|trigger| trigger.name == name)
    }

    pub fn constraint_by_oid(&self, oid: Oid) -> Option<&Arc<ConstraintDef>> {
        self.constraints.iter().find(|constraint| constraint.oid == oid)
    }

    /// The primary key or unique constraint that owns the index.
    pub fn constraint_of_index(&self, index: Oid) -> Option<&Arc<ConstraintDef>> {
        self.constraints.iter().find(|constraint| constraint.own_index() == Some(index))
    }

    pub fn not_null_constraint(&self, column: usize) -> Option<&Arc<ConstraintDef>> {
        self.constraints.iter().find(|found| matches!(found.kind, ConstraintKind::NotNull { column: c } if c == column))
    }

    pub fn column_statistics(&self, column: usize) -> Option<&ColumnStatistics> {
        self.statistics.as_ref()?.columns.get(column)?.as_ref().filter(|found| found.ty == self.columns[column].ty)
    }
}

impl TableOptions {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

impl ColumnDef {
    /// A nullable column without a default.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty: ty.with_collation(None),
            collation: ty.own_collation().map(|collation| collation.name().to_owned()),
            not_null: false,
            dropped: false,
            default: ColumnDefault::None,
            missing: None,
            statistics_target: None,
        }
    }

    /// Its type with its collation, as an expression that reads it has it.
    pub fn value_type(&self) -> Type {
        self.ty.with_collation(self.collation.as_deref().and_then(surety_types::Collation::from_name))
    }

    pub fn is_generated(&self) -> bool {
        matches!(self.default, ColumnDefault::Generated { .. })
    }
}

impl IndexDef {
    /// The key's columns, unless one is an expression.
    pub fn plain_columns(&self) -> Option<Vec<usize>> {
        self.columns.iter().map(IndexColumn::column).collect()
    }

    /// The expressions of its key, then its predicate.
    pub fn expressions(&self) -> impl Iterator<Item = &StoredExpr> {
        let keys = self.columns.iter().filter_map(|column| match &column.key {
            IndexKey::Column(_) => None,
            IndexKey::Expr(expr) => Some(expr),
        });
        keys.chain(&self.predicate)
    }

    /// The columns that decide whether a row has an entry, and with which key.
    pub fn columns_read(&self) -> impl Iterator<Item = usize> {
        let computed = self.expressions().flat_map(|expr| expr.columns_of(self.table));
        self.columns.iter().filter_map(IndexColumn::column).chain(computed)
    }
}

impl IndexColumn {
    pub fn order(&self) -> SortOrder {
        SortOrder { descending: self.descending, nulls_first: self.nulls_first }
    }

    pub fn column(&self) -> Option<usize> {
        match self.key {
            IndexKey::Column(column) => Some(column),
            IndexKey::Expr(_) => None,
        }
    }
}

impl ColumnDefault {
    pub fn expression(&self) -> Option<&StoredExpr> {
        match self {
            ColumnDefault::Expr(expr) | ColumnDefault::Generated { expr, .. } => Some(expr),
            ColumnDefault::None | ColumnDefault::Identity { .. } => None,
        }
    }
}

impl ConstraintDef {
    pub fn is_valid(&self) -> bool {
        self.validity == Validity::Valid
    }

    pub fn is_enforced(&self) -> bool {
        self.validity != Validity::NotEnforced
    }

    /// The index of a primary key or unique constraint.
    pub fn own_index(&self) -> Option<Oid> {
        match self.kind {
            ConstraintKind::PrimaryKey { index } | ConstraintKind::Unique { index } => Some(index),
            _ => None,
        }
    }

    /// The index that enforces it: its own, or the one that a foreign key points at.
    pub fn index(&self) -> Option<Oid> {
        self.own_index().or_else(|| Some(self.foreign_key()?.parent_index))
    }

    pub fn foreign_key(&self) -> Option<&ForeignKey> {
        match &self.kind {
            ConstraintKind::ForeignKey(key) => Some(key),
            _ => None,
        }
    }
}
