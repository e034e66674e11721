//! Passwords, `pg_hba.conf`, and clients that never authenticate.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::harness::{Server, code, refusal, rows, serve};
use crate::raw::{Raw, message, packet};

/// Makes these the rules, after one that lets the superuser in.
pub fn set_rules(server: &Server, rules: &str) {
    let mut client = server.connect();
    server.write("pg_hba.conf", &format!("host postgres postgres all trust\n{rules}"));
    rows(&mut client, "select pg_reload_conf()");
}

/// How the client was authenticated, or the SQLSTATE of its refusal.
fn login(server: &Server, parameters: &str) -> String {
    match server.try_connect(&format!("dbname=postgres {parameters}")) {
        Ok(mut client) => rows(&mut client, "select system_user"),
        refused => code(refused),
    }
}

#[test]
fn only_the_right_password_of_a_valid_role_gets_in() {
    let server = Server::start(&[]);
    let roles =
        "create user ann password 'ﬁne'; create user bare; create user old password 'fine' valid until '2001-01-01'";
    rows(&mut server.connect(), roles);
    for (method, name) in [("scram-sha-256", "scram-sha-256"), ("md5", "scram-sha-256"), ("password", "password")] {
        set_rules(&server, &format!("host all all all {method}"));
        // SASLprep spells the ligature out.
        assert_eq!(login(&server, "user=ann password=fine"), format!("{name}:ann"));
        assert_eq!(login(&server, "user=ann password=Fine"), "28P01");
        for user in ["bare", "old", "nobody"] {
            assert_eq!(login(&server, &format!("user={user} password=fine")), "28P01", "{user}");
        }
    }
}

#[test]
fn a_role_that_does_not_exist_has_a_steady_salt_of_its_own() {
    let mut server = Server::start(&[]);
    set_rules(&server, "host all all all scram-sha-256");
    let salt = |server: &Server, user: &str| {
        let mut raw = Raw::open(server);
        raw.send(&packet(format!("\0\x03\0\0user\0{user}\0\0").as_bytes()));
        assert_eq!(raw.reply(), "R");
        raw.send(&message(b'p', b"SCRAM-SHA-256\0\0\0\0\x09n,,n=,r=x"));
        let length = raw.read(9).unwrap()[4] as usize - 8;
        String::from_utf8(raw.read(length).unwrap()).unwrap().split_once(",s=").unwrap().1.to_owned()
    };
    let first = salt(&server, "nobody");
    assert!(first.ends_with("==,i=4096") && first != salt(&server, "nemo"));
    server.stop(Signal::TERM);
    server.restart(&[]);
    assert_eq!(salt(&server, "nobody"), first);
}

#[test]
fn a_malformed_answer_ends_the_connection() {
    let server = Server::start(&[]);
    set_rules(&server, "host all all all scram-sha-256");
    let first =
        |text: &str| message(b'p', &[b"SCRAM-SHA-256\0\0\0\0", &[text.len() as u8][..], text.as_bytes()].concat());
    for (messages, expected) in [
        (vec![crate::raw::query("select 1")], "R E(FATAL 08P01) closed"),
        (vec![b"p\x7f\xff\xff\xff".to_vec()], "R E(FATAL 08P01) closed"),
        (vec![message(b'p', b"SCRAM-SHA-256-PLUS\0\0\0\0\x01n")], "R E(FATAL 08P01) closed"),
        (vec![first("p=tls-server-end-point,,n=,r=x")], "R E(FATAL 08P01) closed"),
        (vec![first("n,a=other,n=,r=x")], "R E(FATAL 0A000) closed"),
        (vec![first("n,,n=,r=x"), message(b'p', b"c=biws,r=x,p=AAAA")], "R R E(FATAL 08P01) closed"),
    ] {
        let startup = packet(b"\0\x03\0\0user\0ann\0\0");
        assert_eq!(Raw::open(&server).exchange(&[startup, messages.concat()]), expected);
    }
}

