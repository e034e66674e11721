//! Starts and stops servers on scratch folders.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use postgres::{Client, NoTls, SimpleQueryMessage};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub struct Server {
    process: Child,
    pub port: u16,
    pub folder: TempDir,
}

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

fn launch(mut command: Command) -> (Child, u16) {
    let mut process = command.spawn().unwrap();
    let mut log =
        BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap).inspect(|line| eprintln!("{line}"));
    let port = log.find_map(|line| Some(line.split_once("listening on 127.0.0.1:")?.1.parse().unwrap()));
    std::thread::spawn(move || log.count());
    (process, port.expect("the server must start"))
}

impl Server {
    pub fn start(settings: &[&str]) -> Server {
        Server::start_in(TempDir::new().unwrap(), settings)
    }

    pub fn start_in(folder: TempDir, settings: &[&str]) -> Server {
        Server::start_with(serve(folder.path(), settings), folder)
    }

    pub fn start_with(command: Command, folder: TempDir) -> Server {
        let (process, port) = launch(command);
        Server { process, port, folder }
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
        self.process.wait().unwrap()
    }

    /// Starts again on the same folder, after `stop`.
    pub fn restart(&mut self, settings: &[&str]) {
        (self.process, self.port) = launch(serve(self.folder.path(), settings));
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
