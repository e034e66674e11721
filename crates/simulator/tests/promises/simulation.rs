//! The simulator itself: a slice of it, its replay, and its teeth.

use surety_simulator::{Options, simulate};

use crate::rig::test;

#[test]
fn a_slice_of_the_simulation_finds_no_violation() {
    for seed in 0..4 {
        assert_eq!(simulate(seed, &Options::default()).violation, None, "seed {seed}");
    }
}

#[test]
fn a_seed_replays_exactly_and_another_differs() {
    let run = |seed| simulate(seed, &Options { cuts: 8, ..Options::default() });
    let first = run(1);
    assert_ne!(run(2).digest, first.digest);
    assert_eq!(std::thread::spawn(move || run(1)).join().unwrap(), first);
}

#[test]
fn the_simulator_notices_a_missing_safeguard() {
    let options = Options { without: vec!["save-prepared"], ..Options::default() };
    assert!((0..20).any(|seed| simulate(seed, &options).violation.is_some()));
}

/// Otherwise the checks of indexes against tables would compare a table with itself.
#[test]
fn queries_that_check_an_index_do_use_it() {
    test(|rig| {
        rig.load("big", 5);
        let mut client = rig.open("SET enable_seqscan = off");
        for (clauses, index) in [("k >= 0", "big_pkey"), ("filler >= '' ORDER BY filler DESC", "big_filler_idx")] {
            let plan = client.run(&format!("EXPLAIN SELECT k, v FROM big WHERE {clauses}"));
            assert!(plan.contains(index), "{plan}");
        }
    });
}
