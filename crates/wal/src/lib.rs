//! Surety's write-ahead log.
