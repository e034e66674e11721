//! Statements about roles, ownership and privileges.

use rupg_sql::nodes::{self as raw, List, Node, ObjectType};
use surety_types::{Result, SqlState, bail};

use super::statement::set;
use super::{
    each, error_at, list, malformed, node_as, optional_text, options, qualified_name, relation_name, required, role,
    routine, string, strings, syntax_error, text, unsupported,
};
use crate::ast::{
    Access, Grant, GrantKind, GrantObjects, GrantRoles, MembershipOptions, Privilege, QualifiedName, Role, RoleOptions,
};

/// `None` for a statement of another subject.
pub(super) fn access(node: &Node) -> Result<Option<Access>> {
    Ok(Some(match node {
        Node::CreateRoleStmt(create) => {
            let mut options = role_options(&create.options)?;
            options.login.get_or_insert(create.stmt_type == raw::RoleStmtType::ROLESTMT_USER);
            Access::CreateRole { name: text(&create.role)?, options }
        }
        Node::AlterRoleStmt(alter) => match (role(required(&alter.role)?)?, role_options(&alter.options)?) {
            (role, options) if alter.action < 0 => Access::LeaveGroup { role, members: options.members },
            (role, options) => Access::AlterRole { role, options },
        },
        Node::AlterRoleSetStmt(alter) => Access::AlterRoleSet {
            role: alter.role.as_deref().map(role).transpose()?,
            database: optional_text(&alter.database),
            set: set(required(&alter.setstmt)?)?,
        },
        Node::RenameStmt(rename) if rename.renameType == ObjectType::OBJECT_ROLE => {
            Access::RenameRole { name: text(&rename.subname)?, new_name: text(&rename.newname)? }
        }
        Node::CommentStmt(comment) if comment.objtype == ObjectType::OBJECT_ROLE => {
            Access::CommentOnRole { name: string(required(&comment.object)?)?, text: optional_text(&comment.comment) }
        }
        Node::DropRoleStmt(drop) => Access::DropRoles { roles: roles(&drop.roles)?, if_exists: drop.missing_ok },
        Node::GrantRoleStmt(grant) => Access::Membership(grant_roles(grant)?),
        Node::GrantStmt(written) => Access::Privileges { grant: grant(written)?, objects: objects(written)? },
        Node::AlterDefaultPrivilegesStmt(alter) => default_privileges(alter)?,
        Node::DropOwnedStmt(drop) => Access::DropOwned { roles: roles(&drop.roles)?, cascade: cascades(drop.behavior) },
        Node::ReassignOwnedStmt(reassign) => {
            Access::ReassignOwned { roles: roles(&reassign.roles)?, to: role(required(&reassign.newrole)?)? }
        }
        _ => return Ok(None),
    }))
}

fn cascades(behavior: raw::DropBehavior) -> bool {
    behavior == raw::DropBehavior::DROP_CASCADE
}

fn roles(specs: &List) -> Result<Vec<Role>> {
    each(specs, |node| role(node_as(node)?))
}

/// Hands each option to `take` with its name, and refuses one that comes twice.
fn each_option(written: &List, mut take: impl FnMut(&str, Option<&Node>) -> Result<()>) -> Result<()> {
    let mut seen = Vec::new();
    for node in written.iter().flatten() {
        let option: &raw::DefElem = node_as(node)?;
        let name = text(&option.defname)?;
        if seen.contains(&name) {
            return Err(syntax_error("conflicting or redundant options", option.location));
        }
        take(seen.push_mut(name), option.arg.as_ref())?;
    }
    Ok(())
}

fn role_options(written: &List) -> Result<RoleOptions> {
    let mut options = RoleOptions::default();
    each_option(written, |name, value| {
        match (name, value) {
            ("superuser", Some(&Node::Boolean(on))) => options.superuser = Some(on),
            ("inherit", Some(&Node::Boolean(on))) => options.inherit = Some(on),
            ("createrole", Some(&Node::Boolean(on))) => options.create_role = Some(on),
            ("createdb", Some(&Node::Boolean(on))) => options.create_database = Some(on),
            ("canlogin", Some(&Node::Boolean(on))) => options.login = Some(on),
            ("isreplication", Some(&Node::Boolean(on))) => options.replication = Some(on),
            ("bypassrls", Some(&Node::Boolean(on))) => options.bypass_row_security = Some(on),
            ("connectionlimit", Some(&Node::Integer(limit))) => options.connection_limit = Some(limit),
            ("password", password) => options.password = Some(password.map(string).transpose()?),
            ("validUntil", Some(time)) => options.valid_until = Some(string(time)?),
            ("sysid", _) => options.has_sysid = true,
            ("addroleto", Some(specs)) => options.member_of = roles(list(specs)?)?,
            ("rolemembers", Some(specs)) => options.members = roles(list(specs)?)?,
            ("adminmembers", Some(specs)) => options.admins = roles(list(specs)?)?,
            _ => return Err(malformed()),
        }
        Ok(())
    })?;
    Ok(options)
}

