//! CREATE, ALTER and DROP ROLE.

use std::sync::Arc;

use surety_syntax::ast::{MembershipOptions, Role, RoleOptions};
use surety_types::{Error, Oid, Result, Type, bail, codec, error};

use super::{membership, owned};
use crate::access::denied_to;
use crate::auth::Verifier;
use crate::catalog::{self, BOOTSTRAP_ROLE, Key, LockMode, NameClass, Object, RoleDef};
use crate::ddl::names;
use crate::session::Context;

type Attribute = fn(&RoleDef) -> bool;

/// The attributes that only a role which has them can give, each with what the statement says of it.
fn guarded(options: &RoleOptions) -> [(&'static str, Option<bool>, Attribute); 4] {
    [
        ("SUPERUSER", options.superuser, |role| role.superuser),
        ("CREATEDB", options.create_database, |role| role.create_database),
        ("REPLICATION", options.replication, |role| role.replication),
        ("BYPASSRLS", options.bypass_row_security, |role| role.bypass_row_security),
    ]
}

/// Locks a role for a change of its row.
pub(super) fn open(cx: &mut Context, oid: Oid) -> Result<Arc<RoleDef>> {
    catalog::lock(cx, oid, LockMode::ShareUpdateExclusive)?;
    cx.catalog.role(oid).ok_or_else(|| catalog::role_was_dropped(oid))
}

fn check_name(name: &str) -> Result<()> {
    if name.starts_with("pg_") {
        return Err(reserved(name).with_detail("Role names starting with \"pg_\" are reserved."));
    }
    Ok(())
}

fn reserved(name: &str) -> Error {
    error!(RESERVED_NAME, "role name \"{name}\" is reserved")
}

pub(super) fn check_not_reserved(role: &Role) -> Result<()> {
    match role {
        Role::Named(name) if name.starts_with("pg_") => Err(reserved(name).with_detail("Cannot alter reserved roles.")),
        _ => Ok(()),
    }
}

/// Only a superuser may `verb` another.
pub(super) fn check_not_superuser(cx: &Context, role: Oid, verb: &str) -> Result<()> {
    if cx.catalog.powers(role).is_superuser && !cx.is_superuser() {
        let rule = format!("Only roles with the SUPERUSER attribute may {verb} roles with the SUPERUSER attribute.");
        return Err(denied_to(format_args!("{verb} role"), rule));
    }
    Ok(())
}

pub(super) fn check_manages(cx: &Context, role: Oid, verb: &str) -> Result<()> {
    if !cx.has_attribute(|own| own.create_role) || !cx.catalog.is_admin(cx.role(), role) {
        let name = cx.catalog.name(role);
        let rule = format!(
            "Only roles with the CREATEROLE attribute and the ADMIN option on role \"{name}\" may {verb} this role."
        );
        return Err(denied_to(format_args!("{verb} role"), rule));
    }
    Ok(())
}

/// What is stored for a password, which may be a verifier already.
fn verifier(cx: &mut Context, password: &str) -> Result<Option<String>> {
    if password.is_empty() {
        cx.notice(error!(SUCCESSFUL_COMPLETION, "empty string is not a valid password, clearing password"));
        return Ok(None);
    }
    let is_digest = |digits: &str| digits.len() == 32 && digits.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
    if password.strip_prefix("md5").is_some_and(is_digest) {
        return Err(Error::unsupported("an MD5-encrypted password")
            .with_hint("Give the password itself, or its SCRAM verifier."));
    }
    Ok(Some(match Verifier::parse(password) {
        Some(_) => password.to_owned(),
        None => Verifier::new(password).to_string(),
    }))
}

fn apply(cx: &mut Context, role: &mut RoleDef, options: &RoleOptions) -> Result<()> {
    macro_rules! copy {
        ($($field:ident),*) => {$(role.$field = options.$field.unwrap_or(role.$field);)*};
    }
    copy!(superuser, inherit, create_role, create_database, login, replication, bypass_row_security, connection_limit);
    if role.connection_limit < -1 {
        bail!(INVALID_PARAMETER_VALUE, "invalid connection limit: {}", role.connection_limit);
    }
    if let Some(time) = &options.valid_until {
        role.valid_until = Some(codec::parse_text(time, Type::TIMESTAMPTZ, cx)?.timestamp());
    }
    if let Some(password) = &options.password {
        role.verifier = password.as_deref().map_or(Ok(None), |password| verifier(cx, password))?;
    }
    Ok(())
}

pub(super) fn create(cx: &mut Context, name: &str, options: &RoleOptions) -> Result<()> {
    if options.has_sysid {
        cx.notice(error!(SUCCESSFUL_COMPLETION, "SYSID can no longer be specified"));
    }
    if !cx.has_attribute(|own| own.create_role) {
        return Err(denied_to("create role", "Only roles with the CREATEROLE attribute may create roles."));
    }
    for (word, given, attribute) in guarded(options) {
        if given == Some(true) && !cx.has_attribute(attribute) {
            let rule = format!("Only roles with the {word} attribute may create roles with the {word} attribute.");
            return Err(denied_to("create role", rule));
        }
    }
    check_name(name)?;
    let oid = catalog::new_oid(cx)?;
    let mut role = RoleDef::new(oid, name);
    apply(cx, &mut role, options)?;
    catalog::put(cx, role)?;

    let plain = MembershipOptions::default();
    for group in names::roles(cx, &options.member_of)? {
        membership::check_may_change(cx, group, true)?;
        membership::grant(cx, group, &[oid], None, plain)?;
    }
    if !cx.is_superuser() {
        // The creator cannot revoke this, since it is not the grantor.
        let only_admin = MembershipOptions { admin: Some(true), inherit: Some(false), set: Some(false) };
        membership::add(cx, oid, &[cx.role()], BOOTSTRAP_ROLE, only_admin)?;
    }
    membership::grant(cx, oid, &names::roles(cx, &options.members)?, None, plain)?;
    let admins = names::roles(cx, &options.admins)?;
    membership::grant(cx, oid, &admins, None, MembershipOptions { admin: Some(true), ..plain })
}

fn check_may_alter(cx: &Context, role: Oid, options: &RoleOptions) -> Result<()> {
    check_not_superuser(cx, role, "alter")?;
    let [superuser, others @ ..] = guarded(options);
    let check_has = |(word, given, attribute): (&str, Option<bool>, Attribute)| {
        if given.is_some() && !cx.has_attribute(attribute) {
            let rule = format!("Only roles with the {word} attribute may change the {word} attribute.");
            return Err(denied_to("alter role", rule));
        }
        Ok(())
    };
    check_has(superuser)?;
    let Err(refusal) = check_manages(cx, role, "alter") else { return others.into_iter().try_for_each(check_has) };
    if (RoleOptions { password: None, members: Vec::new(), ..options.clone() }) != RoleOptions::default() {
        return Err(refusal);
    }
    if options.password.is_some() && role != cx.role() {
        return Err(refusal.with_detail(
            "To change another role's password, the current user must have the CREATEROLE attribute and the ADMIN \
             option on the role.",
        ));
    }
    Ok(())
}

fn check_may_change_members(cx: &Context, role: Oid) -> Result<()> {
    if !cx.catalog.is_admin(cx.role(), role) {
        let name = cx.catalog.name(role);
        let rule = format!("Only roles with the ADMIN option on role \"{name}\" may add or drop members.");
        return Err(denied_to("alter role", rule));
    }
    Ok(())
}

pub(super) fn alter(cx: &mut Context, written: &Role, options: &RoleOptions) -> Result<()> {
    check_not_reserved(written)?;
    let oid = names::role(cx, written)?;
    // Before the lock, so that a stranger cannot hold it; and after, since the role may have changed meanwhile.
    check_may_alter(cx, oid, options)?;
    let mut role = Arc::unwrap_or_clone(open(cx, oid)?);
    check_may_alter(cx, oid, options)?;
    if oid == BOOTSTRAP_ROLE && options.superuser == Some(false) {
        return Err(error!(FEATURE_NOT_SUPPORTED, "permission denied to alter role")
            .with_detail("The bootstrap superuser must have the SUPERUSER attribute."));
    }
    if !options.members.is_empty() {
        check_may_change_members(cx, oid)?;
    }
    apply(cx, &mut role, options)?;
    catalog::put(cx, role)?;
    membership::grant(cx, oid, &names::roles(cx, &options.members)?, None, MembershipOptions::default())
}

pub(super) fn leave_group(cx: &mut Context, written: &Role, members: &[Role]) -> Result<()> {
    check_not_reserved(written)?;
    let oid = names::role(cx, written)?;
    check_not_superuser(cx, oid, "alter")?;
    check_may_change_members(cx, oid)?;
    membership::revoke(cx, oid, &names::roles(cx, members)?, None, MembershipOptions::default(), false)
}

/// What the connection knows the role as, if it is one of its own.
fn own_title(cx: &Context, role: Oid) -> Option<&'static str> {
    let titles = [(cx.role(), "current"), (cx.identity.outer(), "current"), (cx.identity.session(), "session")];
    titles.into_iter().find(|&(own, _)| own == role).map(|(_, title)| title)
}

