//! The roles that a connection has: the one that logged in, the session user, and the current user.
//!
//! SET ROLE and SET SESSION AUTHORIZATION follow transactions as any SET does. Code that runs with its owner's rights
//! lays that role over them for as long as it runs, and cannot change them.

use surety_syntax::ast::Statement;
use surety_types::{Oid, Result, bail, error};

use crate::catalog::{BOOTSTRAP_ROLE, Reach};
use crate::session::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Users {
    session: Oid,
    /// What SET ROLE chose.
    role: Option<Oid>,
}

/// The users at one moment of a transaction.
#[derive(Clone, Copy, Debug)]
pub struct IdentityMark {
    current: Users,
    /// What a commit leaves.
    lasting: Users,
}

/// Why code runs as another role than the connection's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Acting {
    /// It is a SECURITY DEFINER function, a foreign key's action, or a trigger that was put off.
    Definer,
    /// It is an expression of a table that is being rebuilt, and may leave nothing behind on the connection.
    Restricted,
}

pub struct Identity {
    /// The session user is the one that logged in.
    initial: Users,
    now: IdentityMark,
    before_transaction: Users,
    acting: Option<(Oid, Acting)>,
}

impl Users {
    fn effective(self) -> Oid {
        self.role.unwrap_or(self.session)
    }
}

/// That of a background task.
impl Default for Identity {
    fn default() -> Identity {
        Identity::new(BOOTSTRAP_ROLE)
    }
}

impl Identity {
    pub(super) fn new(authenticated: Oid) -> Identity {
        let initial = Users { session: authenticated, role: None };
        let now = IdentityMark { current: initial, lasting: initial };
        Identity { initial, now, before_transaction: initial, acting: None }
    }

    #[inline]
    pub(super) fn current(&self) -> Oid {
        self.acting.map_or(self.outer(), |(role, _)| role)
    }

    /// The current user outside any code that runs as its owner.
    #[inline]
    pub fn outer(&self) -> Oid {
        self.now.current.effective()
    }

    #[inline]
    pub fn session(&self) -> Oid {
        self.now.current.session
    }

    pub fn chosen_role(&self) -> Option<Oid> {
        self.now.current.role
    }

    pub fn is_restricted(&self) -> bool {
        matches!(self.acting, Some((_, Acting::Restricted)))
    }

    /// Makes the present users those that RESET returns to.
    pub(super) fn settle(&mut self) {
        self.end_transaction(true);
        self.initial = self.now.current;
    }

    /// DISCARD ALL.
    pub fn reset(&mut self) {
        self.now = IdentityMark { current: self.initial, lasting: self.initial };
    }

    /// After a failed request. A panic does not pass through the end of [`act_as`].
    pub fn stop_acting(&mut self) {
        self.acting = None;
    }

    pub fn mark(&self) -> IdentityMark {
        self.now
    }

    pub fn roll_back_to(&mut self, mark: IdentityMark) {
        self.now = mark;
    }

    #[inline]
    pub fn end_transaction(&mut self, committed: bool) {
        if committed {
            self.before_transaction = self.now.lasting;
        }
        self.now = IdentityMark { current: self.before_transaction, lasting: self.before_transaction };
    }

    fn change(&mut self, local: bool, change: impl Fn(&mut Users)) {
        change(&mut self.now.current);
        if !local {
            change(&mut self.now.lasting);
        }
    }
}

/// Runs `work` with `role` as the current user.
#[inline]
pub fn act_as<T>(cx: &mut Context, role: Oid, why: Acting, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
    let outer = cx.identity.acting;
    cx.identity.acting = Some((role, outer.map_or(why, |(_, outer)| outer.max(why))));
    let outcome = work(cx);
    cx.identity.acting = outer;
    outcome
}

/// Refuses to [`Acting::Restricted`] code the statements that would outlast it on the connection.
pub fn check_unrestricted(cx: &Context, statement: &Statement) -> Result<()> {
    let action = match statement {
        _ if !cx.identity.is_restricted() => return Ok(()),
        Statement::Prepare { .. } => "execute PREPARE",
        Statement::Deallocate(_) => "execute DEALLOCATE",
        Statement::Close(_) => "execute CLOSE",
        Statement::Discard(_) => "execute DISCARD",
        Statement::Listen(_) => "execute LISTEN",
        Statement::Unlisten(_) => "execute UNLISTEN",
        Statement::DeclareCursor(cursor) if cursor.hold => "create a cursor WITH HOLD",
        _ => return Ok(()),
    };
    bail!(INSUFFICIENT_PRIVILEGE, "cannot {action} within security-restricted operation")
}

fn find(cx: &Context, name: &str) -> Result<Oid> {
    let role = cx.catalog.role_named(name);
    role.map(|role| role.oid).ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "role \"{name}\" does not exist"))
}

fn check_not_acting(cx: &Context, parameter: &str) -> Result<()> {
    if cx.identity.acting.is_some() {
        bail!(INSUFFICIENT_PRIVILEGE, "cannot set parameter \"{parameter}\" within security-definer function");
    }
    Ok(())
}

/// SET ROLE, or with `None` RESET ROLE.
pub(super) fn set_role(cx: &mut Context, name: Option<&str>, local: bool) -> Result<()> {
    check_not_acting(cx, "role")?;
    let role = match name {
        None => cx.identity.initial.role,
        Some("none") => None,
        Some(name) => match find(cx, name)? {
            role if cx.catalog.reaches(cx.identity.session(), role, Reach::Set) => Some(role),
            _ => bail!(INSUFFICIENT_PRIVILEGE, "permission denied to set role \"{name}\""),
        },
    };
    cx.identity.change(local, |users| users.role = role);
    Ok(())
}

pub(super) fn set_session_user(cx: &mut Context, name: Option<&str>, local: bool) -> Result<()> {
    check_not_acting(cx, "session_authorization")?;
    let authenticated = cx.identity.initial.session;
    let chosen = match name {
        None => cx.identity.initial,
        Some(name) => match find(cx, name)? {
            session if session == authenticated || cx.catalog.powers(authenticated).is_superuser => {
                Users { session, role: None }
            }
            _ => bail!(INSUFFICIENT_PRIVILEGE, "permission denied to set session authorization \"{name}\""),
        },
    };
    cx.identity.change(local, |users| *users = chosen);
    Ok(())
}
