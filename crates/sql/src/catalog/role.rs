//! Roles, and which of them a role can reach through its memberships.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use surety_types::{Error, Oid, error};

use super::{Catalog, FIRST_USER_OID, NameClass, Object};

/// The superuser that a new data folder starts with.
pub const BOOTSTRAP_ROLE: Oid = Oid(10);
/// Its one member is whoever owns the connection's database. It owns `public`.
pub const DATABASE_OWNER: Oid = Oid(6171);
pub const READ_ALL_DATA: Oid = Oid(6181);
pub const WRITE_ALL_DATA: Oid = Oid(6182);
pub const READ_ALL_SETTINGS: Oid = Oid(3374);
pub const READ_ALL_STATS: Oid = Oid(3375);
pub const SIGNAL_BACKEND: Oid = Oid(4200);
pub const CHECKPOINT: Oid = Oid(4544);
pub const MAINTAIN: Oid = Oid(6337);
const MONITOR: Oid = Oid(3373);
const STAT_SCAN_TABLES: Oid = Oid(3377);

const PREDEFINED: [(Oid, &str); 10] = [
    (DATABASE_OWNER, "pg_database_owner"),
    (READ_ALL_DATA, "pg_read_all_data"),
    (WRITE_ALL_DATA, "pg_write_all_data"),
    (MONITOR, "pg_monitor"),
    (READ_ALL_SETTINGS, "pg_read_all_settings"),
    (READ_ALL_STATS, "pg_read_all_stats"),
    (STAT_SCAN_TABLES, "pg_stat_scan_tables"),
    (SIGNAL_BACKEND, "pg_signal_backend"),
    (CHECKPOINT, "pg_checkpoint"),
    (MAINTAIN, "pg_maintain"),
];

#[derive(Clone, Debug)]
pub struct RoleDef {
    pub oid: Oid,
    pub name: String,
    pub superuser: bool,
    /// The INHERIT option of the memberships that it is given without one.
    pub inherit: bool,
    pub create_role: bool,
    pub create_database: bool,
    pub login: bool,
    pub replication: bool,
    pub bypass_row_security: bool,
    /// Negative for no limit.
    pub connection_limit: i32,
    /// The SCRAM verifier of its password.
    pub verifier: Option<String>,
    /// The timestamp at which its password expires.
    pub valid_until: Option<i64>,
    /// The roles that it is a member of, once for each grantor.
    pub memberships: Vec<Membership>,
    pub settings: Vec<RoleSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership {
    pub oid: Oid,
    pub role: Oid,
    pub grantor: Oid,
    pub admin: bool,
    pub inherit: bool,
    pub set: bool,
}

/// What `ALTER ROLE ... SET` gives each new connection.
#[derive(Clone, Debug)]
pub struct RoleSettings {
    /// 0 for every database.
    pub database: Oid,
    /// They are those of `ALTER ROLE ALL`, which the bootstrap role keeps.
    pub for_all_roles: bool,
    pub values: Vec<(String, String)>,
}

/// Which memberships to follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Member,
    Inherit,
    Set,
}

/// What a role may do without SET ROLE.
pub struct Powers {
    pub is_superuser: bool,
    inherited: BTreeSet<Oid>,
}

/// The powers that a connection has asked about, and the catalog's version and the database for which they hold.
#[derive(Default)]
pub(super) struct KnownPowers {
    version: ((u64, u64), Oid),
    by_role: BTreeMap<Oid, Arc<Powers>>,
}

impl RoleDef {
    pub fn new(oid: Oid, name: &str) -> RoleDef {
        RoleDef {
            oid,
            name: name.to_owned(),
            superuser: false,
            inherit: true,
            create_role: false,
            create_database: false,
            login: false,
            replication: false,
            bypass_row_security: false,
            connection_limit: -1,
            verifier: None,
            valid_until: None,
            memberships: Vec::new(),
            settings: Vec::new(),
        }
    }

