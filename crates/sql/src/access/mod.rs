//! Who a connection acts as, and what that role may do.
//!
//! The catalog stores roles and privileges, and `ddl::access` changes them. This module answers from them.

mod identity;
mod login;
mod parameters;

use surety_types::{Error, Oid, error};

pub use self::identity::{Acting, Identity, IdentityMark, act_as};
pub use self::login::Credentials;
pub(crate) use self::login::{admit, initial_settings};
pub use self::parameters::*;
use crate::catalog::RoleDef;
use crate::session::Context;

/// "permission denied to ...", with the rule that was broken.
pub fn denied_to(what: impl std::fmt::Display, rule: impl Into<String>) -> Error {
    error!(INSUFFICIENT_PRIVILEGE, "permission denied to {what}").with_detail(rule)
}

impl Context {
    /// The current user, whose privileges count.
    #[inline]
    pub fn role(&self) -> Oid {
        self.identity.current()
    }

    pub fn is_superuser(&self) -> bool {
        self.catalog.powers(self.role()).is_superuser
    }

    /// Whether the current user is a superuser, or inherits from `role`.
    pub fn has_privileges_of(&self, role: Oid) -> bool {
        self.catalog.powers(self.role()).include(role)
    }

    /// Whether the current user is a superuser, or has an attribute such as CREATEDB. Those are not inherited.
    pub fn has_attribute(&self, attribute: impl FnOnce(&RoleDef) -> bool) -> bool {
        self.catalog.role(self.role()).is_some_and(|role| role.superuser || attribute(&role))
    }
}
