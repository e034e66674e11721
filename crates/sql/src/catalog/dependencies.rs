//! What a cached plan took from the catalog, and whether that still holds.
//!
//! While the catalog has not changed, the check is two atomic loads after the plan's locks. After a change, the plan's
//! own lookups are repeated once, so DDL on one table does not cost the plans of the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use surety_types::{Oid, Result};

use super::stored::Name;
use super::{Catalog, LockMode, NameClass, Object, lock, refresh, resolve, resolve_type};
use crate::access::{self, Demands};
use crate::session::Context;

/// The locks that a plan needs, and the definitions and names that it was made from. Connections may share it.
#[derive(Debug, Default)]
pub struct Dependencies {
    database: Oid,
    /// The current user, on whom the meaning of names depends too.
    role: Oid,
    search_path: Arc<[String]>,
    locks: Vec<(Oid, LockMode)>,
    temporary: bool,
    names: Vec<Name>,
    objects: Vec<Object>,
    demands: Demands,
    /// Two versions of one definition were seen.
    torn: bool,
    /// The version of the shared catalog at which all of it was last seen to hold, or 0.
    checked: AtomicU64,
}

/// Notes every lookup from here to the matching [`finish_recording`].
pub fn start_recording(cx: &mut Context) {
    let search_path = cx.settings().search_path.clone();
    let (database, role) = (cx.catalog.database, cx.role());
    let recording = Dependencies { database, role, search_path, ..Dependencies::default() };
    cx.catalog.recordings.get_mut().push(recording);
}

pub fn finish_recording(cx: &mut Context) -> Dependencies {
    cx.catalog.recordings.get_mut().pop().expect("a recording was started")
}

impl Dependencies {
    /// Takes the plan's locks. False means that the plan is stale. Take the statement's snapshot afterwards.
    pub fn acquire(&self, cx: &mut Context) -> Result<bool> {
        if self.database != cx.catalog.database || self.role != cx.role() || self.torn {
            return Ok(false);
        }
        let path = &cx.settings().search_path;
        let same_path = Arc::ptr_eq(path, &self.search_path) || *path == self.search_path;
        // Names first where they may mean something else here: the locks would be those of other tables.
        if (self.temporary || !same_path) && !self.names_hold(cx) {
            return Ok(false);
        }
        for &(oid, mode) in &self.locks {
            lock(cx, oid, mode)?;
        }
        refresh(cx)?;
        cx.catalog.used_temporary |= self.temporary;

        let version = cx.catalog.shared.version();
        let common_view = same_path && cx.catalog.is_common_view();
        if common_view && self.checked.load(Relaxed) == version {
            return Ok(true);
        }
        let holds = self.names_hold(cx) && self.definitions_hold(&cx.catalog) && self.authorize(cx).is_ok();
        if holds && common_view {
            self.checked.store(version, Relaxed);
        }
        Ok(holds)
    }

    /// Whether the plan uses no relation and no user's function.
    #[inline]
    pub fn is_bare(&self) -> bool {
        self.locks.is_empty() && self.objects.iter().all(|object| !matches!(object, Object::Function(_)))
    }

    /// Fails unless the privileges that the plan needs are held.
    pub fn authorize(&self, cx: &Context) -> Result<()> {
        self.demands.check(cx)
    }

    /// The relations that the plan locks.
    pub fn relations(&self) -> impl Iterator<Item = Oid> {
        self.locks.iter().map(|&(oid, _)| oid)
    }

    fn names_hold(&self, cx: &Context) -> bool {
        self.names.iter().all(|Name { class, schema, name, oid }| {
            let found = match class {
                NameClass::Type => resolve_type(cx, schema.as_deref(), name),
                NameClass::Function => Some(super::function::mark_of(&super::overloads(cx, schema.as_deref(), name))),
                _ => resolve(cx, *class, schema.as_deref(), name),
            };
            found == Some(*oid) && access::check_qualifier(cx, schema.as_deref()).is_ok()
        })
    }

    fn definitions_hold(&self, catalog: &Catalog) -> bool {
        catalog
            .read(|layers| self.objects.iter().all(|old| layers.object(old.oid()).is_some_and(|new| new.is_same(old))))
    }
}

impl Catalog {
    fn note(&self, note: impl FnOnce(&mut Dependencies)) {
        if let Some(recording) = self.recordings.borrow_mut().last_mut() {
            note(recording);
        }
    }

    pub fn note_demands(&self, demands: Demands) {
        self.note(|recording| recording.demands.extend(demands));
    }

    pub(super) fn note_lock(&self, oid: Oid, mode: LockMode, temporary: bool) {
        self.note(|recording| {
            recording.temporary |= temporary;
            if !recording.locks.contains(&(oid, mode)) {
                recording.locks.push((oid, mode));
            }
        });
    }

    pub(super) fn note_name(&self, class: NameClass, schema: Option<&str>, name: &str, oid: Oid) {
        self.note(|recording| {
            let name = Name::new(class, schema, name, oid);
            if !recording.names.contains(&name) {
                recording.names.push(name);
            }
        });
    }

    pub(super) fn note_object(&self, object: &Object) {
        if matches!(object, Object::Role(_) | Object::Database(_) | Object::Schema(_) | Object::Constraint(_)) {
            return;
        }
        self.note(|recording| match recording.objects.iter().find(|seen| seen.oid() == object.oid()) {
            Some(seen) => recording.torn |= !seen.is_same(object),
            None => recording.objects.push(object.clone()),
        });
    }
}
