//! Statements about roles, ownership and privileges.
//!
//! A role's row is changed under a SHARE UPDATE EXCLUSIVE lock on it. Whoever names a role in another row locks it
//! against DROP first, so DROP ROLE finds every such row.

mod grant;
mod lists;
mod membership;
mod owned;
mod role;
mod settings;

use surety_syntax::ast::Access;
use surety_types::Result;

pub(super) use self::owned::give;
pub(super) use self::settings::change_stored_setting;
use crate::session::Context;

pub(super) fn run(cx: &mut Context, statement: &Access) -> Result<()> {
    match statement {
        Access::CreateRole { name, options } => role::create(cx, name, options),
        Access::AlterRole { role, options } => role::alter(cx, role, options),
        Access::LeaveGroup { role, members } => role::leave_group(cx, role, members),
        Access::AlterRoleSet { role, database, set } => settings::alter(cx, role.as_ref(), database.as_deref(), set),
        Access::RenameRole { name, new_name } => role::rename(cx, name, new_name),
        Access::CommentOnRole { name, text } => role::comment(cx, name, text.as_deref()),
        Access::DropRoles { roles, if_exists } => role::remove(cx, roles, *if_exists),
        Access::Membership(grant) => membership::run(cx, grant),
        Access::Privileges { objects, grant } => grant::run(cx, objects, grant),
        Access::DefaultPrivileges { roles, schemas, grant } => grant::alter_defaults(cx, roles, schemas, grant),
        Access::DropOwned { roles, cascade } => owned::remove(cx, roles, *cascade),
        Access::ReassignOwned { roles, to } => owned::reassign(cx, roles, to),
    }
}
