//! Numbers with units of memory or time, read and shown as PostgreSQL does.

/// The unit in which a numeric setting is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    None,
    Bytes,
    Kilobytes,
    Pages,
    Megabytes,
    Milliseconds,
    Seconds,
}

/// Suffixes, largest first, with their size in bytes or microseconds.
const MEMORY: &[(&str, i64)] = &[("TB", 1 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10), ("B", 1)];
const TIME: &[(&str, i64)] =
    &[("d", 86_400_000_000), ("h", 3_600_000_000), ("min", 60_000_000), ("s", 1_000_000), ("ms", 1000), ("us", 1)];

/// Why a number could not be read.
#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    NotANumber,
    UnknownUnit,
}

impl Unit {
    /// The suffixes that this unit converts from, and its own size on their scale.
    fn scale(self) -> (&'static [(&'static str, i64)], i64) {
        match self {
            Unit::None => (&[], 1),
            Unit::Bytes => (MEMORY, 1),
            Unit::Kilobytes => (MEMORY, 1 << 10),
            Unit::Pages => (MEMORY, 8 << 10),
            Unit::Megabytes => (MEMORY, 1 << 20),
            Unit::Milliseconds => (TIME, 1000),
            Unit::Seconds => (TIME, 1_000_000),
        }
    }

    /// The `unit` column of `pg_settings`.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Unit::None => None,
            Unit::Bytes => Some("B"),
            Unit::Kilobytes => Some("kB"),
            Unit::Pages => Some("8kB"),
            Unit::Megabytes => Some("MB"),
            Unit::Milliseconds => Some("ms"),
            Unit::Seconds => Some("s"),
        }
    }

    pub fn hint(self) -> Option<&'static str> {
        match self {
            Unit::None => None,
            Unit::Milliseconds | Unit::Seconds => {
                Some(r#"Valid units for this parameter are "us", "ms", "s", "min", "h", and "d"."#)
            }
            _ => Some(r#"Valid units for this parameter are "B", "kB", "MB", "GB", and "TB"."#),
        }
    }

    /// Reads a number and an optional suffix, giving the amount in this unit.
    pub fn parse(self, text: &str) -> Result<f64, Unreadable> {
        let text = text.trim();
        if let Some(hex) = text.strip_prefix("0x").and_then(|digits| i64::from_str_radix(digits, 16).ok()) {
            return Ok(hex as f64);
        }
        let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let number: f64 = digits.trim_end().parse().map_err(|_| Unreadable::NotANumber)?;
        let suffix = &text[digits.len()..];
        if suffix.is_empty() {
            return Ok(number);
        }
        let (suffixes, own) = self.scale();
        let (_, size) = suffixes.iter().find(|(name, _)| *name == suffix).ok_or(Unreadable::UnknownUnit)?;
        Ok(number * *size as f64 / own as f64)
    }

    /// Shows an amount with the largest suffix that keeps it whole.
    pub fn show(self, amount: i64) -> String {
        let (suffixes, own) = self.scale();
        let total = amount * own;
        match suffixes.iter().find(|(_, size)| amount > 0 && total % size == 0) {
            Some((suffix, size)) => format!("{}{suffix}", total / size),
            None => amount.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_convert_between_units() {
        assert_eq!(Unit::Pages.parse("32MB"), Ok(4096.0));
        assert_eq!(Unit::Milliseconds.parse(" 1.5 s "), Ok(1500.0));
        assert_eq!(Unit::Seconds.parse("1h"), Ok(3600.0));
        assert_eq!(Unit::Kilobytes.parse("1mb"), Err(Unreadable::UnknownUnit));
        assert_eq!(Unit::Kilobytes.parse("lots"), Err(Unreadable::NotANumber));
    }

    #[test]
    fn amounts_show_in_the_largest_whole_unit() {
        assert_eq!(Unit::Pages.show(16384), "128MB");
        assert_eq!(Unit::Milliseconds.show(90_000), "90s");
        assert_eq!(Unit::Milliseconds.show(0), "0");
        assert_eq!(Unit::Kilobytes.show(-1), "-1");
    }
}
