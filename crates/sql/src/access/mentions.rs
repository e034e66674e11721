//! The rows of the catalog that name a role. They are what `pg_shdepend` lists, and what DROP ROLE refuses to orphan.

use std::collections::BTreeSet;

use surety_types::Oid;

use crate::catalog::{self, Acl, DefaultGrants, Membership, Object};
use crate::session::Context;

#[derive(Clone)]
pub enum Subject {
    /// An object, or one of its columns.
    Object(Object, Option<usize>),
    /// With the database or the schema that they are for.
    Defaults(Oid, DefaultGrants),
    /// With its member.
    Membership(Oid, Membership),
}

pub struct Mention {
    pub role: Oid,
    /// Otherwise it is a grantee or a grantor.
    pub is_owner: bool,
    /// 0 for what belongs to no database.
    pub database: Oid,
    pub subject: Subject,
}

impl Subject {
    pub fn oid(&self) -> Oid {
        match self {
            Subject::Object(object, _) => object.oid(),
            Subject::Defaults(_, defaults) => defaults.oid,
            Subject::Membership(_, membership) => membership.oid,
        }
    }
}

fn database_of(cx: &Context, object: &Object) -> Oid {
    match object {
        Object::Database(_) => Oid(0),
        Object::Schema(schema) => schema.database,
        other => cx.catalog.row(other.namespace()).map_or(Oid(0), |schema| schema.namespace()),
    }
}

/// Those of the roles that `is_wanted` picks, in order of their subjects' OIDs. Pinned roles have none.
pub fn mentions(cx: &Context, is_wanted: impl Fn(Oid) -> bool) -> Vec<Mention> {
    let mut found = Vec::new();
    let mut add = |role: Oid, is_owner, database: &dyn Fn() -> Oid, subject: &Subject| {
        if is_wanted(role) && !catalog::is_pinned(role) {
            found.push(Mention { role, is_owner, database: database(), subject: subject.clone() });
        }
    };
    let others = |acl: &Acl, owner| acl.roles().filter(|&role| Some(role) != owner).collect::<BTreeSet<Oid>>();
    for (key, row) in cx.catalog.everything() {
        match &row {
            Object::Role(member) => {
                for &each in &member.memberships {
                    add(each.grantor, false, &|| Oid(0), &Subject::Membership(member.oid, each));
                }
            }
            Object::Grants(grants) => {
                let Some(object) = cx.catalog.row(key.oid) else { continue };
                for (column, acl) in grants.lists() {
                    let subject = Subject::Object(object.clone(), column);
                    for role in others(acl, object.owner()) {
                        add(role, false, &|| database_of(cx, &object), &subject);
                    }
                }
            }
            Object::DefaultGrants(all) => {
                let database = || {
                    if let Some(Object::Schema(schema)) = cx.catalog.row(key.oid) { schema.database } else { key.oid }
                };
                for each in all.iter() {
                    let subject = Subject::Defaults(key.oid, each.clone());
                    add(each.role, true, &database, &subject);
                    others(&each.acl, Some(each.role))
                        .into_iter()
                        .for_each(|role| add(role, false, &database, &subject));
                }
            }
            object => {
                if let Some(owner) = object.owner() {
                    add(owner, true, &|| database_of(cx, object), &Subject::Object(object.clone(), None));
                }
            }
        }
    }
    found.sort_by_key(|mention| mention.subject.oid());
    found
}
