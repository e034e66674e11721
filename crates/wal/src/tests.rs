//! Tests of the log on the simulated disk.

use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use surety_os::{Access, Disk, Fault, SimDisk, sim, task};

use crate::format::HEADER_BYTES;
use crate::{Error, History, Layout, Lsn, Mark, Pace, Result, Wal};

const SEGMENT_BYTES: u64 = 8192;
const LAYOUT: Layout = Layout { salt: 99, segment_bytes: SEGMENT_BYTES };
const ORIGIN: Mark = Mark { lsn: Lsn(SEGMENT_BYTES), epoch: 7 };
const FIRST_FILE: &str = "pg_wal/000000010000000000000001";
const DELAY: Duration = Duration::from_millis(200);

/// A running log, and the records that it found.
struct Log {
    wal: Arc<Wal>,
    found: Vec<Vec<u8>>,
}

impl Log {
    fn open(disk: &SimDisk) -> Log {
        Log::open_at(disk, ORIGIN).unwrap()
    }

    fn open_at(disk: &SimDisk, start: Mark) -> Result<Log> {
        let wal = Arc::new(Wal::new(Arc::new(disk.clone()), LAYOUT, History::default()));
        let (mut reader, mut found) = (wal.reader(start)?, Vec::new());
        while let Some((_, record)) = reader.next_record()? {
            found.push(record.to_vec());
        }
        let (writer, for_writer, for_supply) = (wal.resume(reader, &[])?, wal.clone(), wal.clone());
        wal.open_for_writing();
        sim::spawn(move || writer.run(&for_writer, || DELAY, |_| Pace::Sleep));
        sim::spawn(move || for_supply.supply_segments());
        Ok(Log { wal, found })
    }

    fn commit(&self, record: &[u8]) -> Result<Lsn> {
        self.wal.reserve(record.len())?;
        let lsn = self.wal.append(record);
        self.wal.flush(lsn).map(|_| lsn)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.wal.stop("the test is over");
    }
}

fn record(length: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn overwrite(disk: &SimDisk, offset: u64, bytes: &[u8]) {
    let file = disk.open(FIRST_FILE, Access::Existing).unwrap();
    file.write_at(bytes, offset).and_then(|()| file.sync()).unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn power_cuts_leave_a_prefix_with_all_that_was_flushed(
        seed: u64,
        boots in prop::collection::vec(
            (0..30u64, prop::collection::vec((prop_oneof![4 => 1..200usize, 1 => 1..20_000usize], any::<bool>()), 0..25)),
            1..5,
        ),
    ) {
        sim::run(seed, move || {
            let (mut disk, mut appended, mut flushed) = (SimDisk::new(seed), Vec::new(), 0);
            for (ios, writes) in boots.into_iter().chain([(u64::MAX / 2, Vec::new())]) {
                disk.cut_after(ios);
                match Log::open_at(&disk, ORIGIN) {
                    Err(error) => assert!(disk.is_off(), "{error}"),
                    Ok(log) => {
                        assert!(appended.starts_with(&log.found) && log.found.len() >= flushed);
                        (appended, flushed) = (log.found.clone(), log.found.len());
                        for (length, waits) in writes {
                            appended.push(record(length, appended.len() as u64));
                            let lsn = log.wal.append(appended.last().unwrap());
                            if waits && log.wal.flush(lsn).is_ok() {
                                flushed = appended.len();
                            }
                        }
                    }
                }
                disk = disk.cut_power();
            }
        });
    }
}

#[test]
fn frames_keep_their_layout() {
    let mut framer = crate::format::Framer { layout: LAYOUT, bytes: Vec::new(), end: ORIGIN };
    framer.push_record(b"abc", crate::format::crc(b"abc"));
    let hex: String = framer.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex, "535552455459574c0100000000200000002000000000000007000000000000000bf7b8de268d48f406ea2cdd16616263");
}

#[test]
fn a_record_may_end_at_any_offset_near_the_end_of_a_block_or_segment() {
    for length in (3990..4060).chain(8040..8180) {
        sim::run(1, move || {
            let (disk, records) = (SimDisk::new(1), [record(length, 1), record(40, 2)]);
            let log = Log::open(&disk);
            log.commit(&records[0]).unwrap();
            let disk = disk.cut_power_losing_all();
            let log = Log::open(&disk);
            log.commit(&records[1]).unwrap();
            assert_eq!(Log::open(&disk.cut_power_losing_all()).found, records, "length {length}");
        });
    }
}

#[test]
fn a_record_that_lost_its_end_is_abandoned_and_its_finished_segment_is_not_rewritten() {
    sim::run(1, || {
        let disk = SimDisk::new(1);
        let log = Log::open(&disk);
        log.commit(b"before").unwrap();
        disk.stall_syncs("pg_wal/000000010000000000000002");
        log.wal.request_flush(log.wal.append(&record(10_000, 1)));
        task::sleep(DELAY);
        let disk = disk.cut_power_losing_all();
        let shipped = disk.read(FIRST_FILE).unwrap();
        Log::open(&disk).commit(b"after").unwrap();
        assert_eq!(disk.read(FIRST_FILE).unwrap(), shipped);
        assert_eq!(Log::open(&disk.cut_power()).found, [&b"before"[..], b"after"]);
    });
}

