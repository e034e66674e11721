//! Positions in the log.

use std::fmt;

/// A byte position in the log. A record's LSN is the position just past its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lsn(pub u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:08X}", self.0 >> 32, self.0 as u32)
    }
}

/// Proof that the log is on stable storage up to this position. Only this crate makes one.
#[derive(Clone, Copy, Debug)]
pub struct Durable(pub(crate) Lsn);

impl Durable {
    pub fn lsn(self) -> Lsn {
        self.0
    }
}

impl std::str::FromStr for Lsn {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Lsn, Self::Err> {
        let (high, low) = text.split_once('/').unwrap_or((text, ""));
        Ok(Lsn(u64::from(u32::from_str_radix(high, 16)?) << 32 | u64::from(u32::from_str_radix(low, 16)?)))
    }
}
