//! The OIDs of what is built in. Those that PostgreSQL fixes are the same here, since clients have them compiled in.

use std::collections::HashMap;
use std::sync::LazyLock;

use surety_types::codec::quote_identifier;
use surety_types::{Body, Function, Oid, Result, Type, Volatility, bail, registry};

use super::type_support;
use crate::catalog::{self, INFORMATION_SCHEMA, PG_CATALOG};
use crate::ir::{SystemBody, SystemView};
use crate::session::Context;
use crate::system;

pub(super) const PG_TYPE: Oid = Oid(1247);
pub(super) const PG_PROC: Oid = Oid(1255);
pub(super) const PG_CLASS: Oid = Oid(1259);
pub(super) const PG_AUTHID: Oid = Oid(1260);
pub(super) const PG_DATABASE: Oid = Oid(1262);
pub(super) const PG_EXTENSION: Oid = Oid(3079);
pub(super) const PG_ATTRDEF: Oid = Oid(2604);
pub(super) const PG_TRIGGER: Oid = Oid(2620);
pub(super) const PG_CONSTRAINT: Oid = Oid(2606);
pub(super) const PG_NAMESPACE: Oid = Oid(2615);
const PG_OPERATOR: Oid = Oid(2617);
pub(super) const PG_REWRITE: Oid = Oid(2618);

/// Where the numbering of built-in things without a fixed OID starts.
const FIRST_VIEW_OID: u32 = 12_000;
const FIRST_SYSTEM_FUNCTION_OID: u32 = 14_000;

/// The relations that are tables in PostgreSQL.
#[rustfmt::skip]
const CATALOG_TABLES: &[(&str, u32)] = &[
    ("pg_aggregate", 2600), ("pg_am", 2601), ("pg_amop", 2602), ("pg_amproc", 2603), ("pg_attrdef", 2604),
    ("pg_attribute", 1249), ("pg_auth_members", 1261), ("pg_authid", 1260), ("pg_cast", 2605), ("pg_class", 1259),
    ("pg_collation", 3456), ("pg_constraint", 2606), ("pg_conversion", 2607), ("pg_database", 1262),
    ("pg_db_role_setting", 2964), ("pg_default_acl", 826), ("pg_depend", 2608), ("pg_description", 2609),
    ("pg_enum", 3501), ("pg_event_trigger", 3466), ("pg_extension", 3079), ("pg_foreign_data_wrapper", 2328),
    ("pg_foreign_server", 1417), ("pg_foreign_table", 3118), ("pg_index", 2610), ("pg_inherits", 2611),
    ("pg_init_privs", 3394), ("pg_language", 2612), ("pg_largeobject", 2613), ("pg_largeobject_metadata", 2995),
    ("pg_namespace", 2615), ("pg_opclass", 2616), ("pg_operator", 2617), ("pg_opfamily", 2753),
    ("pg_parameter_acl", 6243), ("pg_partitioned_table", 3350), ("pg_policy", 3256), ("pg_proc", 1255),
    ("pg_publication", 6104), ("pg_publication_namespace", 6237), ("pg_publication_rel", 6106), ("pg_range", 3541),
    ("pg_replication_origin", 6000), ("pg_rewrite", 2618), ("pg_seclabel", 3596), ("pg_sequence", 2224),
    ("pg_shdepend", 1214), ("pg_shdescription", 2396), ("pg_shseclabel", 3592), ("pg_statistic_ext", 3381),
    ("pg_subscription", 6100), ("pg_subscription_rel", 6102), ("pg_tablespace", 1213), ("pg_transform", 3576),
    ("pg_trigger", 2620), ("pg_ts_config", 3602), ("pg_ts_config_map", 3603), ("pg_ts_dict", 3600),
    ("pg_ts_parser", 3601), ("pg_ts_template", 3764), ("pg_type", 1247), ("pg_user_mapping", 1418),
];

#[derive(Clone, Copy)]
pub(super) struct SystemRelation {
    pub oid: Oid,
    pub view: &'static SystemView,
}

