//! Freeing the space of dead versions, within one page and without touching an index.
//!
//! Pruning waits for neither hints nor flushes: its record follows the commit's in the log, so a crash that keeps
//! the pruning keeps the commit.

use smallvec::SmallVec;

use super::op::{HeapOp, Verb, put_action, take_action};
use super::page::{HeapPage, Slot, Version};
use crate::TxnId;
use crate::codec::Input;
use crate::engine::Core;
use crate::lock::SLOTS_MAX;
use crate::record::Change;
use crate::storage::{Page, WriteGuard};
use crate::txn::{Status, View};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// Reads only the chains whose slot says that they have a deleter, unless it meets aborted work.
    Quick,
    /// Also finds aborted inserts, and versions that no chain reaches.
    Thorough,
}

impl Core {
    /// Adds the page's pruning to `change`. False if there was nothing to prune.
    pub(super) fn prune(
        &self,
        page: &mut WriteGuard<'_>,
        change: &mut Change<'_>,
        effort: Effort,
        actions: &mut Vec<u8>,
    ) -> bool {
        let horizon = self.transactions.horizon();
        if self.plan(HeapPage(page), &horizon, effort, actions).is_none() {
            self.plan(HeapPage(page), &horizon, Effort::Thorough, actions);
        }
        if !actions.is_empty() {
            change.heap(page, HeapOp::Prune(actions));
        }
        !actions.is_empty()
    }

    /// The committed deleters of the versions that `actions` remove. A snapshot that misses one still sees its version.
    pub(crate) fn deleters_of_pruned(&self, page: &Page, actions: &[u8]) -> SmallVec<[TxnId; 16]> {
        let mut actions = Input(actions);
        let versions =
            std::iter::from_fn(|| take_action(&mut actions)).filter_map(|(slot, _)| HeapPage(page).version(slot));
        let deletions = versions.filter_map(|version| self.deletion(&version));
        deletions.filter(|(_, status)| *status == Status::Committed).map(|(deleter, _)| deleter).collect()
    }

    /// `None` if a quick plan is not enough.
    fn plan(&self, page: HeapPage<'_>, horizon: &View, effort: Effort, actions: &mut Vec<u8>) -> Option<()> {
        actions.clear();
        let is_thorough = effort == Effort::Thorough;
        let has_aborted_mark = |version: &Version<'_>| matches!(self.deletion(version), Some((_, Status::Aborted)));
        let mut is_reached = [false; SLOTS_MAX];
        for root in 0..page.slots() {
            let Some(first) = page.chain_start(root) else { continue };
            if !is_thorough && matches!(page.slot(first), Slot::Version { is_marked: false, .. }) {
                continue;
            }
            let (mut chain, mut dead) = (SmallVec::<[u16; 32]>::new(), 0);
            for version in page.chain(root) {
                is_reached[usize::from(version.slot)] = true;
                chain.push(version.slot);
                // Only the first counts. A later one may have aborted just now, and its predecessor lives on.
                if is_thorough && chain.len() == 1 && self.creator_status(&version) == Status::Aborted {
                    dead = 1;
                    break;
                } else if self.is_deleted_in(horizon, &version) {
                    dead = chain.len();
                } else if has_aborted_mark(&version) {
                    is_thorough.then_some(())?;
                    put_action(actions, version.slot, Verb::Unmark);
                    break;
                }
            }
            if dead > 0 {
                put_action(
                    actions,
                    root,
                    Verb::Retire(chain.get(dead).map_or(Slot::Dead, |next| Slot::Redirect(*next))),
                );
                chain[..dead]
                    .iter()
                    .filter(|slot| **slot != root)
                    .for_each(|slot| put_action(actions, *slot, Verb::Retire(Slot::Unused)));
            }
        }
        if is_thorough {
            for version in page.versions().filter(|version| !is_reached[usize::from(version.slot)]) {
                if self.is_dead(horizon, &version) {
                    put_action(actions, version.slot, Verb::Retire(Slot::Unused));
                } else if has_aborted_mark(&version) {
                    put_action(actions, version.slot, Verb::Unmark);
                }
            }
        }
        Some(())
    }
}
