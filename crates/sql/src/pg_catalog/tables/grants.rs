//! Who may do what: PostgreSQL's catalogs of it, the SQL standard's views, and what those views show to whom.

use super::*;
use crate::access::{self, Mention, Subject};
use crate::catalog::{AclItem, AclKind, DefaultGrants, Membership, PUBLIC, Privileges};
use crate::pg_catalog::acl_items::list_value;
use crate::pg_catalog::identity::{PG_AUTHID, catalog_of};

const PG_AUTH_MEMBERS: Oid = Oid(1261);
const PG_DEFAULT_ACL: Oid = Oid(826);

/// Whether the current user owns the object, or inherits from its owner.
pub(super) fn is_own(cx: &Context, oid: Oid) -> bool {
    cx.is_superuser() || access::Need::Owner.check_oid(cx, oid).is_ok()
}

/// Whether the current user owns the object, or has any privilege on it or on one of its columns.
pub(super) fn is_known(cx: &Context, oid: Oid) -> bool {
    cx.is_superuser() || access::Need::Interest.check_oid(cx, oid).is_ok()
}

/// The same for one column.
pub(super) fn is_column_known(cx: &Context, relation: Oid, position: usize) -> bool {
    let has_some = |found: Object| access::has_on_columns(cx, cx.role(), &found, AclKind::Column.all(), [position]);
    is_own(cx, relation) || cx.catalog.row(relation).is_some_and(has_some)
}

/// The same for a privilege on a table other than SELECT.
pub(super) fn is_changeable(cx: &Context, table: Oid) -> bool {
    let any = AclKind::Table.all() - Privileges::SELECT - Privileges::MAINTAIN;
    is_own(cx, table)
        || cx.catalog.row(table).is_some_and(|found| access::has_on_columns(cx, cx.role(), &found, any, []))
}

/// Each with its schema, or 0.
fn default_grants(cx: &Context) -> Vec<(Oid, DefaultGrants)> {
    let schemas = [Oid(0)].into_iter().chain(cx.catalog.schemas().into_iter().map(|schema| schema.oid)).collect();
    let within =
        |&schema: &Oid| cx.catalog.default_grants(if schema == Oid(0) { cx.catalog.database() } else { schema });
    with_parts(schemas, within).collect()
}

relations! {
    "pg_catalog";

    pg_default_acl(cx) for (schema, defaults) in default_grants(cx) => {
        oid: OID = defaults.oid,
        defaclrole: OID = defaults.role,
        defaclnamespace: OID = schema,
        defaclobjtype: CHAR = match defaults.kind {
            AclKind::Sequence => 'S',
            AclKind::Function => 'f',
            AclKind::Type => 'T',
            AclKind::Schema => 'n',
            _ => 'r',
        },
        defaclacl: ACLS = list_value(cx, &defaults.acl),
    }

    pg_shdepend(cx) for Mention { role, is_owner, database, subject } in access::mentions(cx, |_| true) => {
        dbid: OID = database,
        classid: OID = match &subject {
            Subject::Object(object, _) => catalog_of(object),
            Subject::Defaults(..) => PG_DEFAULT_ACL,
            Subject::Membership(..) => PG_AUTH_MEMBERS,
        },
        objid: OID = subject.oid(),
        objsubid: INT4 = if let Subject::Object(_, Some(position)) = subject { position + 1 } else { 0 },
        refclassid: OID = PG_AUTHID,
        refobjid: OID = role,
        deptype: CHAR = if is_owner { 'o' } else { 'a' },
    }
}

pub(super) mod standard {
    use super::*;

    /// One privilege that one role has granted to another.
    struct Granted {
        object: Object,
        column: Option<usize>,
        grantor: String,
        grantee: String,
        keyword: &'static str,
        is_grantable: &'static str,
    }

    /// What a view is about.
    #[derive(Clone, Copy, PartialEq)]
    enum Topic {
        Tables,
        Columns,
        Routines,
        /// Of sequences and domains.
        Usage,
        Types,
    }

