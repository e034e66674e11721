//! GRANT and REVOKE of privileges, and ALTER DEFAULT PRIVILEGES.

use std::collections::BTreeMap;
use std::sync::Arc;

use surety_syntax::ast::{Grant, GrantKind, GrantObjects, QualifiedName, Role};
use surety_types::{Error, Oid, Result, bail, error};

use super::lists::List;
use crate::access::{self, Need};
use crate::catalog::{self, Acl, AclKind, DefaultGrants, LockMode, Object, PUBLIC, Privileges, Reach};
use crate::ddl::{function, names, types};
use crate::session::Context;

/// Enough to keep an object from being dropped.
const MODE: LockMode = LockMode::AccessShare;

/// The kind of list that a statement is about, and what its errors call that.
fn kind_of(written: GrantKind) -> (AclKind, &'static str) {
    match written {
        GrantKind::Database => (AclKind::Database, "database"),
        GrantKind::Schema => (AclKind::Schema, "schema"),
        GrantKind::Table => (AclKind::Table, "relation"),
        GrantKind::Sequence => (AclKind::Sequence, "sequence"),
        GrantKind::Function => (AclKind::Function, "function"),
        GrantKind::Procedure => (AclKind::Function, "procedure"),
        GrantKind::Routine => (AclKind::Function, "routine"),
        GrantKind::Type => (AclKind::Type, "type"),
        GrantKind::Domain => (AclKind::Type, "domain"),
    }
}

fn invalid(privileges: Privileges, noun: &str) -> Error {
    let keyword = privileges.each().next().map_or("", |(.., keyword)| keyword).replace("TEMPORARY", "TEMP");
    error!(INVALID_GRANT_OPERATION, "invalid privilege type {keyword} for {noun}")
}

fn privilege(keyword: &str, allowed: Privileges, noun: &str) -> Result<Privileges> {
    match Privileges::named(keyword) {
        Some(found) if allowed.contains(found) => Ok(found),
        Some(found) => Err(invalid(found, noun)),
        None => bail!(SYNTAX_ERROR, "unrecognized privilege type \"{keyword}\""),
    }
}

/// The privileges that are listed without columns.
fn listed(grant: &Grant, allowed: Privileges) -> Result<Privileges> {
    let mut keywords = grant.privileges.iter().filter(|each| each.columns.is_empty()).flat_map(|each| &each.name);
    keywords.try_fold(Privileges::NONE, |all, keyword| Ok(all | privilege(keyword, allowed, kind_of(grant.kind).1)?))
}

fn grantees(cx: &Context, grant: &Grant) -> Result<Vec<Oid>> {
    grant.grantees.iter().map(|role| if *role == Role::Public { Ok(PUBLIC) } else { names::role(cx, role) }).collect()
}

fn builtin() -> Error {
    Error::unsupported("GRANT or REVOKE on a built-in object")
}

fn stored_schema(cx: &Context, name: &str) -> Result<Object> {
    cx.catalog.row(catalog::schema(cx, name)?).ok_or_else(builtin)
}

fn find(cx: &mut Context, kind: GrantKind, name: &QualifiedName) -> Result<Object> {
    let plain = &name.name;
    match kind {
        GrantKind::Database => catalog::find_database(cx, plain, MODE)?
            .map(Object::Database)
            .ok_or_else(|| catalog::undefined_database(plain)),
        GrantKind::Schema => stored_schema(cx, plain),
        GrantKind::Type | GrantKind::Domain => match types::find_type(cx, name, MODE, Need::Interest)? {
            None if matches!(surety_types::Type::from_name(plain), Ok(Some(_))) => Err(builtin()),
            None => Err(types::undefined_type(cx, name)),
            Some(found) if kind == GrantKind::Domain && !matches!(found, Object::Domain(_)) => {
                bail!(WRONG_OBJECT_TYPE, "\"{plain}\" is not a domain")
            }
            Some(Object::Table(_) | Object::View(_)) => {
                Err(Error::unsupported("GRANT or REVOKE on a relation's row type"))
            }
            Some(found) => Ok(found),
        },
        _ if catalog::find_system_view(cx, name.schema.as_deref(), plain).is_some() => Err(builtin()),
        _ => match names::relation_for(cx, name, MODE, Need::Interest)?.to_object() {
            Object::Index(_) => bail!(WRONG_OBJECT_TYPE, "\"{plain}\" is an index"),
            found if kind == GrantKind::Sequence && !matches!(found, Object::Sequence(_)) => {
                bail!(WRONG_OBJECT_TYPE, "\"{plain}\" is not a sequence")
            }
            found => Ok(found),
        },
    }
}

