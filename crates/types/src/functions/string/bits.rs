//! What bit strings have beside the functions that they share with other strings.

use super::binary::{index, new_bit};
use super::from_parts;
use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Accumulator, Call, Result, Value, bail};

/// Applies `&`, `|` or `^` to each pair of bits.
fn combine<const OPERATOR: char>(a: &Value, b: &Value) -> Result<Value> {
    let (name, operation): (_, fn(u8, u8) -> u8) = match OPERATOR {
        '&' => ("AND", |a, b| a & b),
        '|' => ("OR", |a, b| a | b),
        _ => ("XOR", |a, b| a ^ b | b'0'),
    };
    if a.bytes().len() != b.bytes().len() {
        bail!(STRING_DATA_LENGTH_MISMATCH, "cannot {name} bit strings of different sizes");
    }
    ok(a.bytes().iter().zip(b.bytes()).map(|(&a, &b)| operation(a, b)).collect::<Vec<u8>>())
}

fn shift_left(bits: &Value, distance: i64) -> Result<Value> {
    let bit = |at: usize| {
        at.checked_add_signed(distance as isize).and_then(|from| bits.bytes().get(from)).map_or(b'0', |&bit| bit)
    };
    ok((0..bits.bytes().len()).map(bit).collect::<Vec<u8>>())
}

fn set_bit(_: &Call, args: &[Value]) -> Result<Value> {
    let (mut bits, at) = (args[0].bytes().to_vec(), bit_index(args)?);
    bits[at] = b'0' + new_bit(&args[2])?;
    ok(bits)
}

fn bit_index(args: &[Value]) -> Result<usize> {
    index(args, 1).map_err(|mut error| {
        error.message =
            format!("bit index {} out of valid range (0..{})", args[1].int(), args[0].bytes().len() as i64 - 1);
        error
    })
}

#[derive(Default)]
struct Combined<const OPERATOR: char>(Option<Value>);

impl<const OPERATOR: char> Accumulator for Combined<OPERATOR> {
    fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
        self.0 = Some(self.0.as_ref().map_or(Ok(args[0].clone()), |so_far| combine::<OPERATOR>(so_far, &args[0]))?);
        Ok(())
    }

    fn result(&self, _: &Call) -> Result<Value> {
        ok(self.0.clone())
    }
}

fn register_bitwise<const OPERATOR: char>(r: &mut Registry, operator: &'static str, aggregate: &'static str) {
    r.scalar(operator, &[BIT, BIT], BIT, |_, a| combine::<OPERATOR>(&a[0], &a[1]));
    r.aggregate(aggregate, &[BIT], BIT, crate::functions::aggregate::start::<Combined<OPERATOR>>);
}

pub(super) fn register(r: &mut Registry) {
    register_bitwise::<'&'>(r, "&", "bit_and");
    register_bitwise::<'|'>(r, "|", "bit_or");
    register_bitwise::<'^'>(r, "#", "bit_xor");
    r.scalar("~", &[BIT], BIT, |_, a| ok(a[0].bytes().iter().map(|bit| bit ^ 1).collect::<Vec<u8>>()));
    r.scalar("<<", &[BIT, INT4], BIT, |_, a| shift_left(&a[0], a[1].int()));
    r.scalar(">>", &[BIT, INT4], BIT, |_, a| shift_left(&a[0], -a[1].int()));
    r.scalar("||", &[VARBIT, VARBIT], VARBIT, |call, a| from_parts(call, &[a[0].bytes(), a[1].bytes()]));
    r.scalar("length bit_length", &[BIT], INT4, |_, a| ok(a[0].bytes().len()));
    r.scalar("octet_length", &[BIT], INT4, |_, a| ok(a[0].bytes().len().div_ceil(8)));
    r.scalar("bit_count", &[BIT], INT8, |_, a| ok(a[0].bytes().iter().filter(|&&bit| bit == b'1').count()));
    r.scalar("get_bit", &[BIT, INT4], INT4, |_, a| ok(i32::from(a[0].bytes()[bit_index(a)?] & 1)));
    r.scalar("set_bit", &[BIT, INT4, INT4], BIT, set_bit);
}