    fn yes_no(answer: bool) -> &'static str {
        if answer { "YES" } else { "NO" }
    }

    /// The privileges of the object that the topic covers.
    fn covered(topic: Topic, object: &Object) -> Privileges {
        match (topic, object) {
            (_, Object::Table(table)) if table.materialized.is_some() => Privileges::NONE,
            (Topic::Tables, Object::Table(_) | Object::View(_)) => AclKind::Table.all() - Privileges::MAINTAIN,
            (Topic::Columns, Object::Table(_) | Object::View(_)) => AclKind::Column.all(),
            (Topic::Routines, Object::Function(_)) => Privileges::EXECUTE,
            (Topic::Usage, Object::Sequence(_) | Object::Domain(_)) | (Topic::Types, Object::Composite(_)) => {
                Privileges::USAGE
            }
            _ => Privileges::NONE,
        }
    }

    /// What has been granted by or to the current user's roles, and if `to_public` to everyone.
    fn granted(cx: &Context, focus: Focus, topic: Topic, to_public: bool) -> Vec<Granted> {
        let is_shown = |item: &AclItem| {
            cx.has_privileges_of(item.grantor)
                || if item.grantee == PUBLIC { to_public } else { cx.has_privileges_of(item.grantee) }
        };
        let mut found = Vec::new();
        for object in focus.objects(cx).into_iter().filter(|object| !covered(topic, object).is_empty()) {
            let (whole, grants, owner) =
                (cx.catalog.acl(&object), cx.catalog.grants(object.oid()), access::owner_of(cx, &object));
            let columns: Vec<Option<usize>> = match topic {
                Topic::Columns => object.live_columns().map(|(position, _)| Some(position)).collect(),
                _ => vec![None],
            };
            for column in columns {
                let mut acl = whole.clone();
                let own = grants.as_ref().zip(column).and_then(|(grants, position)| grants.column(position));
                own.into_iter().flat_map(|own| &own.0).for_each(|&item| acl.add(item));
                for item in acl.0.iter().filter(|item| is_shown(item)) {
                    found.extend((item.privileges & covered(topic, &object)).each().map(|(one, _, keyword)| Granted {
                        object: object.clone(),
                        column,
                        grantor: cx.catalog.name(item.grantor),
                        grantee: if item.grantee == PUBLIC {
                            "PUBLIC".to_owned()
                        } else {
                            cx.catalog.name(item.grantee)
                        },
                        keyword,
                        is_grantable: yes_no(
                            item.grantable.contains(one) || cx.catalog.powers(item.grantee).include(owner),
                        ),
                    }));
                }
            }
        }
        found
    }

    /// The memberships of the current user's roles, each with its member. That in `pg_database_owner` is one.
    fn applicable(cx: &Context) -> Vec<(Oid, Membership)> {
        let roles = cx.catalog.roles().into_iter().filter(|role| cx.has_privileges_of(role.oid)).collect();
        let mut all: Vec<_> =
            with_parts(roles, |role| role.memberships.clone()).map(|(role, each)| (role.oid, each)).collect();
        let owner = cx.catalog.row(cx.catalog.database()).and_then(|database| database.owner());
        let (role, grantor) = (crate::catalog::DATABASE_OWNER, Oid(0));
        let implicit = Membership { oid: role, role, grantor, admin: false, inherit: true, set: true };
        all.extend(owner.filter(|&owner| cx.has_privileges_of(owner)).map(|owner| (owner, implicit)));
        all
    }

    pub(in super::super) fn views() -> &'static [Definition] {
        VIEWS
    }

    /// Each view of privileges has a twin that leaves out what is granted to everyone.
    macro_rules! with_twins {
        ($cx:ident, $each:ident; $($all:ident $own:ident $topic:ident $(by $key:ident)? { $($columns:tt)* })*; $($others:tt)*) => {
            relations! {
                "information_schema";
                $(
                    $all($cx, focus by $($key)?) for $each in granted($cx, focus, Topic::$topic, true) => {
                        grantor: NAME = &$each.grantor,
                        grantee: NAME = &$each.grantee,
                        $($columns)*
                    }
                    $own($cx, focus by $($key)?) for $each in granted($cx, focus, Topic::$topic, false) => {
                        grantor: NAME = &$each.grantor,
                        grantee: NAME = &$each.grantee,
                        $($columns)*
                    }
                )*
                $($others)*
            }
        };
    }

    with_twins! {
        cx, each;

        table_privileges role_table_grants Tables by table_name {
            table_catalog: NAME = cx.database_name(),
            table_schema: NAME = cx.catalog.name(each.object.namespace()),
            table_name: NAME = each.object.name(),
            privilege_type: VARCHAR = each.keyword,
            is_grantable: VARCHAR = each.is_grantable,
            with_hierarchy: VARCHAR = yes_no(each.keyword == "SELECT"),
        }

        column_privileges role_column_grants Columns by table_name {
            table_catalog: NAME = cx.database_name(),
            table_schema: NAME = cx.catalog.name(each.object.namespace()),
            table_name: NAME = each.object.name(),
            column_name: NAME = each.object.live_columns().find(|&(at, _)| Some(at) == each.column).map(|(_, found)| &found.name),
            privilege_type: VARCHAR = each.keyword,
            is_grantable: VARCHAR = each.is_grantable,
        }

        routine_privileges role_routine_grants Routines {
            specific_catalog: NAME = cx.database_name(),
            specific_schema: NAME = cx.catalog.name(each.object.namespace()),
            specific_name: NAME = format!("{}_{}", each.object.name(), each.object.oid()),
            routine_catalog: NAME = cx.database_name(),
            routine_schema: NAME = cx.catalog.name(each.object.namespace()),
            routine_name: NAME = each.object.name(),
            privilege_type: VARCHAR = each.keyword,
            is_grantable: VARCHAR = each.is_grantable,
        }

        usage_privileges role_usage_grants Usage by object_name {
            object_catalog: NAME = cx.database_name(),
            object_schema: NAME = cx.catalog.name(each.object.namespace()),
            object_name: NAME = each.object.name(),
            object_type: VARCHAR = if matches!(each.object, Object::Domain(_)) { "DOMAIN" } else { "SEQUENCE" },
            privilege_type: VARCHAR = each.keyword,
            is_grantable: VARCHAR = each.is_grantable,
        }

        udt_privileges role_udt_grants Types by udt_name {
            udt_catalog: NAME = cx.database_name(),
            udt_schema: NAME = cx.catalog.name(each.object.namespace()),
            udt_name: NAME = each.object.name(),
            privilege_type: VARCHAR = "TYPE USAGE",
            is_grantable: VARCHAR = each.is_grantable,
        }
        ;

        enabled_roles(cx) for role in cx.catalog.roles().iter().filter(|role| cx.has_privileges_of(role.oid)) => {
            role_name: NAME = &role.name,
        }

        applicable_roles(cx) for (member, membership) in applicable(cx) => {
            grantee: NAME = cx.catalog.name(member),
            role_name: NAME = cx.catalog.name(membership.role),
            is_grantable: VARCHAR = yes_no(membership.admin),
        }

        administrable_role_authorizations(cx) for (member, membership) in applicable(cx).into_iter().filter(|(_, found)| found.admin) => {
            grantee: NAME = cx.catalog.name(member),
            role_name: NAME = cx.catalog.name(membership.role),
            is_grantable: VARCHAR = "YES",
        }
    }
}
