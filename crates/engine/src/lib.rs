//! Surety's storage and transaction engine.
