//! Cutting the commit log.

use super::{Db, FILL, row, small, with_db};
use crate::txn::IDS_PER_PAGE;
use crate::{Attempt, Durability, TxnId};

/// Uses up ids, and takes the checkpoints that would make a cut. Gives the cut.
pub(super) fn age(db: &Db, pages: u64) -> TxnId {
    let transactions = &db.engine.0.transactions;
    let mut state = transactions.lock();
    for txn in (state.next.0..state.next.0 + pages * IDS_PER_PAGE).map(TxnId) {
        transactions.commit_log.cover(txn);
        transactions.commit_log.set(txn, crate::txn::Status::Aborted, crate::Lsn(0));
    }
    state.next.0 += pages * IDS_PER_PAGE;
    drop(state);
    (0..3).for_each(|_| db.engine.checkpoint().unwrap());
    transactions.commit_log.cut()
}

#[test]
fn the_cut_waits_for_the_removal_of_aborted_and_crashed_inserts_and_marks() {
    with_db(small(), |db| {
        let (ids, mut session) = (db.load([row(1, 1, 9000), row(2, 2, 0)]), db.session());
        assert_eq!(db.table.delete(&mut session, ids[0]).unwrap(), Attempt::Done(()));
        session.rollback();
        db.update(&mut session, ids[1], &row(2, 20, 0));
        db.table.insert(&mut session, row(3, 3, 0).row(), FILL).unwrap();
        db.engine.wait_durable(db.engine.insert_lsn()).unwrap();
        let db = db.after_power_cut();
        assert_eq!((age(&db, 33), db.values()), (TxnId(0), vec![1, 2]));
        db.table.vacuum(&mut db.session(), &[]).unwrap();
        assert_eq!((age(&db, 0), db.values()), (TxnId(33 * IDS_PER_PAGE), vec![1, 2]));
        assert_eq!(db.disk.files("data/commits-").len(), 1);
        db.table.vacuum(&mut db.session(), &[]).unwrap();
        assert_eq!(db.after_power_cut().values(), [1, 2]);
    });
}

#[test]
fn the_cut_stays_below_what_was_running_or_prepared_when_vacuum_started() {
    with_db(small(), |db| {
        let mut session = db.session();
        db.table.insert(&mut session, row(1, 1, 0).row(), FILL).unwrap();
        session.prepare("g", 0, 0).unwrap();
        db.table.vacuum(&mut session, &[]).unwrap();
        session.rollback_prepared("g", 0).unwrap();
        assert_eq!((age(&db, 2), db.values()), (TxnId(0), vec![]));
    });
}

#[test]
fn the_cut_waits_for_snapshots_that_may_have_copied_a_page_before_its_vacuum() {
    with_db(small(), |db| {
        let mut session = db.session();
        db.table.insert(&mut session, row(1, 1, 0).row(), FILL).unwrap();
        session.rollback();
        let snapshot = db.session().snapshot();
        db.table.vacuum(&mut session, &[]).and_then(|_| session.commit(Durability::Deferred)).unwrap();
        assert_eq!(age(&db, 2), TxnId(0));
        drop(snapshot);
        assert_eq!(age(&db, 0), TxnId(2 * IDS_PER_PAGE));
    });
}