fn objects(cx: &mut Context, kind: GrantKind, written: &GrantObjects) -> Result<Vec<Object>> {
    match written {
        GrantObjects::Named(names) => names.iter().map(|name| find(cx, kind, name)).collect(),
        GrantObjects::Functions(names) => {
            let find = |name| match function::find(cx, name, MODE, Need::Interest) {
                Err(_) if function::is_builtin(name) => Err(builtin()),
                found => found.map(Object::Function),
            };
            names.iter().map(find).collect()
        }
        GrantObjects::InSchemas(schemas) => {
            let is_wanted = |object: &Object| match (object, kind) {
                (Object::Function(function), GrantKind::Function) => !function.is_procedure && !function.is_operator(),
                (Object::Function(function), GrantKind::Procedure) => function.is_procedure,
                _ => AclKind::of(object) == Some(kind_of(kind).0),
            };
            let mut found = Vec::new();
            for name in schemas {
                access::check_qualifier(cx, Some(name))?;
                found.extend(cx.catalog.referrers(stored_schema(cx, name)?.oid()).into_iter().filter(is_wanted));
            }
            Ok(found)
        }
    }
}

/// The role that the current user grants as, and which of the `wanted` privileges that role can grant.
fn choose_grantor(cx: &Context, acl: &Acl, owner: Oid, wanted: Privileges) -> (Oid, Privileges) {
    if cx.is_superuser() {
        return (owner, wanted);
    }
    let mut best = (cx.role(), Privileges::NONE);
    for role in cx.catalog.reached_by(cx.role(), Reach::Inherit) {
        let own =
            acl.0.iter().filter(|item| item.grantee == role).fold(Privileges::NONE, |all, item| all | item.grantable);
        let grantable = if role == owner { wanted } else { own & wanted };
        if grantable.each().count() > best.1.each().count() {
            best = (role, grantable);
        }
    }
    best
}

/// One statement at work on one object.
struct Granting<'a> {
    grant: &'a Grant,
    grantees: &'a [Oid],
    object: &'a Object,
    owner: Oid,
}

impl Granting<'_> {
    /// Warns if less is `given` than was `wanted`. Whoever asks for ALL gets what there is.
    fn warn(&self, cx: &mut Context, subject: &str, wanted: Privileges, given: Privileges, is_all: bool) {
        let share = match given {
            Privileges::NONE => "no",
            _ if !is_all && given != wanted => "not all",
            _ => return,
        };
        cx.warning(match self.grant.is_grant {
            true => error!(WARNING_PRIVILEGE_NOT_GRANTED, "{share} privileges were granted for {subject}"),
            false => error!(WARNING_PRIVILEGE_NOT_REVOKED, "{share} privileges could be revoked for {subject}"),
        });
    }

    /// The privileges for the whole object.
    fn whole(&self, cx: &mut Context, kind: AclKind, listed: Privileges) -> Result<Privileges> {
        match listed - kind.all() {
            _ if self.grant.privileges.is_empty() => return Ok(kind.all()),
            Privileges::NONE => {}
            _ if kind == AclKind::Sequence => cx.warning(error!(
                INVALID_GRANT_OPERATION,
                "sequence \"{}\" only supports USAGE, SELECT, and UPDATE privileges",
                self.object.name()
            )),
            foreign => return Err(invalid(foreign, "table")),
        }
        Ok(listed & kind.all())
    }

    /// The privileges that are listed for each column.
    fn by_column(&self) -> Result<BTreeMap<usize, (&str, Privileges)>> {
        let mut found = BTreeMap::new();
        for written in &self.grant.privileges {
            for name in &written.columns {
                let all = AclKind::Column.all();
                let listed = written.name.as_ref().map_or(Ok(all), |keyword| privilege(keyword, all, "column"))?;
                let Some((position, _)) = self.object.live_columns().find(|(_, column)| column.name == *name) else {
                    return Err(match self.object {
                        Object::Sequence(_) => Error::unsupported("a privilege on a sequence's column"),
                        Object::Table(_) if names::is_system_column(name) => {
                            Error::unsupported("a privilege on a system column")
                        }
                        _ => names::undefined_column(self.object.name(), name),
                    });
                };
                found.entry(position).or_insert((name.as_str(), Privileges::NONE)).1 |= listed;
            }
        }
        Ok(found)
    }

    fn run(&self, cx: &mut Context, kind: AclKind, listed: Privileges) -> Result<()> {
        let &Granting { grant, grantees, object, owner } = self;
        let mut grants = cx.catalog.grants(object.oid()).map(Arc::unwrap_or_clone).unwrap_or_default();
        let (wanted, before) = (self.whole(cx, kind, listed)?, cx.catalog.acl(object));
        let held = access::held(cx, cx.role(), object);
        let has_some = !(held.privileges | held.grantable).is_empty();
        if !wanted.is_empty() {
            if !has_some {
                return Err(access::denied(cx, object));
            }
            let (grantor, given) = choose_grantor(cx, &before, owner, wanted);
            self.warn(cx, &format!("\"{}\"", object.name()), wanted, given, grant.privileges.is_empty());
            List { acl: grants.own.insert(before.clone()), owner }.apply(cx, grant, grantees, grantor, given)?;
        }
        let grantor_for =
            |cx: &Context, acl: &Acl, wanted| choose_grantor(cx, &Acl([&before.0[..], &acl.0].concat()), owner, wanted);
        // Revoking a privilege on a table revokes it on each column too.
        for (_, acl) in grants.columns.iter_mut().filter(|_| !grant.is_grant) {
            let (grantor, given) = grantor_for(cx, acl, wanted & AclKind::Column.all());
            List { acl, owner }.apply(cx, grant, grantees, grantor, given)?;
        }
        for (position, (name, wanted)) in self.by_column()? {
            let subject = format!("column \"{name}\" of relation \"{}\"", object.name());
            if !has_some && access::held_on_column(cx, cx.role(), object, Some(position)).privileges.is_empty() {
                bail!(INSUFFICIENT_PRIVILEGE, "permission denied for {subject}");
            }
            let acl = grants.column_mut(position);
            let (grantor, given) = grantor_for(cx, acl, wanted);
            self.warn(cx, &subject, wanted, given, wanted == AclKind::Column.all());
            List { acl, owner }.apply(cx, grant, grantees, grantor, given)?;
        }
        catalog::put_grants(cx, object.oid(), grants)
    }
}

