//! Statements about roles, ownership and privileges.

use super::{FunctionName, QualifiedName, Role, Set};

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// `CREATE USER` arrives with `login` set, unless it says otherwise.
    CreateRole {
        name: String,
        options: RoleOptions,
    },
    AlterRole {
        role: Role,
        options: RoleOptions,
    },
    /// `ALTER GROUP ... DROP USER`. Adding users is an `AlterRole` with `members`.
    LeaveGroup {
        role: Role,
        members: Vec<Role>,
    },
    /// No role means `ALL`.
    AlterRoleSet {
        role: Option<Role>,
        database: Option<String>,
        set: Set,
    },
    RenameRole {
        name: String,
        new_name: String,
    },
    CommentOnRole {
        name: String,
        text: Option<String>,
    },
    DropRoles {
        roles: Vec<Role>,
        if_exists: bool,
    },
    Membership(GrantRoles),
    Privileges {
        objects: GrantObjects,
        grant: Grant,
    },
    /// No roles means the current one, and no schemas the whole database.
    DefaultPrivileges {
        roles: Vec<Role>,
        schemas: Vec<String>,
        grant: Grant,
    },
    DropOwned {
        roles: Vec<Role>,
        cascade: bool,
    },
    ReassignOwned {
        roles: Vec<Role>,
        to: Role,
    },
}

/// What the statement does not mention is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RoleOptions {
    pub superuser: Option<bool>,
    pub inherit: Option<bool>,
    pub create_role: Option<bool>,
    pub create_database: Option<bool>,
    pub login: Option<bool>,
    pub replication: Option<bool>,
    pub bypass_row_security: Option<bool>,
    pub connection_limit: Option<i32>,
    /// `Some(None)` is `PASSWORD NULL`.
    pub password: Option<Option<String>>,
    pub valid_until: Option<String>,
    pub has_sysid: bool,
    /// `IN ROLE`
    pub member_of: Vec<Role>,
    /// `ROLE`
    pub members: Vec<Role>,
    /// `ADMIN`
    pub admins: Vec<Role>,
}

/// `GRANT role TO member`, or its `REVOKE`.
#[derive(Clone, Debug, PartialEq)]
pub struct GrantRoles {
    pub is_grant: bool,
    pub roles: Vec<String>,
    pub members: Vec<Role>,
    pub options: MembershipOptions,
    pub grantor: Option<Role>,
    pub cascade: bool,
}

/// `REVOKE ADMIN OPTION FOR` has `admin` false.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MembershipOptions {
    pub admin: Option<bool>,
    pub inherit: Option<bool>,
    pub set: Option<bool>,
}

/// A `GRANT` or `REVOKE` of privileges, without its objects.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub is_grant: bool,
    pub kind: GrantKind,
    /// Empty for `ALL`.
    pub privileges: Vec<Privilege>,
    pub grantees: Vec<Role>,
    /// `WITH GRANT OPTION`, or `GRANT OPTION FOR`.
    pub grant_option: bool,
    pub grantor: Option<Role>,
    pub cascade: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Privilege {
    /// `None` is `ALL`, which has columns then.
    pub name: Option<String>,
    pub columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GrantKind {
    Database,
    Schema,
    /// Any relation.
    Table,
    Sequence,
    Function,
    Procedure,
    Routine,
    Type,
    Domain,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GrantObjects {
    Named(Vec<QualifiedName>),
    Functions(Vec<FunctionName>),
    InSchemas(Vec<String>),
}

impl Access {
    pub fn tag(&self) -> &'static str {
        match self {
            Access::CreateRole { .. } => "CREATE ROLE",
            Access::AlterRole { .. }
            | Access::LeaveGroup { .. }
            | Access::AlterRoleSet { .. }
            | Access::RenameRole { .. } => "ALTER ROLE",
            Access::CommentOnRole { .. } => "COMMENT",
            Access::DropRoles { .. } => "DROP ROLE",
            Access::Membership(GrantRoles { is_grant: true, .. }) => "GRANT ROLE",
            Access::Membership(_) => "REVOKE ROLE",
            Access::Privileges { grant: Grant { is_grant: true, .. }, .. } => "GRANT",
            Access::Privileges { .. } => "REVOKE",
            Access::DefaultPrivileges { .. } => "ALTER DEFAULT PRIVILEGES",
            Access::DropOwned { .. } => "DROP OWNED",
            Access::ReassignOwned { .. } => "REASSIGN OWNED",
        }
    }
}
