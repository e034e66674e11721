//! `pg_snapshot` and `txid_snapshot`. A value is its text.

use std::fmt;

use crate::{Result, Type, Value};

/// Which transactions had ended at one moment.
pub struct Snapshot {
    /// All earlier ones had ended.
    pub oldest: u64,
    /// None from here on had.
    pub bound: u64,
    /// Those between the two that had not, ascending.
    pub running: Vec<u64>,
}

impl Snapshot {
    pub(crate) fn parse(text: &str, ty: Type) -> Result<Snapshot> {
        let read = || {
            let (oldest, rest) = text.split_once(':')?;
            let (bound, list) = rest.split_once(':')?;
            let number = |digits: &str| digits.trim_start().parse::<u64>().ok();
            Snapshot::new(
                number(oldest)?,
                number(bound)?,
                list.split_terminator(',').map(number).collect::<Option<_>>()?,
            )
        };
        read().ok_or_else(|| super::invalid_syntax(ty, text))
    }

    fn new(oldest: u64, bound: u64, mut running: Vec<u64>) -> Option<Snapshot> {
        running.dedup();
        let is_ordered = running.is_sorted() && running.iter().all(|txn| (oldest..bound).contains(txn));
        (is_ordered && (1..=bound).contains(&oldest)).then_some(Snapshot { oldest, bound, running })
    }

    /// The count of those running in four bytes, then the two bounds and those ids in eight each.
    pub(super) fn from_binary(bytes: &[u8]) -> Option<Snapshot> {
        let (count, rest) = bytes.split_first_chunk()?;
        let ([oldest, bound, running @ ..], []) = rest.as_chunks() else { return None };
        let running: Vec<u64> = running.iter().map(|id| u64::from_be_bytes(*id)).collect();
        let is_whole = running.len() == u32::from_be_bytes(*count) as usize;
        Snapshot::new(u64::from_be_bytes(*oldest), u64::from_be_bytes(*bound), running).filter(|_| is_whole)
    }

    pub(super) fn write_binary(&self, out: &mut Vec<u8>) {
        out.extend((self.running.len() as u32).to_be_bytes());
        out.extend([self.oldest, self.bound].iter().chain(&self.running).flat_map(|id| id.to_be_bytes()));
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let running: Vec<String> = self.running.iter().map(u64::to_string).collect();
        write!(f, "{}:{}:{}", self.oldest, self.bound, running.join(","))
    }
}

impl From<Snapshot> for Value {
    fn from(snapshot: Snapshot) -> Value {
        snapshot.to_string().into()
    }
}