pub(super) fn run(cx: &mut Context, written: &GrantObjects, grant: &Grant) -> Result<()> {
    if grant.grantor.as_ref().map(|role| names::role(cx, role)).transpose()?.is_some_and(|role| role != cx.role()) {
        bail!(FEATURE_NOT_SUPPORTED, "grantor must be current user");
    }
    let (found, grantees) = (objects(cx, grant.kind, written)?, grantees(cx, grant)?);
    if grant.kind != GrantKind::Table && grant.privileges.iter().any(|each| !each.columns.is_empty()) {
        bail!(INVALID_GRANT_OPERATION, "column privileges are only valid for relations");
    }
    let of_sequences = if grant.kind == GrantKind::Table { AclKind::Sequence.all() } else { Privileges::NONE };
    let listed = listed(grant, kind_of(grant.kind).0.all() | of_sequences)?;
    for found in found {
        Need::Interest.check(cx, &found)?;
        catalog::lock_grants(cx, found.oid())?;
        // It may have been dropped, or given away, during the wait.
        let Some(object) = cx.catalog.row(found.oid()) else { continue };
        if let (Some(kind), Some(owner)) = (AclKind::of(&object), object.owner()) {
            Granting { grant, grantees: &grantees, object: &object, owner }.run(cx, kind, listed)?;
        }
    }
    Ok(())
}

pub(super) fn alter_defaults(cx: &mut Context, roles: &[Role], schemas: &[String], grant: &Grant) -> Result<()> {
    let (kind, grantees) = (kind_of(grant.kind).0, grantees(cx, grant)?);
    let given = if grant.privileges.is_empty() { kind.all() } else { listed(grant, kind.all())? };
    let roles = if roles.is_empty() { vec![cx.role()] } else { names::roles(cx, roles)? };
    if !roles.iter().all(|&role| cx.has_privileges_of(role)) {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to change default privileges");
    }
    let mut places = schemas.iter().map(|name| Ok(stored_schema(cx, name)?.oid())).collect::<Result<Vec<Oid>>>()?;
    match places.is_empty() {
        true => places.push(cx.catalog.database()),
        false if kind == AclKind::Schema => {
            bail!(INVALID_GRANT_OPERATION, "cannot use IN SCHEMA clause when using GRANT/REVOKE ON SCHEMAS")
        }
        false => {}
    }
    for place in places {
        change_defaults(cx, place, |cx, all| {
            for &role in &roles {
                let known = all.iter().position(|each| (each.role, each.kind) == (role, kind));
                let entry = match known {
                    Some(position) => &mut all[position],
                    None => {
                        let acl = unchanged(cx, place, role, kind);
                        all.push_mut(DefaultGrants { oid: catalog::new_oid(cx)?, role, kind, acl })
                    }
                };
                List { acl: &mut entry.acl, owner: role }.apply(cx, grant, &grantees, role, given)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// The default privileges that need no entry.
fn unchanged(cx: &Context, place: Oid, role: Oid, kind: AclKind) -> Acl {
    if place == cx.catalog.database() { kind.initial(role) } else { Acl::default() }
}

/// Changes the default privileges of this database, or of one of its schemas.
pub(super) fn change_defaults(
    cx: &mut Context,
    place: Oid,
    change: impl FnOnce(&mut Context, &mut Vec<DefaultGrants>) -> Result<()>,
) -> Result<()> {
    catalog::lock_grants(cx, place)?;
    if !cx.catalog.exists(place) {
        bail!(UNDEFINED_SCHEMA, "schema with OID {place} was concurrently dropped");
    }
    let mut all = cx.catalog.default_grants(place);
    change(cx, &mut all)?;
    all.iter_mut().for_each(|each| each.acl = std::mem::take(&mut each.acl).sorted());
    all.retain(|each| each.acl != unchanged(cx, place, each.role, each.kind));
    catalog::put_default_grants(cx, place, all)
}
