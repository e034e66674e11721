//! What every database has and no statement changes: functions, collations and access methods.

use surety_types::{Kind, Type, Volatility};

use super::types::{C_COLLATION, DEFAULT_COLLATION};
use super::*;
use crate::catalog::{
    BOOTSTRAP_ROLE, FunctionDef, INFORMATION_SCHEMA, IndexColumn, Language, PG_CATALOG, ParameterMode,
};
use crate::pg_catalog::identity::all_routines;

pub(super) const HEAP: Oid = Oid(2);
pub(super) const BTREE: Oid = Oid(403);
pub(in crate::pg_catalog) const LANGUAGES: [(Oid, &str); 3] =
    [(Oid(12), "internal"), (Oid(14), "sql"), (Oid(13_001), "plpgsql")];

/// Something of each parameter, unless all of them are plain inputs.
fn unless_plain<T: Cell>(function: &FunctionDef, part: impl Fn(&crate::catalog::Parameter) -> T) -> Value {
    let is_plain = function.parameters.iter().all(|parameter| parameter.mode == ParameterMode::In);
    list(function.parameters.iter().filter(|_| !is_plain).map(part))
}

/// Name, OID, family, type, and whether it is the type's default.
const OPERATOR_CLASSES: &[(&str, u32, u32, Type, bool)] = &[
    ("array_ops", 10000, 397, Type::ANYARRAY, true),
    ("bit_ops", 10002, 423, Type::BIT, true),
    ("bool_ops", 10003, 424, Type::BOOL, true),
    ("bpchar_ops", 10004, 426, Type::BPCHAR, true),
    ("bpchar_pattern_ops", 4219, 2097, Type::BPCHAR, false),
    ("bytea_ops", 10006, 428, Type::BYTEA, true),
    ("char_ops", 10007, 429, Type::CHAR, true),
    ("date_ops", 3122, 434, Type::DATE, true),
    ("enum_ops", 10069, 3522, Type::ANYENUM, true),
    ("float4_ops", 10012, 1970, Type::FLOAT4, true),
    ("float8_ops", 3123, 1970, Type::FLOAT8, true),
    ("inet_ops", 10015, 1974, Type::INET, true),
    ("int2_ops", 1979, 1976, Type::INT2, true),
    ("int4_ops", 1978, 1976, Type::INT4, true),
    ("int8_ops", 3124, 1976, Type::INT8, true),
    ("interval_ops", 10022, 1982, Type::INTERVAL, true),
    ("jsonb_ops", 10088, 4033, Type::JSONB, true),
    ("name_ops", 10028, 1994, Type::NAME, true),
    ("numeric_ops", 3125, 1988, Type::NUMERIC, true),
    ("oid_ops", 1981, 1989, Type::OID, true),
    ("oidvector_ops", 10032, 1991, Type::OIDVECTOR, true),
    ("pg_lsn_ops", 10067, 3253, Type::PG_LSN, true),
    ("record_ops", 10034, 2994, Type::RECORD, true),
    ("text_ops", 3126, 1994, Type::TEXT, true),
    ("text_pattern_ops", 4217, 2095, Type::TEXT, false),
    ("tid_ops", 10050, 2789, Type::TID, true),
    ("time_ops", 10038, 1996, Type::TIME, true),
    ("timestamp_ops", 3128, 434, Type::TIMESTAMP, true),
    ("timestamptz_ops", 3127, 434, Type::TIMESTAMPTZ, true),
    ("timetz_ops", 10041, 2000, Type::TIMETZ, true),
    ("uuid_ops", 10065, 2968, Type::UUID, true),
    ("varbit_ops", 10043, 2002, Type::VARBIT, true),
    ("varchar_ops", 10044, 1994, Type::TEXT, false),
    ("varchar_pattern_ops", 4218, 2095, Type::TEXT, false),
    ("xid8_ops", 10053, 5067, Type::XID8, true),
];

/// The key's operator class, unless it is the default for its type.
pub(in crate::pg_catalog) fn special_operator_class(key: &IndexColumn) -> Option<&str> {
    let is_default = |written: &&str| OPERATOR_CLASSES.iter().any(|&(name, .., default)| default && name == *written);
    key.operator_class.as_deref().filter(|written| !is_default(written))
}

pub(super) fn operator_class(key: &IndexColumn) -> u32 {
    let indexed = match key.ty.kind() {
        Kind::Array | Kind::Int2Vector => Type::ANYARRAY,
        Kind::Enum => Type::ANYENUM,
        Kind::Composite => Type::RECORD,
        Kind::Varchar => Type::TEXT,
        Kind::Cidr => Type::INET,
        kind if kind.is_reg() => Type::OID,
        _ => key.ty,
    };
    let found = OPERATOR_CLASSES.iter().find(|&&(name, _, _, ty, default)| match &key.operator_class {
        Some(written) => written == name,
        None => default && ty.is(indexed),
    });
    found.map_or(0, |&(_, oid, ..)| oid)
}

/// OID, name and provider.
pub(super) const COLLATIONS: [(Oid, &str, char); 5] = [
    (DEFAULT_COLLATION, "default", 'd'),
    (Oid(811), "pg_c_utf8", 'b'),
    (C_COLLATION, "C", 'c'),
    (Oid(951), "POSIX", 'c'),
    (Oid(962), "ucs_basic", 'b'),
];

