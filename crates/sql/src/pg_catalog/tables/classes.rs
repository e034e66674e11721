//! Relations and their parts: columns, defaults, indexes and constraints.

use std::borrow::Cow;

use surety_types::{Kind, Type};

use super::builtin::{BTREE, HEAP, operator_class};
use super::types::{alignment, is_by_value, modifier, own_collation, storage};
use super::*;
use crate::catalog::{
    self, BOOTSTRAP_ROLE, ColumnDefault, CompositeDef, ConstraintKind, Persistence, ReferentialAction,
};
use crate::catalog::{Relation, Timing};
use crate::ddl;
use crate::pg_catalog::deparse::NodeTree;
use crate::pg_catalog::identity::{SYSTEM_RELATIONS, SystemRelation};

/// A row of `pg_class`.
#[derive(Clone)]
pub(super) enum Class {
    System(SystemRelation),
    Stored(Relation),
    Composite(Arc<CompositeDef>),
}

pub(super) fn classes(cx: &Context, focus: Focus) -> Vec<Class> {
    let stored = focus.objects(cx).into_iter().filter_map(|object| match object {
        Object::Composite(composite) => Some(Class::Composite(composite)),
        other => other.into_relation().map(Class::Stored),
    });
    stored
        .chain(
            SYSTEM_RELATIONS
                .iter()
                .copied()
                .filter(|found| focus.admits(found.oid, found.view.name))
                .map(Class::System),
        )
        .collect()
}

impl Class {
    pub fn oid(&self) -> Oid {
        match self {
            Class::System(relation) => relation.oid,
            Class::Stored(relation) => relation.oid(),
            Class::Composite(composite) => composite.oid,
        }
    }

    pub fn schema(&self) -> Oid {
        match self {
            Class::System(relation) => relation.schema(),
            Class::Stored(relation) => relation.schema(),
            Class::Composite(composite) => composite.schema,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Class::System(relation) => relation.view.name,
            Class::Stored(relation) => relation.name(),
            Class::Composite(composite) => &composite.name,
        }
    }

    /// `relkind`.
    pub fn kind(&self) -> char {
        match self {
            Class::System(relation) if relation.is_table() => 'r',
            Class::Stored(Relation::Table(table)) if table.materialized.is_some() => 'm',
            Class::Stored(Relation::Table(_)) => 'r',
            Class::System(_) | Class::Stored(Relation::View(_)) => 'v',
            Class::Stored(Relation::Sequence(_)) => 'S',
            Class::Stored(Relation::Index(_)) => 'i',
            Class::Composite(_) => 'c',
        }
    }

    pub fn table(&self) -> Option<&TableDef> {
        if let Class::Stored(Relation::Table(table)) = self { Some(table) } else { None }
    }

    /// Whether the column has a NOT NULL constraint, valid or not.
    pub fn has_not_null(&self, column: &ColumnDef) -> bool {
        let pending = |table: &TableDef| {
            table.constraints.iter().any(|rule| {
                !rule.is_valid()
                    && matches!(rule.kind, ConstraintKind::NotNull { column: at } if table.columns[at].name == column.name)
            })
        };
        column.not_null || self.table().is_some_and(pending)
    }

    /// The table itself, or the table of an index.
    fn base_table(&self, cx: &Context) -> Option<Arc<TableDef>> {
        match self {
            Class::Stored(Relation::Table(table)) => Some(table.clone()),
            Class::Stored(Relation::Index(index)) => cx.catalog.table(index.table),
            _ => None,
        }
    }

    pub fn owner(&self, cx: &Context) -> Oid {
        match self {
            Class::Stored(Relation::View(view)) => view.owner,
            Class::Composite(composite) => composite.owner,
            Class::Stored(Relation::Sequence(sequence)) => sequence.owner,
            _ => self.base_table(cx).map_or(BOOTSTRAP_ROLE, |table| table.owner),
        }
    }

    /// `relpersistence`.
    pub fn persistence(&self, cx: &Context) -> char {
        let persistence = match self {
            Class::Stored(Relation::View(view)) if view.temporary => return 't',
            Class::Stored(Relation::Sequence(sequence)) => Some(sequence.persistence),
            _ => self.base_table(cx).map(|table| table.persistence),
        };
        match persistence {
            None | Some(Persistence::Permanent) => 'p',
            Some(Persistence::Unlogged) => 'u',
            Some(Persistence::Temporary(_)) => 't',
        }
    }

