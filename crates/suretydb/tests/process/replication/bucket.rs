//! The built-in archive in a real S3 server: seaweedfs, on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::harness::serve;

const ARCHIVE: &str = "s3://vault/first db";
const KEYS: &str = r#"{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
    "credentials": [{"accessKey": "key", "secretKey": "secret"}]}]}"#;

struct S3 {
    process: Child,
    port: u16,
    _folder: TempDir,
}

impl S3 {
    fn start() -> S3 {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("keys.json"), KEYS).unwrap();
        let flags =
            ["s3", "filer", "master", "volume"].map(|part| [format!("{part}.port"), format!("{part}.port.grpc")]);
        let probes: Vec<_> = flags.iter().flatten().map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let ports: Vec<_> = probes.into_iter().map(|probe| probe.local_addr().unwrap().port()).collect();
        let mut weed = Command::new("weed");
        weed.args(["server", "-s3", "-s3.config=keys.json", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=."]);
        weed.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-s3.port.iceberg=0"]);
        weed.args(flags.iter().flatten().zip(&ports).map(|(flag, port)| format!("-{flag}={port}")));
        let process = weed.current_dir(folder.path()).stderr(Stdio::null()).spawn().unwrap();
        let mut s3 = S3 { process, port: ports[0], _folder: folder };
        while TcpStream::connect(("127.0.0.1", s3.port)).is_err() {
            assert_eq!(s3.process.try_wait().unwrap(), None, "seaweedfs must start");
            thread::sleep(Duration::from_millis(100));
        }
        // A folder in the filer's /buckets is a bucket.
        let (mut filer, mut answer) = (TcpStream::connect(("127.0.0.1", ports[2])).unwrap(), String::new());
        filer.write_all(b"POST /buckets/vault/ HTTP/1.0\r\nContent-Length: 0\r\n\r\n").unwrap();
        filer.read_to_string(&mut answer).unwrap();
        assert!(answer.contains(" 201 "), "{answer}");
        s3
    }

    /// Points a command at this server and at nothing else.
    fn used_by(&self, mut command: Command, secret: &str) -> Command {
        command.env_clear().env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", self.port));
        command.envs([("AWS_ALLOW_HTTP", "true"), ("AWS_ACCESS_KEY_ID", "key"), ("AWS_SECRET_ACCESS_KEY", secret)]);
        command
    }

    fn serve(&self, folder: TempDir, settings: &[&str]) -> Server {
        Server::start_with(self.used_by(serve(folder.path(), settings), "secret"), folder)
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn a_bucket_takes_a_backup_and_log_through_an_outage_and_gives_them_back() {
    let s3 = S3::start();
    let mut primary = s3.serve(TempDir::new().unwrap(), &["archive_mode=on", &format!("archive_url={ARCHIVE}")]);
    let (client, port) = (&mut open_bank(&primary), primary.port.to_string());
    let backup = |to, secret| run(&mut s3.used_by(surety(&["backup", "-p", &port, "--to", to]), secret));
    assert!(backup(ARCHIVE, "wrong").unwrap_err().contains("403"));
    let load = Load::start(&primary);
    backup(ARCHIVE, "secret").unwrap();

    kill_process(Pid::from_child(&s3.process), Signal::STOP).unwrap();
    for sql in ["SELECT pg_switch_wal()", "CHECKPOINT", "SELECT pg_switch_wal()", "CHECKPOINT"] {
        load.await_more(50);
        rows(client, sql);
    }
    kill_process(Pid::from_child(&s3.process), Signal::CONT).unwrap();
    let acknowledged = load.stop();
    archive_all(client);
    let digest = rows(client, DIGEST);
    primary.stop(Signal::KILL);

    let folder = TempDir::new().unwrap();
    run(s3.used_by(surety(&["restore", "--from", ARCHIVE, "-D"]), "secret").arg(folder.path())).unwrap();
    let mistyped = run(&mut s3.used_by(serve(folder.path(), &["restore_url=s3://vault/second db"]), "secret"));
    assert!(mistyped.unwrap_err().contains("no archive there"));
    let restored = s3.serve(folder, &[]);
    acknowledged.check(&mut restored.connect());
    assert_eq!(rows(&mut restored.connect(), DIGEST), digest);
}
