//! Reads statements and commands, runs each, and decides whether to go on.

use std::io::{self, BufWriter, Stdout, Write};
use std::ops::ControlFlow::{self, Break, Continue};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use surety_sql::session::{Connection, Server, Startup, TransactionStatus};
use surety_types::{Error, Result, SqlState, bail, error};

use super::Arguments;
use super::commands::{Command, HELP};
use super::input::{Input, Read, TEXT_MAX_BYTES};
use super::interrupt::{INTERRUPTED, Interrupts};
use super::printer::{self, Data, Printer};
use super::split::{Found, Splitter, Statement};
use crate::tools::table::{Form, Style, printable};
use crate::tools::{complain, has_reader_left, unwritten};

/// `Break` leaves the shell. An `Err` beside it is a fault that no statement can get past.
type Flow = Result<ControlFlow<()>>;

pub struct Shell<'a> {
    server: &'a Arc<Server>,
    arguments: &'a Arguments,
    connection: Connection,
    database: String,
    status: TransactionStatus,
    interrupts: Arc<Interrupts>,
    out: BufWriter<Stdout>,
    style: Style,
    is_timing: bool,
    /// The key of a `\restrict`.
    restriction: Option<String>,
    has_failed: bool,
}

fn connect(server: &Arc<Server>, user: &str, database: &str) -> Result<Connection> {
    let mut startup = Startup::new(user, database);
    startup.settings.push(("application_name".into(), "surety sql".into()));
    server.connect(startup)
}

