//! Standbys and backups that need a password and TLS, and standbys that a reload redirects.

use tempfile::TempDir;

use super::{QUICK_RETRY, catch_up, restore, run, standby_of, surety};
use crate::authentication::set_rules;
use crate::harness::{Server, rows, wait_until};
use crate::tls::certify;

#[test]
fn a_backup_and_a_standby_prove_who_they_are_and_check_the_primary() {
    let (primary, stranger, archive) = (Server::start(&[]), Server::start(&[]), TempDir::new().unwrap());
    certify(&primary);
    certify(&stranger);
    rows(&mut primary.connect(), "CREATE USER copier REPLICATION PASSWORD 'a b'");
    set_rules(&primary, "hostssl replication copier all scram-sha-256");
    let root = |server: &Server| server.folder.path().join("server.crt");
    let back_up = |password: &str, host: &str, trusted: &Server| {
        let port = primary.port.to_string();
        let mut command = surety(&["backup", "-U", "copier", "--host", host, "-p", &port, "--sslmode", "verify-full"]);
        run(command.arg("--sslrootcert").arg(root(trusted)).arg("--to").arg(archive.path()).env("PGPASSWORD", password))
    };
    assert!(back_up("a c", "localhost", &primary).unwrap_err().contains("password authentication failed"));
    assert!(back_up("a b", "127.0.0.1", &primary).unwrap_err().contains("not valid for name"));
    assert!(back_up("a b", "localhost", &stranger).unwrap_err().contains("invalid peer certificate"));
    back_up("a b", "localhost", &primary).unwrap();

    // The backup has brought the certificate along.
    let checks = "sslmode=verify-full sslrootcert=server.crt channel_binding=require sslnegotiation=direct";
    let conninfo = format!("host=localhost port={} user=copier password='a b' {checks}", primary.port);
    let folder = restore(archive.path(), &["--standby-of", &conninfo]).unwrap();
    let standby = Server::start_in(folder, &["restore_url=", QUICK_RETRY]);
    let (mut writer, mut reader) = (primary.connect(), standby.connect());
    rows(&mut writer, "CREATE TABLE t AS SELECT n, md5(n::text) FROM generate_series(1, 20000) AS n");
    catch_up(&mut writer, &mut reader);
    assert_eq!(rows(&mut reader, "SELECT count(*) FROM t"), "20000");
    assert_eq!(rows(&mut writer, "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_replication USING (pid)"), "t");
}

#[test]
fn a_reload_changes_the_synchronous_standbys_and_the_connection_to_the_primary() {
    let primary = Server::start(&[]);
    let standby = standby_of(&primary, "application_name=a", &[]);
    let change = |server: &Server, assignment: &str| {
        let mut client = server.connect();
        rows(&mut client, &format!("ALTER SYSTEM SET {assignment}"));
        rows(&mut client, "SELECT pg_reload_conf()");
    };
    let (mut observer, states) = (primary.connect(), "SELECT application_name, sync_state FROM pg_stat_replication");
    change(&primary, "synchronous_standby_names = 'a'");
    wait_until(&mut observer, states, "a|sync");
    change(&standby, &format!("primary_conninfo = 'host=127.0.0.1 port={} application_name=b'", primary.port));
    wait_until(&mut observer, states, "b|async");

    let mut writer = primary.connect();
    let commit = std::thread::spawn(move || rows(&mut writer, "CREATE TABLE t ()"));
    wait_until(&mut observer, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'", "1");
    change(&primary, "synchronous_standby_names = ''");
    commit.join().unwrap();
}
