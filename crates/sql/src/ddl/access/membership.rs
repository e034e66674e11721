//! GRANT and REVOKE of roles.
//!
//! A membership is kept in the member's row, and changed under the locks of both roles. Its grantor is the bootstrap
//! role or has the ADMIN option, so revoking that option takes along what was granted by means of it.

use std::sync::Arc;

use surety_syntax::ast::{GrantRoles, MembershipOptions};
use surety_types::{Error, Oid, Result, bail, error};

use super::role;
use crate::access::denied_to;
use crate::catalog::{self, BOOTSTRAP_ROLE, DATABASE_OWNER, Membership, Reach};
use crate::ddl::names;
use crate::session::Context;

/// The memberships in one role, each with its member.
struct Members(Vec<(Oid, Membership)>);

impl Members {
    fn of(cx: &Context, role: Oid) -> Members {
        let mut all = Vec::new();
        for member in cx.catalog.roles() {
            all.extend(member.memberships.iter().filter(|each| each.role == role).map(|&each| (member.oid, each)));
        }
        Members(all)
    }

    fn is_admin(&self, role: Oid) -> bool {
        self.0.iter().any(|(member, membership)| *member == role && membership.admin)
    }

    /// Takes away what `member` has granted, and so on down, if it has just lost its last ADMIN option.
    fn cascade_from(&mut self, member: Oid, cascade: bool) -> Result<()> {
        let mut weakened = vec![member];
        while let Some(grantor) = weakened.pop() {
            if grantor == BOOTSTRAP_ROLE || self.is_admin(grantor) {
                continue;
            }
            for (member, _) in self.0.extract_if(.., |(_, membership)| membership.grantor == grantor) {
                if !cascade {
                    return Err(dependent_privileges());
                }
                weakened.push(member);
            }
        }
        Ok(())
    }
}

pub(super) fn dependent_privileges() -> Error {
    error!(DEPENDENT_OBJECTS_STILL_EXIST, "dependent privileges exist").with_hint("Use CASCADE to revoke them too.")
}

pub(super) fn run(cx: &mut Context, statement: &GrantRoles) -> Result<()> {
    let grantor = statement.grantor.as_ref().map(|grantor| names::role(cx, grantor)).transpose()?;
    let members = names::roles(cx, &statement.members)?;
    for name in &statement.roles {
        let role = catalog::role(cx, name)?;
        check_may_change(cx, role, statement.is_grant)?;
        match statement.is_grant {
            true => grant(cx, role, &members, grantor, statement.options)?,
            false => revoke(cx, role, &members, grantor, statement.options, statement.cascade)?,
        }
    }
    Ok(())
}

pub(super) fn check_may_change(cx: &Context, role: Oid, is_grant: bool) -> Result<()> {
    let (name, verb) = (cx.catalog.name(role), if is_grant { "grant" } else { "revoke" });
    if is_grant && role == DATABASE_OWNER {
        bail!(FEATURE_NOT_SUPPORTED, "role \"{name}\" cannot have explicit members");
    }
    let rule = if cx.catalog.powers(role).is_superuser && !cx.is_superuser() {
        format!("Only roles with the SUPERUSER attribute may {verb} roles with the SUPERUSER attribute.")
    } else if !cx.catalog.is_admin(cx.role(), role) {
        format!("Only roles with the ADMIN option on role \"{name}\" may {verb} this role.")
    } else {
        return Ok(());
    };
    Err(denied_to(format_args!("{verb} role \"{name}\""), rule))
}

/// The grantor to record, or whose grant to revoke.
fn choose_grantor(cx: &Context, role: Oid, written: Option<Oid>, is_grant: bool) -> Result<Oid> {
    let Some(grantor) = written else {
        let nearest = || cx.catalog.nearest_admin(cx.role(), role, Reach::Inherit);
        let found = cx.is_superuser().then_some(BOOTSTRAP_ROLE).or_else(nearest);
        return found.ok_or_else(|| error!(INSUFFICIENT_PRIVILEGE, "no possible grantors"));
    };
    let (name, action) =
        (cx.catalog.name(grantor), if is_grant { "grant privileges as" } else { "revoke privileges granted by" });
    let is_admin = grantor == BOOTSTRAP_ROLE || cx.catalog.role(grantor).is_some_and(|found| found.is_admin_of(role));
    let rule = if !cx.has_privileges_of(grantor) {
        format!("Only roles with privileges of role \"{name}\" may {action} this role.")
    } else if is_grant && !is_admin {
        format!("The grantor must have the ADMIN option on role \"{}\".", cx.catalog.name(role))
    } else {
        return Ok(grantor);
    };
    Err(denied_to(format_args!("{action} role \"{name}\""), rule))
}

fn set_options(membership: &mut Membership, options: MembershipOptions) {
    membership.admin = options.admin.unwrap_or(membership.admin);
    membership.inherit = options.inherit.unwrap_or(membership.inherit);
    membership.set = options.set.unwrap_or(membership.set);
}