impl SystemRelation {
    pub fn schema(self) -> Oid {
        if self.view.schema == "pg_catalog" { PG_CATALOG } else { INFORMATION_SCHEMA }
    }

    pub fn is_table(self) -> bool {
        self.oid.0 < FIRST_VIEW_OID
    }
}

pub(super) static SYSTEM_RELATIONS: LazyLock<Vec<SystemRelation>> = LazyLock::new(|| {
    let relation = |(view, number): (&'static SystemView, u32)| {
        let fixed = CATALOG_TABLES.iter().find(|(name, _)| *name == view.name);
        SystemRelation { oid: Oid(fixed.map_or(number, |&(_, oid)| oid)), view }
    };
    system::all_views().zip(FIRST_VIEW_OID..).map(relation).collect()
});

pub(super) fn system_relation(oid: Oid) -> Option<SystemRelation> {
    SYSTEM_RELATIONS.iter().copied().find(|relation| relation.oid == oid)
}

/// What a system relation's `tableoid` is.
pub fn relation_oid(view: &SystemView) -> Oid {
    SYSTEM_RELATIONS.iter().find(|relation| relation.view == view).map_or(Oid(0), |relation| relation.oid)
}

/// The system relation that a name means, unless a user's relation comes earlier in the search path.
pub fn find_view(cx: &Context, schema: Option<&str>, name: &str) -> Option<&'static SystemView> {
    static BY_NAME: LazyLock<HashMap<&str, Vec<SystemRelation>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        SYSTEM_RELATIONS.iter().for_each(|&relation| by_name.entry(relation.view.name).or_default().push(relation));
        by_name
    });
    let mut named = BY_NAME.get(name)?.iter();
    if let Some(schema) = schema {
        return named.find(|relation| relation.view.schema == schema).map(|relation| relation.view);
    }

    for schema in catalog::search_path(cx, true) {
        let found = named.clone().find(|relation| relation.schema() == schema);
        if found.is_some() || cx.catalog.find(catalog::NameClass::Relation, schema, name).is_some() {
            return found.map(|relation| relation.view);
        }
    }
    None
}

pub fn find_relation(cx: &Context, schema: Option<&str>, name: &str) -> Option<Oid> {
    find_view(cx, schema, name).map(relation_oid)
}

/// A system relation's name, with its schema unless the search path finds it.
pub fn relation_name(cx: &Context, oid: Oid) -> Option<String> {
    let SystemView { schema, name, .. } = system_relation(oid)?.view;
    let quoted = quote_identifier(name);
    Some(if find_relation(cx, None, name) == Some(oid) { quoted.into_owned() } else { format!("{schema}.{quoted}") })
}

/// A function of either registry, as `pg_proc` lists it.
#[derive(Clone)]
pub(super) struct Routine {
    pub oid: Oid,
    pub name: String,
    pub args: Vec<Type>,
    pub result: Type,
    pub strict: bool,
    pub variadic: bool,
    pub returns_set: bool,
    pub is_aggregate: bool,
    pub volatility: Volatility,
}

pub(super) static ROUTINES: LazyLock<Vec<Routine>> = LazyLock::new(|| {
    let builtin = |function: &'static Function| Routine {
        oid: function.oid,
        name: function.name.to_owned(),
        args: function.signature.args.clone(),
        result: function.signature.result,
        strict: function.strict,
        variadic: function.signature.variadic,
        returns_set: matches!(function.body, Body::Set(_)),
        is_aggregate: matches!(function.body, Body::Aggregate(_)),
        volatility: function.volatility,
    };
    let system = system::all_functions().zip(FIRST_SYSTEM_FUNCTION_OID..).map(|(function, oid)| Routine {
        oid: Oid(oid),
        name: function.name.to_owned(),
        args: function.args.to_vec(),
        result: function.result,
        strict: function.strict,
        variadic: false,
        returns_set: matches!(function.body, SystemBody::Set(_)),
        is_aggregate: false,
        volatility: function.volatility,
    });
    registry::all().filter(|function| !function.is_operator).map(builtin).chain(system).collect()
});