pub(super) fn rename(cx: &mut Context, name: &str, new_name: &str) -> Result<()> {
    let oid = catalog::role(cx, name)?;
    if let Some(title) = own_title(cx, oid) {
        let title = if oid == cx.identity.session() { "session" } else { title };
        bail!(FEATURE_NOT_SUPPORTED, "{title} user cannot be renamed");
    }
    [name, new_name].into_iter().try_for_each(check_name)?;
    if cx.catalog.find(NameClass::Role, Oid(0), new_name).is_some() {
        bail!(DUPLICATE_OBJECT, "role \"{new_name}\" already exists");
    }
    check_not_superuser(cx, oid, "rename")?;
    check_manages(cx, oid, "rename")?;
    let role = Arc::unwrap_or_clone(open(cx, oid)?);
    catalog::put(cx, RoleDef { name: new_name.to_owned(), ..role })
}

pub(super) fn comment(cx: &mut Context, name: &str, text: Option<&str>) -> Result<()> {
    let oid = catalog::role(cx, name)?;
    let lacks = match () {
        () if cx.catalog.powers(oid).is_superuser && !cx.is_superuser() => Some("SUPERUSER attribute".to_owned()),
        () if !cx.has_attribute(|own| own.create_role) => Some("CREATEROLE attribute".to_owned()),
        () if !cx.catalog.is_admin(cx.role(), oid) => Some(format!("ADMIN option on role \"{name}\"")),
        () => None,
    };
    if let Some(lacks) = lacks {
        return Err(error!(INSUFFICIENT_PRIVILEGE, "permission denied")
            .with_detail(format!("The current user must have the {lacks}.")));
    }
    open(cx, oid)?;
    let comment = text.filter(|text| !text.is_empty()).map(|text| Object::Comment(Arc::new(text.to_owned())));
    catalog::write(cx, Key::comment(oid, None), comment)
}

