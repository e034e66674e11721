//! The ids that a snapshot lists as running.
//!
//! They are copied for each new snapshot. But one transaction may have a great many subtransactions, so all but the
//! newest ids are kept in blocks, which snapshots share. A block is made again only when an id in or before it has ended.

use std::sync::Arc;

use crate::TxnId;
use crate::lock::LockerId;

const BLOCK_IDS: usize = 1024;

/// The start of the list, as the last snapshot had it. It must be reset when an id joins the list anywhere but at its end.
#[derive(Clone, Debug, Default)]
pub(super) struct Blocks(Option<Arc<[Arc<[TxnId]>]>>);

impl Blocks {
    fn all(&self) -> &[Arc<[TxnId]>] {
        self.0.as_deref().unwrap_or_default()
    }

    #[cold]
    fn renew(&mut self, running: &[(TxnId, LockerId)]) {
        // The newest ids come and go, so they are left out.
        let wanted = (running.len() / BLOCK_IDS).saturating_sub(1);
        let is_in_place = |&at: &usize| {
            running.get((at + 1) * BLOCK_IDS - 1).is_some_and(|(txn, _)| *txn == self.all()[at][BLOCK_IDS - 1])
        };
        let kept = (0..self.all().len()).rfind(is_in_place).map_or(0, |last| last + 1);
        if kept < self.all().len().max(wanted) {
            let fresh = running.chunks(BLOCK_IDS).take(wanted).skip(kept);
            let fresh = fresh.map(|block| block.iter().map(|(txn, _)| *txn).collect());
            let all: Arc<[_]> = self.all()[..kept].iter().cloned().chain(fresh).collect();
            self.0 = Some(all).filter(|all| !all.is_empty());
        }
    }
}

/// Ascending.
#[derive(Debug, Default)]
pub(super) struct Listing {
    blocks: Blocks,
    rest: Box<[TxnId]>,
}

impl Listing {
    pub(super) fn of(running: &[(TxnId, LockerId)], blocks: &mut Blocks) -> Listing {
        if blocks.0.is_some() || running.len() >= 2 * BLOCK_IDS {
            blocks.renew(running);
        }
        let rest = running[blocks.all().len() * BLOCK_IDS..].iter().map(|(txn, _)| *txn).collect();
        Listing { blocks: blocks.clone(), rest }
    }

    #[inline]
    pub(super) fn contains(&self, txn: TxnId) -> bool {
        let blocks = self.blocks.all();
        let block = blocks.get(blocks.partition_point(|block| block[BLOCK_IDS - 1] < txn));
        block.map_or(&*self.rest, |block| block).binary_search(&txn).is_ok()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = TxnId> {
        self.blocks.all().iter().flat_map(|block| block.iter()).chain(&self.rest).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_exact_and_shares_all_but_its_end() {
        let (mut random, mut blocks, mut running) = (fastrand::Rng::with_seed(1), Blocks::default(), Vec::new());
        let (mut earlier, mut copied) = (Listing::default(), 0);
        for round in 0..200 {
            running.extend((round * 100..round * 100 + 100).map(|id| (TxnId(id), LockerId::default())));
            running.remove(if round == 100 {
                5
            } else {
                random.usize(running.len().saturating_sub(3000)..running.len())
            });
            if round == 190 {
                running.truncate(1500);
            }
            let listing = Listing::of(&running, &mut blocks);
            assert!(listing.iter().eq(running.iter().map(|(txn, _)| *txn)));
            for txn in (0..300).map(|_| TxnId(random.u64(..round * 100 + 200))) {
                assert_eq!(listing.contains(txn), running.binary_search_by_key(&txn, |(txn, _)| *txn).is_ok());
            }
            let pairs = listing.blocks.all().iter().zip(earlier.blocks.all());
            let shared = pairs.filter(|(new, old)| Arc::ptr_eq(new, old)).count();
            (earlier, copied) = (listing, copied + running.len() - shared * BLOCK_IDS);
        }
        assert!(copied < 200 * 3 * BLOCK_IDS, "{copied}");
    }
}
