//! Who a connection acts as, and what that role may do.
//!
//! The catalog stores roles and privileges, and `ddl::access` changes them. This module answers from them:
//!
//! - A query or a write is checked through the [`Demands`] that the binder gathers.
//! - DDL finds its object through a function that takes a [`Need`], which by default is to own it. The check comes
//!   before the lock, so that a stranger cannot hold an object, and is repeated after the wait.
//! - Functions that read or change something check as they run, since a stored expression may call them.

mod checks;
mod demands;
mod identity;
mod login;
mod mentions;
mod parameters;

use surety_types::{Error, Oid, error};

pub use self::checks::*;
pub use self::demands::{Checker, Demands, checker_within, is_barrier};
pub use self::identity::{Acting, Identity, IdentityMark, act_as, check_unrestricted};
pub use self::login::Credentials;
pub(crate) use self::login::{admit, initial_settings};
pub use self::mentions::{Mention, Subject, mentions};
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
