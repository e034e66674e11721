//! `surety waldump`: the log's records in words, or what each kind adds up to.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Write};
use std::ops::{ControlFlow, Range};
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use surety_engine::inspect::{self, Log, Step};
use surety_engine::{FileId, Lsn, TxnId};
use surety_sql::replication::parse_lsn;
use surety_sql::session::EngineResult;
use surety_types::{Result, SqlState, bail};

use super::folder::Folder;
use super::table::{self, Style};
use super::{complain, counted, unwritten};

pub const EXAMPLES: &str = "\
It changes nothing, and also reads the folder of a running server. A record's position (LSN) is that of its end.

Examples:
  surety waldump -D data --stats
  surety waldump -D data --kind prepare,commit-prepared,rollback-prepared
  surety waldump -D data --start 0/01000400 --limit 20";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    folder: Folder,
    /// Only the records after this position [default: the oldest that the folder holds]
    #[arg(short, long, value_name = "LSN", value_parser = position)]
    start: Option<Lsn>,
    /// Only the records up to this position
    #[arg(short, long, value_name = "LSN", value_parser = position)]
    end: Option<Lsn>,
    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<u64>,
    /// Only these kinds
    #[arg(short, long, value_delimiter = ',', ignore_case = true, value_parser = PossibleValuesParser::new(inspect::KINDS))]
    kind: Vec<String>,
    /// Only what names this transaction
    #[arg(short = 'x', long, value_name = "ID")]
    txn: Option<u64>,
    /// Only what changes this table, index or sequence, as pg_relation_filenode() numbers it
    #[arg(long, value_name = "NUMBER")]
    file: Option<u64>,
    /// Print the count and the bytes of each kind, in place of the records
    #[arg(short = 'z', long)]
    stats: bool,
}

fn position(text: &str) -> Result<Lsn, &'static str> {
    parse_lsn(text).map_err(|_| "a position in the log looks like 0/016B3748")
}

impl Arguments {
    fn wants(&self, step: &Step) -> bool {
        // A table's out-of-line values are in the file after its own.
        let is_in = |wanted| step.file.is_some_and(|FileId(file)| file == wanted || file & !1 == wanted);
        (self.kind.is_empty() || self.kind.iter().any(|kind| kind.eq_ignore_ascii_case(step.kind)))
            && self.txn.is_none_or(|txn| step.txn == Some(TxnId(txn)))
            && self.file.is_none_or(is_in)
    }
}

#[derive(Default)]
struct Dump {
    records: u64,
    covered: Option<Range<Lsn>>,
    /// The count and the bytes of each kind.
    kinds: BTreeMap<&'static str, (u64, u64)>,
    /// The log has a GID only once, so the outcome gets it from here.
    undecided: HashMap<TxnId, String>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let (start, end) = (arguments.start.unwrap_or_default(), arguments.end.unwrap_or(Lsn(u64::MAX)));
    if start > end {
        bail!(INVALID_PARAMETER_VALUE, "the start {start} is after the end {end}");
    }
    let shadow = arguments.folder.shadow()?;
    let log = Log::open(shadow.clone()).sql()?;
    let (mut out, mut dump, mut failure) = (BufWriter::new(io::stdout().lock()), Dump::default(), Ok(()));
    let read = log.read(start, |stretch, record| {
        if dump.covered.is_none() && arguments.start.is_some_and(|start| start < stretch.start) {
            complain(&format!("surety: the folder holds no log before {}", stretch.start));
        }
        if stretch.end > end || arguments.limit.is_some_and(|limit| dump.records >= limit) {
            return ControlFlow::Break(());
        }
        let steps = inspect::steps(record).ok_or_else(|| log.malformed(stretch.end)).sql();
        failure = steps.and_then(|steps| dump.take(&arguments, stretch, steps, &mut out).map_err(unwritten));
        if failure.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    if arguments.stats {
        dump.write_statistics(log.redo_lsn(), &mut out).map_err(unwritten)?;
    }
    out.flush().map_err(unwritten)?;
    failure?;
    read.sql().map(|()| ExitCode::SUCCESS).or_else(|error| {
        // A server may have written, or recycled, what was being read.
        if error.state != SqlState::DATA_CORRUPTED || !arguments.folder.is_in_use(&*shadow) {
            return Err(error);
        }
        complain("surety: the log goes on, but the running server may have changed it meanwhile");
        Ok(ExitCode::SUCCESS)
    })
}

impl Dump {
    fn take(
        &mut self,
        arguments: &Arguments,
        stretch: Range<Lsn>,
        steps: Vec<Step>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (end, mut is_first) = (stretch.end, true);
        self.covered.get_or_insert(stretch).end = end;
        for mut step in steps {
            match (&step.gid, step.txn) {
                (Some(gid), Some(txn)) => drop(self.undecided.insert(txn, gid.clone())),
                (None, Some(txn)) if step.kind.ends_with("-prepared") => step.gid = self.undecided.remove(&txn),
                _ => {}
            }
            if !arguments.wants(&step) {
                continue;
            }
            self.records += u64::from(std::mem::take(&mut is_first));
            let (count, bytes) = self.kinds.entry(step.kind).or_default();
            (*count, *bytes) = (*count + 1, *bytes + step.bytes as u64);
            if !arguments.stats {
                write_step(end, &step, out)?;
            }
        }
        Ok(())
    }

    fn write_statistics(&self, redo: Lsn, out: &mut dyn Write) -> io::Result<()> {
        let mut kinds: Vec<_> = self.kinds.iter().map(|(kind, sums)| (*kind, *sums)).collect();
        kinds.sort_by_key(|(_, (_, bytes))| std::cmp::Reverse(*bytes));
        let total = kinds.iter().fold((0, 0), |sums, (_, (count, bytes))| (sums.0 + count, sums.1 + bytes));
        let ratio = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let row = |(kind, (count, bytes)): (&str, (u64, u64))| {
            let (average, share) =
                (format!("{:.1}", ratio(bytes, count)), format!("{:.1}%", 100.0 * ratio(bytes, total.1)));
            [kind.to_owned(), count.to_string(), bytes.to_string(), average, share].map(Some).into()
        };
        let rows = kinds.into_iter().chain([("total", total)]).map(row);
        table::write(&["kind", "count", "bytes", "average", "share"], 1, Style::default(), rows, out)?;
        let Range { start, end } = self.covered.clone().unwrap_or(redo..redo);
        let (records, bytes) = (counted(self.records, "record", "records"), end.0 - start.0);
        writeln!(out, "{records} in the {bytes} bytes from {start} to {end}; recovery would start at {redo}")
    }
}

/// The steps of one record have the same position.
fn write_step(end: Lsn, step: &Step, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{end} {:<17} bytes={}", step.kind, step.bytes)?;
    for (name, number) in
        [("txn", step.txn.map(|txn| txn.0)), ("file", step.file.map(|file| file.0)), ("page", step.page.map(u64::from))]
    {
        number.map_or(Ok(()), |number| write!(out, " {name}={number}"))?;
    }
    step.gid.as_ref().map_or(Ok(()), |gid| write!(out, " gid={gid:?}"))?;
    if let Some(time) = step.time.and_then(|micros| jiff::Timestamp::from_microsecond(micros).ok()) {
        write!(out, " time={time:.6}")?;
    }
    writeln!(out, "{}", step.details)
}
