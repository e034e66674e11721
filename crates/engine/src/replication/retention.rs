//! Who still needs old log: replication slots, backups under way, and the archive.
//!
//! The [`SmallFile`] `retention` has what must outlast a restart. A slot's position is saved before log is recycled.
//!
//! ```text
//! retention = archived_lsn archived_timeline count (name:bytes restart_lsn is_lost:u8)*      0 for no position
//! ```

use std::collections::BTreeMap;

use parking_lot::Mutex;
use surety_os::Disk;
use surety_os::sync::Gate;
use surety_wal::History;

use crate::codec::{Input, put_bytes, put_list, put_varint};
use crate::engine::Core;
use crate::storage::SmallFile;
use crate::{Engine, Error, Lsn, Result};

const FILE: SmallFile = SmallFile { path: "retention", magic: b"SURETYRT", version: 1 };

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlotInfo {
    pub name: String,
    pub is_temporary: bool,
    pub is_active: bool,
    /// The log is kept from here on.
    pub restart_lsn: Option<Lsn>,
    /// It fell too far behind, and its log is gone.
    pub is_lost: bool,
}

#[derive(Default)]
struct State {
    slots: BTreeMap<String, SlotInfo>,
    /// The start of the first segment that is not yet archived, and the newest timeline whose history is.
    archived: Option<(Lsn, u32)>,
    /// Where each backup under way starts.
    backups: Vec<Lsn>,
}

impl State {
    fn encode(&self) -> Vec<u8> {
        let (lsn, timeline) = self.archived.unwrap_or_default();
        let lasting: Vec<_> = self.slots.values().filter(|slot| !slot.is_temporary).collect();
        FILE.encode(|out| {
            [lsn.0, timeline.into()].into_iter().for_each(|number| put_varint(out, number));
            put_list(out, &lasting, |out, slot| {
                put_bytes(out, slot.name.as_bytes());
                put_varint(out, slot.restart_lsn.unwrap_or_default().0);
                out.push(slot.is_lost.into());
            });
        })
    }

    fn decode(input: &mut Input<'_>) -> Option<State> {
        let position = |input: &mut Input<'_>| input.number().map(|number| Some(Lsn(number)).filter(|_| number > 0));
        let archived = position(input)?.zip(Some(input.number()?));
        let slots = input.list(|input| {
            let (name, restart_lsn, is_lost) = (input.text()?.to_owned(), position(input)?, input.byte()? != 0);
            Some((name.clone(), SlotInfo { name, is_temporary: false, is_active: false, restart_lsn, is_lost }))
        })?;
        Some(State { slots: slots.into_iter().collect(), archived, backups: Vec::new() })
    }
}

pub(crate) struct Retention {
    state: Mutex<State>,
    /// What the file holds.
    saved: Gate<Vec<u8>>,
}

impl Retention {
    /// A restore or a standby archives nothing, so it keeps no log for that.
    pub(crate) fn read(disk: &dyn Disk, is_recovering: bool) -> Result<Retention> {
        let mut state = FILE.read(disk, State::decode)?.unwrap_or_default();
        let saved = Gate::new(state.encode());
        state.archived.take_if(|_| is_recovering);
        Ok(Retention { saved, state: Mutex::new(state) })
    }

    pub(crate) fn has_backups(&self) -> bool {
        !self.state.lock().backups.is_empty()
    }
}

/// Keeps the log from the last checkpoint on, and the files of the commit log, until dropped.
pub(super) struct BackupHold(Engine, Lsn);

impl BackupHold {
    pub(super) fn take(engine: &Engine) -> BackupHold {
        let mut state = engine.0.retention.state.lock();
        let redo = engine.0.checkpoints.redo();
        state.backups.push(redo);
        BackupHold(engine.clone(), redo)
    }
}

impl Drop for BackupHold {
    fn drop(&mut self) {
        let backups = &mut self.0.0.retention.state.lock().backups;
        backups.swap_remove(backups.iter().position(|start| *start == self.1).expect("it is held"));
    }
}

impl Core {
    fn save_retention(&self) -> Result<()> {
        let mut saved = self.retention.saved.lock();
        let bytes = self.retention.state.lock().encode();
        if bytes != *saved {
            FILE.replace(self.disk.as_ref(), &self.wal, &bytes)?;
            *saved = bytes;
        }
        Ok(())
    }

    fn segment_start(&self, lsn: Lsn) -> Lsn {
        Lsn(lsn.0 - lsn.0 % self.wal.layout().segment_bytes)
    }

    /// Called when the log is about to be written again. What precedes this timeline is its own server's to archive.
    pub(crate) fn begin_archiving(&self, is_new_timeline: bool) -> Result<()> {
        let (history, mut state) = (self.wal.history(), self.retention.state.lock());
        let first = self.segment_start(self.checkpoints.redo().max(history.start()));
        state.archived = self
            .config
            .is_archiving
            .then(|| state.archived.unwrap_or((first, history.current() - u32::from(is_new_timeline))));
        drop(state);
        self.save_retention()
    }

