//! Updates, pruning, out-of-line values and vacuum.

use super::{Db, FILL, row, scan, small, with_db};
use crate::{Attempt, Config, Durability, Error, Field, Fill, RowBuf};

fn update_each_row_thrice(db: &Db) {
    let mut ids = db.load((0..300).map(|key| row(key, 0, 80)));
    let (pages, mut session) = (db.table.pages(), db.session());
    for value in 1..=3 {
        for (key, id) in (0..).zip(&mut ids) {
            *id = db.update(&mut session, *id, &row(key, value, 80));
            session.commit(Durability::Deferred).unwrap();
        }
    }
    assert_eq!(db.table.pages(), pages);
    db.engine.wait_durable(db.engine.insert_lsn()).unwrap();
}

#[test]
fn updates_of_a_full_table_stay_on_their_pages_as_small_deltas() {
    with_db(small(), |db| {
        update_each_row_thrice(&db);
        let stats = db.engine.stats();
        assert_eq!((stats.delta_updates, stats.whole_row_updates), (900, 0));
        assert!(stats.delta_update_bytes < 900 * 20, "{stats:?}");
    });
}

#[test]
fn replayed_deltas_give_the_bytes_that_whole_rows_give() {
    let replayed = |delta_updates| {
        surety_os::sim::run(1, move || {
            let db = Db::open(surety_os::SimDisk::new(1), Config { delta_updates, max_wal_bytes: 1 << 30, ..small() })
                .unwrap();
            update_each_row_thrice(&db);
            assert_eq!(db.engine.stats().delta_updates > 0, delta_updates);
            let db = db.after_power_cut().after_power_cut();
            let page = |number| db.engine.0.pool.read(&db.table.heaps.main.store, number).unwrap().0[24..].to_vec();
            (0..db.table.pages()).map(page).collect::<Vec<_>>()
        })
    };
    assert!(replayed(true) == replayed(false));
}

#[test]
fn an_append_only_table_packs_tighter() {
    with_db(small(), |db| {
        let mut session = db.session();
        let pages = [FILL, Fill::Tight, Fill::Percent(50)].map(|fill| {
            let table = session.create_table().unwrap();
            (0..120).for_each(|key| assert!(table.insert(&mut session, row(key, 0, 1800).row(), fill).is_ok()));
            table.pages()
        });
        assert_eq!(pages, [40, 30, 60]);
    });
}

#[test]
fn an_update_that_leaves_a_large_value_alone_does_not_copy_it() {
    with_db(small(), |db| {
        let (id, mut session, mut old, mut new) =
            (db.load([row(1, 0, 100_000)])[0], db.session(), RowBuf::default(), RowBuf::default());
        assert!(db.table.fetch_version(&session, None, id, &mut old).unwrap());
        let seven = 7i64.to_be_bytes();
        old.row()
            .fields()
            .enumerate()
            .for_each(|(position, field)| new.push(if position == 1 { Field::Inline(&seven) } else { field }));
        let before = db.engine.insert_lsn();
        db.update(&mut session, id, &new);
        session.commit(Durability::Guaranteed).unwrap();
        assert!(db.engine.insert_lsn().0 - before.0 < 50);
        db.table.vacuum(&mut session, &[]).unwrap();
        assert_eq!(db.after_power_cut().values(), [7]);
    });
}

#[test]
fn vacuum_makes_the_space_of_deleted_and_aborted_rows_reusable() {
    with_db(small(), |db| {
        let (mut session, mut sizes) = (db.session(), Vec::new());
        for round in 0..6 {
            let rows = (0..200).map(|key| row(key, 0, if key % 50 == 0 { 20_000 } else { 200 }));
            let ids: Vec<_> = rows.map(|row| db.table.insert(&mut session, row.row(), FILL).unwrap()).collect();
            if round % 2 == 0 {
                session.rollback();
            } else {
                session.commit(Durability::Deferred).unwrap();
                ids.iter().for_each(|id| assert_eq!(db.table.delete(&mut session, *id).unwrap(), Attempt::Done(())));
                session.commit(Durability::Deferred).unwrap();
            }
            assert_eq!(db.table.vacuum(&mut session, &[]).unwrap().removed_rows, 200);
            sizes.push((db.table.pages(), db.table.overflow_pages()));
        }
        assert!(sizes[5].0 <= sizes[0].0 + 1 && sizes[5].1 <= sizes[0].1 + 1, "{sizes:?}");
    });
}

#[test]
fn a_rewritten_table_shows_each_snapshot_what_the_old_one_did() {
    with_db(small(), |db| {
        let ids = db.load([row(1, 0, 30_000), row(2, 0, 10)]);
        let (mut reader, mut session) = (db.session(), db.session());
        let old = reader.snapshot();
        db.update(&mut session, ids[0], &row(1, 5, 9_000));
        session.commit(Durability::Deferred).unwrap();
        let target = session.create_table().unwrap();
        assert_eq!(db.table.copy_into(&mut session, &target, FILL).unwrap().live_rows, 2);
        session.commit(Durability::Guaranteed).unwrap();
        let new = session.snapshot();
        assert_eq!(scan(&target, &reader, &old).unwrap(), [(1, 0, 30_000), (2, 0, 10)]);
        assert_eq!(scan(&target, &session, &new).unwrap(), [(1, 5, 9_000), (2, 0, 10)]);
    });
}

#[test]
fn a_row_that_no_page_can_hold_is_refused() {
    with_db(small(), |db| {
        let mut wide = RowBuf::default();
        (0..1000).for_each(|_| wide.push(Field::Inline(&[0; 8])));
        assert!(matches!(db.table.insert(&mut db.session(), wide.row(), FILL), Err(Error::LimitExceeded(_))));
    });
}