impl<'a> Shell<'a> {
    pub fn connect(server: &'a Arc<Server>, arguments: &'a Arguments) -> Result<Shell<'a>> {
        let (connection, interrupts) =
            (connect(server, &arguments.user, &arguments.dbname)?, Interrupts::watch(server.clone())?);
        interrupts.aim_at(&connection);
        Ok(Shell {
            server,
            arguments,
            connection,
            database: arguments.dbname.clone(),
            status: TransactionStatus::Idle,
            interrupts,
            out: BufWriter::new(io::stdout()),
            style: arguments.style.style(),
            is_timing: false,
            restriction: None,
            has_failed: false,
        })
    }

    /// With `-c`, the one input has the data for COPY.
    pub fn run(mut self, mut inputs: Vec<Input>) -> Result<ExitCode> {
        if self.arguments.single_transaction {
            self.connection.query("BEGIN")?;
            self.status = TransactionStatus::InBlock;
        }
        for text in &self.arguments.command {
            let flow = match text.trim_start().starts_with('\\') {
                true => self.read_all(&mut Input::text(text))?,
                false => self.statement(
                    &Statement { text: text.clone().into(), first_line: 1, has_data: false },
                    None,
                    &mut inputs[0],
                )?,
            };
            if flow.is_break() {
                break;
            }
        }
        for input in inputs.iter_mut().filter(|_| self.arguments.command.is_empty()) {
            if self.read_all(input)?.is_break() {
                break;
            }
        }
        if self.interrupts.is_raised() {
            return Ok(INTERRUPTED.into());
        }
        match self.status {
            _ if self.has_failed => return Ok(ExitCode::FAILURE),
            TransactionStatus::Idle => {}
            _ if self.arguments.single_transaction => drop(self.connection.query("COMMIT")?),
            _ => complain("WARNING:  the open transaction is rolled back, since the input has no COMMIT"),
        }
        Ok(ExitCode::SUCCESS)
    }

    fn prompt(&self, splitter: &Splitter) -> String {
        let status = match self.status {
            TransactionStatus::Idle => "",
            TransactionStatus::InBlock => "*",
            TransactionStatus::Failed => "!",
        };
        format!("{}{}{status}# ", printable(&self.database), splitter.state())
    }

    fn read_all(&mut self, input: &mut Input) -> Flow {
        let (mut splitter, mut line, name) = (Splitter::default(), Vec::new(), input.name.clone());
        if input.is_terminal() {
            self.say(&format!("Surety {}. Type \\? for help.", env!("CARGO_PKG_VERSION")))?;
        }
        loop {
            if input.is_terminal() && splitter.state() == '=' {
                input.remember();
                input.line = 0;
            }
            let prompt = if input.is_terminal() { self.prompt(&splitter) } else { String::new() };
            match input.read(&prompt, &mut line)? {
                Read::Line => {}
                Read::Interrupted => splitter = Splitter::default(),
                Read::End if self.restriction.is_some() && input.name.is_some() => {
                    let error = error!(SYNTAX_ERROR, "the dump ends before its \\unrestrict, so it has been cut short");
                    return self.conclude(Err(error), "", name.as_deref(), input.line, false);
                }
                // What was typed without its semicolon has not been meant to run.
                Read::End => {
                    let last = splitter.finish(input.line).filter(|_| !input.is_terminal());
                    return last.map_or(Ok(Continue(())), |last| self.statement(&last, name.as_deref(), input));
                }
            }
            // A terminal gives a pasted text, or an entry of the history, all at once.
            for (number, mut rest) in (input.line..).zip(line.split_inclusive(|byte| *byte == b'\n')) {
                loop {
                    let flow = match splitter.scan(&mut rest, number) {
                        Found::EndOfLine => break,
                        Found::Statement(statement) => self.statement(&statement, name.as_deref(), input)?,
                        Found::Command(text) => self.command(&text, input)?,
                    };
                    if flow.is_break() {
                        return Ok(flow);
                    }
                }
            }
            if splitter.pending_bytes() > TEXT_MAX_BYTES {
                bail!(PROGRAM_LIMIT_EXCEEDED, "the statement that goes on in line {} is longer than 1 GiB", input.line);
            }
        }
    }

    fn say(&mut self, text: &str) -> Result<()> {
        writeln!(self.out, "{text}").and_then(|()| self.out.flush()).map_err(unwritten)
    }

    /// `file` is where the statement is from, and `input` is where its data are.
    fn statement(&mut self, statement: &Statement, file: Option<&str>, input: &mut Input) -> Flow {
        if self.interrupts.is_raised() {
            return Ok(Break(()));
        }
        let (started, is_typed) = (Instant::now(), input.is_terminal());
        let text = self.connection.encoding().decode(&statement.text);
        let mut printer = Printer::new(&mut self.out, self.style, self.arguments.quiet, input, &self.interrupts);
        printer.place = file.map(|file| format!("{file}:{}: ", statement.first_line)).unwrap_or_default();
        let outcome = text.clone().and_then(|text| self.connection.simple_query(&text, &mut printer));
        if outcome.is_err() {
            self.connection.fail();
        }
        self.connection.send_notices(&mut printer);
        self.status = self.connection.ready();
        let goes_on = (outcome.is_ok() || self.arguments.keep_going) && !self.interrupts.is_raised();
        if !is_typed && goes_on && (statement.has_data || printer.data != Data::Unread) {
            printer.skip_data()?;
        }
        printer.finish()?;
        for sent in self.connection.take_notifications() {
            self.say(&format!("Notification on channel {:?} with payload {:?}", sent.channel, sent.payload))?;
        }
        let flow = self.conclude(outcome, text.as_deref().unwrap_or_default(), file, statement.first_line, is_typed)?;
        if self.is_timing {
            self.say(&format!("Time: {:.3} ms", started.elapsed().as_secs_f64() * 1e3))?;
        }
        Ok(flow)
    }

    fn conclude(&mut self, outcome: Result<()>, text: &str, file: Option<&str>, line: u64, is_typed: bool) -> Flow {
        if is_typed {
            self.interrupts.clear();
        }
        let Err(error) = outcome else { return Ok(Continue(())) };
        if has_reader_left(&error)
            || error.state == SqlState::CONNECTION_FAILURE
            || self.connection.termination().is_some()
        {
            return Err(error);
        }
        complain(&printer::describe(&error, text, file, line));
        self.has_failed |= !is_typed;
        Ok(if is_typed || self.arguments.keep_going { Continue(()) } else { Break(()) })
    }

    fn command(&mut self, line: &[u8], input: &mut Input) -> Flow {
        let command = self.connection.encoding().decode(line).and_then(|line| Command::parse(&line));
        let outcome = match (command, &self.restriction) {
            (Ok(Command::Unrestrict(key)), Some(known)) if key == *known => {
                self.restriction = None;
                Ok(())
            }
            (_, Some(_)) => {
                Err(error!(INSUFFICIENT_PRIVILEGE, "after \\restrict, only \\unrestrict with its key is obeyed"))
            }
            (Err(error), None) => Err(error),
            (Ok(Command::Quit), None) => return Ok(Break(())),
            (Ok(Command::Queries(sql)), None) => self.look_up(&sql, input),
            (Ok(Command::Connect(database)), None) => match self.reconnect(database) {
                // What follows in a script must not run in the wrong database.
                Err(error) if !input.is_terminal() => return Err(error),
                outcome => outcome,
            },
            (Ok(Command::Help), None) => self.say(HELP),
            (Ok(Command::Unrestrict(_)), None) => Err(error!(SYNTAX_ERROR, "\\unrestrict has no \\restrict before it")),
            (Ok(Command::Restrict(key)), None) => {
                self.restriction = Some(key);
                Ok(())
            }
            (Ok(Command::Timing(is_on)), None) => {
                self.is_timing = is_on.unwrap_or(!self.is_timing);
                Ok(())
            }
            (Ok(Command::Expanded(is_on)), None) => {
                let is_on = is_on.unwrap_or(self.style.form != Form::Expanded);
                self.style.form = if is_on { Form::Expanded } else { self.arguments.style.style().form };
                Ok(())
            }
        };
        self.conclude(outcome, "", input.name.as_deref(), input.line, input.is_terminal())
    }

    fn look_up(&mut self, sql: &str, input: &mut Input) -> Result<()> {
        let mut printer = Printer::new(&mut self.out, self.style, true, input, &self.interrupts);
        let outcome = self.connection.simple_query(sql, &mut printer);
        self.status = self.connection.ready();
        // The user has not written the text that a position would point into.
        printer.finish().and(outcome.map_err(|mut error: Error| {
            error.position = None;
            error
        }))
    }

    fn reconnect(&mut self, database: String) -> Result<()> {
        if self.status != TransactionStatus::Idle {
            bail!(ACTIVE_SQL_TRANSACTION, "\\connect cannot run inside a transaction block");
        }
        self.connection = connect(self.server, &self.arguments.user, &database)?;
        self.interrupts.aim_at(&self.connection);
        self.database = database;
        Ok(())
    }
}
