//! Replication slots: their names, their number, and which connection holds each. The engine stores them.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use surety_engine::Slot;
use surety_os::sync::Gate;
use surety_types::{Result, bail, error};

use crate::session::{Connection, Context, EngineResult, Server};

const NAME_MAX_BYTES: usize = 63;

#[derive(Default)]
pub struct Holders {
    pids: Mutex<BTreeMap<String, i32>>,
    /// Held from counting the slots to adding one.
    creating: Gate,
}

impl Holders {
    pub fn pid(&self, slot: &str) -> Option<i32> {
        self.pids.lock().get(slot).copied()
    }
}

/// A slot that is active for one connection, until this is dropped. A temporary slot ends then.
pub struct HeldSlot {
    slot: Slot,
    server: Arc<Server>,
    is_temporary: bool,
}

impl HeldSlot {
    fn new(cx: &Context, slot: Slot, is_temporary: bool) -> HeldSlot {
        cx.server.replication.holders.pids.lock().insert(slot.name().to_owned(), cx.pid());
        HeldSlot { slot, server: cx.server.clone(), is_temporary }
    }

    /// Frees the slot, but a temporary one stays with its connection.
    pub(crate) fn give_back(self, cx: &mut Context) {
        if self.is_temporary {
            cx.temporary_slots.push(self);
        }
    }
}

impl Deref for HeldSlot {
    type Target = Slot;

    fn deref(&self) -> &Slot {
        &self.slot
    }
}

impl Drop for HeldSlot {
    fn drop(&mut self) {
        self.server.replication.holders.pids.lock().remove(self.slot.name());
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.is_empty() {
        bail!(INVALID_NAME, "replication slot name \"\" is too short");
    }
    if name.len() > NAME_MAX_BYTES {
        bail!(NAME_TOO_LONG, "replication slot name \"{name}\" is too long");
    }
    if !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
        return Err(error!(INVALID_NAME, "replication slot name \"{name}\" contains invalid character").with_hint(
            "Replication slot names may only contain lower case letters, numbers, and the underscore character.",
        ));
    }
    Ok(())
}

pub fn create_slot(cx: &Context, name: &str, is_temporary: bool, reserve: bool) -> Result<HeldSlot> {
    check_name(name)?;
    let _turn = cx.server.replication.holders.creating.lock();
    let slots = cx.server.engine.slots();
    let is_full = slots.len() as u64 >= cx.server.settings().integer("max_replication_slots");
    if is_full && slots.iter().all(|slot| slot.name != name) {
        return Err(error!(CONFIGURATION_LIMIT_EXCEEDED, "all replication slots are in use")
            .with_hint("Free one or increase \"max_replication_slots\"."));
    }
    Ok(HeldSlot::new(cx, cx.server.engine.create_slot(name, is_temporary, reserve).sql()?, is_temporary))
}

fn take_temporary(cx: &mut Context, name: &str) -> Option<HeldSlot> {
    let index = cx.temporary_slots.iter().position(|slot| slot.name() == name)?;
    Some(cx.temporary_slots.swap_remove(index))
}

pub fn take_slot(cx: &mut Context, name: &str) -> Result<HeldSlot> {
    take_temporary(cx, name)
        .map_or_else(|| Ok(HeldSlot::new(cx, cx.server.engine.acquire_slot(name).sql()?, false)), Ok)
}

pub fn drop_slot(cx: &mut Context, name: &str) -> Result<()> {
    take_temporary(cx, name).map_or_else(|| cx.server.engine.drop_slot(name).sql(), |_| Ok(()))
}

impl Connection {
    pub fn create_slot(&mut self, name: &str, is_temporary: bool, reserve: bool) -> Result<()> {
        create_slot(self.context(), name, is_temporary, reserve).map(|slot| slot.give_back(self.context_mut()))
    }

    pub fn drop_slot(&mut self, name: &str) -> Result<()> {
        drop_slot(self.context_mut(), name)
    }

    /// Does some work with a slot held, if one is named.
    pub fn with_slot<T>(
        &mut self,
        name: Option<&str>,
        work: impl FnOnce(&Connection, Option<&Slot>) -> Result<T>,
    ) -> Result<T> {
        let slot = name.map(|name| take_slot(self.context_mut(), name)).transpose()?;
        let outcome = work(self, slot.as_deref());
        slot.into_iter().for_each(|slot| slot.give_back(self.context_mut()));
        outcome
    }
}
