//! Tests of the engine as a whole, on the simulated disk.

use proptest::test_runner::{Config as ProptestConfig, RngSeed};

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}