relations! { "pg_catalog";
    pg_am(_) for (oid, name, kind) in [(HEAP, "heap", 't'), (BTREE, "btree", 'i')] => {
        oid: OID = oid,
        amname: NAME = name,
        amhandler: REGPROC = 0,
        amtype: CHAR = kind,
    }

    pg_opclass(_) for &(name, oid, family, ty, default) in OPERATOR_CLASSES => {
        oid: OID = oid,
        opcmethod: OID = BTREE,
        opcname: NAME = name,
        opcnamespace: OID = PG_CATALOG,
        opcowner: OID = BOOTSTRAP_ROLE,
        opcfamily: OID = family,
        opcintype: OID = ty.oid(),
        opcdefault: BOOL = default,
        opckeytype: OID = 0,
    }

    pg_collation(_) for (oid, name, provider) in COLLATIONS => {
        oid: OID = oid,
        collname: NAME = name,
        collnamespace: OID = PG_CATALOG,
        collowner: OID = BOOTSTRAP_ROLE,
        collprovider: CHAR = provider,
        collisdeterministic: BOOL = true,
        collencoding: INT4 = if provider == 'b' { 6 } else { -1 },
        collcollate: TEXT = (provider == 'c').then_some(name),
        collctype: TEXT = (provider == 'c').then_some(name),
        colllocale: TEXT = (provider == 'b').then_some(if name == "ucs_basic" { "C" } else { "C.UTF-8" }),
        collicurules: TEXT,
        collversion: TEXT,
    }

    pg_language(_) for (oid, name) in LANGUAGES => {
        oid: OID = oid,
        lanname: NAME = name,
        lanowner: OID = BOOTSTRAP_ROLE,
        lanispl: BOOL = false,
        lanpltrusted: BOOL = name != "internal",
        lanplcallfoid: OID = 0,
        laninline: OID = 0,
        lanvalidator: OID = 0,
        lanacl: ACLS,
    }

    pg_proc(cx) for (routine, user) in all_routines(cx) => {
        oid: OID = routine.oid,
        proname: NAME = &routine.name,
        pronamespace: OID = match &user {
            Some(function) => function.schema,
            None if routine.name.starts_with("_pg_") => INFORMATION_SCHEMA,
            None => PG_CATALOG,
        },
        proowner: OID = user.as_ref().map_or(BOOTSTRAP_ROLE, |function| function.owner),
        prolang: OID = LANGUAGES[user.as_ref().filter(|_| !routine.is_aggregate).map_or(0, |function| 1 + usize::from(function.language == Language::PlPgSql))].0,
        procost: FLOAT4 = user.as_ref().map_or(1.0, |function| f64::from(function.hints.cost.unwrap_or(100.0))),
        prorows: FLOAT4 = user.as_ref().and_then(|function| function.hints.rows).map_or(if routine.returns_set { 1000.0 } else { 0.0 }, f64::from),
        provariadic: OID = routine.args.last().filter(|_| routine.variadic).map_or(Oid(0), |ty| ty.element().unwrap_or(*ty).declared_oid()),
        prosupport: REGPROC = 0,
        prokind: CHAR = match &user {
            Some(function) if function.is_procedure => 'p',
            _ if routine.is_aggregate => 'a',
            _ => 'f',
        },
        prosecdef: BOOL = user.as_ref().is_some_and(|function| function.security_definer),
        proleakproof: BOOL = user.as_ref().is_some_and(|function| function.hints.leakproof),
        proisstrict: BOOL = routine.strict,
        proretset: BOOL = routine.returns_set,
        provolatile: CHAR = match routine.volatility {
            Volatility::Immutable => 'i',
            Volatility::Stable => 's',
            Volatility::Volatile => 'v',
        },
        proparallel: CHAR = user.as_ref().map_or('u', |function| ['u', 'r', 's'][function.hints.parallel as usize]),
        pronargs: INT2 = routine.args.len(),
        pronargdefaults: INT2 = user.as_ref().map_or(0, |function| function.signature().defaults.len()),
        prorettype: OID = routine.result.declared_oid(),
        proargtypes: OIDVECTOR = vector(routine.args.iter().map(|ty| ty.declared_oid())),
        proallargtypes: OIDS = user.as_ref().map(|function| unless_plain(function, |parameter| parameter.ty.declared_oid())),
        proargmodes: CHARS = user.as_ref().map(|function| {
            unless_plain(function, |parameter| ['i', 'o', 'b', 'v', 't'][parameter.mode as usize])
        }),
        proargnames: TEXTS = user.as_ref().map(|function| &function.parameters)
            .filter(|parameters| parameters.iter().any(|parameter| !parameter.name.is_empty()))
            .map(|parameters| list(parameters.iter().map(|parameter| &parameter.name))),
        proargdefaults: NODE_TREE,
        protrftypes: OIDS,
        prosrc: TEXT = user.as_ref().map_or(routine.name.as_str(), |function| match function.meanings {
            Some(_) => "",
            None if routine.is_aggregate => "aggregate_dummy",
            None => &function.body,
        }),
        probin: TEXT,
        prosqlbody: NODE_TREE = user.as_ref().filter(|function| function.meanings.is_some()).map(|function| &function.body),
        proconfig: TEXTS = user.as_ref().map(|function| assignments(&function.settings)),
        proacl: ACLS = user.as_ref().and_then(|function| stored_acl(cx, function.oid, None)),
    }
}
