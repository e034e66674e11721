//! Surety's PostgreSQL protocol server.
