//! Statements that change the catalog.

use super::{
    CreateFunction, CreateTrigger, Expr, Firing, FunctionName, NamedOption, Pos, QualifiedName, Query, Set, Statement,
    Triggers, TypeName,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Ddl {
    Access(super::Access),
    CreateDatabase {
        name: String,
        options: Vec<NamedOption>,
    },
    DropDatabase {
        name: String,
        if_exists: bool,
        force: bool,
    },
    AlterDatabase {
        name: String,
        options: Vec<NamedOption>,
    },
    /// `ALTER DATABASE name SET ...` or `RESET ...`
    AlterDatabaseSet {
        name: String,
        set: Set,
    },
    /// Without a name, the schema is called after its owner. `elements` are the statements nested in it.
    CreateSchema {
        name: Option<String>,
        owner: Option<Role>,
        if_not_exists: bool,
        elements: Vec<Ddl>,
    },
    CreateExtension {
        name: String,
        if_not_exists: bool,
        options: Vec<NamedOption>,
    },
    CreateTable(CreateTable),
    /// `CREATE TABLE ... AS` and `SELECT ... INTO`.
    CreateTableAs(CreateTableAs),
    CreateMaterializedView(CreateTableAs),
    Refresh {
        name: QualifiedName,
        concurrently: bool,
        with_data: bool,
    },
    CreateIndex(CreateIndex),
    CreateView(CreateView),
    CreateFunction(CreateFunction),
    AlterFunction(FunctionName, super::FunctionAttributes),
    DropFunctions {
        names: Vec<FunctionName>,
        if_exists: bool,
        cascade: bool,
    },
    CreateTrigger(CreateTrigger),
    DropTrigger {
        table: QualifiedName,
        name: String,
        if_exists: bool,
    },
    /// Options: `as`, `increment`, `minvalue`, `maxvalue`, `start`, `restart`, `cache`, `cycle`, `owned_by`.
    CreateSequence {
        name: QualifiedName,
        persistence: Persistence,
        if_not_exists: bool,
        options: Vec<NamedOption>,
    },
    AlterSequence {
        name: QualifiedName,
        if_exists: bool,
        options: Vec<NamedOption>,
    },
    CreateEnum {
        name: QualifiedName,
        labels: Vec<String>,
    },
    /// `CREATE TYPE name AS (...)`
    CreateComposite {
        name: QualifiedName,
        columns: Vec<ColumnDef>,
    },
    /// The definition is written as that of a column called `value`.
    CreateDerived(super::CreateDerived),
    /// `ALTER TYPE` on the attributes of a composite type.
    AlterComposite {
        name: QualifiedName,
        actions: Vec<AlterAction>,
    },
    RenameAttribute {
        name: QualifiedName,
        old: String,
        new: String,
    },
    CreateDomain {
        name: QualifiedName,
        value: ColumnDef,
    },
    /// The action is the one that would do the same to a table of one column.
    AlterDomain {
        name: QualifiedName,
        action: AlterAction,
    },
    AlterEnum {
        name: QualifiedName,
        change: EnumChange,
    },
    /// `ALTER TABLE`, and the same commands spelled with `INDEX`, `VIEW` or `SEQUENCE`.
    AlterTable {
        kind: ObjectKind,
        name: QualifiedName,
        if_exists: bool,
        actions: Vec<AlterAction>,
    },
    /// `ALTER ... RENAME`, of any object. `if_exists` is about the relation.
    Rename {
        object: Object,
        new_name: String,
        /// The kind of relation that the statement names, if a column is renamed.
        within: Option<ObjectKind>,
        if_exists: bool,
    },
    SetSchema {
        object: Object,
        schema: String,
        if_exists: bool,
    },
    /// `ALTER ... OWNER TO` for what is not a relation; relations use [`AlterAction::Owner`].
    SetOwner {
        object: Object,
        owner: Role,
    },
    /// A schema's name has no qualifier.
    Drop {
        kind: ObjectKind,
        names: Vec<QualifiedName>,
        if_exists: bool,
        cascade: bool,
        concurrently: bool,
    },
    Truncate {
        tables: Vec<QualifiedName>,
        restart_identity: bool,
        cascade: bool,
    },
    /// No text removes the comment.
    Comment {
        object: Object,
        text: Option<String>,
    },
    /// `kind` is `Index`, `Table`, `Schema` or `Database`; only a database may go unnamed.
    Reindex {
        kind: ObjectKind,
        name: Option<QualifiedName>,
        options: Vec<NamedOption>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Database,
    Schema,
    Extension,
    Table,
    Index,
    View,
    MaterializedView,
    Sequence,
    Type,
    Domain,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    /// The name of a database or schema has no qualifier.
    Named(ObjectKind, QualifiedName),
    Function(FunctionName),
    DomainConstraint {
        domain: QualifiedName,
        name: String,
    },
    Column {
        relation: QualifiedName,
        name: String,
    },
    Trigger {
        table: QualifiedName,
        name: String,
    },
    Constraint {
        table: QualifiedName,
        name: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Named(String),
    /// `CURRENT_USER` or `CURRENT_ROLE`.
    CurrentUser,
    SessionUser,
    Public,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    Permanent,
    Unlogged,
    Temporary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnCommit {
    PreserveRows,
    DeleteRows,
    Drop,
}

/// What `CREATE TABLE` and `CREATE TABLE AS` both say about the new table.
#[derive(Clone, Debug, PartialEq)]
pub struct NewTable {
    pub name: QualifiedName,
    pub persistence: Persistence,
    pub if_not_exists: bool,
    /// `WITH (fillfactor = 70)`
    pub options: Vec<NamedOption>,
    pub on_commit: Option<OnCommit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub table: NewTable,
    pub elements: Vec<TableElement>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTableAs {
    pub table: NewTable,
    pub columns: Vec<String>,
    /// A [`Statement::Query`] or a [`Statement::Execute`].
    pub query: Statement,
    pub with_data: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableElement {
    Column(ColumnDef),
    Constraint(Constraint),
    Like(QualifiedName, Including),
}

/// What `LIKE` copies besides columns and their `NOT NULL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Including {
    pub comments: bool,
    pub constraints: bool,
    pub defaults: bool,
    pub generated: bool,
    pub identity: bool,
    pub indexes: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDef {
    pub name: String,
    /// `serial` and its kin arrive as written, with no schema.
    pub type_name: TypeName,
    pub collation: Option<QualifiedName>,
    pub storage: Option<String>,
    pub compression: Option<String>,
    /// In the order written. Their column lists already name this column.
    pub constraints: Vec<Constraint>,
    pub pos: Pos,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub name: Option<String>,
    pub kind: ConstraintKind,
    pub deferrable: bool,
    pub initially_deferred: bool,
    pub validity: Validity,
    pub pos: Pos,
}

/// Which rows a constraint holds for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    /// None need obey it.
    NotEnforced,
    /// New rows are checked, and old ones may break it.
    NotValid,
    Valid,
}

/// What identifies a row to logical replication. `Index` is a name as written, or an OID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaIdentity<Index> {
    Default,
    Nothing,
    Full,
    Index(Index),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConstraintKind {
    /// Only on a column.
    Null,
    NotNull {
        column: String,
    },
    /// Only on a column.
    Default(Expr),
    /// Only on a column. The options are those of a sequence, and `sequence_name`.
    Identity {
        always: bool,
        options: Vec<NamedOption>,
    },
    /// Only on a column.
    Generated {
        expr: Expr,
        stored: bool,
    },
    Check(Expr),
    PrimaryKey(KeyConstraint),
    Unique(KeyConstraint),
    ForeignKey(ForeignKey),
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyConstraint {
    /// Empty with `using_index`.
    pub columns: Vec<String>,
    pub include: Vec<String>,
    pub nulls_not_distinct: bool,
    pub options: Vec<NamedOption>,
    pub using_index: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    pub table: QualifiedName,
    /// Empty for the primary key.
    pub referenced_columns: Vec<String>,
    pub match_full: bool,
    pub on_update: ReferentialAction,
    pub on_delete: ReferentialAction,
    /// The list of `ON DELETE SET NULL (a)` or `SET DEFAULT (a)`.
    pub on_delete_columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferentialAction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

/// Always a B-tree: other access methods are refused.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateIndex {
    pub name: Option<String>,
    pub table: QualifiedName,
    pub elements: Vec<IndexElement>,
    pub include: Vec<String>,
    pub predicate: Option<Expr>,
    pub unique: bool,
    pub nulls_not_distinct: bool,
    pub concurrently: bool,
    pub if_not_exists: bool,
    pub options: Vec<NamedOption>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexElement {
    pub key: IndexKey,
    pub collation: Option<QualifiedName>,
    pub operator_class: Option<QualifiedName>,
    /// `ASC` or `DESC`, if written.
    pub descending: Option<bool>,
    pub nulls_first: Option<bool>,
    pub pos: Pos,
}

#[derive(Clone, Debug, PartialEq)]
pub enum IndexKey {
    Column(String),
    Expr(Expr),
}

/// `CREATE RECURSIVE VIEW` arrives as a view over `WITH RECURSIVE`.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateView {
    pub name: QualifiedName,
    pub persistence: Persistence,
    pub or_replace: bool,
    pub columns: Vec<String>,
    pub query: Query,
    pub options: Vec<NamedOption>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EnumChange {
    Add { label: String, if_not_exists: bool, before: Option<String>, after: Option<String> },
    Rename { from: String, to: String },
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlterAction {
    AddColumn {
        column: ColumnDef,
        if_not_exists: bool,
    },
    DropColumn {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    AlterColumn {
        name: String,
        change: ColumnChange,
    },
    AddConstraint(Constraint),
    DropConstraint {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    ValidateConstraint(String),
    AlterConstraint {
        name: String,
        /// Whether it is deferrable, and whether it is deferred at first.
        timing: Option<(bool, bool)>,
        enforced: Option<bool>,
    },
    /// `CLUSTER ON`, or without a name `SET WITHOUT CLUSTER`.
    ClusterOn(Option<String>),
    ReplicaIdentity(ReplicaIdentity<String>),
    Owner(Role),
    SetOptions(Vec<NamedOption>),
    ResetOptions(Vec<NamedOption>),
    /// `SET LOGGED`, or `SET UNLOGGED`.
    SetLogged(bool),
    SetFiring(Triggers, Firing),
    /// An action that asks for what is always so, such as `DISABLE ROW LEVEL SECURITY`.
    Unchanged,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnChange {
    Type {
        type_name: TypeName,
        collation: Option<QualifiedName>,
        using: Option<Expr>,
    },
    SetDefault(Expr),
    DropDefault,
    SetNotNull,
    DropNotNull,
    SetExpression(Expr),
    DropExpression {
        if_exists: bool,
    },
    AddIdentity {
        always: bool,
        options: Vec<NamedOption>,
    },
    /// `SET GENERATED ...` and changes to the sequence, `RESTART` among them.
    SetIdentity {
        always: Option<bool>,
        options: Vec<NamedOption>,
    },
    DropIdentity {
        if_exists: bool,
    },
    /// `None` is `DEFAULT`.
    SetStatistics(Option<i32>),
    /// `plain`, `external`, `extended`, `main` or `default`.
    SetStorage(String),
    /// `pglz`, `lz4` or `default`.
    SetCompression(String),
    SetOptions(Vec<NamedOption>),
    ResetOptions(Vec<NamedOption>),
}
