//! Runs the specs in `tests/isolation` through PostgreSQL's `isolationtester`, which `pg_config` must lead to.
//!
//! Beside each `.spec` lies its `.out`, which is what `isolationtester < NAME.spec 2>&1` prints on PostgreSQL 18.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Server, rows};

fn tester() -> PathBuf {
    let folder = Command::new("pg_config").arg("--pkglibdir").output().expect("pg_config is on PATH").stdout;
    Path::new(String::from_utf8(folder).unwrap().trim()).join("pgxs/src/test/isolation/isolationtester")
}

#[test]
fn each_spec_prints_what_it_does_on_postgresql() {
    let server = Server::start(&["fsync=off", "max_prepared_transactions=10"]);
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/isolation")).unwrap();
    let specs: Vec<_> =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "spec").collect();
    assert!(!specs.is_empty());
    for (number, spec) in specs.iter().enumerate() {
        rows(&mut server.connect(), &format!("create database d{number}"));
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut child = Command::new(tester())
            .arg(format!("host=127.0.0.1 port={} user=postgres dbname=d{number}", server.port))
            .stdin(File::open(spec).unwrap())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let mut printed = String::new();
        reader.read_to_string(&mut printed).unwrap();
        child.wait().unwrap();
        let expected = fs::read_to_string(spec.with_extension("out")).unwrap();
        let line = printed.lines().zip(expected.lines()).take_while(|(printed, expected)| printed == expected).count();
        assert!(
            printed == expected,
            "{} differs at line {}: {:?}",
            spec.display(),
            line + 1,
            printed.lines().nth(line)
        );
    }
}
