//! What a role owns or has been granted: OWNER TO, REASSIGN OWNED, DROP OWNED, and why DROP ROLE refuses.

use std::collections::BTreeMap;
use std::sync::Arc;

use surety_syntax::ast::{MembershipOptions, Role};
use surety_types::{Oid, Result, bail, error};

use super::lists::List;
use super::{grant, membership};
use crate::access::{self, Mention, Need, Subject, denied_to};
use crate::catalog::{self, AclKind, LockMode, Object, Privileges};
use crate::ddl::removal::{self, Target};
use crate::ddl::{names, rename, sequence};
use crate::session::Context;

/// The most objects that a message names.
const MAX_REPORTED: usize = 100;

/// The new owner must be able to have made the object, and the current user to become the new owner.
fn check_may_give(cx: &Context, object: &Object, to: Oid) -> Result<()> {
    if cx.is_superuser() {
        return Ok(());
    }
    Need::Owner.check(cx, object)?;
    access::check_may_become(cx, to)?;
    match object {
        Object::Database(_) if cx.has_attribute(|role| role.create_database) => Ok(()),
        Object::Database(_) => bail!(INSUFFICIENT_PRIVILEGE, "permission denied to change owner of database"),
        Object::Schema(schema) => access::require(cx, schema.database, Privileges::CREATE),
        other if access::has_on(cx, to, other.namespace(), Privileges::CREATE) => Ok(()),
        other => Err(access::denied_for("schema", &cx.catalog.name(other.namespace()))),
    }
}

/// Gives a locked object to another role. A table's sequences go with it.
pub(in crate::ddl) fn give(cx: &mut Context, object: Object, to: Oid) -> Result<()> {
    match &object {
        _ if access::owner_of(cx, &object) == to => return Ok(()),
        Object::Index(index) => {
            let warning = error!(WRONG_OBJECT_TYPE, "cannot change owner of index \"{}\"", index.name);
            cx.warning(warning.with_hint("Change the ownership of the index's table instead."));
            return Ok(());
        }
        Object::Sequence(owned) if owned.owned_by.is_some() => {
            return Err(error!(FEATURE_NOT_SUPPORTED, "cannot change owner of sequence \"{}\"", owned.name)
                .with_detail(sequence::linked_to(cx, owned)));
        }
        _ => check_may_give(cx, &object, to)?,
    }
    rename::record_owner(cx, object, to)
}

/// The roles that a statement is to `verb` the objects of, and what names them in this database or in none.
fn mentions_here(cx: &Context, written: &[Role], verb: &str, pinned: &str) -> Result<Vec<Mention>> {
    let roles = names::roles(cx, written)?;
    for &role in &roles {
        let name = cx.catalog.name(role);
        if !cx.has_privileges_of(role) {
            let rule = format!("Only roles with privileges of role \"{name}\" may {verb} objects owned by it.");
            return Err(denied_to(format_args!("{verb} objects"), rule));
        }
        if catalog::is_pinned(role) {
            let message = format!(
                "cannot {pinned} objects owned by role {name} because they are required by the database system"
            );
            bail!(DEPENDENT_OBJECTS_STILL_EXIST, "{message}");
        }
    }
    let mut found = access::mentions(cx, |role| roles.contains(&role));
    found.retain(|mention| [Oid(0), cx.catalog.database()].contains(&mention.database));
    Ok(found)
}

/// Locks an object, and returns it if the role still owns it.
fn lock_owned(cx: &mut Context, object: &Object, role: Oid) -> Result<Option<Object>> {
    let is_container = matches!(object, Object::Database(_) | Object::Schema(_));
    catalog::open(
        cx,
        object.oid(),
        if is_container { LockMode::ShareUpdateExclusive } else { LockMode::AccessExclusive },
    )?;
    Ok(cx.catalog.object(object.oid()).filter(|now| now.owner() == Some(role)))
}

/// A sequence that belongs to a column goes wherever its table goes.
fn is_part(object: &Object) -> bool {
    matches!(object, Object::Sequence(sequence) if sequence.owned_by.is_some())
}

pub(super) fn reassign(cx: &mut Context, written: &[Role], to: &Role) -> Result<()> {
    let (found, to) = (mentions_here(cx, written, "reassign", "reassign ownership of")?, names::role(cx, to)?);
    if !cx.has_privileges_of(to) {
        let rule =
            format!("Only roles with privileges of role \"{}\" may reassign objects to it.", cx.catalog.name(to));
        return Err(denied_to("reassign objects", rule));
    }
    for Mention { role, is_owner, subject, .. } in found {
        if let Subject::Object(object, _) = subject
            && is_owner
            && !is_part(&object)
            && let Some(object) = lock_owned(cx, &object, role)?
        {
            give(cx, object, to)?;
        }
    }
    Ok(())
}