/// The database's functions, procedures, aggregates and operators.
pub(super) fn user_functions(cx: &Context) -> impl Iterator<Item = std::sync::Arc<catalog::FunctionDef>> + use<> {
    let function = |object| if let catalog::Object::Function(function) = object { Some(function) } else { None };
    cx.catalog.contents().into_iter().filter_map(function)
}

/// The built-in functions, then the user's, each of those with its definition.
pub(super) fn all_routines(cx: &Context) -> Vec<(Routine, Option<std::sync::Arc<catalog::FunctionDef>>)> {
    let users = user_functions(cx).filter(|function| !function.is_operator()).map(|function| {
        let catalog::FunctionDef { oid, result, strict, returns_set, volatility, .. } = *function;
        let (name, args, variadic) = (function.name.clone(), function.input_types(), function.signature().variadic);
        let listed = Routine {
            oid,
            name,
            args,
            result,
            strict,
            variadic,
            returns_set,
            is_aggregate: function.is_aggregate(),
            volatility,
        };
        (listed, Some(function))
    });
    ROUTINES.iter().cloned().chain(type_support::receivers()).map(|routine| (routine, None)).chain(users).collect()
}

pub(super) fn routine(oid: Oid) -> Option<&'static Routine> {
    ROUTINES.iter().find(|routine| routine.oid == oid)
}

/// Reads a `regproc`, or with `args` a `regprocedure`. `text` is the whole as it was written.
pub fn find_function(text: &str, name: &str, args: Option<&[Type]>) -> Result<Oid> {
    let fits = |routine: &&Routine| routine.name == name && args.is_none_or(|args| args == routine.args);
    let mut found = ROUTINES.iter().filter(fits).map(|routine| routine.oid).chain(type_support::find(name));
    match (found.next(), found.next()) {
        (Some(oid), None) => Ok(oid),
        (Some(_), Some(_)) => bail!(AMBIGUOUS_FUNCTION, "more than one function named \"{text}\""),
        (None, _) => bail!(UNDEFINED_FUNCTION, "function \"{text}\" does not exist"),
    }
}

/// Prints a `regproc`, or `with_args` a `regprocedure`.
pub fn function_name(cx: &Context, oid: Oid, with_args: bool) -> Option<String> {
    if let Some(name) = type_support::name_of(oid) {
        return Some(name.to_owned());
    }
    if let Some(function) = catalog::function(cx, oid) {
        return Some(if with_args { function.describe(cx) } else { catalog::function_name(cx, oid) });
    }
    let Routine { name, args, .. } = routine(oid)?;
    let is_overloaded = ROUTINES.iter().any(|other| other.name == *name && other.oid != oid);
    let name = quote_identifier(name);
    Some(match (with_args, is_overloaded) {
        (true, _) => format!("{name}({})", args.iter().map(|ty| ty.name(cx)).collect::<Vec<_>>().join(",")),
        (false, true) => format!("pg_catalog.{name}"),
        (false, false) => name.into_owned(),
    })
}

/// The catalog that lists an object.
pub(super) fn catalog_of(object: &catalog::Object) -> Oid {
    match object {
        catalog::Object::Role(_) => PG_AUTHID,
        catalog::Object::Database(_) => PG_DATABASE,
        catalog::Object::Schema(_) => PG_NAMESPACE,
        catalog::Object::Extension(_) => PG_EXTENSION,
        catalog::Object::Enum(_) | catalog::Object::Composite(_) | catalog::Object::Domain(_) => PG_TYPE,
        catalog::Object::Function(function) if function.is_operator() => PG_OPERATOR,
        catalog::Object::Function(_) => PG_PROC,
        catalog::Object::Constraint(_) => PG_CONSTRAINT,
        catalog::Object::Trigger(_) => PG_TRIGGER,
        _ => PG_CLASS,
    }
}
