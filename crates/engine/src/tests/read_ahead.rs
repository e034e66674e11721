//! Scans of a table that is too large for the pool.

use surety_os::{Access, Disk};

use super::{Db, FILL, decode, row, scan, small, with_db};
use crate::storage::Pool;
use crate::{Config, Durability, PAGE_BYTES, RowId, TableScan};

const FRAMES: u32 = 64;
const ROWS: i64 = 2000;
const FILLER_BYTES: usize = 900;

/// A table four times the pool's size, all on disk.
fn with_large_table(test: impl FnOnce(Db, Vec<RowId>) + 'static) {
    with_db(Config { buffer_bytes: u64::from(FRAMES) * PAGE_BYTES as u64, ..small() }, |db| {
        let ids = db.load((0..ROWS).map(|key| row(key, key, FILLER_BYTES)));
        db.engine.checkpoint().unwrap();
        test(db, ids);
    });
}

fn cached_pages(db: &Db) -> Vec<u32> {
    (0..db.table.pages()).filter(|&number| !Pool::is_on_disk(db.table.store(), number)).collect()
}

#[test]
fn a_large_scan_leaves_most_of_the_pool_alone() {
    with_large_table(|db, _| {
        let before = cached_pages(&db);
        assert_eq!(db.values(), Vec::from_iter(0..ROWS));
        let kept = cached_pages(&db).into_iter().filter(|number| before.contains(number)).count();
        assert!(kept >= FRAMES as usize * 3 / 4, "{kept}");
    });
}

#[test]
fn a_large_scan_sees_its_snapshot_while_pages_are_changed_and_evicted_under_it() {
    with_large_table(|db, mut ids| {
        let (mut random, mut values) = (fastrand::Rng::with_seed(1), Vec::from_iter(0..ROWS));
        for _ in 0..3 {
            let (mut reader, mut writer, mut table_scan) = (db.session(), db.session(), TableScan::default());
            let (snapshot, expected, mut seen) = (reader.snapshot(), values.clone(), Vec::new());
            table_scan.start(&db.table, 0..db.table.pages());
            while let Some((_, stored)) = table_scan.next(&reader, &snapshot).unwrap() {
                seen.push(decode(&db.table, stored).unwrap());
                if random.u8(..8) == 0 {
                    let key = random.usize(..ids.len());
                    values[key] += ROWS;
                    ids[key] = db.update(&mut writer, ids[key], &row(key as i64, values[key], FILLER_BYTES));
                    db.table.insert(&mut reader, row(-1, 0, 0).row(), FILL).unwrap();
                    writer.commit(Durability::Deferred).unwrap();
                }
            }
            seen.sort_unstable();
            assert_eq!(Vec::from_iter(seen.into_iter().map(|(_, value, _)| value)), expected);
            reader.rollback();
        }
        assert_eq!(db.values(), values);
    });
}

#[test]
fn a_large_scan_reports_a_damaged_page() {
    with_large_table(|db, _| {
        let file = db.disk.open("data/2", Access::Existing).unwrap();
        file.write_at(b"damage", 100 * PAGE_BYTES as u64 + 5000).unwrap();
        let mut session = db.session();
        let snapshot = session.snapshot();
        let error = scan(&db.table, &session, &snapshot).unwrap_err();
        assert!(error.to_string().contains("checksum"), "{error}");
    });
}
