//! Log records whose checksums have passed, each after a byte with its length. They are decoded, put into words as by
//! `surety waldump`, and applied to pages as by recovery.

#![no_main]

use libfuzzer_sys::fuzz_target;
use surety_engine::inspect;

fuzz_target!(|data: &[u8]| {
    let (mut rest, mut records) = (data, Vec::new());
    while let [length, after @ ..] = rest {
        // The highest lengths stand for rows that fill a page quickly.
        let length = if *length < 250 { usize::from(*length) } else { usize::from(*length - 249) * 700 };
        let (record, after) = after.split_at(after.len().min(length));
        records.push(record);
        rest = after;
    }
    for (record, steps) in records.iter().filter_map(|record| Some((record, inspect::steps(record)?))) {
        assert_eq!(steps.iter().map(|step| step.bytes).sum::<usize>(), record.len());
        assert!(steps.iter().all(|step| inspect::KINDS.contains(&step.kind) && !step.details.contains('\n')));
    }
    inspect::replay_on_blank_pages(records);
});