pub(super) fn grant(
    cx: &mut Context,
    role: Oid,
    members: &[Oid],
    grantor: Option<Oid>,
    options: MembershipOptions,
) -> Result<()> {
    if members.is_empty() {
        return Ok(());
    }
    role::open(cx, role)?;
    let grantor = choose_grantor(cx, role, grantor, true)?;
    if options.admin == Some(true) && grantor != BOOTSTRAP_ROLE {
        let mut without = Members::of(cx, role);
        without.0.retain(|(member, _)| !members.contains(member));
        members.iter().try_for_each(|&member| without.cascade_from(member, true))?;
        if members.contains(&BOOTSTRAP_ROLE) || !without.is_admin(grantor) {
            bail!(INVALID_GRANT_OPERATION, "ADMIN option cannot be granted back to your own grantor");
        }
    }
    add(cx, role, members, grantor, options)
}

/// Records memberships that the current user is known to be allowed to grant.
pub(super) fn add(
    cx: &mut Context,
    role: Oid,
    members: &[Oid],
    grantor: Oid,
    options: MembershipOptions,
) -> Result<()> {
    catalog::hold_role(cx, grantor)?;
    let name = cx.catalog.name(role);
    for &oid in members {
        let mut member = Arc::unwrap_or_clone(role::open(cx, oid)?);
        if oid == DATABASE_OWNER {
            bail!(FEATURE_NOT_SUPPORTED, "role \"{}\" cannot be a member of any role", member.name);
        }
        if cx.catalog.reached_by(role, Reach::Member).contains(&oid) {
            bail!(INVALID_GRANT_OPERATION, "role \"{name}\" is a member of role \"{}\"", member.name);
        }
        if let Some(known) = member.memberships.iter_mut().find(|each| (each.role, each.grantor) == (role, grantor)) {
            let before = *known;
            set_options(known, options);
            if *known == before {
                let (member, grantor) = (&member.name, cx.catalog.name(grantor));
                cx.notice(error!(
                    SUCCESSFUL_COMPLETION,
                    "role \"{member}\" has already been granted membership in role \"{name}\" by role \"{grantor}\""
                ));
                continue;
            }
        } else {
            let (oid, inherit) = (catalog::new_oid(cx)?, member.inherit);
            let new = member.memberships.push_mut(Membership { oid, role, grantor, admin: false, inherit, set: true });
            set_options(new, options);
        }
        catalog::put(cx, member)?;
    }
    Ok(())
}

/// With any of the `options`, only that option is revoked.
pub(super) fn revoke(
    cx: &mut Context,
    role: Oid,
    members: &[Oid],
    grantor: Option<Oid>,
    options: MembershipOptions,
    cascade: bool,
) -> Result<()> {
    let name = role::open(cx, role)?.name.clone();
    let grantor = choose_grantor(cx, role, grantor, false)?;
    let (before, mut after) = (Members::of(cx, role), Members::of(cx, role));
    for &member in members {
        let is_it = |(each, membership): &(Oid, Membership)| (*each, membership.grantor) == (member, grantor);
        if !before.0.iter().any(is_it) {
            let (member, grantor) = (cx.catalog.name(member), cx.catalog.name(grantor));
            cx.warning(error!(
                WARNING,
                "role \"{member}\" has not been granted membership in role \"{name}\" by role \"{grantor}\""
            ));
        }
        let Some(position) = after.0.iter().position(is_it) else { continue };
        let was_admin = after.0[position].1.admin;
        if options == MembershipOptions::default() {
            after.0.remove(position);
        } else {
            set_options(&mut after.0[position].1, options);
        }
        if was_admin {
            after.cascade_from(member, cascade)?;
        }
    }
    for &(oid, old) in before.0.iter().filter(|old| !after.0.contains(old)) {
        let mut member = Arc::unwrap_or_clone(role::open(cx, oid)?);
        let kept = after.0.iter().map(|(_, new)| new).find(|new| new.oid == old.oid);
        member.memberships.retain(|each| each.oid != old.oid);
        member.memberships.extend(kept);
        catalog::put(cx, member)?;
    }
    Ok(())
}

/// Removes the memberships that `is_doomed` picks, given each with its member.
pub(super) fn forget(cx: &mut Context, is_doomed: impl Fn(Oid, &Membership) -> bool) -> Result<()> {
    for found in cx.catalog.roles() {
        if found.memberships.iter().any(|each| is_doomed(found.oid, each)) {
            catalog::lock(cx, found.oid, catalog::LockMode::ShareUpdateExclusive)?;
            let Some(mut member) = cx.catalog.role(found.oid).map(Arc::unwrap_or_clone) else { continue };
            member.memberships.retain(|each| !is_doomed(found.oid, each));
            catalog::put(cx, member)?;
        }
    }
    Ok(())
}
