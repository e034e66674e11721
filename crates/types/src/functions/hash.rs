//! `hashtext` and its kin. Applications make advisory lock keys and shard numbers with them, so the results are
//! PostgreSQL's on a little-endian machine: Bob Jenkins's lookup3, with other starting values.

use super::{ok, ty::*};
use crate::registry::Registry;
use crate::{Call, Result, Value};

struct State([u32; 3]);

impl State {
    fn add(&mut self, block: &[u8; 12]) {
        for (word, bytes) in self.0.iter_mut().zip(block.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(*bytes));
        }
    }

    fn mix(&mut self) {
        for turn in [4, 6, 8, 16, 19, 4] {
            let [a, b, c] = self.0;
            self.0 = [b, c.wrapping_add(b), a.wrapping_sub(c) ^ c.rotate_left(turn)];
        }
    }

    fn finish(mut self) -> u64 {
        for turn in [14, 11, 25, 16, 4, 14, 24] {
            let [a, b, c] = self.0;
            self.0 = [b, (c ^ b).wrapping_sub(b.rotate_left(turn)), a];
        }
        u64::from(self.0[0]) << 32 | u64::from(self.0[1])
    }
}

fn lookup3(bytes: &[u8], seed: u64) -> u64 {
    let mut state = State([(bytes.len() as u32).wrapping_add(0x9E37_79B9 + 3_923_095); 3]);
    if seed != 0 {
        state.0 = [state.0[0].wrapping_add((seed >> 32) as u32), state.0[1].wrapping_add(seed as u32), state.0[2]];
        state.mix();
    }
    let (blocks, rest) = bytes.as_chunks();
    for block in blocks {
        state.add(block);
        state.mix();
    }
    let mut last = [0; 12];
    last[..rest.len()].copy_from_slice(rest);
    // The lowest byte of the last word is left free.
    last[8..].rotate_right(1);
    state.add(&last);
    state.finish()
}

/// Integers that fit 32 bits hash alike, whatever their type.
fn fold(number: i64) -> [u8; 4] {
    (number as u32 ^ (if number < 0 { !number } else { number } >> 32) as u32).to_le_bytes()
}

/// With a seed, the result has 64 bits.
fn hash(_: &Call, args: &[Value]) -> Result<Value> {
    let bytes: &[u8] = match &args[0] {
        Value::Int(number) => &fold(*number),
        Value::Interval(interval) => &fold(interval.span() as i64),
        Value::Uuid(bytes) => bytes,
        string => string.octets(),
    };
    match args.get(1) {
        Some(seed) => ok(lookup3(bytes, seed.int() as u64) as i64),
        None => ok(lookup3(bytes, 0) as i32),
    }
}

pub(super) fn register(r: &mut Registry) {
    for (plain, seeded, ty) in [
        ("hashtext", "hashtextextended", TEXT),
        ("hashname", "hashnameextended", NAME),
        ("hashbytea", "hashbyteaextended", BYTEA),
        ("hashint2", "hashint2extended", INT2),
        ("hashint4", "hashint4extended", INT4),
        ("hashint8", "hashint8extended", INT8),
        ("uuid_hash", "uuid_hash_extended", UUID),
        ("interval_hash", "interval_hash_extended", INTERVAL),
    ] {
        r.scalar(plain, &[ty], INT4, hash);
        r.scalar(seeded, &[ty, INT8], INT8, hash);
    }
}
