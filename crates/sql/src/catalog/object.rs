//! The kinds of object in the catalog, and for each its name and what it depends on.
//!
//! Dependencies are not stored: [`Object::references`] derives them from the definitions, so the two cannot disagree.

use std::sync::Arc;

use surety_engine::FileId;
use surety_types::{EnumLabel, Error, Oid, Type};

use super::{
    ColumnDef, ColumnDefault, ConstraintDef, ConstraintKind, DomainDef, IndexDef, Persistence, RoleDef, StoredExpr,
    TableDef, TableOptions, TableStatistics,
};

/// This schema and the next are in every database without being stored.
pub const PG_CATALOG: Oid = Oid(11);
pub const INFORMATION_SCHEMA: Oid = Oid(13_000);
/// Lower OIDs are those of built-in objects.
pub const FIRST_USER_OID: u32 = 16_384;

#[derive(Clone, Debug)]
pub struct DatabaseDef {
    pub oid: Oid,
    pub name: String,
    pub owner: Oid,
    pub is_template: bool,
    pub allow_connections: bool,
    /// Negative for no limit.
    pub connection_limit: i32,
    /// What `ALTER DATABASE ... SET` gives each new connection.
    pub settings: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct SchemaDef {
    pub oid: Oid,
    pub database: Oid,
    pub name: String,
    pub owner: Oid,
    /// It holds one connection's temporary objects.
    pub temporary: bool,
}

#[derive(Clone, Debug)]
pub struct ViewDef {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub temporary: bool,
    /// The query's outputs, under the view's names for them.
    pub columns: Vec<ColumnDef>,
    pub options: TableOptions,
    /// Read it through [`with_view_query`](super::with_view_query).
    pub query: StoredExpr,
}

#[derive(Clone, Debug)]
pub struct SequenceDef {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub persistence: Persistence,
    pub ty: Type,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cache: i64,
    pub cycle: bool,
    /// The table and column that it is dropped with.
    pub owned_by: Option<(Oid, usize)>,
    /// The engine's counter. ALTER SEQUENCE replaces it, which is what lets a rollback undo RESTART.
    pub counter: FileId,
}

/// What a query sees of a sequence.
pub const SEQUENCE_COLUMNS: [(&str, Type); 3] =
    [("last_value", Type::INT8), ("log_cnt", Type::INT8), ("is_called", Type::BOOL)];

/// An enum. The OID after its own is that of its array type.
#[derive(Clone, Debug)]
pub struct EnumDef {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    /// By rising rank.
    pub labels: Arc<[EnumLabel]>,
}

/// A row type that is not a relation's. The OID after its own is that of its array type.
#[derive(Clone, Debug)]
pub struct CompositeDef {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub columns: Vec<ColumnDef>,
}

/// What a name in FROM, or a `regclass`, can stand for.
#[derive(Clone, Debug)]
pub enum Relation {
    Table(Arc<TableDef>),
    View(Arc<ViewDef>),
    Sequence(Arc<SequenceDef>),
    Index(Arc<IndexDef>),
}

/// The content of one catalog row.
#[derive(Clone, Debug)]
pub enum Object {
    Role(Arc<RoleDef>),
    Database(Arc<DatabaseDef>),
    Schema(Arc<SchemaDef>),
    Extension(Arc<super::ExtensionDef>),
    /// Its indexes, constraints and statistics are rows of their own, which a lookup adds.
    Table(Arc<TableDef>),
    Index(Arc<IndexDef>),
    Constraint(Arc<ConstraintDef>),
    Trigger(Arc<super::TriggerDef>),
    View(Arc<ViewDef>),
    Sequence(Arc<SequenceDef>),
    Enum(Arc<EnumDef>),
    Composite(Arc<CompositeDef>),
    Domain(Arc<DomainDef>),
    Function(Arc<super::FunctionDef>),
    Statistics(Arc<TableStatistics>),
    Comment(Arc<String>),
    Grants(Arc<super::Grants>),
    DefaultGrants(Arc<Vec<super::DefaultGrants>>),
}

/// Identifies a catalog row: an object's definition, or something attached to the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub oid: Oid,
    aspect: u32,
}

/// Names collide within a class and a namespace. The discriminants are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameClass {
    Role = 0,
    Database = 1,
    /// Its namespace is a database.
    Schema = 2,
    Relation = 3,
    Type = 4,
    /// Its namespace is a table.
    Constraint = 5,
    /// Its namespace is a table.
    Trigger = 7,
    Extension = 8,
    /// Overloads share a name, so the namespace of each is itself.
    Function = 10,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NameKey {
    pub class: NameClass,
    pub name: String,
    pub namespace: Oid,
}