pub(super) fn remove(cx: &mut Context, written: &[Role], if_exists: bool) -> Result<()> {
    if !cx.has_attribute(|own| own.create_role) {
        let rule = "Only roles with the CREATEROLE attribute and the ADMIN option on the target roles may drop roles.";
        return Err(denied_to("drop role", rule));
    }
    let mut doomed = Vec::new();
    for role in written {
        let Role::Named(name) = role else {
            bail!(INVALID_PARAMETER_VALUE, "cannot use special role specifier in DROP ROLE");
        };
        match open_to_drop(cx, name)? {
            Some(oid) if doomed.contains(&oid) => {}
            Some(oid) => doomed.push(oid),
            None if if_exists => cx.notice(error!(SUCCESSFUL_COMPLETION, "role \"{name}\" does not exist, skipping")),
            None => return Err(catalog::undefined_role(name)),
        }
    }
    membership::forget(cx, |member, membership| doomed.contains(&member) || doomed.contains(&membership.role))?;
    for oid in doomed {
        owned::check_unused(cx, oid)?;
        catalog::remove(cx, oid)?;
    }
    Ok(())
}

fn open_to_drop(cx: &mut Context, name: &str) -> Result<Option<Oid>> {
    while let Some(oid) = cx.catalog.find(NameClass::Role, Oid(0), name) {
        if let Some(title) = own_title(cx, oid) {
            bail!(OBJECT_IN_USE, "{title} user cannot be dropped");
        }
        check_not_superuser(cx, oid, "drop")?;
        check_manages(cx, oid, "drop")?;
        if catalog::is_pinned(oid) {
            let message = format!("cannot drop role {name} because it is required by the database system");
            bail!(DEPENDENT_OBJECTS_STILL_EXIST, "{message}");
        }
        catalog::lock(cx, oid, LockMode::AccessExclusive)?;
        if cx.catalog.find(NameClass::Role, Oid(0), name) == Some(oid) {
            return Ok(Some(oid));
        }
    }
    Ok(None)
}
