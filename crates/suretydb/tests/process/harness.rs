//! Starts and stops servers on scratch folders.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use postgres::{Client, NoTls, SimpleQueryMessage};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub struct Server {
    process: Child,
    pub port: u16,
    pub folder: TempDir,
    log: Log,
}

type Log = Arc<Mutex<String>>;

pub fn serve(folder: &Path, settings: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_surety"));
    command.args(["serve", "-p", "0", "-D"]).arg(folder).stderr(Stdio::piped());
    command.args(settings.iter().flat_map(|setting| ["-c", setting]));
    command
}

/// Runs a server that must refuse to start, and returns what it said.
pub fn refusal(folder: &Path, settings: &[&str]) -> String {
    let output = serve(folder, settings).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

fn launch(mut command: Command) -> (Child, u16, Log) {
    let mut process = command.spawn().unwrap();
    let (kept, lines) = (Log::default(), BufReader::new(process.stderr.take().unwrap()).lines());
    let keeping = kept.clone();
    let mut log = lines.map(Result::unwrap).inspect(move |line| {
        eprintln!("{line}");
        *keeping.lock().unwrap() += &format!("{line}\n");
    });
    let port = log.find_map(|line| number_after(&line, "listening on 127.0.0.1:"));
    std::thread::spawn(move || log.count());
    (process, port.expect("the server must start"), kept)
}

pub fn number_after(text: &str, start: &str) -> Option<u16> {
    text.split_once(start)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

impl Server {
    pub fn start(settings: &[&str]) -> Server {
        Server::start_in(TempDir::new().unwrap(), settings)
    }

    pub fn start_in(folder: TempDir, settings: &[&str]) -> Server {
        Server::start_with(serve(folder.path(), settings), folder)
    }

    pub fn start_with(command: Command, folder: TempDir) -> Server {
        let (process, port, log) = launch(command);
        Server { process, port, folder, log }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// The log so far, once it holds `text`.
    #[track_caller]
    pub fn log_with(&self, text: &str) -> String {
        let look = || {
            std::thread::sleep(std::time::Duration::from_millis(10));
            Some(self.log.lock().unwrap().clone()).filter(|log| log.contains(text))
        };
        (0..6000).find_map(|_| look()).unwrap_or_else(|| panic!("the log never said {text}"))
    }

    /// Writes a file in the data folder that only its owner may read.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.process.wait().unwrap()
    }

    /// Starts again on the same folder, after `stop`.
    pub fn restart(&mut self, settings: &[&str]) {
        (self.process, self.port, self.log) = launch(serve(self.folder.path(), settings));
    }

    pub fn try_connect(&self, parameters: &str) -> Result<Client, postgres::Error> {
        Client::connect(&format!("host=127.0.0.1 port={} user=postgres {parameters}", self.port), NoTls)
    }

    pub fn connect(&self) -> Client {
        self.try_connect("").unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may have been stopped already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Runs a simple query, and returns its rows as `a|b` lines.
#[track_caller]
pub fn rows(client: &mut Client, sql: &str) -> String {
    lines(&client.simple_query(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}")))
}

pub fn lines(messages: &[SimpleQueryMessage]) -> String {
    let line = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|i| row.get(i).unwrap_or("NULL")).collect::<Vec<_>>().join("|"))
        }
        _ => None,
    };
    messages.iter().filter_map(line).collect::<Vec<_>>().join("\n")
}

#[track_caller]
pub fn code<T>(outcome: Result<T, postgres::Error>) -> String {
    let error = outcome.err().expect("it must fail");
    error.code().unwrap_or_else(|| panic!("{error:?}")).code().to_owned()
}

/// Repeats a query until it gives the expected rows.
#[track_caller]
pub fn wait_until(client: &mut Client, sql: &str, expected: &str) {
    for _ in 0..6000 {
        if rows(client, sql) == expected {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("{sql} never gave {expected}");
}

/// The copy of a folder that is open, but idle, is what a crash would leave.
pub fn copy_folder(from: &Path) -> TempDir {
    fn copy(from: &Path, to: &Path) {
        for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
            let target = to.join(entry.file_name());
            if entry.path().is_dir() {
                std::fs::create_dir(&target).unwrap();
                copy(&entry.path(), &target);
            } else if let Err(error) = std::fs::copy(entry.path(), target) {
                // The next segment of the log is renamed once it is ready.
                assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
            }
        }
    }
    let folder = TempDir::new().unwrap();
    copy(from, folder.path());
    folder
}