impl DatabaseDef {
    pub fn new(oid: Oid, name: &str, owner: Oid) -> DatabaseDef {
        let name = name.to_owned();
        DatabaseDef {
            oid,
            name,
            owner,
            is_template: false,
            allow_connections: true,
            connection_limit: -1,
            settings: vec![],
        }
    }
}

impl Key {
    const COLUMN_COMMENTS: u32 = 1 << 16;

    pub fn definition(oid: Oid) -> Key {
        Key { oid, aspect: 0 }
    }

    pub fn statistics(table: Oid) -> Key {
        Key { oid: table, aspect: 1 }
    }

    pub fn comment(oid: Oid, column: Option<usize>) -> Key {
        Key { oid, aspect: column.map_or(2, |column| Key::COLUMN_COMMENTS + column as u32) }
    }

    pub fn grants(oid: Oid) -> Key {
        Key { oid, aspect: 3 }
    }

    pub fn default_grants(place: Oid) -> Key {
        Key { oid: place, aspect: 4 }
    }

    /// The column that a comment is on, if it is on one.
    pub(super) fn column(self) -> Option<usize> {
        self.aspect.checked_sub(Key::COLUMN_COMMENTS).map(|column| column as usize)
    }

    /// The keys of everything about one object.
    pub(super) fn all_of(oid: Oid) -> std::ops::RangeInclusive<Key> {
        Key::definition(oid)..=Key { oid, aspect: u32::MAX }
    }

    pub(super) fn to_number(self) -> u64 {
        u64::from(self.oid.0) << 32 | u64::from(self.aspect)
    }

    pub(super) fn from_number(number: u64) -> Key {
        Key { oid: Oid((number >> 32) as u32), aspect: number as u32 }
    }
}

impl Object {
    /// The OID, name class, namespace and name of a definition. Attachments have none.
    fn identity(&self) -> Option<(Oid, NameClass, Oid, &str)> {
        Some(match self {
            Object::Role(role) => (role.oid, NameClass::Role, Oid(0), &role.name),
            Object::Database(database) => (database.oid, NameClass::Database, Oid(0), &database.name),
            Object::Schema(schema) => (schema.oid, NameClass::Schema, schema.database, &schema.name),
            Object::Extension(added) => (added.oid, NameClass::Extension, added.schema, &added.name),
            Object::Table(table) => (table.oid, NameClass::Relation, table.schema, &table.name),
            Object::Index(index) => (index.oid, NameClass::Relation, index.schema, &index.name),
            Object::Constraint(rule) => (rule.oid, NameClass::Constraint, rule.table, &rule.name),
            Object::Trigger(trigger) => (trigger.oid, NameClass::Trigger, trigger.table, &trigger.name),
            Object::View(view) => (view.oid, NameClass::Relation, view.schema, &view.name),
            Object::Sequence(sequence) => (sequence.oid, NameClass::Relation, sequence.schema, &sequence.name),
            Object::Enum(ty) => (ty.oid, NameClass::Type, ty.schema, &ty.name),
            Object::Composite(ty) => (ty.oid, NameClass::Type, ty.schema, &ty.name),
            Object::Domain(ty) => (ty.oid, NameClass::Type, ty.schema, &ty.name),
            Object::Function(function) => (function.oid, NameClass::Function, function.schema, &function.name),
            Object::Statistics(_) | Object::Comment(_) | Object::Grants(_) | Object::DefaultGrants(_) => return None,
        })
    }

    /// 0 for an attachment.
    pub fn oid(&self) -> Oid {
        self.identity().map_or(Oid(0), |(oid, ..)| oid)
    }

