//! A panic ends its statement, or stops the server for recovery. The server runs in this process, on parts that panic.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use postgres::{Client, NoTls};
use surety_os::{Access, Disk, DiskFile, FolderLock, RealDisk};
use surety_server::{Listeners, Service};
use surety_sql::session::{Peer, Server, Startup};
use tempfile::TempDir;

use crate::harness::{self, code, rows};

/// Panics when a statement spills, and once `is_armed` when a checkpoint ends.
struct Treacherous {
    disk: RealDisk,
    is_armed: AtomicBool,
}

impl Disk for Treacherous {
    fn temporary(&self) -> io::Result<Arc<dyn DiskFile>> {
        panic!("in a statement")
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        assert!(!self.is_armed.load(SeqCst), "in a background task");
        self.disk.rename(from, to)
    }

    fn open(&self, path: &str, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        self.disk.open(path, access)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.disk.remove(path)
    }

    fn create_folder(&self, path: &str) -> io::Result<()> {
        self.disk.create_folder(path)
    }

    fn sync_folder(&self, path: &str) -> io::Result<()> {
        self.disk.sync_folder(path)
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        self.disk.list(path)
    }

    fn lock(&self) -> io::Result<FolderLock> {
        self.disk.lock()
    }
}

struct Rig {
    folder: TempDir,
    disk: Arc<Treacherous>,
    server: Arc<Server>,
    service: Service,
}

impl Rig {
    /// With a table `t` that holds the row 1.
    fn start() -> (Rig, Client) {
        let folder = TempDir::new().unwrap();
        let disk = Arc::new(Treacherous { disk: RealDisk::open(folder.path()).unwrap(), is_armed: false.into() });
        let settings = [("port", "0"), ("listen_addresses", "127.0.0.1"), ("checkpoint_timeout", "1s")];
        let server = Server::open(disk.clone(), &settings.map(|(name, value)| (name.into(), value.into()))).unwrap();
        let service = Service::start(server.clone(), &Listeners::from_settings(&server.settings()).unwrap()).unwrap();
        let rig = Rig { folder, disk, server, service };
        let mut client = rig.connect();
        rows(&mut client, "create table t (a int primary key); insert into t values (1)");
        (rig, client)
    }

    fn connect(&self) -> Client {
        Client::connect(&format!("host=127.0.0.1 port={} user=postgres", self.service.port), NoTls).unwrap()
    }

    /// Stops the server, which must not hang, and gives the table as the next start finds it.
    fn recover(self) -> String {
        self.service.stop();
        assert_eq!(self.server.engine().failure().is_some(), self.server.close().is_err());
        rows(&mut harness::Server::start_in(self.folder, &[]).connect(), "table t order by a")
    }
}

#[test]
fn a_panic_in_a_statement_ends_it_and_frees_its_locks() {
    let (rig, mut client) = Rig::start();
    let spills = "select * from generate_series(1, 100000) n order by -n";
    assert_eq!(code(client.simple_query(&format!("begin; set work_mem = 64; update t set a = 2; {spills}"))), "XX000");
    rows(&mut rig.connect(), "update t set a = a + 2");
    assert_eq!(rows(&mut client, "rollback; table t"), "3");
    assert_eq!(rig.recover(), "3");
}

#[test]
fn a_panic_in_a_commit_stops_the_server_and_leaves_the_outcome_open() {
    struct Listener;
    impl Peer for Listener {
        fn wake(&self) {
            panic!("in a commit")
        }

        fn hang_up(&self) {}
    }
    let (rig, mut client) = Rig::start();
    let mut startup = Startup::new("postgres", "postgres");
    startup.peer = Some(Arc::new(Listener));
    let mut listener = rig.server.connect(startup).unwrap();
    listener.query("listen news").unwrap();
    let error = client.simple_query("insert into t values (2); notify news").err().unwrap();
    assert!(error.is_closed() || error.code().unwrap().code() == "08006", "{error:?}");
    assert!(rig.server.engine().wait_until_stopped().unwrap().contains("panic"));
    drop(listener);
    assert_eq!(rig.recover(), "1\n2");
}

#[test]
fn a_panic_in_a_background_task_stops_the_server() {
    let (rig, mut client) = Rig::start();
    rig.disk.is_armed.store(true, SeqCst);
    // This gives the checkpointer work, unless it has found some already.
    let _ = client.simple_query("begin; insert into t values (2); rollback");
    assert!(rig.server.engine().wait_until_stopped().unwrap().contains("background task"));
    assert_eq!(rig.recover(), "1");
}
