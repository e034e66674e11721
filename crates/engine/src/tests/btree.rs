//! The B-tree against a sorted set.

use std::collections::BTreeSet;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use proptest::prelude::*;
use surety_os::{SimDisk, sim, task};

use super::{Db, entries, seeded, small, with_db};
use crate::{Direction, Error, Index, IndexScan, KEY_MAX_BYTES, RowId};

type Model = BTreeSet<(Vec<u8>, RowId)>;

/// Keys of one tree have one length, so none is a prefix of another. They differ only at the end, which makes
/// separators as long as they get.
fn key(number: u16, length: usize) -> Vec<u8> {
    [&vec![0xff; length - 2][..], &number.to_be_bytes()].concat()
}

fn id(serial: usize) -> RowId {
    RowId { page: serial as u32, slot: 0 }
}

#[derive(Clone, Debug)]
enum Step {
    Insert { first: u16, count: u16, stride: i16 },
    Remove(std::ops::Range<u16>),
    Scan(Bound<u16>, Bound<u16>, bool),
    PowerCut,
}

fn step() -> impl Strategy<Value = Step> {
    let bound = || prop_oneof![Just(Unbounded), (0..600u16).prop_map(Included), (0..600u16).prop_map(Excluded)];
    prop_oneof![
        4 => (0..600u16, 1..120u16, prop::sample::select(&[0i16, 1, -1, 37][..]))
            .prop_map(|(first, count, stride)| Step::Insert { first, count, stride }),
        2 => (0..600u16, 0..500u16).prop_map(|(first, count)| Step::Remove(first.saturating_sub(100)..first + count)),
        4 => (bound(), bound(), any::<bool>()).prop_map(|(low, high, forward)| Step::Scan(low, high, forward)),
        1 => Just(Step::PowerCut),
    ]
}

fn check_scan(index: &Index, model: &Model, low: Bound<Vec<u8>>, high: Bound<Vec<u8>>, is_forward: bool) {
    let (mut scan, direction) =
        (IndexScan::default(), if is_forward { Direction::Forward } else { Direction::Backward });
    scan.start(index, low.as_ref().map(Vec::as_slice), high.as_ref().map(Vec::as_slice), direction);
    let mut expected: Vec<_> =
        model.iter().filter(|(key, _)| std::ops::RangeBounds::contains(&(low.clone(), high.clone()), key)).collect();
    if !is_forward {
        expected.reverse();
    }
    for (key, id) in expected {
        assert_eq!(scan.next().unwrap(), Some((&key[..], *id)));
    }
    assert_eq!(scan.next().unwrap(), None);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_tree_holds_what_a_sorted_set_holds(
        length in prop::sample::select(&[2, 200, 900, KEY_MAX_BYTES][..]),
        built in 0..300u16,
        steps in prop::collection::vec(step(), 1..20),
    ) {
        sim::run(1, move || {
            let mut db = Db::open(SimDisk::new(1), small()).unwrap();
            let mut model: Model = (0..built).map(|number| (key(number * 2, length), id(number.into()))).collect();
            let (mut builder, mut serial) = (db.engine.root_index().builder(), 1000..);
            model.iter().for_each(|(key, id)| builder.push(key, *id).unwrap());
            builder.finish().unwrap();
            for step in steps {
                let (index, mut session) = (db.engine.root_index(), db.session());
                match step {
                    Step::Insert { first, count, stride } => {
                        for (nth, serial) in (0..count).zip(&mut serial) {
                            let number = (i32::from(first) + i32::from(nth) * i32::from(stride)).rem_euclid(600) as u16;
                            index.insert(&mut session, &key(number, length), id(serial)).unwrap();
                            model.insert((key(number, length), id(serial)));
                        }
                    }
                    Step::Remove(range) => {
                        let keys = key(range.start, length)..key(range.end, length);
                        let mut dead: Vec<_> = model.extract_if(.., |(key, _)| keys.contains(key)).map(|(_, id)| id).collect();
                        dead.sort();
                        index.remove_entries(&mut session, &dead).unwrap();
                    }
                    Step::Scan(low, high, is_forward) => {
                        check_scan(&index, &model, low.map(|low| key(low, length)), high.map(|high| key(high, length)), is_forward);
                    }
                    Step::PowerCut => {
                        db.engine.wait_durable(db.engine.insert_lsn()).unwrap();
                        db = db.after_power_cut();
                    }
                }
            }
            [true, false].into_iter().for_each(|is_forward| check_scan(&db.engine.root_index(), &model, Unbounded, Unbounded, is_forward));
        });
    }
}

#[test]
fn scans_miss_nothing_while_others_split_and_merge_around_them() {
    for seed in 0..10 {
        sim::run(seed, move || {
            let db = Db::open(SimDisk::new(seed), crate::Config { buffer_bytes: 1 << 20, ..small() }).unwrap();
            let (index, mut session) = (db.engine.root_index(), db.session());
            let stable: Vec<_> = (0..20).map(|number| (key(number * 20, 900), id(number.into()))).collect();
            stable.iter().for_each(|(key, id)| index.insert(&mut session, key, *id).unwrap());
            let churn = |first: usize| {
                let (index, mut session) = (index.clone(), db.session());
                task::spawn("", move || {
                    let ids: Vec<_> = (first..first + 100).map(id).collect();
                    for _ in 0..3 {
                        ids.iter().for_each(|id| {
                            index.insert(&mut session, &key((id.page * 7 % 400) as u16, 900), *id).unwrap()
                        });
                        index.remove_entries(&mut session, &ids).unwrap();
                    }
                })
            };
            let writers = [1000, 2000].map(|first| churn(first).unwrap());
            for _ in 0..30 {
                assert_eq!(
                    entries(&index).unwrap().into_iter().filter(|(_, id)| id.page < 1000).collect::<Vec<_>>(),
                    stable
                );
            }
            writers.into_iter().for_each(task::Handle::join);
            assert_eq!(entries(&index).unwrap(), stable);
        });
    }
}

#[test]
fn a_queue_reuses_its_nodes_also_after_a_restart() {
    with_db(small(), |mut db| {
        let mut sizes = Vec::new();
        for round in 0..8 {
            let (index, mut session) = (db.engine.root_index(), db.session());
            let serials = round * 500..(round + 1) * 500;
            index.remove_entries(&mut session, &(0..serials.start).map(id).collect::<Vec<_>>()).unwrap();
            serials.for_each(|serial| index.insert(&mut session, &key(serial as u16, 300), id(serial)).unwrap());
            sizes.push(index.pages());
            db.engine.checkpoint().unwrap();
            db = db.after_power_cut();
        }
        assert!(sizes[7] <= sizes[0] + 2, "{sizes:?}");
    });
}

#[test]
fn a_key_past_the_limit_is_refused() {
    with_db(small(), |db| {
        let inserted = db.engine.root_index().insert(&mut db.session(), &key(1, KEY_MAX_BYTES + 1), id(1));
        assert!(matches!(inserted, Err(Error::LimitExceeded(_))));
    });
}