    /// The roles of a new data folder.
    pub(super) fn initial(superuser_name: &str) -> Vec<RoleDef> {
        let first = RoleDef {
            superuser: true,
            create_role: true,
            create_database: true,
            login: true,
            replication: true,
            bypass_row_security: true,
            ..RoleDef::new(BOOTSTRAP_ROLE, superuser_name)
        };
        let part =
            |role| Membership { oid: role, role, grantor: BOOTSTRAP_ROLE, admin: false, inherit: true, set: true };
        let predefined = PREDEFINED.map(|(oid, name)| match oid {
            MONITOR => {
                let memberships = [READ_ALL_SETTINGS, READ_ALL_STATS, STAT_SCAN_TABLES].map(part).into();
                RoleDef { memberships, ..RoleDef::new(oid, name) }
            }
            _ => RoleDef::new(oid, name),
        });
        [first].into_iter().chain(predefined).collect()
    }

    pub fn is_admin_of(&self, role: Oid) -> bool {
        self.memberships.iter().any(|membership| membership.role == role && membership.admin)
    }
}

impl Powers {
    /// Whether it has all the privileges of `role`.
    pub fn include(&self, role: Oid) -> bool {
        self.is_superuser || self.inherits(role)
    }

    /// The same, leaving aside that it may be a superuser.
    pub fn inherits(&self, role: Oid) -> bool {
        self.inherited.contains(&role)
    }
}

/// Whether the role is one that a new data folder has, and that cannot be dropped.
pub fn is_pinned(role: Oid) -> bool {
    role.0 < FIRST_USER_OID
}

pub fn undefined_role(name: &str) -> Error {
    error!(UNDEFINED_OBJECT, "role \"{name}\" does not exist")
}

impl Catalog {
    pub fn role(&self, oid: Oid) -> Option<Arc<RoleDef>> {
        if let Object::Role(role) = self.row(oid)? { Some(role) } else { None }
    }

    pub fn role_named(&self, name: &str) -> Option<Arc<RoleDef>> {
        self.role(self.find(NameClass::Role, Oid(0), name)?)
    }

    /// In order of OID.
    pub fn roles(&self) -> Vec<Arc<RoleDef>> {
        let pick = |object| if let Object::Role(role) = object { Some(role) } else { None };
        self.all(NameClass::Role).into_iter().filter_map(pick).collect()
    }

    /// The role itself, then those that it is a member of, the nearest first.
    pub fn reached_by(&self, role: Oid, reach: Reach) -> Vec<Oid> {
        let database_owner = self.row(self.database).and_then(|database| database.owner());
        let follows = |membership: &&Membership| match reach {
            Reach::Member => true,
            Reach::Inherit => membership.inherit,
            Reach::Set => membership.set,
        };
        let (mut reached, mut seen, mut next) = (vec![role], BTreeSet::from([role]), 0);
        while let Some(&member) = reached.get(next) {
            next += 1;
            let Some(found) = self.role(member) else { continue };
            let granted = found.memberships.iter().filter(follows).map(|membership| membership.role);
            let implicit = (Some(member) == database_owner).then_some(DATABASE_OWNER);
            reached.extend(granted.chain(implicit).filter(|&role| seen.insert(role)));
        }
        reached
    }

    pub fn powers(&self, role: Oid) -> Arc<Powers> {
        const MAX_KNOWN: usize = 1024;
        let (mut known, version) = (self.powers.borrow_mut(), (self.version(), self.database));
        if std::mem::replace(&mut known.version, version) != version || known.by_role.len() > MAX_KNOWN {
            known.by_role.clear();
        }
        let powers = known.by_role.entry(role).or_insert_with(|| {
            let is_superuser = self.role(role).is_some_and(|role| role.superuser);
            Arc::new(Powers { is_superuser, inherited: self.reached_by(role, Reach::Inherit).into_iter().collect() })
        });
        powers.clone()
    }

    /// Whether `member` is a superuser, or reaches `role` in this way.
    pub fn reaches(&self, member: Oid, role: Oid, reach: Reach) -> bool {
        self.powers(member).is_superuser || self.reached_by(member, reach).contains(&role)
    }

    /// The nearest of the roles that `member` reaches which has the ADMIN option on `role`.
    pub fn nearest_admin(&self, member: Oid, role: Oid, reach: Reach) -> Option<Oid> {
        let is_admin = |&oid: &Oid| member != role && self.role(oid).is_some_and(|found| found.is_admin_of(role));
        self.reached_by(member, reach).into_iter().find(is_admin)
    }

    pub fn is_admin(&self, member: Oid, role: Oid) -> bool {
        self.powers(member).is_superuser || self.nearest_admin(member, role, Reach::Member).is_some()
    }
}
