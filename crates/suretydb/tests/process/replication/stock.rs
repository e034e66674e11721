//! PostgreSQL's own programs against Surety.

use std::fs;

use rustix::process::Signal;

use super::*;
use crate::harness::refusal;

fn program(name: &str, server: &Server, arguments: &[&str]) -> Command {
    let mut command = Command::new(name);
    command.args(["-h", "127.0.0.1", "-U", "postgres", "-p", &server.port.to_string()]).args(arguments);
    command
}

fn base_backup(server: &Server, arguments: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let output = program("pg_basebackup", server, arguments).arg("-D").arg(folder.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !said.contains("error"), "{said}");
    let format = arguments.iter().find(|argument| argument.starts_with("-F")).unwrap_or(&"-Fp");
    run(Command::new("pg_verifybackup").args([format, "--no-parse-wal"]).arg(folder.path())).unwrap();
    folder
}

fn untar(file: &Path, folder: &Path) {
    if file.exists() {
        run(Command::new("tar").arg("-xf").arg(file).arg("-C").arg(folder)).unwrap();
    }
}

#[test]
fn pg_basebackup_restores_in_each_format_and_with_each_way_to_the_log() {
    let primary = Server::start(&["shared_buffers=1MB"]);
    open_bank(&primary);
    let load = Load::start(&primary);
    for format in ["-Fp", "-Ft"] {
        for options in [&["-Xstream", "-P"][..], &["-Xfetch", "-r", "100M", "--manifest-checksums=sha384"]] {
            load.await_more(20);
            let before = load.so_far();
            let folder = base_backup(&primary, &[&[format], options].concat());
            let data = if format == "-Fp" {
                folder
            } else {
                let data = TempDir::new().unwrap();
                untar(&folder.path().join("base.tar"), data.path());
                untar(&folder.path().join("pg_wal.tar"), &data.path().join("pg_wal"));
                data
            };
            before.check(&mut Server::start_in(data, &[]).connect());
        }
    }
    load.stop();
    let complaint = refusal(base_backup(&primary, &["-Xnone"]).path(), &[]);
    assert!(complaint.contains("pg_wal/"), "a backup without its log must not open: {complaint}");
    for option in ["--target=blackhole", "--compress=server-gzip"] {
        let mut command = program("pg_basebackup", &primary, &["-Xnone", option]);
        let scratch = TempDir::new().unwrap();
        if option.starts_with("--compress") {
            command.arg("-D").arg(scratch.path());
        }
        assert!(run(&mut command).unwrap_err().contains("is not supported"));
    }
}

#[test]
fn pg_basebackup_makes_a_standby_with_a_slot() {
    let primary = Server::start(&[]);
    let client = &mut open_bank(&primary);
    let standby = Server::start_in(base_backup(&primary, &["-R", "-C", "-S", "twin"]), &[]);
    wait_until(
        client,
        "SELECT slot_name FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid",
        "twin",
    );
    rows(client, "INSERT INTO transfers VALUES (7)");
    wait_until(&mut standby.connect(), "SELECT id FROM transfers", "7");
}

#[test]
fn what_a_synchronous_pg_receivewal_confirmed_survives_the_loss_of_the_server() {
    let (mut primary, log) = (Server::start(&["synchronous_standby_names=pg_receivewal"]), TempDir::new().unwrap());
    let client = &mut open_bank(&primary);
    // The receiver starts in a later segment than the last checkpoint.
    rows(client, "SELECT pg_switch_wal()");
    run(&mut program("pg_receivewal", &primary, &["--create-slot", "-S", "log"])).unwrap();
    let mut receiver = program("pg_receivewal", &primary, &["--synchronous", "--no-loop", "-S", "log", "-D"]);
    let mut receiver = receiver.arg(log.path()).spawn().unwrap();
    wait_until(client, "SELECT sync_state FROM pg_stat_replication", "sync");
    let (folder, load) = (base_backup(&primary, &["-Xnone"]), Load::start(&primary));
    for sql in ["SELECT pg_switch_wal()", "CHECKPOINT", "SELECT 1"] {
        load.await_more(100);
        rows(client, sql);
    }
    primary.stop(Signal::KILL);
    let acknowledged = load.stop();
    receiver.wait().unwrap();

    fs::write(folder.path().join("recovery.signal"), "").unwrap();
    let command = format!("restore_command=cp {0}/%f %p || cp {0}/%f.partial %p", log.path().display());
    acknowledged.check(&mut Server::start_in(folder, &[&command]).connect());
}

#[test]
fn pg_receivewal_follows_a_promotion_onto_the_new_timeline() {
    let (primary, log) = (Server::start(&[]), TempDir::new().unwrap());
    let standby = standby_of(&primary, "", &["wal_keep_size=1GB"]);
    let client = &mut standby.connect();
    let mut receiver = program("pg_receivewal", &standby, &["--no-loop", "--synchronous", "-D"]);
    let mut receiver = receiver.arg(log.path()).spawn().unwrap();
    wait_until(client, "SELECT state FROM pg_stat_replication", "streaming");
    assert_eq!(rows(client, "SELECT pg_promote()"), "t");
    let segment = rows(client, "CREATE TABLE t (); SELECT pg_walfile_name(pg_current_wal_lsn())");
    rows(client, "SELECT pg_switch_wal()");
    let end = rows(client, "SELECT pg_current_wal_flush_lsn()");
    wait_until(client, &format!("SELECT flush_lsn >= '{end}' FROM pg_stat_replication"), "t");
    receiver.kill().and_then(|()| receiver.wait()).unwrap();
    for name in ["00000002.history", &segment] {
        let own = fs::read(standby.folder.path().join("pg_wal").join(name)).unwrap();
        assert!(fs::read(log.path().join(name)).unwrap() == own, "{name}");
    }
}