    fn options(&self) -> Value {
        match self {
            Class::Stored(Relation::Table(table)) => {
                // PostgreSQL shows these on the TOAST table, and would refuse a dump that had them here.
                let own = table.options.0.iter().filter(|(name, _)| !name.starts_with("toast."));
                assignments(&own.cloned().collect::<Vec<_>>())
            }
            Class::Stored(Relation::View(view)) => assignments(&view.options.0),
            Class::Stored(Relation::Index(index)) => assignments(&index.options.0),
            _ => Value::Null,
        }
    }

    pub fn columns(&self, cx: &Context) -> Vec<ColumnDef> {
        let plain = |&(name, ty): &(&str, Type)| ColumnDef::new(name, ty);
        match self {
            Class::System(relation) => relation.view.columns.iter().map(plain).collect(),
            Class::Stored(Relation::Sequence(_)) => {
                catalog::SEQUENCE_COLUMNS.iter().map(|column| ColumnDef { not_null: true, ..plain(column) }).collect()
            }
            Class::Stored(Relation::Index(index)) => self.base_table(cx).map_or(vec![], |table| {
                let included = index.include.iter().map(|&column| table.columns[column].ty);
                let types = index.columns.iter().map(|column| column.ty).chain(included);
                ddl::index_column_names(&table, index)
                    .into_iter()
                    .zip(types)
                    .map(|(name, ty)| ColumnDef::new(name, ty))
                    .collect()
            }),
            Class::Stored(relation) => relation.columns().to_vec(),
            Class::Composite(composite) => composite.columns.clone(),
        }
    }

    fn width(&self) -> usize {
        match self {
            Class::System(relation) => relation.view.columns.len(),
            Class::Stored(Relation::Sequence(_)) => catalog::SEQUENCE_COLUMNS.len(),
            Class::Stored(Relation::Index(index)) => index.columns.len() + index.include.len(),
            Class::Stored(relation) => relation.columns().len(),
            Class::Composite(composite) => composite.columns.len(),
        }
    }

    /// The columns with their `attnum`, the system's first.
    fn attributes(&self, cx: &Context) -> Vec<(i32, Cow<'static, ColumnDef>)> {
        const SYSTEM: [(&str, Type); 6] = [
            ("tableoid", Type::OID),
            ("cmax", Type::CID),
            ("xmax", Type::XID),
            ("cmin", Type::CID),
            ("xmin", Type::XID),
            ("ctid", Type::TID),
        ];
        static DEFINED: LazyLock<[ColumnDef; 6]> =
            LazyLock::new(|| SYSTEM.map(|(name, ty)| ColumnDef { not_null: true, ..ColumnDef::new(name, ty) }));
        let system = (-6..).zip(DEFINED.iter().filter(|_| self.table().is_some()).map(Cow::Borrowed));
        system.chain((1..).zip(self.columns(cx).into_iter().map(Cow::Owned))).collect()
    }
}

fn action_letter(action: ReferentialAction) -> char {
    match action {
        ReferentialAction::NoAction => 'a',
        ReferentialAction::Restrict => 'r',
        ReferentialAction::Cascade => 'c',
        ReferentialAction::SetNull => 'n',
        ReferentialAction::SetDefault => 'd',
    }
}

fn numbers(positions: &[usize]) -> Value {
    list(positions.iter().map(|position| position + 1))
}

fn dimensions(ty: Type) -> i32 {
    (ty.kind() == Kind::Array).into()
}

