//! TABLESAMPLE. Whether a page or a row is taken depends only on the seed and on where it is stored.

use surety_engine::TableScan;
use surety_types::{Result, Value, bail};

use super::scan::Receiver;
use super::{Builder, Input, Operator};
use crate::exec::code::Code;
use crate::exec::run::Run;
use crate::ir::Sample;
use crate::session::EngineResult;

struct Sampled {
    receiver: Receiver,
    takes_pages: bool,
    percent: Code,
    repeatable: Option<Code>,
    share: f64,
    /// A random one is kept for the whole run, so that the inner side of a join gives the same rows each time.
    seed: Option<u64>,
    unread: std::ops::Range<u32>,
    scan: TableScan,
}

pub(super) fn build(builder: &mut Builder, receiver: Receiver, sample: &Sample) -> Result<Input> {
    Ok(Box::new(Sampled {
        receiver,
        takes_pages: sample.takes_pages,
        percent: builder.compiler.compile(&sample.percent)?,
        repeatable: builder.compiler.optional(sample.seed.as_ref())?,
        share: 0.0,
        seed: None,
        unread: 0..0,
        scan: TableScan::default(),
    }))
}

fn is_taken(seed: u64, share: f64, page: u32, slot: u16) -> bool {
    let place = fastrand::Rng::with_seed(u64::from(page) << 16 | u64::from(slot)).u64(..);
    fastrand::Rng::with_seed(seed ^ place).f64() < share
}

impl Operator for Sampled {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.share = match self.percent.eval(run)? {
            Value::Float(percent) if (0.0..=100.0).contains(&percent) => percent / 100.0,
            Value::Null => bail!(INVALID_TABLESAMPLE_ARGUMENT, "TABLESAMPLE parameter cannot be null"),
            _ => bail!(INVALID_TABLESAMPLE_ARGUMENT, "sample percentage must be between 0 and 100"),
        };
        self.seed = match self.repeatable.as_ref().map(|seed| seed.eval(run)).transpose()? {
            None => self.seed.or_else(|| Some(fastrand::u64(..))),
            Some(Value::Float(seed)) => Some((seed + 0.0).to_bits()),
            Some(_) => bail!(INVALID_TABLESAMPLE_REPEAT, "TABLESAMPLE REPEATABLE parameter cannot be null"),
        };
        let heap = self.receiver.reader.heap();
        self.unread = 0..heap.pages();
        self.scan.start(heap, 0..0);
        self.receiver.note_whole_read(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        let (seed, share, takes_pages) = (self.seed.unwrap_or_default(), self.share, self.takes_pages);
        loop {
            run.cx.check_cancel()?;
            if let Some((id, row)) = self.scan.next(&run.cx.engine, run.shared.snapshot()).sql()? {
                if (takes_pages || is_taken(seed, share, id.page, id.slot)) && self.receiver.accepts(run, id, row)? {
                    return Ok(true);
                }
                continue;
            }
            let Some(page) = self.unread.find(|&page| !takes_pages || is_taken(seed, share, page, 0)) else {
                return Ok(false);
            };
            self.scan.start(self.receiver.reader.heap(), page..page + 1);
        }
    }

    fn close(&mut self) {
        self.seed = None;
    }
}
