use std::collections::BTreeSet;

use super::*;
use crate::{Access, Disk, DiskFile, SECTOR_BYTES};

fn with_stable_file(bytes: &[u8]) -> (SimDisk, Arc<dyn DiskFile>) {
    let disk = SimDisk::new(1);
    let file = disk.open("f", Access::Create).unwrap();
    file.write_at(bytes, 0).unwrap();
    file.sync().unwrap();
    disk.sync_folder("").unwrap();
    (disk, file)
}

fn outcomes<T: Ord>(disk: &SimDisk, look: impl Fn(SimDisk) -> T) -> BTreeSet<T> {
    (0..2000).map(|seed| look(disk.fork(seed))).collect()
}

#[test]
fn each_sector_ends_as_any_of_its_unsynced_versions_but_whole() {
    let (disk, file) = with_stable_file(&[1; 2 * SECTOR_BYTES]);
    file.write_at(&[2; 2 * SECTOR_BYTES], 0).unwrap();
    file.write_at(&[3; 2 * SECTOR_BYTES], 0).unwrap();
    let seen = outcomes(&disk, |next| next.read("f").unwrap());
    let all = (1..=3).flat_map(|a| (1..=3).map(move |b| [[a; SECTOR_BYTES], [b; SECTOR_BYTES]].concat()));
    assert_eq!(seen, all.collect());
}

#[test]
fn growth_may_be_lost_or_kept_without_its_bytes() {
    let (disk, file) = with_stable_file(b"a");
    file.write_at(b"b", 1).unwrap();
    assert_eq!(outcomes(&disk, |next| next.read("f").unwrap()), [&b"a"[..], b"a\0", b"ab"].map(Vec::from).into());
    file.sync().unwrap();
    assert_eq!(outcomes(&disk, |next| next.read("f").unwrap()), [b"ab".to_vec()].into());
}

#[test]
fn a_rename_is_atomic_and_stable_only_after_its_folder_is_synced() {
    let (disk, _) = with_stable_file(b"a");
    disk.rename("f", "g").unwrap();
    assert_eq!(outcomes(&disk, |next| next.list("").unwrap().join(",")), ["f", "g"].map(String::from).into());
    disk.sync_folder("").unwrap();
    assert_eq!(disk.cut_power_losing_all().list("").unwrap(), ["g"]);
}

#[test]
fn a_lost_folder_takes_its_files_along() {
    let disk = SimDisk::new(1);
    disk.create_folder("d").unwrap();
    disk.open("d/f", Access::Create).unwrap();
    disk.sync_folder("d").unwrap();
    assert_eq!(disk.list("d").unwrap(), ["f"]);
    assert_eq!(disk.cut_power_losing_all().files(""), []);
}

#[test]
fn a_kill_keeps_the_cache_and_leaves_it_unsynced() {
    let (disk, file) = with_stable_file(b"a");
    file.write_at(b"b", 0).unwrap();
    let next = disk.kill();
    assert!(file.sync().is_err());
    assert_eq!(next.read("f").unwrap(), b"b");
    assert_eq!(next.cut_power_losing_all().read("f").unwrap(), b"a");
}

#[test]
fn every_call_fails_from_an_armed_cut_on() {
    let (disk, file) = with_stable_file(b"a");
    disk.cut_after(1);
    file.write_at(b"b", 0).unwrap();
    assert!(file.sync().is_err() && disk.is_off() && disk.read("f").is_err());
    assert_eq!(disk.cut_power_losing_all().read("f").unwrap(), b"a");
}

#[test]
fn a_retry_of_a_failed_sync_succeeds_without_the_data() {
    let (disk, file) = with_stable_file(b"a");
    disk.fail(Fault::Sync, "f", 0);
    file.write_at(b"b", 0).unwrap();
    assert!(file.sync().is_err() && file.sync().is_ok());
    assert_eq!(disk.read("f").unwrap(), b"b");
    assert_eq!(outcomes(&disk, |next| next.read("f").unwrap()), [b"a".to_vec()].into());
    file.write_at(b"b", 0).unwrap();
    file.sync().unwrap();
    assert_eq!(disk.cut_power().read("f").unwrap(), b"b");
}

#[test]
fn a_full_disk_allows_overwriting_but_no_growth() {
    let (disk, file) = with_stable_file(b"aa");
    disk.set_full(true);
    file.write_at(b"b", 0).unwrap();
    assert_eq!(file.write_at(b"cc", 1).unwrap_err().kind(), ErrorKind::StorageFull);
    assert!(disk.open("g", Access::Create).is_err());
    assert_eq!(disk.read("f").unwrap(), b"bc");
    assert_eq!(disk.counts("f"), IoCounts { creations: 1, writes: 3, written_bytes: 4, syncs: 1 });
}

#[test]
fn a_sync_does_not_cover_what_is_written_while_it_waits() {
    sim::run(1, || {
        let (disk, file) = with_stable_file(b"a");
        file.write_at(b"b", 0).unwrap();
        disk.stall_syncs("f");
        let syncing = file.clone();
        let sync = task::spawn("sync", move || syncing.sync().unwrap()).unwrap();
        task::sleep(Duration::from_secs(1));
        file.write_at(b"c", 0).unwrap();
        disk.resume_syncs();
        sync.join();
        assert_eq!(disk.cut_power_losing_all().read("f").unwrap(), b"b");
    });
}
