//! A disk that fails or fills up causes errors, never a false success.

use surety_os::{Fault, SimDisk};
use surety_simulator::Sizes;

use crate::rig::{QUIET, Rig, for_each_step, test_with};

const SHORT_SEGMENTS: Sizes = Sizes { segment_bytes: 16 << 10, ..QUIET };
const GROW: &str = "INSERT INTO big SELECT (SELECT max(k) FROM big) + n, 0, repeat(md5(random()::text), 13)
    FROM generate_series(1, 10) AS n";

/// Runs commits and checkpoints whatever becomes of them. Gives whether each was acknowledged.
fn press_on(rig: &Rig) -> [bool; 6] {
    [GROW, "CHECKPOINT", GROW, GROW, "CHECKPOINT", GROW].map(|sql| rig.attempt(sql).is_ok())
}

/// The table, of 10 rows at first, must have grown by each acknowledged commit, and by no part of another.
fn assert_kept(rig: &Rig, acknowledged: [bool; 6]) {
    let least = 1 + [0, 2, 3, 5].into_iter().filter(|&step| acknowledged[step]).count();
    let totals = rig.totals("big");
    assert!((least..=5).any(|tens| totals == format!("{tens}0|0")), "{totals} after {acknowledged:?}");
    rig.run(GROW);
}

#[test]
fn after_a_failed_sync_nothing_more_is_acknowledged_and_nothing_acknowledged_is_lost() {
    test_with(0, SHORT_SEGMENTS, |rig| {
        rig.load("big", 10);
        for_each_step(&rig, |rig, step| {
            rig.disk().fail(Fault::Sync, "", step);
            let acknowledged = press_on(&rig);
            let has_failed = !rig.disk().has_armed_fault();
            // Only a file that holds nothing yet can be written again from the start.
            if rig.machine.engine().failure().is_some() {
                assert!(acknowledged.is_sorted_by(|earlier, later| earlier >= later), "{acknowledged:?}");
                assert!(rig.attempt(GROW).is_err() && rig.attempt("CHECKPOINT").is_err());
            }
            assert_kept(&rig.fork(step), acknowledged);
            // The next process reads from a cache that holds what the disk never got.
            let restarted = rig.reboot(SimDisk::kill);
            assert_kept(&restarted, acknowledged);
            let totals = restarted.totals("big");
            assert_eq!(restarted.crash().totals("big"), totals, "sync {step}");
            has_failed
        });
    });
}

#[test]
fn a_failed_sync_of_the_log_or_of_a_table_stops_the_server() {
    for path in ["pg_wal/0", "data/", "double-write"] {
        test_with(0, QUIET, move |rig| {
            rig.disk().fail(Fault::Sync, path, 0);
            assert!(rig.attempt("UPDATE t SET v = 1").and_then(|_| rig.attempt("CHECKPOINT")).is_err());
            assert!(rig.machine.engine().failure().unwrap().contains(path));
        });
    }
}

#[test]
fn a_short_write_anywhere_gives_no_false_success() {
    test_with(0, SHORT_SEGMENTS, |rig| {
        rig.load("big", 10);
        for_each_step(&rig, |rig, step| {
            rig.disk().fail(Fault::ShortWrite, "", step);
            let acknowledged = press_on(&rig);
            assert_kept(&rig.fork(step), acknowledged);
            !rig.disk().has_armed_fault()
        });
    });
}

#[test]
fn a_full_disk_gives_errors_and_work_goes_on_once_there_is_room() {
    test_with(0, SHORT_SEGMENTS, |mut rig| {
        rig.load("big", 10);
        rig.disk().set_full(true);
        let mut rows = 10;
        let error = loop {
            match rig.attempt(GROW) {
                Ok(_) => rows += 10,
                Err(error) => break error,
            }
        };
        assert_eq!(error.state.code(), "53100", "{error:?}");
        assert_eq!(rig.attempt("CHECKPOINT").unwrap_err().state.code(), "53100");
        assert_eq!(rig.totals("big"), format!("{rows}|0"));

        // A start on a disk that is still full may fail, but must leave the next one no worse off.
        let still_full = rig.disk().fork(0);
        still_full.set_full(true);
        drop(Rig::boot(&still_full, SHORT_SEGMENTS));
        assert_eq!(Rig::boot(&still_full.kill(), SHORT_SEGMENTS).unwrap().totals("big"), format!("{rows}|0"));

        rig.disk().set_full(false);
        rig.run(GROW);
        rig.run("CHECKPOINT");
        rig = rig.crash();
        assert_eq!(rig.totals("big"), format!("{}|0", rows + 10));
    });
}