relations! { "pg_catalog";
    pg_class(cx, focus by oid, relname) for class in classes(cx, focus) => {
        oid: OID = class.oid(),
        relname: NAME = class.name(),
        relnamespace: OID = class.schema(),
        reltype: OID = if catalog::type_of(cx, class.oid()).is_some() { class.oid() } else { Oid(0) },
        reloftype: OID = 0,
        relowner: OID = class.owner(cx),
        relam: OID = match class.kind() { 'r' | 'm' => HEAP, 'i' => BTREE, _ => Oid(0) },
        relfilenode: OID = if let Class::Stored(relation) = &class { relation.file().map_or(0, |file| file.0 as u32) } else { 0 },
        reltablespace: OID = 0,
        relpages: INT4 = class.table().and_then(|table| table.statistics.as_ref()).map_or(0, |found| found.pages as i32),
        reltuples: FLOAT4 = class.base_table(cx).and_then(|table| Some(table.statistics.as_ref()?.rows as f32))
            .unwrap_or(if class.kind() == 'i' { 0.0 } else { -1.0 }),
        relallvisible: INT4 = 0,
        relallfrozen: INT4 = 0,
        reltoastrelid: OID = 0,
        relhasindex: BOOL = class.table().is_some_and(|table| table.all_indexes().next().is_some()),
        relisshared: BOOL = false,
        relpersistence: CHAR = class.persistence(cx),
        relkind: CHAR = class.kind(),
        relnatts: INT2 = class.width(),
        relchecks: INT2 = class.table().map_or(0, |table| {
            table.constraints.iter().filter(|rule| matches!(rule.kind, ConstraintKind::Check(_))).count()
        }),
        relhasrules: BOOL = matches!(class.kind(), 'v' | 'm'),
        // Clients look for foreign keys only where there are triggers, which is how PostgreSQL enforces them.
        relhastriggers: BOOL = as_table(cx, &class).is_some_and(|table| table.has_foreign_keys() || !table.triggers.is_empty()),
        relhassubclass: BOOL = false,
        relrowsecurity: BOOL = false,
        relforcerowsecurity: BOOL = false,
        relispopulated: BOOL = class.table().is_none_or(|table| table.check_readable().is_ok()),
        relreplident: CHAR = match class.table().map(|table| table.replica_identity) {
            Some(catalog::ReplicaIdentity::Default) => 'd',
            Some(catalog::ReplicaIdentity::Full) => 'f',
            Some(catalog::ReplicaIdentity::Index(_)) => 'i',
            Some(catalog::ReplicaIdentity::Nothing) | None => 'n',
        },
        relispartition: BOOL = false,
        relrewrite: OID = 0,
        relfrozenxid: XID = 0,
        relminmxid: XID = 0,
        relacl: ACLS = stored_acl(cx, class.oid(), None).filter(|_| class.kind() != 'c'),
        reloptions: TEXTS = class.options(),
        relpartbound: NODE_TREE,
    }

    pg_attribute(cx, focus by attrelid) for (class, (number, column)) in with_parts(classes(cx, focus), |class| class.attributes(cx)) => {
        attrelid: OID = class.oid(),
        attname: NAME = &column.name,
        atttypid: OID = if column.dropped { Oid(0) } else { column.ty.declared_oid() },
        attlen: INT2 = column.ty.length(),
        attnum: INT2 = number,
        atttypmod: INT4 = modifier(&column),
        attndims: INT2 = dimensions(column.ty),
        attbyval: BOOL = is_by_value(column.ty),
        attalign: CHAR = alignment(column.ty),
        attstorage: CHAR = storage(column.ty),
        attcompression: CHAR = '\0',
        attnotnull: BOOL = class.has_not_null(&column),
        atthasdef: BOOL = column.default.expression().is_some(),
        atthasmissing: BOOL = column.missing.is_some(),
        attidentity: CHAR = match column.default {
            ColumnDefault::Identity { always, .. } => if always { 'a' } else { 'd' },
            _ => '\0',
        },
        attgenerated: CHAR = match column.default {
            ColumnDefault::Generated { stored, .. } => if stored { 's' } else { 'v' },
            _ => '\0',
        },
        attisdropped: BOOL = column.dropped,
        attislocal: BOOL = true,
        attinhcount: INT2 = 0,
        attcollation: OID = own_collation(column.collation.as_deref(), column.ty),
        attstattarget: INT2 = column.statistics_target,
        attacl: ACLS = usize::try_from(number - 1).ok().and_then(|position| stored_acl(cx, class.oid(), Some(position))),
        attoptions: TEXTS,
        attfdwoptions: TEXTS,
        attmissingval: TEXTS,
    }

    pg_attrdef(cx, focus by adrelid) for (table, column) in columns_with_defaults(cx, focus) => {
        oid: OID = part_oid(table.oid, column),
        adrelid: OID = table.oid,
        adnum: INT2 = column + 1,
        adbin: NODE_TREE = NodeTree::Default(table.oid, column).to_string(),
    }

    pg_index(cx, focus by indexrelid, indrelid) for (table, index) in indexes(cx, focus) => {
        indexrelid: OID = index.oid,
        indrelid: OID = table.oid,
        indnatts: INT2 = index.columns.len() + index.include.len(),
        indnkeyatts: INT2 = index.columns.len(),
        indisunique: BOOL = index.unique,
        indnullsnotdistinct: BOOL = index.nulls_not_distinct,
        indisprimary: BOOL = index.primary,
        indisexclusion: BOOL = false,
        indimmediate: BOOL = !index.deferrable,
        indisclustered: BOOL = table.clustered_on == Some(index.oid),
        indisvalid: BOOL = index.state == catalog::IndexState::Valid,
        indcheckxmin: BOOL = false,
        indisready: BOOL = index.state >= catalog::IndexState::Maintained,
        indislive: BOOL = true,
        indisreplident: BOOL = table.replica_identity == catalog::ReplicaIdentity::Index(index.oid),
        indkey: INT2VECTOR = {
            let keys = index.columns.iter().map(|key| key.column().map_or(0, |column| column + 1));
            vector(keys.chain(index.include.iter().map(|column| column + 1)))
        },
        indcollation: OIDVECTOR = vector(index.columns.iter().map(|key| {
            own_collation(key.collation.as_deref().or_else(|| table.columns[key.column()?].collation.as_deref()), key.ty)
        })),
        indclass: OIDVECTOR = vector(index.columns.iter().map(operator_class)),
        indoption: INT2VECTOR = vector(index.columns.iter().map(|key| i32::from(key.descending) | i32::from(key.nulls_first) << 1)),
        indexprs: NODE_TREE = index.plain_columns().is_none().then(|| NodeTree::IndexKeys(index.oid).to_string()),
        indpred: NODE_TREE = index.predicate.as_ref().map(|_| NodeTree::IndexPredicate(index.oid).to_string()),
    }

    pg_constraint(cx, focus by oid, conrelid) for ((table, rule), of_domain) in all_constraints(cx, focus) => {
        oid: OID = rule.oid,
        conname: NAME = &rule.name,
        connamespace: OID = table.schema,
        contype: CHAR = match rule.kind {
            ConstraintKind::NotNull { .. } => 'n',
            ConstraintKind::Check(_) => 'c',
            ConstraintKind::PrimaryKey { .. } => 'p',
            ConstraintKind::Unique { .. } => 'u',
            ConstraintKind::ForeignKey(_) => 'f',
        },
        condeferrable: BOOL = rule.timing != Timing::NotDeferrable,
        condeferred: BOOL = rule.timing == Timing::InitiallyDeferred,
        conenforced: BOOL = rule.is_enforced(),
        convalidated: BOOL = rule.is_valid(),
        conrelid: OID = if of_domain { Oid(0) } else { table.oid },
        contypid: OID = if of_domain { table.oid } else { Oid(0) },
        conindid: OID = rule.index().unwrap_or_default(),
        conparentid: OID = 0,
        confrelid: OID = rule.foreign_key().map_or(Oid(0), |key| key.parent),
        confupdtype: CHAR = rule.foreign_key().map_or(' ', |key| action_letter(key.on_update)),
        confdeltype: CHAR = rule.foreign_key().map_or(' ', |key| action_letter(key.on_delete)),
        confmatchtype: CHAR = rule.foreign_key().map_or(' ', |key| if key.match_full { 'f' } else { 's' }),
        conislocal: BOOL = true,
        coninhcount: INT2 = 0,
        connoinherit: BOOL = rule.index().is_some(),
        conperiod: BOOL = false,
        conkey: INT2S = (!of_domain).then(|| numbers(&constrained_columns(&table, &rule))),
        confkey: INT2S = rule.foreign_key().map(|key| numbers(&key.parent_columns)),
        conpfeqop: OIDS,
        conppeqop: OIDS,
        conffeqop: OIDS,
        confdelsetcols: INT2S = rule.foreign_key().map(|key| numbers(&key.on_delete_columns)),
        conexclop: OIDS,
        conbin: NODE_TREE = matches!(rule.kind, ConstraintKind::Check(_)).then(|| NodeTree::Check(rule.oid).to_string()),
    }

    pg_sequence(cx, focus by seqrelid) for sequence in sequences(cx, focus) => {
        seqrelid: OID = sequence.oid,
        seqtypid: OID = sequence.ty.oid(),
        seqstart: INT8 = sequence.start,
        seqincrement: INT8 = sequence.increment,
        seqmax: INT8 = sequence.max,
        seqmin: INT8 = sequence.min,
        seqcache: INT8 = sequence.cache,
        seqcycle: BOOL = sequence.cycle,
    }

    pg_rewrite(cx, focus by ev_class) for view in focus.objects(cx).iter().filter(|object| object.query().is_some()) => {
        oid: OID = part_oid(view.oid(), 0),
        rulename: NAME = "_RETURN",
        ev_class: OID = view.oid(),
        ev_type: CHAR = '1',
        ev_enabled: CHAR = 'O',
        is_instead: BOOL = true,
        ev_qual: NODE_TREE = "<>",
        ev_action: NODE_TREE = view.query().map(|query| query.text()),
    }
}

/// A stored table or view, with its triggers.
pub(super) fn as_table(cx: &Context, class: &Class) -> Option<Arc<TableDef>> {
    if let Class::Stored(relation) = class { cx.catalog.as_table(relation.oid()) } else { None }
}
