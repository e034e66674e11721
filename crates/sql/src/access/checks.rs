//! What a role may do with an object, and the errors for when it may not.

use surety_types::{Error, Oid, Result, bail, error};

use super::denied_to;
use crate::catalog::{self, AclKind, Held, Object, Privileges, Reach, TableDef};
use crate::session::{Backend, Context};

/// The system relations that only a superuser, or a member of `pg_read_all_data`, may read.
pub fn is_secret_relation(name: &str) -> bool {
    matches!(
        name,
        "pg_authid"
            | "pg_shadow"
            | "pg_statistic"
            | "pg_file_settings"
            | "pg_hba_file_rules"
            | "pg_ident_file_mappings"
    )
}

/// The built-in functions that only a superuser may call.
#[inline]
pub fn is_administrative(function: &str) -> bool {
    matches!(
        function,
        "pg_backup_start"
            | "pg_create_restore_point"
            | "pg_promote"
            | "pg_reload_conf"
            | "pg_rotate_logfile"
            | "pg_stat_reset"
            | "pg_switch_wal"
            | "pg_wal_replay_pause"
            | "pg_wal_replay_resume"
    )
}

#[inline]
pub fn check_builtin_call(cx: &Context, function: &str) -> Result<()> {
    if is_administrative(function) && !cx.is_superuser() { Err(denied_for("function", function)) } else { Ok(()) }
}

/// What messages call an object's kind.
fn noun(object: &Object) -> &'static str {
    match object {
        Object::Database(_) => "database",
        Object::Schema(_) => "schema",
        Object::Extension(_) => "extension",
        Object::Function(function) => function.noun(),
        other => other.clone().into_relation().map_or("type", |relation| relation.kind_name()),
    }
}

pub fn denied_for(noun: &str, name: &str) -> Error {
    error!(INSUFFICIENT_PRIVILEGE, "permission denied for {noun} {name}")
}

fn shown_name(cx: &Context, object: &Object) -> String {
    let visible = (AclKind::of(object) == Some(AclKind::Type)).then(|| catalog::visible_name(cx, object.oid()));
    visible.flatten().unwrap_or_else(|| object.name().to_owned())
}

pub fn denied(cx: &Context, object: &Object) -> Error {
    denied_for(noun(object), &shown_name(cx, object))
}

/// An index, a constraint or a trigger belongs to the owner of its table.
pub fn owner_of(cx: &Context, object: &Object) -> Oid {
    let table = if let Object::Index(index) = object { index.table } else { object.namespace() };
    object.owner().or_else(|| cx.catalog.row(table)?.owner()).unwrap_or(catalog::BOOTSTRAP_ROLE)
}

/// What the predefined roles give on every object of a kind.
fn blanket(powers: &catalog::Powers, kind: AclKind) -> Privileges {
    let writes = const { Privileges::of("awd") };
    let gifts = match kind {
        AclKind::Table | AclKind::Sequence => [Privileges::SELECT, writes, Privileges::MAINTAIN],
        AclKind::Schema => [Privileges::USAGE, Privileges::USAGE, Privileges::NONE],
        _ => return Privileges::NONE,
    };
    let roles = [catalog::READ_ALL_DATA, catalog::WRITE_ALL_DATA, catalog::MAINTAIN];
    let given = roles.into_iter().zip(gifts).filter(|&(role, _)| powers.inherits(role));
    given.fold(Privileges::NONE, |all, (_, gift)| all | gift) & kind.all()
}

/// What a role has of a whole object. Of an index, it has what it has of the table.
pub fn held(cx: &Context, role: Oid, object: &Object) -> Held {
    let (Some(kind), Some(owner)) = (AclKind::of(object), object.owner()) else {
        let table = if let Object::Index(index) = object { cx.catalog.row(index.table) } else { None };
        return table.map(|table| held(cx, role, &table)).unwrap_or_default();
    };
    let powers = cx.catalog.powers(role);
    if powers.is_superuser {
        return Held { privileges: kind.all(), grantable: kind.all() };
    }
    if kind == AclKind::Schema && cx.catalog.temporary_schema() == Some(object.oid()) {
        let may_create = has_on(cx, role, cx.catalog.database(), Privileges::TEMPORARY);
        return Held { privileges: if may_create { kind.all() } else { Privileges::USAGE }, ..Held::default() };
    }
    let Held { privileges, grantable } = cx.catalog.acl(object).held_by(&powers, owner);
    Held { privileges: privileges | blanket(&powers, kind), grantable: grantable & kind.all() }
}

