//! Privileges, and the lists that say who has granted which of them to whom.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};
use std::sync::Arc;

use surety_types::{Oid, Result};

use super::{Catalog, Key, LockMode, Object, Powers, change, hold_role, lock, lock_number, write};
use crate::session::Context;

/// The grantee that stands for every role.
pub const PUBLIC: Oid = Oid(0);

/// A set of privileges. The bits are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Privileges(pub(super) u32);

/// By bit: the letter in an `aclitem`, and the keyword.
const SPELLINGS: [(char, &str); 15] = [
    ('a', "INSERT"),
    ('r', "SELECT"),
    ('w', "UPDATE"),
    ('d', "DELETE"),
    ('D', "TRUNCATE"),
    ('x', "REFERENCES"),
    ('t', "TRIGGER"),
    ('X', "EXECUTE"),
    ('U', "USAGE"),
    ('C', "CREATE"),
    ('T', "TEMPORARY"),
    ('c', "CONNECT"),
    ('s', "SET"),
    ('A', "ALTER SYSTEM"),
    ('m', "MAINTAIN"),
];

impl Privileges {
    pub const NONE: Privileges = Privileges(0);
    pub const INSERT: Privileges = Privileges::of("a");
    pub const SELECT: Privileges = Privileges::of("r");
    pub const UPDATE: Privileges = Privileges::of("w");
    pub const DELETE: Privileges = Privileges::of("d");
    pub const TRUNCATE: Privileges = Privileges::of("D");
    pub const REFERENCES: Privileges = Privileges::of("x");
    pub const TRIGGER: Privileges = Privileges::of("t");
    pub const EXECUTE: Privileges = Privileges::of("X");
    pub const USAGE: Privileges = Privileges::of("U");
    pub const CREATE: Privileges = Privileges::of("C");
    pub const TEMPORARY: Privileges = Privileges::of("T");
    pub const CONNECT: Privileges = Privileges::of("c");
    pub const MAINTAIN: Privileges = Privileges::of("m");

    /// Those with these letters. Any other letter stands for none.
    pub const fn of(letters: &str) -> Privileges {
        let (letters, mut bits, mut at) = (letters.as_bytes(), 0, 0);
        while at < letters.len() * SPELLINGS.len() {
            let bit = at % SPELLINGS.len();
            bits |= ((SPELLINGS[bit].0 as u8 == letters[at / SPELLINGS.len()]) as u32) << bit;
            at += 1;
        }
        Privileges(bits)
    }

    /// The one that a keyword names, in any case.
    pub fn named(keyword: &str) -> Option<Privileges> {
        let keyword = if keyword.eq_ignore_ascii_case("temp") { "temporary" } else { keyword };
        SPELLINGS.iter().position(|(_, known)| known.eq_ignore_ascii_case(keyword)).map(|bit| Privileges(1 << bit))
    }

    /// Each privilege in the set, with its letter and its keyword.
    pub fn each(self) -> impl Iterator<Item = (Privileges, char, &'static str)> {
        let all = (0..).zip(SPELLINGS).map(|(bit, (letter, keyword))| (Privileges(1 << bit), letter, keyword));
        all.filter(move |&(one, ..)| self.contains(one))
    }

    pub fn is_empty(self) -> bool {
        self == Privileges::NONE
    }

    pub fn contains(self, all: Privileges) -> bool {
        self & all == all
    }

    pub fn intersects(self, any: Privileges) -> bool {
        !(self & any).is_empty()
    }
}

impl BitOr for Privileges {
    type Output = Privileges;
    fn bitor(self, other: Privileges) -> Privileges {
        Privileges(self.0 | other.0)
    }
}

impl BitOrAssign for Privileges {
    fn bitor_assign(&mut self, other: Privileges) {
        self.0 |= other.0;
    }
}

impl BitAnd for Privileges {
    type Output = Privileges;
    fn bitand(self, other: Privileges) -> Privileges {
        Privileges(self.0 & other.0)
    }
}

impl Sub for Privileges {
    type Output = Privileges;
    fn sub(self, other: Privileges) -> Privileges {
        Privileges(self.0 & !other.0)
    }
}

/// The kinds of thing that have privileges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AclKind {
    /// Or a view.
    Table,
    Column,
    Sequence,
    Function,
    Type,
    Schema,
    Database,
}