fn revoke_all(cx: &mut Context, oid: Oid, role: Oid) -> Result<()> {
    catalog::lock_grants(cx, oid)?;
    let (Some(grants), Some(owner)) = (cx.catalog.grants(oid), cx.catalog.row(oid).and_then(|found| found.owner()))
    else {
        return Ok(());
    };
    let mut grants = Arc::unwrap_or_clone(grants);
    grants.lists_mut().try_for_each(|acl| List { acl, owner }.remove_role(cx, role))?;
    catalog::put_grants(cx, oid, grants)
}

pub(super) fn remove(cx: &mut Context, written: &[Role], cascade: bool) -> Result<()> {
    let mut targets = Vec::new();
    for Mention { role, is_owner, subject, .. } in mentions_here(cx, written, "drop", "drop")? {
        match subject {
            Subject::Object(object, _) if !is_owner => revoke_all(cx, object.oid(), role)?,
            Subject::Object(Object::Database(_), _) => {}
            Subject::Object(Object::Sequence(owned), _) if sequence::is_identity_sequence(cx, &owned) => {}
            Subject::Object(object, _) => {
                targets.extend(lock_owned(cx, &object, role)?.map(|_| Target::Object(object.oid())))
            }
            Subject::Defaults(place, _) => grant::change_defaults(cx, place, |cx, all| {
                all.retain(|each| each.role != role);
                all.iter_mut().try_for_each(|each| List { acl: &mut each.acl, owner: each.role }.remove_role(cx, role))
            })?,
            Subject::Membership(member, old) => {
                // An earlier one's cascade may have taken it.
                if cx.catalog.role(member).is_some_and(|now| now.memberships.contains(&old)) {
                    membership::revoke(cx, old.role, &[member], Some(role), MembershipOptions::default(), true)?;
                }
            }
        }
    }
    removal::remove(cx, &targets, cascade)
}

fn describe(cx: &Context, subject: &Subject) -> String {
    match subject {
        Subject::Object(Object::Database(database), _) => format!("database {}", database.name),
        Subject::Object(object, column) => removal::describe_object(cx, object.oid(), *column).unwrap_or_default(),
        Subject::Defaults(place, defaults) => {
            let plural = match defaults.kind {
                AclKind::Sequence => "sequences",
                AclKind::Function => "functions",
                AclKind::Type => "types",
                AclKind::Schema => "schemas",
                _ => "relations",
            };
            let schema = (*place != cx.catalog.database()).then(|| format!(" in schema {}", cx.catalog.name(*place)));
            let (role, schema) = (cx.catalog.name(defaults.role), schema.unwrap_or_default());
            format!("default privileges on new {plural} belonging to role {role}{schema}")
        }
        Subject::Membership(member, membership) => {
            format!("membership of role {} in role {}", cx.catalog.name(*member), cx.catalog.name(membership.role))
        }
    }
}

/// Fails if anything in any database names the role.
pub(super) fn check_unused(cx: &Context, role: Oid) -> Result<()> {
    let (mut here, mut elsewhere) = (Vec::new(), BTreeMap::<Oid, usize>::new());
    for mention in access::mentions(cx, |named| named == role) {
        match [Oid(0), cx.catalog.database()].contains(&mention.database) {
            true => here.push(mention),
            false => *elsewhere.entry(mention.database).or_default() += 1,
        }
    }
    let line = |mention: &Mention| {
        format!("{} {}", if mention.is_owner { "owner of" } else { "privileges for" }, describe(cx, &mention.subject))
    };
    let plural = |count: usize| if count == 1 { "" } else { "s" };
    let mut lines: Vec<String> = here.iter().take(MAX_REPORTED).map(line).collect();
    if let Some(more) = here.len().checked_sub(MAX_REPORTED).filter(|&more| more > 0) {
        lines.push(format!("and {more} other object{}", plural(more)));
    }
    for (database, count) in elsewhere {
        lines.push(format!("{count} object{} in database {}", plural(count), cx.catalog.name(database)));
    }
    if lines.is_empty() {
        return Ok(());
    }
    let message = format!("role \"{}\" cannot be dropped because some objects depend on it", cx.catalog.name(role));
    Err(error!(DEPENDENT_OBJECTS_STILL_EXIST, "{message}").with_detail(lines.join("\n")))
}
