//! The shared snapshot cache and the horizon.

use proptest::prelude::*;

use super::{FILL, row, scan, seeded, small, with_db};
use crate::txn::Status;
use crate::{Durability, TxnId};

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_cached_snapshot_sees_the_commits_that_a_fresh_one_sees(steps in prop::collection::vec((0..4usize, 0..10), 0..80)) {
        with_db(small(), |db| {
            let (mut sessions, transactions) = ([0; 4].map(|_| db.session()), &db.engine.0.transactions);
            for (who, step) in steps {
                let (session, gid) = (&mut sessions[who], who.to_string());
                match step {
                    0 => session.commit(Durability::Guaranteed).unwrap(),
                    1 => session.commit(Durability::Deferred).unwrap(),
                    2 => session.rollback(),
                    3 => drop(session.prepare(&gid, 0, 0)),
                    4 => drop(session.commit_prepared(&gid, 0)),
                    5 => drop(session.rollback_prepared(&gid, 0)),
                    _ => {
                        let savepoint = (step > 7).then(|| session.savepoint());
                        db.table.insert(session, row(0, 0, 0).row(), FILL).unwrap();
                        savepoint.filter(|_| step == 9).into_iter().for_each(|savepoint| session.rollback_to(savepoint));
                    }
                }
                let (cached, fresh, next) = (sessions[0].snapshot(), transactions.uncached_view(), transactions.lock().next);
                for txn in (1..next.0).map(TxnId).filter(|txn| transactions.status(*txn) != Status::Aborted) {
                    assert_eq!(cached.view().has_ended(txn), fresh.has_ended(txn), "transaction {txn}");
                }
            }
        });
    }
}

#[test]
fn readers_share_one_snapshot_until_a_writer_commits() {
    with_db(small(), |db| {
        db.load([row(1, 0, 0)]);
        let before = db.engine.stats();
        (0..100).for_each(|_| assert_eq!(db.values(), [0]));
        db.load([row(2, 1, 0)]);
        assert_eq!(db.values(), [0, 1]);
        let after = db.engine.stats();
        assert_eq!(
            (after.snapshot_rebuilds - before.snapshot_rebuilds, after.snapshot_hits - before.snapshot_hits),
            (2, 99)
        );
    });
}

#[test]
fn a_held_snapshot_keeps_its_rows_and_lets_go_of_the_space_when_dropped() {
    with_db(small(), |db| {
        let (mut id, mut reader, mut writer) = (db.load([row(1, 0, 100)])[0], db.session(), db.session());
        let snapshot = reader.snapshot();
        for value in 1..=200 {
            id = db.update(&mut writer, id, &row(1, value, 100));
            writer.commit(Durability::Deferred).unwrap();
        }
        assert_eq!(db.table.vacuum(&mut writer, &[]).unwrap().removed_rows, 0);
        assert_eq!(scan(&db.table, &reader, &snapshot).unwrap(), [(1, 0, 100)]);
        drop(snapshot);
        assert_eq!(db.table.vacuum(&mut writer, &[]).unwrap().removed_rows, 200);
    });
}

#[test]
fn an_index_built_over_a_chain_is_hidden_from_snapshots_that_see_its_older_versions() {
    with_db(small(), |db| {
        let (id, mut reader, mut session) = (db.load([row(1, 0, 0)])[0], db.session(), db.session());
        let old = reader.snapshot();
        db.update(&mut session, id, &row(1, 1, 0));
        session.commit(Durability::Deferred).unwrap();
        let index = session.create_index().unwrap();
        let mut build = db.table.scan_for_index(&index);
        assert_eq!(
            build.next(&mut session).unwrap().map(|entry| (entry.id, entry.row.bytes().to_vec())),
            Some((id, row(1, 1, 0).0))
        );
        assert!(index.is_usable_by(&session.snapshot()));
        session.commit(Durability::Deferred).unwrap();
        assert!(!index.is_usable_by(&old) && index.is_usable_by(&reader.snapshot()));
    });
}
