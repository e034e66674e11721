//! What values and functions need to know of the connection that uses them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{DateStyle, Error, IntervalStyle, Kind, Oid, Result, RowShape, TimeZone, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ByteaOutput {
    #[default]
    Hex,
    Escape,
}

/// The settings that change how values are read and printed. The default is PostgreSQL's, in UTC.
#[derive(Clone, Debug)]
pub struct Formats {
    pub time_zone: TimeZone,
    pub date_style: DateStyle,
    pub interval_style: IntervalStyle,
    pub extra_float_digits: i32,
    pub bytea_output: ByteaOutput,
}

impl Default for Formats {
    fn default() -> Formats {
        Formats {
            time_zone: TimeZone::utc(),
            date_style: DateStyle::default(),
            interval_style: IntervalStyle::default(),
            extra_float_digits: 1,
            bytea_output: ByteaOutput::Hex,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EnumLabel {
    /// Both the label's identity in stored rows and its place in the order, so it never changes.
    pub rank: u64,
    pub name: String,
}

impl EnumLabel {
    /// The distance between the ranks of labels that are added at the end.
    pub const STEP: u64 = 1 << 48;

    /// A rank for a new label between two neighbours, unless 48 labels in a row were put into the same gap.
    pub fn rank_between(before: Option<u64>, after: Option<u64>) -> Option<u64> {
        let (low, high) = (before.unwrap_or(0), after.unwrap_or(u64::MAX));
        let step = if after.is_some() { (high - low) / 2 } else { Self::STEP.min((high - low) / 1024) };
        (step > 0).then_some(low + step)
    }
}

/// The generator behind a connection's `random()`, which `setseed` restarts. It seeds itself at first use.
#[derive(Debug, Default)]
pub struct Random(AtomicU64);

impl Random {
    pub fn restart(&self, seed: u64) {
        self.0.store(seed | 1, Relaxed);
    }

    pub(crate) fn next(&self) -> u64 {
        if self.0.load(Relaxed) == 0 {
            self.restart(surety_os::random::u64());
        }
        let mut generator = fastrand::Rng::with_seed(self.0.load(Relaxed));
        let number = generator.u64(..);
        self.0.store(generator.get_seed(), Relaxed);
        number
    }
}

/// The connection, as this crate sees it. The lookups' defaults are those of a database without user objects.
pub trait Context {
    fn formats(&self) -> &Formats;

    /// When the transaction began, as in [`Value::Timestamp`](crate::Value::Timestamp).
    fn transaction_time(&self) -> i64;

    fn statement_time(&self) -> i64;

    fn random(&self) -> &Random;

    /// Called from loops that can run long. Fails if the statement was cancelled or has timed out.
    fn check_cancel(&self) -> Result<()> {
        Ok(())
    }

    /// An enum, a domain, a row type, or an array of one of them.
    fn user_type(&self, _oid: Oid) -> Option<Type> {
        None
    }

    /// The name of an enum, a domain or a row type, quoted and qualified as far as the search path requires.
    fn user_type_name(&self, _oid: Oid) -> Option<String> {
        None
    }

    /// An enum's labels, by rising rank.
    fn enum_labels(&self, _oid: Oid) -> Option<Arc<[EnumLabel]>> {
        None
    }

    fn row_shape(&self, _oid: Oid) -> Option<Arc<RowShape>> {
        None
    }

    /// Reads a `regclass`, `regtype` or other such name, as the user wrote it. Numbers never get here.
    fn reg_oid(&self, kind: Kind, _name: &str) -> Result<Oid> {
        Err(Error::unsupported(format_args!("looking up a name of kind {kind:?}")))
    }

    /// The printed form of a `regclass` or other such value, if the object exists.
    fn reg_name(&self, _kind: Kind, _oid: Oid) -> Option<String> {
        None
    }

    /// Reads a type as SQL spells it, with its modifier: "varchar(4)[]".
    fn parse_type(&self, name: &str) -> Result<Type> {
        Type::from_name(name)?.ok_or_else(|| crate::error!(UNDEFINED_OBJECT, "type \"{name}\" does not exist"))
    }

    /// Any type, built in or not.
    fn type_by_oid(&self, oid: Oid) -> Option<Type> {
        Type::from_oid(oid).or_else(|| self.user_type(oid))
    }
}

/// A context without a connection or a catalog, for tests and tools.
#[derive(Debug, Default)]
pub struct PlainContext {
    pub formats: Formats,
    pub now: i64,
    pub random: Random,
}

impl Context for PlainContext {
    fn formats(&self) -> &Formats {
        &self.formats
    }

    fn transaction_time(&self) -> i64 {
        self.now
    }

    fn statement_time(&self) -> i64 {
        self.now
    }

    fn random(&self) -> &Random {
        &self.random
    }
}