#[test]
fn the_first_rule_that_matches_decides() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    rows(&mut client, "create role staff; create role clerks in role staff; create user ann in role clerks");
    for statement in ["create user \"all\"", "create database ann", "create database staff"] {
        rows(&mut client, statement);
    }
    let (ann, all) = ("user=ann", "user=all");
    for (rules, client, is_admitted) in [
        ("host all +staff 127.0.0.0/8 trust", ann, true),
        ("host all +staff 127.0.0.0/8 trust", all, false),
        ("host all \"all\" all trust", all, true),
        ("host all \"all\" all trust", ann, false),
        ("host a,postgres bob, ann 127.0.0.9 255.255.255.0 trust", ann, true),
        ("host all all 127.0.0.2/32 trust\nhost all all ::/0 trust", ann, false),
        ("host sameuser all samehost trust", "user=ann dbname=ann", true),
        ("host sameuser all samenet trust", ann, false),
        ("host samerole all localhost trust", "user=ann dbname=staff", true),
        ("host replication all all trust", ann, false),
        ("hostssl all all all trust\nlocal all all peer", ann, false),
        ("hostnossl all \\\r\n all all trust # a remark\r\n", ann, true),
        ("host all ann all reject\nhost all all all trust", ann, false),
    ] {
        set_rules(&server, rules);
        assert_eq!(login(&server, client), if is_admitted { "NULL" } else { "28000" }, "{rules}");
    }
    set_rules(&server, "host all all all trust");
    let replication = packet(b"\0\x03\0\0user\0postgres\0replication\0true\0\0");
    assert_eq!(Raw::open(&server).exchange(&[replication]), "E(FATAL 28000) closed");
}

#[test]
fn a_faulty_line_is_named_and_leaves_the_old_rules_in_force() {
    let mut server = Server::start(&[]);
    let mut client = server.connect();
    server.write(
        "pg_hba.conf",
        "\u{feff}# rules\nhost all a,b 10.0.0.0/8 reject\nhost all all all ldap\nhost all all ::1/200 trust",
    );
    rows(&mut client, "select pg_reload_conf()");
    let shown = "select rule_number, line_number, user_name, address, netmask, error from pg_hba_file_rules";
    let expected = "1|2|{a,b}|10.0.0.0|255.0.0.0|NULL\n\
        NULL|3|NULL|NULL|NULL|authentication method \"ldap\" is not supported\n\
        NULL|4|NULL|NULL|NULL|invalid CIDR mask in address \"::1/200\"";
    assert_eq!(rows(&mut server.connect(), shown), expected);
    server.stop(Signal::TERM);
    assert!(refusal(server.folder.path(), &[]).contains("line 3 of \"pg_hba.conf\""));
    assert!(refusal(server.folder.path(), &["hba_file=absent"]).contains("could not read \"absent\""));
}

#[test]
fn a_new_folder_is_private_and_asks_all_but_loopback_for_the_first_password() {
    let folder = TempDir::new().unwrap();
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = serve(folder.path(), &["log_statement=all"]);
    command.env("SURETY_PASSWORD", "it's first");
    let server = Server::start_with(command, folder);
    let trusted =
        "select string_agg(distinct address, ' ') from pg_hba_file_rules where auth_method <> 'scram-sha-256'";
    assert_eq!(rows(&mut server.connect(), trusted), "127.0.0.1 ::1");
    let entries = std::fs::read_dir(server.folder.path()).unwrap().map(|entry| entry.unwrap().path());
    for path in entries.chain([server.folder.path().to_owned()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    set_rules(&server, "host template1 all all scram-sha-256");
    assert_eq!(login(&server, r"dbname=template1 password='it\'s first'"), "scram-sha-256:postgres");
    assert!(!server.log_with("pg_reload_conf").contains("SCRAM-SHA-256$"));
}

#[test]
fn clients_that_never_authenticate_time_out() {
    let server = Server::start(&["authentication_timeout=1s"]);
    let (mut silent, mut slow) = (Raw::open(&server), Raw::open(&server));
    assert_eq!(slow.exchange(&[b"\0\0\0\x20\0\x03".to_vec()]), "E(FATAL 57014) closed");
    assert_eq!(silent.exchange(&[]), "E(FATAL 57014) closed");
}

#[test]
fn the_oldest_of_too_many_silent_clients_gives_way() {
    let server = Server::start(&["max_connections=1"]);
    let mut silent: Vec<Raw> = (0..101).map(|_| Raw::open(&server)).collect();
    assert_eq!(rows(&mut server.connect(), "select 1"), "1");
    assert_eq!(silent[0].exchange(&[]), "E(FATAL 53300) closed");
}
