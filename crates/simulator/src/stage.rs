//! What the connections of one life share, and the rule for telling a failure of the server from one of its machine.

use std::cell::{Cell, RefCell, RefMut};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::str::FromStr;

use surety_os::{SimDisk, clock};
use surety_sql::session::Connection;
use surety_types::Error;

use crate::model::History;
use crate::{Machine, Tally};

/// The errors that a faulty disk may cause: full, failed, and the server stopped.
const DISK_ERRORS: [&str; 3] = ["53100", "58030", "08006"];
const TRACED_BYTES: usize = 240;

pub type Rows = Vec<Vec<Option<String>>>;
pub type Outcome<T = ()> = Result<T, Halt>;

/// Why a connection cannot go on.
pub enum Halt {
    /// The power went, or the disk failed. What became of the last statement is unknown.
    Interrupted,
    Violation(String),
}

/// Returns a [`Halt::Violation`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::stage::Halt::Violation(format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// What lasts for all the lives of one seed.
#[derive(Default)]
pub struct Record {
    pub history: RefCell<History>,
    pub tally: RefCell<Tally>,
    pub is_traced: bool,
    digest: RefCell<DefaultHasher>,
}

impl Record {
    pub fn new(is_traced: bool) -> Record {
        Record { is_traced, ..Record::default() }
    }

    /// Two runs with the same digest did the same things at the same virtual times.
    pub fn digest(&self) -> u64 {
        self.digest.borrow().finish()
    }

    pub fn note(&self, line: impl FnOnce() -> String) {
        let now = clock::unix_micros();
        now.hash(&mut *self.digest.borrow_mut());
        if self.is_traced {
            println!("{:>10} {}", now % 10_000_000_000, line());
        }
    }
}

pub struct Stage {
    pub record: Rc<Record>,
    pub machine: Machine,
    /// A fault has been set up in this life, so the disk's errors are no violation.
    pub is_faulty: Cell<bool>,
}

pub fn explain(error: &Error, what: &str, disk: &SimDisk, is_faulty: bool) -> Halt {
    let is_excused = disk.is_off() || is_faulty && DISK_ERRORS.contains(&error.state.code());
    // Class XX is a broken invariant or damaged bytes, which no failure of the machine excuses.
    if is_excused && !error.state.code().starts_with("XX") {
        return Halt::Interrupted;
    }
    Halt::Violation(format!("{} failed with {}: {}", shorten(what), error.state, error.message))
}

fn shorten(text: &str) -> String {
    if text.len() <= TRACED_BYTES {
        return text.to_owned();
    }
    format!("{}...{}", &text[..TRACED_BYTES / 2], &text[text.len() - TRACED_BYTES / 2..])
}

impl Stage {
    pub fn history(&self) -> RefMut<'_, History> {
        self.record.history.borrow_mut()
    }

    pub fn explain(&self, error: &Error, what: &str) -> Halt {
        explain(error, what, &self.machine.disk, self.is_faulty.get())
    }

    pub fn connect(&self, name: &str) -> Outcome<Client<'_>> {
        let connection = self.machine.connect().map_err(|error| self.explain(&error, "connecting"))?;
        Ok(Client { stage: self, name: name.to_owned(), connection })
    }
}

pub struct Client<'a> {
    pub stage: &'a Stage,
    name: String,
    connection: Connection,
}

impl Client<'_> {
    /// Gives `None` if the statement failed with one of the `tolerated` SQLSTATEs.
    pub fn attempt(&mut self, sql: &str, tolerated: &[&str]) -> Outcome<Option<Rows>> {
        let (stage, name) = (self.stage, &self.name);
        stage.record.note(|| format!("{name}> {}", shorten(sql)));
        let answer = self.connection.query(sql);
        stage.record.tally.borrow_mut().statements += 1;
        stage.record.note(|| match &answer {
            Ok(answer) => format!("{name}< {} {}", answer.tag, shorten(&format!("{:?}", answer.rows))),
            Err(error) => format!("{name}< {} {}", error.state, error.message),
        });
        match answer {
            // The tasks run on for a moment after the power has gone, but nobody would have heard from them.
            Ok(_) if stage.machine.disk.is_off() => Err(Halt::Interrupted),
            Ok(answer) => Ok(Some(answer.rows)),
            Err(error) if tolerated.contains(&error.state.code()) && !stage.machine.disk.is_off() => Ok(None),
            Err(error) => Err(stage.explain(&error, sql)),
        }
    }

    pub fn ask(&mut self, sql: &str) -> Outcome<Rows> {
        self.attempt(sql, &[]).map(Option::unwrap_or_default)
    }

    /// The first column of each row.
    pub fn column<T: FromStr, C: FromIterator<T>>(&mut self, sql: &str) -> Outcome<C> {
        self.ask(sql)?.iter().map(|row| parse(&row[0])).collect()
    }
}

pub fn parse<T: FromStr>(value: &Option<String>) -> Outcome<T> {
    let parsed = value.as_ref().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| Halt::Violation(format!("unexpected value {value:?}")))
}