fn privilege(node: &Node) -> Result<Privilege> {
    let written: &raw::AccessPriv = node_as(node)?;
    Ok(Privilege { name: optional_text(&written.priv_name), columns: strings(&written.cols)? })
}

fn grant_roles(grant: &raw::GrantRoleStmt) -> Result<GrantRoles> {
    let mut chosen = MembershipOptions::default();
    for option in options(&grant.opt)? {
        let field = match option.name.as_str() {
            "admin" => &mut chosen.admin,
            "inherit" => &mut chosen.inherit,
            "set" => &mut chosen.set,
            other => return Err(option.pos.locate(syntax_error(format!("unrecognized role option \"{other}\""), -1))),
        };
        *field = option.value.as_bool();
    }
    let granted = |node: &Node| match privilege(node)? {
        Privilege { name: Some(name), columns } if columns.is_empty() => Ok(name),
        _ => bail!(INVALID_GRANT_OPERATION, "column names cannot be included in GRANT/REVOKE ROLE"),
    };
    Ok(GrantRoles {
        is_grant: grant.is_grant,
        roles: each(&grant.granted_roles, granted)?,
        members: roles(&grant.grantee_roles)?,
        options: chosen,
        grantor: grant.grantor.as_deref().map(role).transpose()?,
        cascade: cascades(grant.behavior),
    })
}

fn grant(written: &raw::GrantStmt) -> Result<Grant> {
    let refuse = |what: &str| Err(unsupported(&format!("GRANT or REVOKE on {what}"), -1));
    let kind = match written.objtype {
        ObjectType::OBJECT_DATABASE => GrantKind::Database,
        ObjectType::OBJECT_SCHEMA => GrantKind::Schema,
        ObjectType::OBJECT_TABLE => GrantKind::Table,
        ObjectType::OBJECT_SEQUENCE => GrantKind::Sequence,
        ObjectType::OBJECT_FUNCTION => GrantKind::Function,
        ObjectType::OBJECT_PROCEDURE => GrantKind::Procedure,
        ObjectType::OBJECT_ROUTINE => GrantKind::Routine,
        ObjectType::OBJECT_TYPE => GrantKind::Type,
        ObjectType::OBJECT_DOMAIN => GrantKind::Domain,
        ObjectType::OBJECT_LANGUAGE => return refuse("a language"),
        ObjectType::OBJECT_LARGEOBJECT => return refuse("a large object"),
        ObjectType::OBJECT_PARAMETER_ACL => return refuse("a parameter"),
        ObjectType::OBJECT_TABLESPACE => return refuse("a tablespace"),
        _ => return refuse("this kind of object"),
    };
    Ok(Grant {
        is_grant: written.is_grant,
        kind,
        privileges: each(&written.privileges, privilege)?,
        grantees: roles(&written.grantees)?,
        grant_option: written.grant_option,
        grantor: written.grantor.as_deref().map(role).transpose()?,
        cascade: cascades(written.behavior),
    })
}

fn objects(written: &raw::GrantStmt) -> Result<GrantObjects> {
    if written.targtype == raw::GrantTargetType::ACL_TARGET_ALL_IN_SCHEMA {
        return strings(&written.objects).map(GrantObjects::InSchemas);
    }
    if let Some(noun) = routine::noun(written.objtype) {
        return each(&written.objects, |node| routine::function_name(noun, node)).map(GrantObjects::Functions);
    }
    let name = |node: &Node| match node {
        Node::String(name) => Ok(QualifiedName::bare(&**name)),
        Node::List(parts) => qualified_name(parts, -1),
        relation => relation_name(node_as(relation)?),
    };
    each(&written.objects, name).map(GrantObjects::Named)
}

fn default_privileges(alter: &raw::AlterDefaultPrivilegesStmt) -> Result<Access> {
    let (mut owners, mut schemas) = (Vec::new(), Vec::new());
    each_option(&alter.options, |name, value| {
        match (name, list(value.ok_or_else(malformed)?)?) {
            ("roles", specs) => owners = roles(specs)?,
            (_, names) => schemas = strings(names)?,
        }
        Ok(())
    })?;
    let grant = grant(required(&alter.action)?)?;
    if grant.privileges.iter().any(|privilege| !privilege.columns.is_empty()) {
        return Err(error_at(SqlState::INVALID_GRANT_OPERATION, "default privileges cannot be set for columns", -1));
    }
    Ok(Access::DefaultPrivileges { roles: owners, schemas, grant })
}
