//! The functions that `pg_type` names for a type's text and binary forms.
//!
//! Drivers choose their decoders by these names. Only those that the registry has too can be called.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use surety_types::{Kind, Oid, Type, Volatility, registry};

use super::identity::Routine;

/// No object of PostgreSQL's, or of the registry's, has an OID from here to 9999.
const FIRST_OID: u32 = 9000;
#[rustfmt::skip]
const FIXED_OIDS: [(&str, u32); 6] = [
    ("array_in", 750), ("array_recv", 2400), ("enum_in", 3506), ("enum_recv", 3532), ("record_in", 2290),
    ("record_recv", 2402),
];
/// Their functions have no underscore, as in `int4in`. Neither have those of the `reg` types.
#[rustfmt::skip]
const OLDEST_TYPES: &[&str] = &[
    "aclitem", "bool", "bpchar", "bytea", "char", "cid", "float4", "float8", "int2", "int2vector", "int4", "int8", "name",
    "oid", "oidvector", "text", "tid", "unknown", "varchar", "xid", "xid8",
];
#[rustfmt::skip]
const WITHOUT_BINARY_FORM: &[&str] = &[
    "aclitem", "any", "anycompatible", "anycompatiblenonarray", "anyelement", "anyenum", "anynonarray", "trigger",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Job {
    Input,
    Output,
    Receive,
    Send,
}

/// What the names of a type's functions start with.
fn stem(ty: Type) -> String {
    match ty.kind() {
        Kind::Array => "array".into(),
        Kind::Enum => "enum".into(),
        Kind::Composite => "record".into(),
        _ if ty.is(Type::REFCURSOR) => "text".into(),
        _ => ty.catalog_name(),
    }
}

fn name(stem: &str, job: Job) -> Option<String> {
    let joint = if OLDEST_TYPES.contains(&stem) || stem.starts_with("reg") { "" } else { "_" };
    let exists = matches!(job, Job::Input | Job::Output) || !WITHOUT_BINARY_FORM.contains(&stem);
    exists.then(|| format!("{stem}{joint}{}", ["in", "out", "recv", "send"][job as usize]))
}

/// Those that the registry lacks, by name.
static UNCALLABLE: LazyLock<BTreeMap<String, Oid>> = LazyLock::new(|| {
    let mut stems: Vec<_> = Type::builtins().map(stem).chain(["enum".into(), "domain".into()]).collect();
    stems.sort();
    stems.dedup();
    let names =
        stems.iter().flat_map(|stem| [Job::Input, Job::Output, Job::Receive, Job::Send].map(|job| name(stem, job)));
    let numbered = names.flatten().filter(|name| registry::named(name).is_empty()).zip(FIRST_OID..);
    let fixed = FIXED_OIDS.map(|(name, oid)| (name.to_owned(), oid));
    numbered.chain(fixed).map(|(name, oid)| (name, Oid(oid))).collect()
});

/// 0 if the type has no such function.
pub(super) fn function_of(ty: Type, job: Job) -> Oid {
    let is_checked = ty.domain().is_some() && matches!(job, Job::Input | Job::Receive);
    let name = if is_checked { name("domain", job) } else { name(&stem(ty), job) };
    name.and_then(|name| find(&name).or_else(|| Some(registry::named(&name).first()?.oid))).unwrap_or(Oid(0))
}

pub(super) fn find(name: &str) -> Option<Oid> {
    UNCALLABLE.get(name).copied()
}

pub(super) fn name_of(oid: Oid) -> Option<&'static str> {
    UNCALLABLE.iter().find(|(_, known)| **known == oid).map(|(name, _)| name.as_str())
}

/// `pg_proc` lists these, since drivers join it to `typreceive`. SQL cannot call them in PostgreSQL either.
pub(super) fn receivers() -> impl Iterator<Item = Routine> {
    UNCALLABLE.iter().filter(|(name, _)| name.ends_with("recv")).map(|(name, &oid)| Routine {
        oid,
        name: name.clone(),
        args: Vec::new(),
        result: Type::ANYELEMENT,
        strict: true,
        variadic: false,
        returns_set: false,
        is_aggregate: false,
        volatility: Volatility::Stable,
    })
}
