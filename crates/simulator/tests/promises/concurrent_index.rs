//! A concurrent index command may be cut short at any step, and no query is the worse for it.

use surety_os::sim;

use crate::rig::{Rig, cut_at_every_io, settle, test};

/// A valid index on `v` is used, and gives what the table does.
#[track_caller]
fn check(rig: &Rig) {
    let query = "SELECT k, v FROM big WHERE v >= 0 ORDER BY v, k";
    let (scanned, mut indexed) =
        (rig.run(&format!("SET enable_indexscan = off; {query}")), rig.open("SET enable_seqscan = off"));
    let is_valid = rig.run("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('i')") == "t";
    assert_eq!(indexed.run(&format!("EXPLAIN {query}")).contains("using i on"), is_valid);
    assert_eq!(indexed.run(query), scanned);
    rig.totals("big");
}

/// Runs `command`, with writes after each of its commits. False if the power went.
fn among_writes(rig: &Rig, command: &str) -> bool {
    let mut pause = sim::pause_at("index-state-committed");
    let job = rig.start(command);
    for round in 0.. {
        settle();
        if job.is_done() {
            break;
        }
        // Once the power is off these fail, and so will the command.
        let _ = rig.attempt(&format!(
            "UPDATE big SET v = v + 1000 WHERE k % 5 = {round} % 5; DELETE FROM big WHERE k IN ({round} + 1, 100 + {round} - 1);
             INSERT INTO big VALUES (100 + {round}, 100 + {round}, 'new')"
        ));
        drop(pause);
        pause = sim::pause_at("index-state-committed");
    }
    job.join().is_ok() && !rig.disk().is_off()
}

#[test]
fn each_command_cut_at_any_io_leaves_indexes_that_are_right_or_invalid() {
    const CREATE: &str = "CREATE UNIQUE INDEX CONCURRENTLY i ON big (v)";
    for command in [CREATE, "REINDEX TABLE CONCURRENTLY big", "DROP INDEX CONCURRENTLY i"] {
        test(move |rig| {
            rig.load("big", 20);
            rig.run("UPDATE big SET v = k");
            if command != CREATE {
                rig.run(CREATE);
            }
            let verify = |rig: &Rig, is_done: &bool| {
                check(rig);
                assert!(!is_done || rig.run("SELECT count(*) FROM pg_index WHERE NOT indisvalid") == "0");
                rig.run("UPDATE big SET v = v + 10000 WHERE k % 2 = 0");
                rig.run("VACUUM big");
                check(rig);
                rig.run("REINDEX TABLE big");
                check(rig);
            };
            cut_at_every_io(&rig, |_| {}, |rig| among_writes(rig, command), verify);
        });
    }
}