/// Whether the role has any of the privileges. Everyone has USAGE, and no more, of what is not stored.
pub fn has_on(cx: &Context, role: Oid, oid: Oid, any: Privileges) -> bool {
    cx.catalog.powers(role).is_superuser
        || cx.catalog.row(oid).map_or(Privileges::USAGE, |object| held(cx, role, &object).privileges).intersects(any)
}

/// What a role has been granted on one column, or with `None` on any, apart from what it has of the whole relation.
pub fn held_on_column(cx: &Context, role: Oid, relation: &Object, column: Option<usize>) -> Held {
    let (Some(grants), Some(owner)) = (cx.catalog.grants(relation.oid()), relation.owner()) else {
        return Held::default();
    };
    let powers = cx.catalog.powers(role);
    match column {
        Some(position) => grants.column(position).map(|acl| acl.held_by(&powers, owner)).unwrap_or_default(),
        None => {
            let all = grants.columns.iter().flat_map(|(_, acl)| acl.0.iter().copied());
            catalog::Acl(all.collect()).held_by(&powers, owner)
        }
    }
}

/// Whether the role has the privilege on each of the columns. With no columns, any one will do.
pub fn has_on_columns(
    cx: &Context,
    role: Oid,
    relation: &Object,
    privilege: Privileges,
    columns: impl IntoIterator<Item = usize>,
) -> bool {
    if held(cx, role, relation).privileges.intersects(privilege) {
        return true;
    }
    let has = |column| held_on_column(cx, role, relation, column).privileges.intersects(privilege);
    let mut columns = columns.into_iter().peekable();
    if columns.peek().is_none() { has(None) } else { columns.all(|position| has(Some(position))) }
}

/// Whether the current user may see these columns' values, in an error or in statistics.
pub fn may_read(cx: &Context, table: Oid, columns: impl IntoIterator<Item = usize>) -> bool {
    cx.catalog.row(table).is_some_and(|table| has_on_columns(cx, cx.role(), &table, Privileges::SELECT, columns))
}

/// The detail of an error about a row, with those of its `values` that the current user may see.
pub fn failing_row(cx: &Context, table: &TableDef, values: Vec<String>) -> Option<String> {
    if has_on(cx, cx.role(), table.oid, Privileges::SELECT) {
        return Some(format!("Failing row contains ({}).", values.join(", ")));
    }
    let shown = table.live_columns().zip(values).filter(|((position, _), _)| may_read(cx, table.oid, [*position]));
    let (names, values): (Vec<&str>, Vec<String>) = shown.map(|((_, column), value)| (&*column.name, value)).unzip();
    (!names.is_empty()).then(|| format!("Failing row contains ({}) = ({}).", names.join(", "), values.join(", ")))
}

/// What the current user must be, or have, for a statement to take an object.
#[derive(Clone, Copy)]
pub enum Need {
    Owner,
    /// The same, with an error that calls it a relation whatever its kind.
    RelationOwner,
    /// To drop it: its owner, or that of its schema.
    OwnerOrHost,
    /// Any of these.
    Privilege(Privileges),
    /// Some privilege on it or on one of its columns. The caller then checks for the right one.
    Interest,
}

impl Need {
    pub fn check(self, cx: &Context, object: &Object) -> Result<()> {
        let owns = |object: &Object| cx.has_privileges_of(owner_of(cx, object));
        let hosts = || matches!(cx.catalog.row(object.namespace()), Some(schema @ Object::Schema(_)) if owns(&schema));
        let has_some = || has_on_columns(cx, cx.role(), object, Privileges::of("arwdDxtmXUCTc"), []);
        let noun = match self {
            Need::Privilege(any) if cx.is_superuser() || held(cx, cx.role(), object).privileges.intersects(any) => {
                return Ok(());
            }
            Need::Interest if owns(object) || has_some() => return Ok(()),
            Need::Privilege(_) | Need::Interest => return Err(denied(cx, object)),
            _ if owns(object) => return Ok(()),
            Need::OwnerOrHost if hosts() => return Ok(()),
            Need::RelationOwner => "relation",
            Need::Owner | Need::OwnerOrHost => noun(object),
        };
        bail!(INSUFFICIENT_PRIVILEGE, "must be owner of {noun} {}", shown_name(cx, object))
    }