/// Loses the start of a write and keeps its later blocks, then writes the same bytes exactly up to those.
fn records_after_an_identical_retry() -> Vec<Vec<u8>> {
    let disk = SimDisk::new(1);
    let log = Log::open(&disk);
    let torn_from = log.wal.end().0 - SEGMENT_BYTES;
    log.wal.append(&record(4096 - torn_from as usize - 6, 1));
    log.commit(b"stale").unwrap();
    let disk = disk.cut_power();
    let stale_block = disk.read(FIRST_FILE).unwrap()[4096..].to_vec();
    overwrite(&disk, torn_from, &[0; 64]);

    let log = Log::open(&disk);
    let resumed_at = log.wal.end().0 - SEGMENT_BYTES;
    assert_eq!(log.commit(&record(4096 - resumed_at as usize - 6, 1)).unwrap(), Lsn(SEGMENT_BYTES + 4096));
    let disk = disk.cut_power();
    overwrite(&disk, 4096, &stale_block);
    Log::open(&disk).found.clone()
}

#[test]
fn what_lay_behind_a_torn_end_never_comes_back() {
    assert_eq!(sim::run(1, records_after_an_identical_retry).len(), 1);
    let unguarded = sim::run(1, || {
        sim::remove_safeguard("log-epoch");
        records_after_an_identical_retry()
    });
    assert_eq!(unguarded.last().unwrap(), b"stale");
}

#[test]
fn a_recycled_segment_replays_nothing_old() {
    sim::run(1, || {
        let disk = SimDisk::new(1);
        let log = Log::open(&disk);
        (0..400).try_for_each(|seed| log.commit(&record(100, seed)).map(drop)).unwrap();
        let mark = log.wal.mark();
        log.wal.recycle(mark.lsn, 10 * SEGMENT_BYTES).unwrap();
        let created = disk.counts("").creations;
        let fresh: Vec<_> = (400..600).map(|seed| record(100, seed)).collect();
        fresh.iter().try_for_each(|record| log.commit(record).map(drop)).unwrap();
        assert_eq!(disk.counts("").creations, created);
        assert_eq!(Log::open_at(&disk.cut_power(), mark).unwrap().found, fresh);
    });
}

#[test]
fn a_flipped_byte_anywhere_in_the_synced_log_is_reported_with_its_file() {
    sim::run(1, || {
        let disk = SimDisk::new(1);
        let log = Log::open(&disk);
        let end = (0..10).map(|seed| log.commit(&record(1200, seed)).unwrap()).max().unwrap();
        task::sleep(2 * DELAY);
        // The last bytes of a segment are padding.
        let positions =
            (SEGMENT_BYTES..end.0).step_by(37).filter(|position| position % SEGMENT_BYTES < SEGMENT_BYTES - 64);
        for position in positions.chain([end.0 - 1]) {
            let (damaged, (file, flipped)) = (disk.fork(1), log.wal.locate(Lsn(position)));
            damaged.flip_byte(&file, flipped);
            let Err(Error::Corrupt { path, offset, .. }) = Log::open_at(&damaged, ORIGIN) else {
                panic!("at {position}")
            };
            assert!(
                path == file && offset <= flipped && flipped < offset + 1210 + HEADER_BYTES as u64,
                "at {position}"
            );
        }
    });
}

#[test]
fn a_missing_segment_is_an_error_and_not_the_end() {
    sim::run(1, || {
        let disk = SimDisk::new(1);
        Log::open(&disk).commit(&record(20_000, 1)).unwrap();
        let disk = disk.cut_power();
        disk.remove("pg_wal/000000010000000000000002").unwrap();
        assert!(matches!(Log::open_at(&disk, ORIGIN), Err(Error::Corrupt { path, .. }) if path.ends_with('2')));
    });
}

#[test]
fn one_flush_serves_all_who_wait() {
    sim::run(1, || {
        let disk = SimDisk::new(1);
        let log = Log::open(&disk);
        disk.stall_syncs(FIRST_FILE);
        let before = disk.counts(FIRST_FILE).syncs;
        let commit =
            |wal: Arc<Wal>| task::spawn("", move || wal.flush(wal.append(b"commit")).map(drop).unwrap()).unwrap();
        let waiters: Vec<_> = (0..50).map(|_| commit(log.wal.clone())).collect();
        task::sleep(DELAY / 2);
        disk.resume_syncs();
        waiters.into_iter().for_each(task::Handle::join);
        assert!(disk.counts(FIRST_FILE).syncs - before <= 2);
    });
}

#[test]
fn a_failed_sync_is_never_retried_and_what_the_next_start_reads_stays() {
    sim::run(1, || {
        let disk = SimDisk::new(1);
        let log = Log::open(&disk);
        disk.fail(Fault::Sync, FIRST_FILE, 0);
        assert!(matches!(log.commit(&record(5000, 1)), Err(Error::Stopped(_))));
        assert!(matches!(log.commit(b"later"), Err(Error::Stopped(_))));
        let disk = disk.kill();
        let read = Log::open(&disk).found.clone();
        assert_eq!(read, [record(5000, 1)]);
        assert_eq!(Log::open(&disk.cut_power_losing_all()).found, read);
    });
}

#[test]
fn a_full_disk_refuses_new_records_until_there_is_room() {
    sim::run(1, || {
        let disk = SimDisk::new(1);
        let log = Log::open(&disk);
        disk.set_full(true);
        let accepted = (0..).take_while(|&seed| log.commit(&record(100, seed)).is_ok()).count();
        assert!(
            matches!(log.commit(&record(100, 0)), Err(Error::Io { source, .. }) if source.kind() == std::io::ErrorKind::StorageFull)
        );
        disk.set_full(false);
        log.commit(b"again").unwrap();
        assert_eq!(Log::open(&disk.cut_power()).found.len(), accepted + 1);
    });
}
