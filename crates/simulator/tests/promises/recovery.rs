//! Recovery rebuilds every acknowledged change from whatever pages reached the disk, and can itself be interrupted.

use surety_os::{SimDisk, sim};
use surety_simulator::Sizes;

use crate::rig::{CRAMPED, GIDS, LOG, QUIET, Rig, VALUES, cut_at_every_io, settle, test, test_with};

const DIGEST: &str = "SELECT md5(string_agg(big::text, ',' ORDER BY k)) FROM big";

/// Same-page deltas, rows that grow and move, shrink and turn NULL, and index splits.
fn rework(rig: &Rig, round: u32) {
    rig.run(&format!(
        "UPDATE big SET v = coalesce(v, 0) + k WHERE k % 3 = {round} % 3;
         UPDATE big SET filler = left(filler || repeat(md5(k::text), 20), k * {round} % 1500) WHERE k % 7 = {round} % 7;
         UPDATE big SET v = NULL WHERE k % 11 = {round} % 11"
    ));
}

#[test]
fn deltas_replay_to_the_same_rows_whichever_pages_were_written_and_however_often() {
    test_with(0, CRAMPED, |rig| {
        rig.load("big", 150);
        rig.run("CHECKPOINT");
        for round in 1..12 {
            rework(&rig, round);
            let twice = rig.fork(round.into()).reboot(SimDisk::cut_power);
            assert_eq!([twice.run(DIGEST), twice.totals("big")], [rig.run(DIGEST), rig.totals("big")]);
        }
        let stats = rig.machine.engine().stats();
        assert!(stats.delta_updates > 0 && stats.whole_row_updates > 0 && stats.pages_written > 0, "{stats:?}");
    });
}

#[test]
fn a_page_or_checkpoint_torn_at_any_write_is_repaired() {
    test(|rig| {
        rig.load("big", 60);
        rig.run("CHECKPOINT");
        // The read sets hints, which no log record describes.
        let setup = |rig: &Rig| drop([rig.run("UPDATE big SET v = 1 WHERE k % 2 = 0"), rig.totals("big")]);
        cut_at_every_io(
            &rig,
            setup,
            |rig| drop(rig.attempt("CHECKPOINT")),
            |rig, ()| assert_eq!(rig.totals("big"), "60|30"),
        );
    });
}

#[test]
fn new_files_segments_and_growth_are_found_after_a_cut_at_any_io() {
    test_with(0, Sizes { segment_bytes: 16 << 10, ..QUIET }, |rig| {
        let steps = [
            "CREATE TABLE big (k int PRIMARY KEY, v int, filler text UNIQUE)",
            "INSERT INTO big SELECT n, 1, repeat(md5(n::text), 13) FROM generate_series(1, 30) AS n",
            "CHECKPOINT",
            "INSERT INTO big SELECT k + 30, 1, filler || '+' FROM big",
        ];
        let acknowledged = |rig: &Rig| steps.iter().take_while(|sql| rig.attempt(sql).is_ok()).count();
        cut_at_every_io(
            &rig,
            |_| {},
            acknowledged,
            |rig, &done| {
                let states = ["no table", "0|NULL", "30|30", "30|30", "60|60", "60|60"];
                let exists = rig.run("SELECT to_regclass('big') IS NOT NULL") == "t";
                let state = if exists { rig.totals("big") } else { states[0].to_owned() };
                assert!(states[done..done + 2].contains(&&*state), "{state} after {done} steps");
            },
        );
    });
}

#[test]
fn an_index_split_cut_short_is_searched_and_finished_by_later_writers() {
    test_with(0, CRAMPED, |rig| {
        rig.load("big", 100);
        rig.run("CHECKPOINT");
        let insert = |from: u32| {
            format!(
                "INSERT INTO big SELECT n, 0, repeat(md5(n::text), 60) FROM generate_series({from}, {from} + 19) AS n"
            )
        };
        cut_at_every_io(
            &rig,
            |_| {},
            |rig| rig.attempt(&insert(200)).is_ok(),
            |rig, &was_acknowledged| {
                rig.run(&insert(300));
                let totals = rig.totals("big");
                assert!(totals == "140|0" || !was_acknowledged && totals == "120|0", "{totals}");
            },
        );
    });
}

#[test]
fn what_was_read_after_a_kill_is_still_there_after_a_power_cut() {
    test(|mut rig| {
        rig.disk().stall_syncs(LOG);
        let commit = rig.start("UPDATE t SET v = 1");
        settle();
        // The commit is written but not synced, so only the kernel's cache has it.
        rig = rig.reboot(SimDisk::kill);
        assert!(commit.join().is_err());
        assert_eq!(rig.run(VALUES), "1 1 1");
        assert_eq!(rig.crash().run(VALUES), "1 1 1");
    });
}

/// Cuts the power at each I/O of a start on `disk`, and checks the start after that.
fn cut_each_start(disk: &SimDisk, check: impl Fn(Rig)) {
    for step in 0.. {
        let disk = disk.fork(step);
        disk.cut_after(step);
        if Rig::boot(&disk, CRAMPED).is_ok() && !disk.is_off() {
            return assert!(step > 0);
        }
        check(Rig::boot(&disk.cut_power(), CRAMPED).unwrap());
    }
}

#[test]
fn recovery_survives_a_power_cut_at_each_of_its_own_ios() {
    test_with(0, CRAMPED, |rig| {
        rig.load("big", 100);
        rig.prepare("g", "UPDATE t SET v = 1");
        rework(&rig, 1);
        let digest = rig.run(DIGEST);
        cut_each_start(rig.disk(), |rig| assert_eq!([&rig.run(DIGEST), &rig.run(GIDS)], [&digest, "g"]));
    });
}

#[test]
fn the_first_start_survives_a_power_cut_at_each_of_its_ios() {
    sim::run(0, || {
        cut_each_start(&SimDisk::new(0), |rig| assert_eq!(rig.run("CREATE TABLE t AS SELECT 1; TABLE t"), "1"))
    });
}
