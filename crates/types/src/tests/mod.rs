//! Properties that hold for every type. The answers of single functions are checked by the SQL tests.

mod codecs;
mod functions;
mod values;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};

/// Checks a property on a fixed sequence of cases.
#[track_caller]
fn check<S: Strategy>(
    what: impl std::fmt::Debug,
    cases: u32,
    inputs: S,
    property: impl Fn(S::Value) -> TestCaseResult,
) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    if let Err(failure) = TestRunner::new(config).run(&inputs, property) {
        panic!("{what:?}: {failure}");
    }
}