impl AclKind {
    pub fn of(object: &Object) -> Option<AclKind> {
        Some(match object {
            Object::Database(_) => AclKind::Database,
            Object::Schema(_) => AclKind::Schema,
            Object::Table(_) | Object::View(_) => AclKind::Table,
            Object::Sequence(_) => AclKind::Sequence,
            // Those of its function count.
            Object::Function(function) if function.is_operator() => return None,
            Object::Function(_) => AclKind::Function,
            Object::Extension(_) => return None,
            other => other.owner().map(|_| AclKind::Type)?,
        })
    }

    pub fn all(self) -> Privileges {
        match self {
            AclKind::Table => const { Privileges::of("arwdDxtm") },
            AclKind::Column => const { Privileges::of("arwx") },
            AclKind::Sequence => const { Privileges::of("rwU") },
            AclKind::Function => Privileges::EXECUTE,
            AclKind::Type => Privileges::USAGE,
            AclKind::Schema => Privileges::USAGE | Privileges::CREATE,
            AclKind::Database => const { Privileges::of("CTc") },
        }
    }

    /// What an object grants until its list is first changed.
    pub fn initial(self, owner: Oid) -> Acl {
        match self {
            AclKind::Column => Acl::default(),
            AclKind::Function | AclKind::Type => Acl::from_owner(owner, [(PUBLIC, self.all()), (owner, self.all())]),
            AclKind::Database => {
                Acl::from_owner(owner, [(PUBLIC, self.all() - Privileges::CREATE), (owner, self.all())])
            }
            _ => Acl::from_owner(owner, [(owner, self.all())]),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AclItem {
    pub grantee: Oid,
    pub grantor: Oid,
    pub privileges: Privileges,
    /// Those of them that the grantee may pass on.
    pub grantable: Privileges,
}

/// It has at most one item for a grantee and a grantor, and no empty one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acl(pub Vec<AclItem>);

/// What a role has of an object.
#[derive(Clone, Copy, Debug, Default)]
pub struct Held {
    pub privileges: Privileges,
    pub grantable: Privileges,
}

impl Acl {
    pub fn from_owner<const N: usize>(grantor: Oid, grants: [(Oid, Privileges); N]) -> Acl {
        let items =
            grants.map(|(grantee, privileges)| AclItem { grantee, grantor, privileges, grantable: Privileges::NONE });
        Acl(items.into_iter().filter(|item| !item.privileges.is_empty()).collect())
    }

    pub fn add(&mut self, new: AclItem) {
        match self.0.iter_mut().find(|item| (item.grantee, item.grantor) == (new.grantee, new.grantor)) {
            Some(item) => {
                item.privileges |= new.privileges;
                item.grantable |= new.grantable;
            }
            None => self.0.extend((!new.privileges.is_empty()).then_some(new)),
        }
    }

    /// An owner can grant everything, even what it has revoked from itself.
    pub fn held_by(&self, powers: &Powers, owner: Oid) -> Held {
        let mut held = Held::default();
        for item in self.0.iter().filter(|item| item.grantee == PUBLIC || powers.include(item.grantee)) {
            held.privileges |= item.privileges;
            held.grantable |= item.grantable;
        }
        if powers.include(owner) {
            held.grantable = Privileges(u32::MAX);
        }
        held
    }

    /// The roles that it names, perhaps more than once.
    pub fn roles(&self) -> impl Iterator<Item = Oid> {
        self.0.iter().flat_map(|item| [item.grantee, item.grantor]).filter(|&role| role != PUBLIC)
    }

    pub fn sorted(mut self) -> Acl {
        self.0.sort_by_key(|item| (item.grantee, item.grantor));
        self
    }

    fn hand_over(&mut self, old: Oid, new: Oid) {
        let replaced = |role| if role == old { new } else { role };
        for item in std::mem::take(&mut self.0) {
            self.add(AclItem { grantee: replaced(item.grantee), grantor: replaced(item.grantor), ..item });
        }
    }
}

/// The lists of an object and of its columns.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// `None` stands for [`AclKind::initial`].
    pub own: Option<Acl>,
    /// By rising position.
    pub columns: Vec<(usize, Acl)>,
}

impl Grants {
    pub fn column(&self, position: usize) -> Option<&Acl> {
        self.columns.binary_search_by_key(&position, |(own, _)| *own).ok().map(|found| &self.columns[found].1)
    }

    pub fn column_mut(&mut self, position: usize) -> &mut Acl {
        let found = self.columns.binary_search_by_key(&position, |(own, _)| *own);
        let found = found.inspect_err(|&place| self.columns.insert(place, (position, Acl::default())));
        &mut self.columns[found.unwrap_or_else(|place| place)].1
    }

    /// Each list, with the position of its column.
    pub fn lists(&self) -> impl Iterator<Item = (Option<usize>, &Acl)> {
        let columns = self.columns.iter().map(|(position, acl)| (Some(*position), acl));
        self.own.iter().map(|acl| (None, acl)).chain(columns)
    }

    pub fn lists_mut(&mut self) -> impl Iterator<Item = &mut Acl> {
        self.own.iter_mut().chain(self.columns.iter_mut().map(|(_, acl)| acl))
    }
}

/// What the objects of one kind that a role creates are to grant. Those of a database replace [`AclKind::initial`],
/// and those of a schema are added.
#[derive(Clone, Debug)]
pub struct DefaultGrants {
    pub oid: Oid,
    pub role: Oid,
    pub kind: AclKind,
    pub acl: Acl,
}

impl Catalog {
    pub fn grants(&self, oid: Oid) -> Option<Arc<Grants>> {
        self.read(
            |layers| {
                if let Object::Grants(grants) = layers.row(Key::grants(oid))? { Some(grants.clone()) } else { None }
            },
        )
    }

    /// The list in force for an object that has an owner.
    pub fn acl(&self, object: &Object) -> Acl {
        let initial = || Some(AclKind::of(object)?.initial(object.owner()?));
        self.grants(object.oid()).and_then(|grants| grants.own.clone()).or_else(initial).unwrap_or_default()
    }

    /// `place` is a database or a schema.
    pub fn default_grants(&self, place: Oid) -> Vec<DefaultGrants> {
        self.read(|layers| match layers.row(Key::default_grants(place)) {
            Some(Object::DefaultGrants(all)) => all.to_vec(),
            _ => Vec::new(),
        })
    }
}

/// Keeps the object from being dropped, and others from changing its owner or its lists. Its users are not held up.
pub fn lock_grants(cx: &mut Context, oid: Oid) -> Result<()> {
    lock(cx, oid, LockMode::AccessShare)?;
    lock_number(cx, change::name_lock(oid, ""), LockMode::Exclusive)
}

/// The caller has called [`lock_grants`], or has just made the object.
pub fn put_grants(cx: &mut Context, oid: Oid, mut grants: Grants) -> Result<()> {
    grants.columns.retain(|(_, acl)| !acl.0.is_empty());
    let roles: std::collections::BTreeSet<Oid> = grants.lists().flat_map(|(_, acl)| acl.roles()).collect();
    roles.into_iter().try_for_each(|role| hold_role(cx, role))?;
    let is_needed = grants.lists().next().is_some();
    write(cx, Key::grants(oid), is_needed.then(|| Object::Grants(Arc::new(grants))))
}

/// The caller has called [`lock_grants`] for the place, or has just made it.
pub fn put_default_grants(cx: &mut Context, place: Oid, all: Vec<DefaultGrants>) -> Result<()> {
    all.iter().flat_map(|each| each.acl.roles().chain([each.role])).try_for_each(|role| hold_role(cx, role))?;
    write(cx, Key::default_grants(place), (!all.is_empty()).then(|| Object::DefaultGrants(Arc::new(all))))
}

/// Gives a new object the privileges that ALTER DEFAULT PRIVILEGES has set, and a new owner those of the old one.
pub(super) fn follow_owner(cx: &mut Context, old_owner: Option<Oid>, object: &Object) -> Result<()> {
    let (oid, Some(owner), Some(kind)) = (object.oid(), object.owner(), AclKind::of(object)) else { return Ok(()) };
    if old_owner == Some(owner) {
        return Ok(());
    }
    hold_role(cx, owner)?;
    if let Some(old_owner) = old_owner {
        lock_grants(cx, oid)?;
        let mut grants = cx.catalog.grants(oid).map(Arc::unwrap_or_clone).unwrap_or_default();
        grants.lists_mut().for_each(|acl| acl.hand_over(old_owner, owner));
        return put_grants(cx, oid, grants);
    }
    if matches!(object, Object::Schema(schema) if schema.temporary) {
        return Ok(());
    }
    let set_in = |place| {
        let all = cx.catalog.default_grants(place);
        all.into_iter().find(|each| (each.role, each.kind) == (owner, kind)).map(|each| each.acl)
    };
    let mut acl = set_in(cx.catalog.database).unwrap_or_else(|| kind.initial(owner));
    set_in(object.namespace()).into_iter().flat_map(|added| added.0).for_each(|item| acl.add(item));
    let own = Some(acl.sorted()).filter(|acl| *acl != kind.initial(owner));
    put_grants(cx, oid, Grants { own, columns: Vec::new() })
}