    /// The database of a schema, the table of a constraint, and the schema of most other things.
    pub fn namespace(&self) -> Oid {
        self.identity().map_or(Oid(0), |(_, _, namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.identity().map_or("", |(.., name)| name)
    }

    /// `None` for what has no owner of its own, such as an index.
    pub fn owner(&self) -> Option<Oid> {
        Some(match self {
            Object::Database(database) => database.owner,
            Object::Schema(schema) => schema.owner,
            Object::Table(table) => table.owner,
            Object::View(view) => view.owner,
            Object::Sequence(sequence) => sequence.owner,
            Object::Enum(ty) => ty.owner,
            Object::Composite(ty) => ty.owner,
            Object::Domain(ty) => ty.owner,
            Object::Function(function) => function.owner,
            Object::Extension(extension) => extension.owner,
            _ => return None,
        })
    }

    /// The columns of a table, view or composite type, with their positions.
    pub fn live_columns(&self) -> impl Iterator<Item = (usize, &ColumnDef)> {
        let columns = match self {
            Object::Table(table) => &table.columns[..],
            Object::View(view) => &view.columns,
            Object::Composite(composite) => &composite.columns,
            _ => &[],
        };
        columns.iter().enumerate().filter(|(_, column)| !column.dropped)
    }

    /// The query of a view, materialized or not.
    pub fn query(&self) -> Option<&StoredExpr> {
        match self {
            Object::View(view) => Some(&view.query),
            Object::Table(table) => table.materialized.as_ref().map(|view| &view.query),
            _ => None,
        }
    }

    /// The same, or the body of a function whose names are fixed.
    pub fn bound_text(&self) -> Option<&StoredExpr> {
        if let Object::Function(function) = self { function.meanings.as_ref() } else { self.query() }
    }

    pub(super) fn name_key(&self) -> Option<NameKey> {
        let (oid, class, namespace, name) = self.identity()?;
        Some(NameKey {
            class,
            name: name.to_owned(),
            namespace: if class == NameClass::Function { oid } else { namespace },
        })
    }

    /// The stored objects that must exist for as long as this one does, in order of OID.
    pub fn references(&self) -> Vec<Oid> {
        let mut found = vec![self.namespace()];
        found.extend(self.live_columns().flat_map(|(_, column)| column.references()));
        match self {
            Object::Function(function) => {
                found.extend(function.meanings.iter().flat_map(StoredExpr::references));
                found.extend(function.supports().chain(function.state_type().and_then(type_owner)));
                found.extend(
                    function.parameters.iter().map(|each| each.ty).chain([function.result]).filter_map(type_owner),
                );
                found
                    .extend(function.parameters.iter().flat_map(|each| &each.default).flat_map(StoredExpr::references));
            }
            Object::View(_) | Object::Table(_) => {
                found.extend(self.query().into_iter().flat_map(StoredExpr::references))
            }
            Object::Extension(extension) => found.extend(&extension.functions),
            Object::Domain(domain) => found.extend(domain.value.references()),
            Object::Index(index) => {
                found.push(index.table);
                found.extend(index.expressions().flat_map(StoredExpr::references));
            }
            Object::Constraint(constraint) => match &constraint.kind {
                ConstraintKind::NotNull { .. } => {}
                ConstraintKind::Check(expr) => found.extend(expr.references()),
                ConstraintKind::PrimaryKey { index } | ConstraintKind::Unique { index } => found.push(*index),
                ConstraintKind::ForeignKey(key) => found.extend([key.parent, key.parent_index]),
            },
            Object::Trigger(trigger) => {
                let function = Some(trigger.function).filter(|&oid| oid != super::SUPPRESS_REDUNDANT_UPDATES.0);
                found.extend(trigger.referenced.into_iter().chain(function));
                found.extend(trigger.condition.iter().flat_map(StoredExpr::references));
            }
            Object::Sequence(sequence) => found.extend(sequence.owned_by.map(|(table, _)| table)),
            _ => {}
        }
        found.retain(|&oid| ![Oid(0), PG_CATALOG, INFORMATION_SCHEMA, self.oid()].contains(&oid));
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The tables whose [`TableDef`] shows this row, which is stored under `key`.
    pub(super) fn part_of(&self, key: Key) -> [Option<Oid>; 2] {
        match self {
            Object::Table(_) | Object::Statistics(_) => [Some(key.oid), None],
            Object::Index(index) => [Some(index.table), None],
            Object::Trigger(trigger) => [Some(trigger.table), None],
            Object::Constraint(constraint) => [Some(constraint.table), constraint.foreign_key().map(|key| key.parent)],
            _ => [None, None],
        }
    }

    /// Whether both are one and the same version of a definition.
    pub(super) fn is_same(&self, other: &Object) -> bool {
        match (self, other) {
            (Object::Table(a), Object::Table(b)) => Arc::ptr_eq(a, b),
            (Object::Index(a), Object::Index(b)) => Arc::ptr_eq(a, b),
            (Object::View(a), Object::View(b)) => Arc::ptr_eq(a, b),
            (Object::Sequence(a), Object::Sequence(b)) => Arc::ptr_eq(a, b),
            (Object::Composite(a), Object::Composite(b)) => Arc::ptr_eq(a, b),
            (Object::Domain(a), Object::Domain(b)) => Arc::ptr_eq(a, b),
            (Object::Function(a), Object::Function(b)) => Arc::ptr_eq(a, b),
            (Object::Enum(a), Object::Enum(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    pub fn into_relation(self) -> Option<Relation> {
        match self {
            Object::Table(table) => Some(Relation::Table(table)),
            Object::View(view) => Some(Relation::View(view)),
            Object::Sequence(sequence) => Some(Relation::Sequence(sequence)),
            Object::Index(index) => Some(Relation::Index(index)),
            _ => None,
        }
    }
}

macro_rules! into_object {
    ($($definition:ty => $variant:ident),*) => {$(
        impl From<$definition> for Object {
            fn from(definition: $definition) -> Object {
                Object::$variant(Arc::new(definition))
            }
        }
    )*};
}

into_object!(
    super::ExtensionDef => Extension,
    RoleDef => Role, DatabaseDef => Database, SchemaDef => Schema, IndexDef => Index, ConstraintDef => Constraint,
    super::TriggerDef => Trigger, ViewDef => View, SequenceDef => Sequence, EnumDef => Enum, CompositeDef => Composite, DomainDef => Domain
);

impl From<TableDef> for Object {
    fn from(table: TableDef) -> Object {
        let bare = TableDef {
            indexes: vec![],
            invalid_indexes: vec![],
            constraints: vec![],
            referenced_by: vec![],
            triggers: vec![],
            statistics: None,
            ..table
        };
        Object::Table(Arc::new(bare))
    }
}

/// The object that defines a type, if it is not built in.
pub fn type_owner(ty: Type) -> Option<Oid> {
    ty.owner()
}

impl ColumnDef {
    /// The object that defines the type it was declared with, if that is not built in.
    pub fn type_owner(&self) -> Option<Oid> {
        self.ty.owner()
    }

    fn references(&self) -> Vec<Oid> {
        let mut found = self.default.expression().map(StoredExpr::references).unwrap_or_default();
        found.extend(self.type_owner());
        if let ColumnDefault::Identity { sequence, .. } = self.default {
            found.push(sequence);
        }
        found
    }
}

impl Relation {
    pub fn oid(&self) -> Oid {
        self.to_object().oid()
    }

    pub fn schema(&self) -> Oid {
        self.to_object().namespace()
    }

    pub fn name(&self) -> &str {
        match self {
            Relation::Table(table) => &table.name,
            Relation::View(view) => &view.name,
            Relation::Sequence(sequence) => &sequence.name,
            Relation::Index(index) => &index.name,
        }
    }

    /// What messages call it.
    pub fn kind_name(&self) -> &'static str {
        match self {
            Relation::Table(table) if table.materialized.is_some() => "materialized view",
            Relation::Table(_) => "table",
            Relation::View(_) => "view",
            Relation::Sequence(_) => "sequence",
            Relation::Index(_) => "index",
        }
    }

    /// Adds the detail that names the kind of relation for which something cannot be done.
    pub fn unfit(&self, error: Error) -> Error {
        let plural = if matches!(self, Relation::Index(_)) { "es" } else { "s" };
        error.with_detail(format!("This operation is not supported for {}{plural}.", self.kind_name()))
    }

    pub fn file(&self) -> Option<FileId> {
        match self {
            Relation::Table(table) => Some(table.file),
            Relation::Index(index) => Some(index.file),
            Relation::Sequence(sequence) => Some(sequence.counter),
            Relation::View(_) => None,
        }
    }

    /// The position of the column with this name.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns().iter().position(|column| !column.dropped && column.name == name)
    }

    /// The columns of a table or a view.
    pub fn columns(&self) -> &[ColumnDef] {
        match self {
            Relation::Table(table) => &table.columns,
            Relation::View(view) => &view.columns,
            Relation::Sequence(_) | Relation::Index(_) => &[],
        }
    }

    pub fn to_object(&self) -> Object {
        match self.clone() {
            Relation::Table(table) => Object::Table(table),
            Relation::View(view) => Object::View(view),
            Relation::Sequence(sequence) => Object::Sequence(sequence),
            Relation::Index(index) => Object::Index(index),
        }
    }
}
