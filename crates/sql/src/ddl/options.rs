//! The storage parameters of `WITH (...)` and `SET (...)`.
//!
//! `fillfactor` and `append_only` steer the heap, and `autovacuum_enabled` and the thresholds and scale factors of
//! vacuum and analyze steer autovacuum. The others are checked and recorded, so that a schema written for
//! PostgreSQL loads.

use surety_syntax::ast::{NamedOption, ObjectKind};
use surety_types::codec::parse_bool;
use surety_types::{Result, Type, bail, error};

use crate::catalog::TableOptions;
use crate::session::Context;

#[derive(Clone, Copy)]
enum Allowed {
    Bool,
    Integer(i32, i32),
    Real(f64, f64),
    Word(&'static [&'static str]),
}

fn allowed(kind: ObjectKind, name: &str) -> Option<Allowed> {
    use ObjectKind::{Index, Table, View};
    Some(match (kind, name) {
        (Table | Index, "fillfactor") => Allowed::Integer(10, 100),
        (Table, "append_only" | "autovacuum_enabled" | "vacuum_truncate" | "user_catalog_table") => Allowed::Bool,
        (Table, "parallel_workers") => Allowed::Integer(0, 1024),
        (Table, "toast_tuple_target") => Allowed::Integer(128, 8160),
        (Table, "autovacuum_vacuum_threshold" | "autovacuum_analyze_threshold") => Allowed::Integer(0, i32::MAX),
        (Table, "autovacuum_vacuum_insert_threshold" | "autovacuum_vacuum_max_threshold")
        | (Table, "log_autovacuum_min_duration") => Allowed::Integer(-1, i32::MAX),
        (Table, "autovacuum_vacuum_cost_limit") => Allowed::Integer(1, 10_000),
        (Table, "autovacuum_freeze_min_age" | "autovacuum_freeze_max_age" | "autovacuum_freeze_table_age")
        | (Table, "autovacuum_multixact_freeze_min_age" | "autovacuum_multixact_freeze_max_age")
        | (Table, "autovacuum_multixact_freeze_table_age") => Allowed::Integer(0, 2_000_000_000),
        (Table, "autovacuum_vacuum_scale_factor" | "autovacuum_analyze_scale_factor")
        | (Table, "autovacuum_vacuum_insert_scale_factor" | "autovacuum_vacuum_cost_delay") => {
            Allowed::Real(0.0, 100.0)
        }
        (Table, "vacuum_max_eager_freeze_failure_rate") => Allowed::Real(0.0, 1.0),
        (Table, "vacuum_index_cleanup") => Allowed::Word(&["on", "off", "auto", "true", "false"]),
        (Index, "deduplicate_items") | (View, "security_barrier" | "security_invoker") => Allowed::Bool,
        (View, "check_option") => Allowed::Word(&["local", "cascaded"]),
        _ => return None,
    })
}

fn check(name: &str, value: &str, allowed: Allowed) -> Result<()> {
    let invalid = |kind| error!(INVALID_PARAMETER_VALUE, "invalid value for {kind} option \"{name}\": {value}");
    let out_of_bounds = |low: String, high: String| {
        error!(INVALID_PARAMETER_VALUE, "value {value} out of bounds for option \"{name}\"")
            .with_detail(format!("Valid values are between \"{low}\" and \"{high}\"."))
    };
    let number = value.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    match allowed {
        Allowed::Bool => parse_bool(value).map(drop).ok_or_else(|| invalid("boolean")),
        Allowed::Word(words) if words.contains(&value.to_ascii_lowercase().as_str()) => Ok(()),
        Allowed::Word(_) => Err(invalid("enum")),
        Allowed::Integer(low, high) => {
            let number = number.ok_or_else(|| invalid("integer"))?.round_ties_even();
            let fits = (f64::from(low)..=f64::from(high)).contains(&number);
            if fits { Ok(()) } else { Err(out_of_bounds(low.to_string(), high.to_string())) }
        }
        Allowed::Real(low, high) => {
            let fits = (low..=high).contains(&number.ok_or_else(|| invalid("floating point"))?);
            if fits { Ok(()) } else { Err(out_of_bounds(format!("{low:.6}"), format!("{high:.6}"))) }
        }
    }
}

