//! `surety sql`, `check`, `waldump` and `in-doubt`.

mod check;
mod log;
mod sql;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

#[derive(Debug, PartialEq)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_surety"));
    command.args(arguments).arg("-D").arg(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn feed(folder: &Path, arguments: &[&str], input: &[u8]) -> Ran {
    let mut child = command(folder, arguments).spawn().unwrap();
    // It may end before it has read everything.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code().unwrap(), out, err }
}

pub fn run(folder: &Path, arguments: &[&str]) -> Ran {
    feed(folder, arguments, b"")
}

/// Runs a script that must succeed, and gives its rows as `a|b` lines.
#[track_caller]
pub fn script(folder: &Path, text: &str) -> String {
    let ran = feed(folder, &["sql", "-qAt"], text.as_bytes());
    assert_eq!(ran.status, 0, "{}", ran.err);
    ran.out.trim_end().to_owned()
}

fn folder_with(text: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    script(folder.path(), text);
    folder
}

/// Every file, with its contents.
fn contents(folder: &Path) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
        .into_iter()
        .flat_map(
            |path| if path.is_dir() { contents(&path) } else { vec![(path.clone(), std::fs::read(path).unwrap())] },
        )
        .collect()
}

#[test]
fn a_mistyped_folder_is_not_created_by_looking_at_it() {
    let parent = TempDir::new().unwrap();
    for folder in [parent.path().join("none"), parent.path().to_owned()] {
        for arguments in [&["check"][..], &["waldump"], &["in-doubt", "list"], &["in-doubt", "commit", "g"]] {
            let ran = run(&folder, arguments);
            assert!(ran.status == 1 && ran.err.contains("is not a data folder"), "{ran:?}");
        }
        assert_eq!(run(&folder, &["sql", "-f", "no-such-file"]).status, 1);
    }
    assert_eq!(std::fs::read_dir(parent.path()).unwrap().count(), 0);
    assert!(run(&parent.path().join("new"), &["sql", "-c", ""]).err.contains("created a new data folder"));
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let output = Command::new(env!("CARGO_BIN_EXE_surety")).args(["completions", shell]).output().unwrap();
        let script = String::from_utf8(output.stdout).unwrap();
        assert!(["waldump", "in-doubt", "single-transaction"].iter().all(|word| script.contains(word)), "{shell}");
    }
}
