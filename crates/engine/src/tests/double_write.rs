//! Torn and damaged pages.

use surety_os::{Access, Disk, Fault, SECTOR_BYTES, SimDisk};

use super::{Db, row, scan, small, with_db};
use crate::storage::Batch;
use crate::{Config, Durability, Error, PAGE_BYTES, RowId};

const TABLE: &str = "data/2";

fn set(db: &Db, id: RowId, value: i64) -> RowId {
    let mut session = db.session();
    let id = db.update(&mut session, id, &row(1, value, 900));
    session.commit(Durability::Guaranteed).unwrap();
    id
}

/// Sends the dirty pages home, without the sync that a checkpoint adds.
fn write_pages(db: &Db) -> crate::Result<()> {
    let pool = &db.engine.0.pool;
    pool.write_batch(&mut pool.writer.lock(), &pool.all_dirty())
}

fn overwrite(disk: &SimDisk, path: &str, offset: usize, bytes: &[u8]) {
    let file = disk.open(path, Access::Existing).unwrap();
    file.write_at(bytes, offset as u64).and_then(|()| file.sync()).unwrap();
}

#[test]
fn a_page_torn_at_any_sector_is_repaired_from_its_newest_copy() {
    with_db(small(), |db| {
        let mut id = db.load([row(1, 0, 900)])[0];
        db.engine.checkpoint().unwrap();
        let old = db.disk.read(TABLE).unwrap();
        for value in 1..=3 {
            id = set(&db, id, value);
            write_pages(&db).unwrap();
        }
        let new = db.disk.read(TABLE).unwrap();
        for tear in (SECTOR_BYTES..PAGE_BYTES).step_by(SECTOR_BYTES) {
            let disk = db.disk.fork(tear as u64);
            overwrite(&disk, TABLE, 0, &[&new[..tear], &old[tear..]].concat());
            let recovered = Db::open(disk, small()).unwrap();
            assert_eq!(recovered.disk.read(TABLE).unwrap(), new);
            assert_eq!(recovered.values(), [3]);
        }
    });
}

#[test]
fn copies_from_before_a_checkpoint_repair_nothing() {
    with_db(small(), |db| {
        let mut id = db.load([row(1, 0, 900)])[0];
        for value in 1..=3 {
            write_pages(&db).unwrap();
            id = set(&db, id, value);
        }
        db.engine.checkpoint().unwrap();
        let disk = db.disk.cut_power();
        disk.flip_byte(TABLE, 5000);
        let db = Db::open(disk, small()).unwrap();
        let mut session = db.session();
        let snapshot = session.snapshot();
        assert!(
            matches!(scan(&db.table, &session, &snapshot), Err(Error::Corrupt { path, offset: 0, .. }) if path == TABLE)
        );
    });
}

#[test]
fn a_valid_page_is_not_replaced_by_an_older_copy() {
    with_db(small(), |db| {
        let id = db.load([row(1, 0, 900)])[0];
        // Otherwise replay would make the page anew from its first record, whatever the repair had left.
        db.engine.checkpoint().unwrap();
        let id = set(&db, id, 1);
        write_pages(&db).unwrap();
        set(&db, id, 2);
        write_pages(&db).unwrap();
        let (new, disk) = (db.disk.read(TABLE).unwrap(), db.disk.kill());
        disk.flip_byte("double-write", 2 * PAGE_BYTES as u64 + 100);
        let recovered = Db::open(disk, small()).unwrap();
        recovered.engine.checkpoint().unwrap();
        // The older copy, brought up to date by replay, would differ in a command number, which is not logged.
        assert_eq!((recovered.disk.read(TABLE).unwrap(), recovered.values()), (new, vec![2]));
    });
}

#[test]
fn a_page_torn_by_a_short_write_keeps_its_copy_until_it_is_whole() {
    with_db(Config { double_write_bytes: 4 * PAGE_BYTES as u64, ..small() }, |db| {
        let id = db.load([row(1, 0, 900)])[0];
        db.engine.checkpoint().unwrap();
        set(&db, id, 1);
        db.disk.fail(Fault::ShortWrite, TABLE, 0);
        assert!(matches!(write_pages(&db), Err(Error::Io { .. })));
        let (core, index) = (&db.engine.0, db.engine.root_index());
        index.insert(&mut db.session(), b"key", id).unwrap();
        for _ in 0..10 {
            let mut batch = Batch::default();
            batch.push(&index.tree.store, &core.pool.read(&index.tree.store, 0).unwrap());
            let log = core.wal.flush(batch.lsn()).unwrap();
            core.pool.writer.lock().write(&core.pool.folder, &core.wal, batch, log).unwrap();
        }
        assert_eq!(db.after_power_cut().values(), [1]);
    });
}

#[test]
fn replay_accepts_a_missing_page_only_if_its_file_is_dropped_later() {
    for is_dropped in [true, false] {
        with_db(small(), move |db| {
            let mut session = db.session();
            let table = session.create_table().unwrap();
            table.insert(&mut session, row(1, 0, 0).row(), super::FILL).unwrap();
            session.commit(Durability::Guaranteed).unwrap();
            db.engine.checkpoint().unwrap();
            table.insert(&mut session, row(2, 0, 0).row(), super::FILL).unwrap();
            if is_dropped {
                session.drop_file(table.id()).unwrap();
            }
            session.commit(Durability::Guaranteed).unwrap();
            let disk = db.disk.kill();
            assert_eq!(disk.remove(&format!("data/{}", table.id().0)).is_err(), is_dropped);
            match Db::open(disk, small()) {
                Ok(db) => assert!(is_dropped && db.session().create_table().unwrap().id() > table.id()),
                Err(error) => assert!(!is_dropped && matches!(error, Error::Corrupt { .. })),
            }
        });
    }
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "parked while holding a latch")]
fn parking_under_a_latch_is_caught() {
    with_db(small(), |db| {
        db.load([row(1, 0, 0)]);
        let _latch = db.engine.0.pool.read(&db.table.heaps.main.store, 0).unwrap();
        surety_os::task::yield_now();
    });
}
