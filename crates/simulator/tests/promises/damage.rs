//! A flipped byte is reported with its file and offset, and never served.

use surety_types::Error;

use crate::rig::{QUIET, Rig, VALUES, test};

#[track_caller]
fn assert_names(error: &Error, path: &str) {
    assert_eq!(error.state.code(), "XX001", "{error:?}");
    assert!(error.message.contains(path) && error.message.contains("offset"), "{error:?}");
}

#[test]
fn any_flipped_byte_in_the_state_saved_for_a_prepared_transaction_stops_the_start() {
    test(|rig| {
        rig.prepare("g", "UPDATE t SET v = 1 WHERE k = 1; SELECT FROM t FOR SHARE");
        rig.run("CHECKPOINT");
        let (path, size) = rig.disk().files("checkpoint").remove(0);
        for offset in 0..size {
            let disk = rig.disk().fork(0);
            disk.flip_byte(&path, offset);
            assert_names(&Rig::boot(&disk, QUIET).err().expect("the start must fail"), &path);
        }
    });
}

#[test]
fn any_flipped_byte_in_a_synced_prepare_record_stops_the_start() {
    test(|rig| {
        let engine = rig.machine.engine();
        let start = engine.insert_lsn().0;
        rig.prepare("g", "UPDATE t SET v = 1");
        let end = engine.insert_lsn().0;
        rig.run("INSERT INTO t VALUES (4)");
        let path = rig.disk().files("pg_wal/0").remove(0).0;
        for position in start..end {
            let disk = rig.disk().fork(0);
            disk.flip_byte(&path, position % QUIET.segment_bytes);
            assert_names(&Rig::boot(&disk, QUIET).err().expect("the start must fail"), &path);
        }
    });
}

#[test]
fn a_flipped_byte_in_any_page_is_an_error_or_goes_unread_but_changes_no_answer() {
    test(|rig| {
        rig.load("big", 40);
        rig.machine.close().unwrap();
        let queries =
            "SET enable_seqscan = off; SELECT count(*), sum(length(filler)), (SELECT sum(k) FROM big WHERE k > 0),
            (SELECT sum(k) FROM big WHERE filler > '') FROM big";
        let mut errors = 0;
        for (path, size) in rig.disk().files("data/") {
            for offset in (0..size).step_by(4001) {
                let disk = rig.disk().fork(0);
                disk.flip_byte(&path, offset);
                match Rig::boot(&disk, QUIET).and_then(|rig| Ok([rig.attempt(queries)?, rig.attempt(VALUES)?])) {
                    Ok(answers) => assert_eq!(answers, ["40|16640|820|820", "0 0 0"]),
                    Err(error) => {
                        assert_names(&error, &path);
                        errors += 1;
                    }
                }
            }
        }
        assert!(errors >= 16, "at least the table's and the indexes' pages are read");
    });
}