    /// Recycles the log that neither recovery, which starts at `redo`, nor anybody else needs.
    pub(crate) fn release_log(&self, redo: Lsn, spare_bytes: u64) -> Result<()> {
        let (end, mut state) = (self.wal.end(), self.retention.state.lock());
        let archive = state.archived.map(|(lsn, _)| lsn);
        let kept = [redo, Lsn(end.0.saturating_sub(self.tuning.load().keep_bytes))].into_iter().chain(archive);
        let mut needed = kept.chain(state.backups.iter().copied()).fold(end, Lsn::min);
        let limit = self
            .tuning
            .load()
            .max_slot_bytes
            .map_or(Lsn(0), |most| self.segment_start(needed.min(Lsn(end.0.saturating_sub(most)))));
        for slot in state.slots.values_mut() {
            if slot.restart_lsn.take_if(|restart| *restart < limit).is_some() {
                slot.is_lost = true;
                tracing::warn!(
                    "replication slot {:?} has fallen behind by more than max_slot_wal_keep_size, and is lost",
                    slot.name
                );
            }
            needed = needed.min(slot.restart_lsn.unwrap_or(needed));
        }
        drop(state);
        // A full disk must not keep the log from being freed. A slot that then outlives its log gives a clear error.
        let saved = self.save_retention();
        self.wal.recycle(needed, spare_bytes)?;
        saved
    }
}

/// The right to move a replication slot, which is active while this lives. Dropping a temporary one removes it.
pub struct Slot {
    engine: Engine,
    name: String,
}

impl Slot {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn restart_lsn(&self) -> Option<Lsn> {
        self.engine.0.retention.state.lock().slots[&self.name].restart_lsn
    }

    /// Its user needs no log before `lsn`.
    pub fn advance(&self, lsn: Lsn) {
        let mut state = self.engine.0.retention.state.lock();
        let slot = state.slots.get_mut(&self.name).expect("an active slot is not dropped");
        slot.restart_lsn = slot.restart_lsn.max(Some(lsn).filter(|lsn| lsn.0 > 0 && !slot.is_lost));
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.engine.0.retention.state.lock().slots.retain(|name, slot| {
            slot.is_active &= *name != self.name;
            slot.is_active || !slot.is_temporary
        });
    }
}

fn idle_slot<'a>(state: &'a mut State, name: &str) -> Result<&'a mut SlotInfo> {
    let slot = state.slots.get_mut(name).ok_or_else(|| Error::SlotUnknown(name.to_owned()))?;
    if slot.is_active { Err(Error::SlotActive(name.to_owned())) } else { Ok(slot) }
}

impl Engine {
    /// With `reserve`, it keeps the log at once, and otherwise from when it is first advanced.
    pub fn create_slot(&self, name: &str, is_temporary: bool, reserve: bool) -> Result<Slot> {
        let mut state = self.0.retention.state.lock();
        if state.slots.contains_key(name) {
            return Err(Error::SlotExists(name.to_owned()));
        }
        // A backup's client makes its slot once the backup has begun.
        let restart_lsn = reserve.then(|| state.backups.iter().copied().fold(self.0.checkpoints.redo(), Lsn::min));
        state.slots.insert(
            name.to_owned(),
            SlotInfo { name: name.to_owned(), is_temporary, is_active: true, restart_lsn, is_lost: false },
        );
        drop(state);
        self.0.save_retention().inspect_err(|_| drop(self.0.retention.state.lock().slots.remove(name)))?;
        Ok(Slot { engine: self.clone(), name: name.to_owned() })
    }

    pub fn acquire_slot(&self, name: &str) -> Result<Slot> {
        let mut state = self.0.retention.state.lock();
        let slot = idle_slot(&mut state, name)?;
        if slot.is_lost {
            return Err(Error::SlotLost(name.to_owned()));
        }
        slot.is_active = true;
        Ok(Slot { engine: self.clone(), name: name.to_owned() })
    }

    pub fn drop_slot(&self, name: &str) -> Result<()> {
        let mut state = self.0.retention.state.lock();
        idle_slot(&mut state, name)?;
        state.slots.remove(name);
        drop(state);
        self.0.save_retention()
    }

    /// By name.
    pub fn slots(&self) -> Vec<SlotInfo> {
        self.0.retention.state.lock().slots.values().cloned().collect()
    }

    /// The name of the oldest finished file in the log's folder that has not been archived.
    pub fn next_to_archive(&self) -> Option<String> {
        let (lsn, timeline) = self.0.retention.state.lock().archived.filter(|_| !self.is_in_recovery())?;
        if timeline < self.timeline() {
            return Some(History::file_name(self.timeline()));
        }
        (lsn.0 + self.segment_bytes() <= self.flush_lsn().0).then(|| self.segment_name(lsn))
    }

    /// The file that [`Engine::next_to_archive`] named is safe in the archive.
    pub fn mark_archived(&self, name: &str) -> Result<()> {
        if let Some((lsn, timeline)) = &mut self.0.retention.state.lock().archived {
            if name == History::file_name(self.timeline()) {
                *timeline = self.timeline();
            } else if name == self.segment_name(*lsn) {
                lsn.0 += self.segment_bytes();
            }
        }
        self.0.save_retention()
    }

    /// Whether the archive has the log up to `lsn`.
    pub fn is_archived(&self, lsn: Lsn) -> bool {
        self.0.retention.state.lock().archived.is_some_and(|(first_missing, _)| lsn <= first_missing)
    }
}
