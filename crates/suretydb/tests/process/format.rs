//! What one release has stored opens in every later one, and a release refuses what a later one has stored.

use std::path::Path;
use std::sync::Arc;

use surety_engine::{Changes, Config, ConnectionId, Durability, Engine, Field, Fill, RowBuf, TableScan};
use tempfile::TempDir;

use crate::harness::refusal;
use crate::tools::{run, script};

fn format_1() -> TempDir {
    let (folder, archive) = (TempDir::new().unwrap(), include_bytes!("../fixtures/format-1/data.tar.gz"));
    tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).unpack(folder.path()).unwrap();
    folder
}

#[track_caller]
fn assert_sound(folder: &Path) {
    let ran = run(folder, &["check"]);
    assert_eq!(ran.status, 0, "{ran:?}");
}

#[test]
fn a_folder_of_format_1_recovers_and_all_that_it_holds_works() {
    let folder = format_1();
    assert_sound(folder.path());
    let outcomes = "SELECT surety_prepared_outcome('committed'), surety_prepared_outcome('rolled back')";
    assert_eq!(script(folder.path(), outcomes), "committed|rolled back");
    let answers = script(folder.path(), include_str!("../fixtures/format-1/check.sql"));
    assert_eq!(answers, include_str!("../fixtures/format-1/check.out").trim_end());
    assert_sound(folder.path());
}

#[test]
fn a_file_of_a_newer_format_is_refused_by_name() {
    for name in ["checkpoint", "retention"] {
        let folder = format_1();
        let path = folder.path().join(name);
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[8] = 2;
        let (block, checksum) = bytes.chunks_mut(4096).next().unwrap().split_last_chunk_mut().unwrap();
        *checksum = crc_fast::crc32_iscsi(block).to_le_bytes();
        std::fs::write(&path, &bytes).unwrap();
        let said = refusal(folder.path(), &[]);
        assert!(
            said.contains(&format!("\"{name}\" has format 2, and this version of Surety reads format 1")),
            "{said}"
        );
        assert_eq!(std::fs::read(path).unwrap(), bytes);
    }
}

#[test]
fn a_catalog_of_a_newer_format_is_refused_by_name() {
    let folder = format_1();
    let engine = Engine::open(Arc::new(surety_os::RealDisk::open(folder.path()).unwrap()), Config::default()).unwrap();
    let (mut session, table, mut scan) = (engine.session(ConnectionId(1)), engine.root_table(), TableScan::default());
    let (snapshot, key, mut newer) = (session.snapshot(), Field::Inline(&[0; 8]), RowBuf::default());
    scan.start(&table, 0..1);
    let (id, version) = scan.next(&session, &snapshot).unwrap().unwrap();
    assert!(version.fields().eq([key, Field::Inline(&[1, 0, 0, 0])]));
    [key, Field::Inline(&[2, 0, 0, 0])].into_iter().for_each(|field| newer.push(field));
    table.update(&mut session, id, newer.row(), Changes::Unindexed, Fill::Tight).unwrap();
    session.commit(Durability::Guaranteed).unwrap();
    drop(session);
    engine.close().unwrap();
    let said = refusal(folder.path(), &[]);
    assert!(said.contains("has catalog format 2, but this version of Surety reads format 1"), "{said}");
}
