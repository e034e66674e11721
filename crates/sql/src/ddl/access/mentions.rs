//! What keeps a role from being dropped.

use surety_types::{Oid, Result, error};

use crate::session::Context;

pub(super) fn check_none(cx: &Context, role: Oid) -> Result<()> {
    let is_grantor = cx.catalog.roles().iter().flat_map(|member| &member.memberships).any(|each| each.grantor == role);
    if is_grantor || cx.catalog.everything().iter().any(|(_, object)| object.owner() == Some(role)) {
        let name = cx.catalog.name(role);
        return Err(error!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "role \"{name}\" cannot be dropped because some objects depend on it"
        ));
    }
    Ok(())
}
