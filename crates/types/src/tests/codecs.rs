use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use proptest::collection::vec;
use proptest::prelude::*;

use super::check;
use super::values::{column_types, nullable, of_type};
use crate::codec::{self, SortOrder};
use crate::{DateStyle, IntervalStyle, PlainContext, Result, TimeZone, Type, Value};

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

#[track_caller]
fn round_trips(ty: Type, there_and_back: impl Fn(&Value) -> Result<Value>) {
    check(ty, 100, of_type(ty), |value| {
        let back = there_and_back(&value)?;
        prop_assert!(back.is_identical(&value), "came back as {back:?}");
        Ok(())
    });
}

#[test]
fn keys_and_hashes_agree_with_the_order_of_values() {
    let hash = |value: &Value| BuildHasherDefault::<DefaultHasher>::new().hash_one(value);
    for ty in column_types().chain([Type::RECORD]) {
        check(ty, 30, (vec(nullable(ty), 12), any::<[bool; 2]>()), |(values, [descending, nulls_first])| {
            let key = |value| written(|out| codec::write_key(value, SortOrder { descending, nulls_first }, out));
            for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
                let reversed = if a.is_null() || b.is_null() { nulls_first } else { descending };
                prop_assert_eq!(key(a).cmp(&key(b)), if reversed { b.cmp(a) } else { a.cmp(b) }, "{:?} and {:?}", a, b);
                prop_assert_eq!(key(a).starts_with(&key(b)), a == b);
                prop_assert!(a != b || hash(a) == hash(b));
            }
            Ok(())
        });
    }
}

#[test]
fn stored_and_spilled_values_come_back_unchanged() {
    for ty in column_types().chain([Type::RECORD]) {
        round_trips(ty, |value| codec::read_stored(&written(|out| codec::write_stored(value, ty, out)), ty));
        round_trips(ty, |value| codec::read_spill(&mut &written(|out| codec::write_spill(value, out))[..]));
    }
}

#[test]
fn a_path_finds_the_same_in_stored_jsonb_as_in_its_tree() {
    check(
        Type::JSONB,
        500,
        (of_type(Type::JSONB), vec("[ab01]|-1|", 0..3), any::<bool>()),
        |(tree, path, by_index)| {
            let stored = codec::read_stored(&written(|out| codec::write_stored(&tree, Type::JSONB, out)), Type::JSONB)?;
            let [in_tree, in_stored] = [tree, stored].map(|value| match value {
                Value::Jsonb(document) => Value::from(document.follow(path.iter().map(String::as_str), by_index)),
                other => panic!("{other:?} is not jsonb"),
            });
            prop_assert_eq!(in_tree, in_stored);
            Ok(())
        },
    );
}

#[test]
fn text_and_binary_forms_come_back_unchanged() {
    let cx = &PlainContext::default();
    for ty in column_types() {
        round_trips(ty, |value| codec::parse_text(&codec::to_text(value, ty, cx)?, ty, cx));
        round_trips(ty, |value| {
            let mut out = Vec::new();
            codec::write_binary(value, ty, cx, &mut out)?;
            codec::parse_binary(&out, ty, cx)
        });
    }
}

#[test]
fn dates_and_intervals_come_back_in_every_style() {
    let styles =
        [("ISO", "postgres"), ("SQL, DMY", "sql_standard"), ("Postgres, MDY", "iso_8601"), ("German", "iso_8601")];
    for (date_style, interval_style) in styles {
        let mut cx = PlainContext::default();
        cx.formats.date_style = DateStyle::default().parse(date_style).unwrap();
        cx.formats.interval_style = IntervalStyle::parse(interval_style).unwrap();
        cx.formats.time_zone = TimeZone::parse("America/New_York").unwrap();
        for ty in [Type::DATE, Type::TIMESTAMP, Type::TIMESTAMPTZ, Type::INTERVAL] {
            round_trips(ty, |value| codec::parse_text(&codec::to_text(value, ty, &cx)?, ty, &cx));
        }
    }
}

#[test]
fn damaged_forms_give_a_value_that_prints_or_an_error() {
    let cx = &PlainContext::default();
    for ty in column_types() {
        check(ty, 100, (of_type(ty), any::<prop::sample::Index>(), any::<u8>()), |(value, at, byte)| {
            let damaged = |mut form: Vec<u8>| {
                let at = at.index(form.len() + 1);
                form.splice(at..form.len().min(at + 1), (byte % 4 != 0).then_some(byte));
                form
            };
            let text = damaged(codec::to_text(&value, ty, cx)?.into());
            let binary = damaged(written(|out| codec::write_binary(&value, ty, cx, out).unwrap()));
            let from_text = codec::check_utf8(&text).and_then(|text| codec::parse_text(text, ty, cx));
            for value in [from_text, codec::parse_binary(&binary, ty, cx)].into_iter().flatten() {
                prop_assert!(codec::to_text(&value, ty, cx).is_ok());
            }
            let stored = codec::read_stored(&damaged(written(|out| codec::write_stored(&value, ty, out))), ty);
            match stored {
                Ok(value) => prop_assert!(value.cmp(&value).is_eq()),
                Err(error) => prop_assert_eq!(error.state, crate::SqlState::DATA_CORRUPTED),
            }
            Ok(())
        });
    }
}

/// Rows and indexes on disk hold these bytes, so they can never change.
#[test]
fn stored_forms_and_keys_are_pinned() {
    let cx = &PlainContext::default();
    let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut found = String::new();
    for line in include_str!("forms.txt").lines() {
        let [name, text, ..] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("bad line: {line}") };
        let ty = Type::from_name(name).unwrap().unwrap();
        let value = codec::parse_text(text, ty, cx).unwrap();
        let stored = hex(written(|out| codec::write_stored(&value, ty, out)));
        let key = hex(written(|out| codec::write_key(&value, SortOrder::ASCENDING, out)));
        found += &format!("{name} | {text} | {stored} | {key}\n");
    }
    assert!(found == include_str!("forms.txt"), "the forms are now:\n{found}");
}
