//! Archiving, and recovery from an archive.

use std::fs;

use rustix::process::Signal;

use super::*;
use crate::harness::{code, refusal};

const NOTES: &str = "SELECT string_agg(note, '' ORDER BY note) FROM notes";

/// An archive with a backup, and then the notes a, b and c, each in a segment of its own.
struct History {
    archive: TempDir,
    /// These three lie between the notes b and c.
    time: String,
    position: String,
    segment_of_b: String,
}

fn archiving_to(archive: &Path) -> String {
    format!("archive_url={}", archive.display())
}

fn history() -> History {
    let archive = TempDir::new().unwrap();
    let mut primary = Server::start(&["archive_mode=on", &archiving_to(archive.path())]);
    let client = &mut primary.connect();
    rows(client, "CREATE TABLE notes (note text)");
    let backup = back_up(&primary, archive.path());
    fs::write(archive.path().join("name"), backup).unwrap();
    for sql in ["INSERT INTO notes VALUES ('a')", "SELECT pg_switch_wal()", "INSERT INTO notes VALUES ('b')"] {
        rows(client, sql);
    }
    let position = rows(client, "SELECT pg_create_restore_point('it''s b')");
    let segment_of_b = rows(client, &format!("SELECT pg_walfile_name('{position}')"));
    let time = rows(client, "SET TimeZone = 'Asia/Kathmandu'; SELECT clock_timestamp()");
    rows(client, "SELECT pg_switch_wal(); INSERT INTO notes VALUES ('c')");
    assert!(primary.stop(Signal::INT).success(), "a clean stop archives the last segment");
    History { archive, time, position, segment_of_b }
}

impl History {
    fn restore(&self, options: &[&str]) -> TempDir {
        let backup = fs::read_to_string(self.archive.path().join("name")).unwrap();
        restore(self.archive.path(), &[&["--backup", &backup], options].concat()).unwrap()
    }
}

#[test]
fn recovery_ends_at_each_kind_of_target() {
    let history = history();
    for (options, notes) in [
        (&[][..], "abc"),
        (&["--to-backup-end"], "NULL"),
        (&["--to-time", &history.time], "ab"),
        (&["--to-lsn", &history.position], "ab"),
        (&["--to-name", "it's b"], "ab"),
    ] {
        let server = Server::start_in(history.restore(options), &[]);
        assert_eq!(
            rows(&mut server.connect(), &format!("{NOTES} WHERE NOT pg_is_in_recovery()")),
            notes,
            "{options:?}"
        );
    }
    let complaint = refusal(history.restore(&["--to-name", "never made"]).path(), &[]);
    assert!(complaint.contains("before configured recovery target"), "{complaint}");
    let complaint = refusal(history.restore(&["--to-name", "it's b"]).path(), &["recovery_target=immediate"]);
    assert!(complaint.contains("multiple recovery targets"), "{complaint}");
    assert!(restore(history.archive.path(), &["--to-time", "2001-01-01"]).unwrap_err().contains("no finished backup"));
}

#[test]
fn a_pause_at_the_target_shows_the_data_and_the_new_timeline_is_followed_later() {
    let history = history();
    let settings = ["recovery_target_action=pause", "archive_mode=on", &archiving_to(history.archive.path())];
    let server = Server::start_in(history.restore(&["--to-name", "it's b"]), &settings);
    let client = &mut server.connect();
    assert_eq!(rows(client, &format!("{NOTES} WHERE pg_is_wal_replay_paused()")), "ab");
    rows(client, "SELECT pg_wal_replay_resume()");
    wait_until(client, "SELECT pg_is_in_recovery()", "f");
    rows(client, "INSERT INTO notes VALUES ('d')");
    archive_all(client);

    for (timeline, notes) in [("latest", "abd"), ("1", "abc")] {
        let server = Server::start_in(history.restore(&[]), &[&format!("recovery_target_timeline={timeline}")]);
        assert_eq!(rows(&mut server.connect(), NOTES), notes);
    }
}

#[test]
fn a_hole_in_the_archive_is_an_error_and_recovery_goes_on_once_it_is_mended() {
    let history = history();
    let segment = history.archive.path().join("wal").join(&history.segment_of_b);
    let (whole, folder) = (fs::read(&segment).unwrap(), history.restore(&[]));
    let mut flipped = whole.clone();
    flipped[60] ^= 1;
    for damage in [None, Some(&whole[..50]), Some(&flipped[..])] {
        damage.map_or_else(|| fs::remove_file(&segment), |bytes| fs::write(&segment, bytes)).unwrap();
        let complaint = refusal(folder.path(), &[]);
        assert!(complaint.lines().last().unwrap().contains(&history.segment_of_b), "{complaint}");
    }
    let elsewhere = format!("restore_url={}", history.archive.path().join("backups").display());
    assert!(refusal(folder.path(), &[&elsewhere]).contains("no archive there"));
    assert!(refusal(folder.path(), &["restore_url=", "restore_command=no-such-program %f"]).contains("127"));

    fs::write(&segment, whole).unwrap();
    let command = format!("restore_command=cp '{}/wal/%f' %p", history.archive.path().display());
    assert_eq!(rows(&mut Server::start_in(folder, &["restore_url=", &command]).connect(), NOTES), "abc");
}

#[test]
fn log_is_kept_through_checkpoints_and_a_crash_until_archive_command_succeeds() {
    let scratch = TempDir::new().unwrap();
    let target = scratch.path().join("not yet");
    let settings = ["archive_mode=on", "max_wal_size=2MB", &format!("archive_command=cp %p '{}/%f'", target.display())];
    let mut server = Server::start(&settings);
    let client = &mut server.connect();
    let first = rows(client, "SELECT pg_walfile_name(pg_current_wal_lsn())");
    for table in ["a", "b", "c"] {
        rows(client, &format!("CREATE TABLE {table} (); SELECT pg_switch_wal()"));
        rows(client, "CHECKPOINT");
    }
    wait_until(client, "SELECT archived_count, last_failed_wal FROM pg_stat_archiver", &format!("0|{first}"));
    for sql in ["SET archive_command = 'id'", "ALTER DATABASE postgres SET restore_command = 'id'"] {
        assert_eq!(code(client.batch_execute(sql)), "55P02");
    }
    server.stop(Signal::KILL);

    fs::create_dir(&target).unwrap();
    server.restart(&settings);
    wait_until(&mut server.connect(), "SELECT archived_count >= 3 FROM pg_stat_archiver", "t");
    assert_eq!(fs::metadata(target.join(first)).unwrap().len(), 16 << 20);
}
