//! Tests of the log on the simulated disk.
