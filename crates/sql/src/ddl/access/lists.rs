//! How GRANT and REVOKE change one list of privileges.
//!
//! Every item's grantor is the owner, or holds the grant option for it by a chain that leads back to the owner.

use surety_syntax::ast::Grant;
use surety_types::{Oid, Result, bail};

use super::membership::dependent_privileges;
use crate::catalog::{Acl, AclItem, PUBLIC, Privileges};
use crate::session::Context;

/// A list, and the owner of its object.
pub(super) struct List<'a> {
    pub acl: &'a mut Acl,
    pub owner: Oid,
}

impl List<'_> {
    fn grantable_by(&self, cx: &Context, role: Oid) -> Privileges {
        self.acl.held_by(&cx.catalog.powers(role), self.owner).grantable
    }

    /// Takes away what `item` lists, and then what was granted by means of the grant options lost.
    fn remove(&mut self, cx: &Context, item: AclItem, cascade: bool) -> Result<()> {
        let mut removals = vec![item];
        while let Some(AclItem { grantee, grantor, privileges, grantable }) = removals.pop() {
            let Some(found) = self.acl.0.iter_mut().find(|each| (each.grantee, each.grantor) == (grantee, grantor))
            else {
                continue;
            };
            let lost = found.grantable & grantable;
            (found.privileges, found.grantable) = (found.privileges - privileges, found.grantable - grantable);
            self.acl.0.retain(|each| !each.privileges.is_empty());
            let lost = lost - self.grantable_by(cx, grantee);
            for dependent in
                self.acl.0.iter().filter(|each| each.grantor == grantee && each.privileges.intersects(lost))
            {
                if !cascade {
                    return Err(dependent_privileges());
                }
                removals.push(AclItem { privileges: lost, grantable: lost, ..*dependent });
            }
        }
        Ok(())
    }

    /// Takes away all that the role has been granted, and all that it has granted.
    pub fn remove_role(&mut self, cx: &Context, role: Oid) -> Result<()> {
        let items: Vec<AclItem> =
            self.acl.0.iter().copied().filter(|each| each.grantee == role || each.grantor == role).collect();
        items.into_iter().try_for_each(|item| self.remove(cx, item, true))
    }

    /// Refuses a grant option that the grantor has only thanks to the grantee.
    fn check_not_circular(&self, cx: &Context, new: AclItem) -> Result<()> {
        let mut without = List { acl: &mut self.acl.clone(), owner: self.owner };
        for &item in self.acl.0.iter().filter(|each| each.grantee == new.grantee) {
            without.remove(cx, item, true)?;
        }
        if !without.grantable_by(cx, new.grantor).contains(new.grantable) {
            bail!(INVALID_GRANT_OPERATION, "grant options cannot be granted back to your own grantor");
        }
        Ok(())
    }

    /// Carries out a statement for privileges that the grantor is known to be able to grant.
    pub fn apply(
        &mut self,
        cx: &Context,
        grant: &Grant,
        grantees: &[Oid],
        grantor: Oid,
        given: Privileges,
    ) -> Result<()> {
        let only_if = |wanted: bool| if wanted { given } else { Privileges::NONE };
        let privileges = only_if(grant.is_grant || !grant.grant_option);
        let grantable = only_if(!grant.is_grant || grant.grant_option);
        for &grantee in grantees {
            let item = AclItem { grantee, grantor, privileges, grantable };
            if !grant.is_grant {
                self.remove(cx, item, grant.cascade)?;
                continue;
            }
            if grant.grant_option && grantee == PUBLIC {
                bail!(INVALID_GRANT_OPERATION, "grant options can only be granted to roles");
            }
            if grant.grant_option {
                self.check_not_circular(cx, item)?;
            }
            self.acl.add(item);
        }
        Ok(())
    }
}