    /// What is gone, or is not stored, passes.
    pub fn check_oid(self, cx: &Context, oid: Oid) -> Result<()> {
        cx.catalog.row(oid).map_or(Ok(()), |object| self.check(cx, &object))
    }
}

/// Fails unless the current user has one of the privileges.
pub fn require(cx: &Context, oid: Oid, any: Privileges) -> Result<()> {
    if cx.is_superuser() { Ok(()) } else { Need::Privilege(any).check_oid(cx, oid) }
}

/// Fails unless the current user has the privilege on each of the columns.
pub fn require_on_columns(cx: &Context, relation: Oid, privilege: Privileges, columns: &[usize]) -> Result<()> {
    match cx.catalog.row(relation) {
        Some(found) if !has_on_columns(cx, cx.role(), &found, privilege, columns.iter().copied()) => {
            Err(denied(cx, &found))
        }
        _ => Ok(()),
    }
}

/// A name may be qualified only with a schema that the current user may use.
pub fn check_qualifier(cx: &Context, schema: Option<&str>) -> Result<()> {
    schema.and_then(|name| catalog::find_schema(cx, name)).map_or(Ok(()), |oid| require(cx, oid, Privileges::USAGE))
}

/// Objects are given only to a role that the current user could become.
pub fn check_may_become(cx: &Context, role: Oid) -> Result<()> {
    if !cx.catalog.reaches(cx.role(), role, Reach::Set) {
        bail!(INSUFFICIENT_PRIVILEGE, "must be able to SET ROLE \"{}\"", cx.catalog.name(role));
    }
    Ok(())
}

pub fn check_may_use_slots(cx: &Context) -> Result<()> {
    if !cx.has_attribute(|role| role.replication) {
        let rule = "Only roles with the REPLICATION attribute may use replication slots.";
        return Err(denied_to("use replication slots", rule));
    }
    Ok(())
}

pub fn check_may_checkpoint(cx: &Context) -> Result<()> {
    if !cx.has_privileges_of(catalog::CHECKPOINT) {
        let rule = "Only roles with privileges of the \"pg_checkpoint\" role may execute this command.";
        return Err(denied_to("execute CHECKPOINT command", rule));
    }
    Ok(())
}

/// Whether the current user may see what a connection of `role` is doing.
pub fn may_watch(cx: &Context, role: Oid) -> bool {
    cx.has_privileges_of(role) || cx.has_privileges_of(catalog::READ_ALL_STATS)
}

/// To cancel a connection's statement, or if `ends` the connection itself.
pub fn check_may_signal(cx: &Context, backend: &Backend, ends: bool) -> Result<()> {
    let role = backend.activity.lock().role;
    let (verb, done, one, many) = if ends {
        ("terminate", "terminated", "process", "processes")
    } else {
        ("cancel", "canceled", "query", "queries")
    };
    // One that is still logging in has no role yet, and may turn out to be a superuser.
    let rule = if !cx.is_superuser() && (role == Oid(0) || cx.catalog.powers(role).is_superuser) {
        format!("Only roles with the SUPERUSER attribute may {verb} {many} of roles with the SUPERUSER attribute.")
    } else if !cx.has_privileges_of(role) && !cx.has_privileges_of(catalog::SIGNAL_BACKEND) {
        format!(
            "Only roles with privileges of the role whose {one} is being {done} or with privileges of the \
             \"pg_signal_backend\" role may {verb} this {one}."
        )
    } else {
        return Ok(());
    };
    Err(denied_to(format_args!("{verb} {one}"), rule))
}

/// A column, a parameter or a result can be given only a type that the current user may use.
pub fn check_new_types(cx: &Context, old: Option<&Object>, new: &Object) -> Result<()> {
    let declared = |object: &Object| -> Vec<Oid> {
        match object {
            Object::Domain(domain) => Vec::from_iter(domain.value.type_owner()),
            Object::Function(function) => {
                let types = function.parameters.iter().map(|parameter| parameter.ty).chain([function.result]);
                types.filter_map(catalog::type_owner).collect()
            }
            other => other.live_columns().filter_map(|(_, column)| column.type_owner()).collect(),
        }
    };
    let known = old.map(declared).unwrap_or_default();
    let added = declared(new).into_iter().filter(|ty| !known.contains(ty)).filter_map(|ty| cx.catalog.row(ty));
    let mut types = added.filter(|ty| AclKind::of(ty) == Some(AclKind::Type));
    types.try_for_each(|ty| Need::Privilege(Privileges::USAGE).check(cx, &ty))
}
