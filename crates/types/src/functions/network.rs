//! Functions and operators of `inet` and `cidr`.

use super::{ok, ty::*};
use crate::codec::network::Network;
use crate::registry::{Registry, ScalarFn};
use crate::{Call, Error, Result, Value, bail, error};

fn first(args: &[Value]) -> Network {
    Network::of(&args[0])
}

/// Whether the first network holds the second, or is the same unless `strictly`.
fn holds(outer: &Value, inner: &Value, strictly: bool) -> bool {
    let (outer, inner) = (Network::of(outer), Network::of(inner));
    outer.prefix + u8::from(strictly) <= inner.prefix
        && Network { prefix: outer.prefix, ..inner }.masked() == outer.masked()
}

fn of_one_family(args: &[Value], fault: &str) -> Result<(Network, Network)> {
    match (first(args), Network::of(&args[1])) {
        (a, b) if a.width == b.width => Ok((a, b)),
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot {fault}"),
    }
}

fn combine(args: &[Value], verb: &str, operation: fn(u128, u128) -> u128) -> Result<Value> {
    let (a, b) = of_one_family(args, &format!("{verb} inet values of different sizes"))?;
    ok(Network { prefix: a.prefix.max(b.prefix), address: operation(a.address, b.address), ..a })
}

fn out_of_range() -> Error {
    error!(NUMERIC_VALUE_OUT_OF_RANGE, "result is out of range")
}

fn moved(network: &Value, distance: i128) -> Result<Value> {
    let network = Network::of(network);
    let address = network.address.checked_add_signed(distance).filter(|&address| address <= network.all_ones());
    ok(Network { address: address.ok_or_else(out_of_range)?, ..network })
}

fn distance(_: &Call, args: &[Value]) -> Result<Value> {
    let (a, b) = of_one_family(args, "subtract inet values of different sizes")?;
    ok(i64::try_from(a.address.wrapping_sub(b.address) as i128).map_err(|_| out_of_range())?)
}

fn merge(_: &Call, args: &[Value]) -> Result<Value> {
    let (a, b) = of_one_family(args, "merge addresses from different families")?;
    let shared = (a.address ^ b.address).leading_zeros() as u8 - (128 - a.width);
    ok(Network { prefix: shared.min(a.prefix).min(b.prefix), ..a }.masked())
}

fn set_prefix(call: &Call, args: &[Value]) -> Result<Value> {
    let network = first(args);
    let network = match args[1].int() {
        -1 => Network { prefix: network.width, ..network },
        prefix if (0..=network.width.into()).contains(&prefix) => Network { prefix: prefix as u8, ..network },
        other => bail!(INVALID_PARAMETER_VALUE, "invalid mask length: {other}"),
    };
    ok(if call.result.is(CIDR) { network.masked() } else { network })
}

/// Leaves out the part of the address that the prefix does not reach.
fn abbreviate(_: &Call, args: &[Value]) -> Result<Value> {
    let network = first(args);
    let address = match (network.width, network.prefix) {
        (32, prefix) => {
            network.octets()[..prefix.div_ceil(8).max(1).into()].iter().map(u8::to_string).collect::<Vec<_>>().join(".")
        }
        (_, 0) => "::".into(),
        (_, prefix) => abbreviate_words(network, prefix.div_ceil(16).max(2).into()),
    };
    ok(format!("{address}/{}", network.prefix))
}

fn abbreviate_words(network: Network, count: usize) -> String {
    let words = &std::net::Ipv6Addr::from(network.address).segments()[..count];
    let print = |words: &[u16]| words.iter().map(|word| format!("{word:x}")).collect::<Vec<_>>().join(":");
    let zeros_from = |at: usize| words[at..].iter().take_while(|&&word| word == 0).count();
    match (0..count).rev().max_by_key(|&at| zeros_from(at)).map(|at| (at, zeros_from(at))) {
        Some((0, 5 | 6)) if count == 8 => network.host(),
        Some((at, zeros @ 1..)) => format!("{}::{}", print(&words[..at]), print(&words[at + zeros..])),
        _ => print(words),
    }
}

fn mask(network: Network, address: u128) -> Result<Value> {
    ok(Network { prefix: network.width, address, ..network })
}

pub(super) fn register(r: &mut Registry) {
    let mut test = |name, body: ScalarFn| _ = r.scalar(name, &[INET, INET], BOOL, body);
    test(">>", |_, a| ok(holds(&a[0], &a[1], true)));
    test(">>=", |_, a| ok(holds(&a[0], &a[1], false)));
    test("<<", |_, a| ok(holds(&a[1], &a[0], true)));
    test("<<=", |_, a| ok(holds(&a[1], &a[0], false)));
    test("&&", |_, a| ok(holds(&a[0], &a[1], false) || holds(&a[1], &a[0], false)));
    test("inet_same_family", |_, a| ok(first(a).width == Network::of(&a[1]).width));

    let mut unary = |name, result, body: ScalarFn| _ = r.scalar(name, &[INET], result, body);
    unary("family", INT4, |_, a| ok(i32::from(first(a).family())));
    unary("masklen", INT4, |_, a| ok(i32::from(first(a).prefix)));
    unary("host", TEXT, |_, a| ok(first(a).host()));
    unary("abbrev", TEXT, |_, a| ok(first(a).to_text(INET.kind())));
    unary("network", CIDR, |_, a| ok(first(a).masked()));
    unary("broadcast", INET, |_, a| ok(Network { address: first(a).address | first(a).host_mask(), ..first(a) }));
    unary("hostmask", INET, |_, a| mask(first(a), first(a).host_mask()));
    unary("netmask", INET, |_, a| mask(first(a), first(a).all_ones() ^ first(a).host_mask()));
    unary("~", INET, |_, a| ok(Network { address: first(a).address ^ first(a).all_ones(), ..first(a) }));

    r.scalar("abbrev", &[CIDR], TEXT, abbreviate);
    r.scalar("&", &[INET, INET], INET, |_, a| combine(a, "AND", |a, b| a & b));
    r.scalar("|", &[INET, INET], INET, |_, a| combine(a, "OR", |a, b| a | b));
    r.scalar("+", &[INET, INT8], INET, |_, a| moved(&a[0], a[1].int().into()));
    r.scalar("+", &[INT8, INET], INET, |_, a| moved(&a[1], a[0].int().into()));
    r.scalar("-", &[INET, INT8], INET, |_, a| moved(&a[0], -i128::from(a[1].int())));
    r.scalar("-", &[INET, INET], INT8, distance);
    r.scalar("inet_merge", &[INET, INET], CIDR, merge);
    for ty in [INET, CIDR] {
        r.scalar("set_masklen", &[ty, INT4], ty, set_prefix);
    }
}
