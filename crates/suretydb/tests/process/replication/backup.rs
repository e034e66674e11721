//! `surety backup` and `surety restore`.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;

use super::*;
use crate::harness::refusal;

/// `SURETY_BACKUP_ROUNDS` sets how many backups are taken.
#[test]
fn every_backup_taken_under_load_with_a_small_pool_restores_whole() {
    let rounds = std::env::var("SURETY_BACKUP_ROUNDS").map_or(2, |text| text.parse().unwrap());
    let primary = Server::start(&["shared_buffers=512kB", "max_wal_size=2MB"]);
    let mut upkeep = open_bank(&primary);
    let load = Load::start(&primary);
    let churn = "VACUUM, CREATE TABLE churn AS SELECT * FROM accounts LIMIT 200, CHECKPOINT, DROP TABLE churn";
    let upkeep = thread::spawn(move || while churn.split(',').all(|sql| upkeep.batch_execute(sql).is_ok()) {});
    for _ in 0..rounds {
        load.await_more(50);
        let (archive, before) = (TempDir::new().unwrap(), load.so_far());
        back_up(&primary, archive.path());
        before.check(&mut Server::start_in(restore(archive.path(), &[]).unwrap(), &[]).connect());
    }
    assert!(!upkeep.is_finished(), "the upkeep has failed");
    load.stop();
}

#[test]
fn a_damaged_backup_is_refused_and_leaves_no_folder_that_opens() {
    let (primary, archive) = (Server::start(&[]), TempDir::new().unwrap());
    rows(&mut open_bank(&primary), "CHECKPOINT");
    let backup = archive.path().join("backups").join(back_up(&primary, archive.path()));
    let attempt = || {
        let folder = TempDir::new().unwrap();
        let complaint = run(surety(&["restore", "--from"]).arg(archive.path()).arg("-D").arg(folder.path()));
        (complaint.unwrap_err(), folder)
    };

    let tar = OpenOptions::new().write(true).open(backup.join("base.tar")).unwrap();
    let row = memchr::memmem::find(&fs::read(backup.join("base.tar")).unwrap(), &[b'x'; 900]).unwrap();
    tar.write_all_at(b"y", row as u64).unwrap();
    let (complaint, folder) = attempt();
    assert!(complaint.contains("does not match its checksum"), "{complaint}");
    refusal(folder.path(), &[]);

    fs::remove_file(backup.join("backup_manifest")).unwrap();
    assert!(attempt().0.contains("no finished backup"));
}

#[test]
fn a_restore_overwrites_nothing() {
    let (primary, archive, folder) = (Server::start(&[]), TempDir::new().unwrap(), TempDir::new().unwrap());
    back_up(&primary, archive.path());
    fs::write(folder.path().join("notes"), "mine").unwrap();
    let complaint = run(surety(&["restore", "--from"]).arg(archive.path()).arg("-D").arg(folder.path())).unwrap_err();
    assert!(complaint.contains("is not empty"), "{complaint}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
