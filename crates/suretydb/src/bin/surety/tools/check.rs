//! `surety check`: recovers a folder behind a shadow, and verifies what a server would then find.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::Arc;

use indicatif::ProgressBar;
use surety_engine::inspect::{self, Log};
use surety_engine::{Lsn, PAGE_BYTES};
use surety_os::{Disk, ShadowDisk};
use surety_sql::check::{self, Report, Totals};
use surety_sql::session::EngineResult;
use surety_types::{Result, SqlState};

use super::folder::{Folder, Opened};
use super::{counted, table, unwritten};

pub const EXAMPLES: &str = "\
It verifies the checksums of the log and of every page, the structure of tables and B-trees, out-of-line values, and \
each index against its table. What recovery would write goes to a temporary file. The exit status is 0 if all is sound, \
3 if there is damage, and 1 if the folder could not be checked.

Example:
  surety check -D /var/lib/surety/data";

const DAMAGED: u8 = 3;
/// Further problems of one table or index are only counted.
const SHOWN_PER_SUBJECT: u64 = 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    folder: Folder,
}

struct Findings {
    bar: ProgressBar,
    problems: u64,
    subject: String,
    problems_of_subject: u64,
    /// Reading the log and recovering from it meet the same damage.
    shown: BTreeSet<String>,
}

impl Findings {
    fn say(&self, line: &str) {
        // If the output is gone, writing the summary will say so.
        let _ = self.bar.suspend(|| writeln!(io::stdout(), "{}", table::printable(line)));
    }

    fn end_subject(&mut self) {
        if let Some(more @ 1..) = std::mem::take(&mut self.problems_of_subject).checked_sub(SHOWN_PER_SUBJECT) {
            self.say(&format!("{}: and {more} more", self.subject));
        }
    }
}

impl Report for Findings {
    fn problem(&mut self, subject: &str, problem: &str) {
        if subject != self.subject {
            self.end_subject();
            self.subject = subject.to_owned();
        }
        if self.problems_of_subject < SHOWN_PER_SUBJECT {
            let is_repeated = problem.starts_with("file ") && !self.shown.insert(problem.to_owned());
            if is_repeated {
                return;
            }
            self.say(&format!("{subject}: {problem}"));
        }
        self.problems += 1;
        self.problems_of_subject += 1;
    }

    fn omission(&mut self, subject: &str, reason: &str) {
        self.end_subject();
        self.say(&format!("{subject}: not fully checked, because {reason}"));
    }

    fn progress(&mut self, pages_done: u64, pages: u64) {
        self.bar.set_length(pages * PAGE_BYTES as u64);
        self.bar.set_position(pages_done * PAGE_BYTES as u64);
    }
}

pub fn run(Arguments { folder }: Arguments) -> Result<ExitCode> {
    let shadow = folder.shadow()?;
    folder.require_stopped(&*shadow, "Stop the server, or check a backup of it.")?;
    let _no_server = shadow.lock();
    let (bar, (problems, subject, problems_of_subject, shown)) = (crate::archive::progress_bar(0), Default::default());
    let mut findings = Findings { bar, problems, subject, problems_of_subject, shown };
    let mut records = 0;
    or_problem(&mut findings, "the log", verify_log(shadow.clone(), &mut records))?;
    let recovered = Opened::behind(shadow.clone());
    let Totals { tables, indexes, rows, pages } = match or_problem(&mut findings, "recovery", recovered)? {
        Some(opened) => opened.and_close(|server| check::run(server, &mut findings))?,
        None => {
            findings.omission("tables and indexes", "the folder does not recover");
            let pages = inspect::verify_saved_pages(shadow, &mut |flaw| findings.problem("pages", &flaw.to_string()));
            Totals { pages: or_problem(&mut findings, "pages", pages.sql())?.unwrap_or(0), ..Totals::default() }
        }
    };
    findings.end_subject();
    findings.bar.finish_and_clear();
    let amounts = [
        counted(tables, "table", "tables"),
        counted(indexes, "index", "indexes"),
        counted(rows, "row", "rows"),
        counted(pages, "page", "pages"),
        counted(records, "log record", "log records"),
    ];
    let verdict =
        if findings.problems == 0 { "no problems".into() } else { counted(findings.problems, "problem", "problems") };
    writeln!(io::stdout(), "checked {}: {verdict}", amounts.join(", ")).map_err(unwritten)?;
    Ok(ExitCode::from(if findings.problems == 0 { 0 } else { DAMAGED }))
}

/// Damage is a finding. Any other error, such as a newer format or a lack of permission, ends the check.
fn or_problem<T>(findings: &mut Findings, subject: &str, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.state == SqlState::DATA_CORRUPTED => {
            findings.problem(subject, &error.message);
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn verify_log(shadow: Arc<ShadowDisk>, records: &mut u64) -> Result<()> {
    let (log, mut verdict) = (Log::open(shadow).sql()?, Ok(()));
    let read = log.read(Lsn(0), |stretch, record| {
        *records += 1;
        verdict = log.verify(stretch.end, record);
        if verdict.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    read.and(verdict).sql()
}