fn full_name(option: &NamedOption, kind: ObjectKind) -> Result<String> {
    match option.namespace.as_deref() {
        None => Ok(option.name.clone()),
        Some("toast") if kind == ObjectKind::Table => Ok(format!("toast.{}", option.name)),
        Some(other) => bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter namespace \"{other}\""),
    }
}

/// `current` with the given parameters set.
pub(super) fn set(kind: ObjectKind, current: &TableOptions, options: &[NamedOption]) -> Result<TableOptions> {
    let mut given: Vec<(String, String)> = Vec::new();
    for option in options {
        let name = &option.name;
        if kind == ObjectKind::Table && name == "oids" {
            if option.value.as_bool() == Some(false) {
                continue;
            }
            bail!(FEATURE_NOT_SUPPORTED, "tables declared WITH OIDS are not supported");
        }
        let key = full_name(option, kind)?;
        let Some(allowed) = allowed(kind, name) else {
            bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\"");
        };
        if given.iter().any(|(earlier, _)| *earlier == key) {
            bail!(INVALID_PARAMETER_VALUE, "parameter \"{name}\" specified more than once");
        }
        let value = option.value.as_text().unwrap_or_else(|| "true".into());
        check(name, &value, allowed)?;
        given.push((key, value));
    }
    let mut all = current.0.clone();
    all.retain(|(key, _)| given.iter().all(|(name, _)| name != key));
    all.extend(given);
    Ok(TableOptions(all))
}

/// A column's parameters are not recorded.
pub(super) fn check_of_column(options: &[NamedOption]) -> Result<()> {
    options.iter().try_for_each(|option| match (&option.namespace, option.name.as_str()) {
        (None, name @ ("n_distinct" | "n_distinct_inherited")) => {
            check(name, &option.value.as_text().unwrap_or_else(|| "true".into()), Allowed::Real(-1.0, f64::MAX))
        }
        (_, name) => bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\""),
    })
}

/// `current` without the named parameters.
pub(super) fn reset(kind: ObjectKind, current: &TableOptions, options: &[NamedOption]) -> Result<TableOptions> {
    let mut all = current.0.clone();
    for option in options {
        if option.value.as_text().is_some() {
            bail!(SYNTAX_ERROR, "RESET must not include values for parameters");
        }
        let name = full_name(option, kind)?;
        all.retain(|(key, _)| *key != name);
    }
    Ok(TableOptions(all))
}

/// A column's STORAGE, which like its COMPRESSION and its options is checked and has no effect.
pub(super) fn check_storage(cx: &Context, storage: &str, ty: Type) -> Result<()> {
    match storage.to_ascii_lowercase().as_str() {
        "external" | "extended" | "main" if ty.length() > 0 => {
            bail!(FEATURE_NOT_SUPPORTED, "column data type {} can only have storage PLAIN", ty.name(cx))
        }
        "plain" | "default" | "external" | "extended" | "main" => Ok(()),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid storage type \"{storage}\""),
    }
}

pub(super) fn check_compression(cx: &Context, method: &str, ty: Type) -> Result<()> {
    match method {
        "default" => Ok(()),
        _ if ty.length() > 0 => {
            bail!(FEATURE_NOT_SUPPORTED, "column data type {} does not support compression", ty.name(cx))
        }
        "pglz" | "lz4" => Ok(()),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid compression method \"{method}\""),
    }
}

/// Refuses a list that gives one option twice.
pub(super) fn check_distinct(options: &[NamedOption]) -> Result<()> {
    let mut seen = std::collections::BTreeSet::new();
    match options.iter().find(|option| !seen.insert(&option.name)) {
        Some(option) => Err(option.pos.locate(error!(SYNTAX_ERROR, "conflicting or redundant options"))),
        None => Ok(()),
    }
}

/// The truth value of an option of a command.
pub fn flag(option: &NamedOption) -> Result<bool> {
    option.value.as_bool().ok_or_else(|| error!(SYNTAX_ERROR, "{} requires a Boolean value", option.name))
}
