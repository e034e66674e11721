//! CREATE SEQUENCE and ALTER SEQUENCE, and the sequences of serial and identity columns.

use std::sync::Arc;

use surety_engine::CounterState;
use surety_syntax::ast::{self, NamedOption, OptionValue};
use surety_types::{Kind, Oid, Result, Type, bail, codec, error};

use super::names::{self, Avoid};
use super::options;
use crate::bind;
use crate::catalog::{self, ColumnDefault, LockMode, OnCommit, Persistence, Relation, SequenceDef, TableDef};
use crate::session::{Context, EngineResult};
use crate::store::{files, sequence};

fn bounds(ty: Type) -> (i64, i64) {
    match ty.kind() {
        Kind::Int2 => (i16::MIN.into(), i16::MAX.into()),
        Kind::Int4 => (i32::MIN.into(), i32::MAX.into()),
        _ => (i64::MIN, i64::MAX),
    }
}

fn find<'a>(options: &'a [NamedOption], name: &str) -> Option<&'a OptionValue> {
    options.iter().find(|option| option.name == name).map(|option| &option.value)
}

/// `Some(None)` for an option without a number: `NO MAXVALUE`, or a bare `RESTART`.
fn number(cx: &Context, options: &[NamedOption], name: &str) -> Result<Option<Option<i64>>> {
    let parse = |text: String| codec::parse_text(&text, Type::INT8, cx).map(|value| value.int());
    find(options, name).map(|value| value.as_text().map(parse).transpose()).transpose()
}

fn check_within(what: &str, value: i64, sequence: &SequenceDef) -> Result<()> {
    if value < sequence.min {
        bail!(INVALID_PARAMETER_VALUE, "{what} value ({value}) cannot be less than MINVALUE ({})", sequence.min);
    }
    if value > sequence.max {
        bail!(INVALID_PARAMETER_VALUE, "{what} value ({value}) cannot be greater than MAXVALUE ({})", sequence.max);
    }
    Ok(())
}

/// Applies the options to a definition, and returns the state that it goes on from. `state` is `None` for a new one.
fn apply(
    cx: &mut Context,
    sequence: &mut SequenceDef,
    state: Option<CounterState>,
    new_type: Option<Type>,
    options: &[NamedOption],
) -> Result<CounterState> {
    let is_new = state.is_none();
    let (mut follow_min, mut follow_max) = (false, false);
    if let Some(ty) = new_type {
        if !ty.is_integer() {
            bail!(INVALID_PARAMETER_VALUE, "sequence type must be smallint, integer, or bigint");
        }
        // A limit that was the old type's own becomes the new type's.
        follow_min = !is_new && sequence.min == bounds(sequence.ty).0;
        follow_max = !is_new && sequence.max == bounds(sequence.ty).1;
        sequence.ty = ty.base();
    }
    sequence.increment = number(cx, options, "increment")?.flatten().unwrap_or(sequence.increment);
    if sequence.increment == 0 {
        bail!(INVALID_PARAMETER_VALUE, "INCREMENT must not be zero");
    }
    sequence.cycle = find(options, "cycle").and_then(OptionValue::as_bool).unwrap_or(sequence.cycle);

    let (lowest, highest) = bounds(sequence.ty);
    let ascending = sequence.increment > 0;
    sequence.max = match number(cx, options, "maxvalue")? {
        Some(Some(max)) => max,
        None if !is_new && !follow_max => sequence.max,
        _ if ascending || follow_max => highest,
        _ => -1,
    };
    sequence.min = match number(cx, options, "minvalue")? {
        Some(Some(min)) => min,
        None if !is_new && !follow_min => sequence.min,
        _ if !ascending || follow_min => lowest,
        _ => 1,
    };
    for (name, limit) in [("MAXVALUE", sequence.max), ("MINVALUE", sequence.min)] {
        if !(lowest..=highest).contains(&limit) {
            bail!(INVALID_PARAMETER_VALUE, "{name} ({limit}) is out of range for sequence data type {}", sequence.ty);
        }
    }
    if sequence.min >= sequence.max {
        bail!(INVALID_PARAMETER_VALUE, "MINVALUE ({}) must be less than MAXVALUE ({})", sequence.min, sequence.max);
    }

    let natural_start = if ascending { sequence.min } else { sequence.max };
    sequence.start =
        number(cx, options, "start")?.flatten().unwrap_or(if is_new { natural_start } else { sequence.start });
    check_within("START", sequence.start, sequence)?;
    let state = match (number(cx, options, "restart")?, state) {
        (None, Some(state)) => state,
        (restart, _) => CounterState { value: restart.flatten().unwrap_or(sequence.start), is_called: false },
    };
    check_within("RESTART", state.value, sequence)?;
    sequence.cache = number(cx, options, "cache")?.flatten().unwrap_or(sequence.cache);
    if sequence.cache <= 0 {
        bail!(INVALID_PARAMETER_VALUE, "CACHE ({}) must be greater than zero", sequence.cache);
    }
    Ok(state)
}

/// The type after `AS`. Also refuses the options that repeat, or belong to identity columns only.
fn written_type(cx: &mut Context, options: &[NamedOption]) -> Result<Option<Type>> {
    options::check_distinct(options)?;
    if let Some(option) = options.iter().find(|option| option.name == "sequence_name") {
        return Err(option.pos.locate(error!(SYNTAX_ERROR, "invalid sequence option SEQUENCE NAME")));
    }
    match find(options, "as") {
        Some(OptionValue::Type(name)) => bind::type_name(cx, name).map(Some),
        _ => Ok(None),
    }
}

/// Whether the sequence is that of an identity column, and so a part of its table.
pub fn is_identity_sequence(cx: &Context, sequence: &SequenceDef) -> bool {
    sequence.owned_by.and_then(|(table, column)| Some((cx.catalog.table(table)?, column))).is_some_and(|(table, column)| {
        matches!(table.columns[column].default, ColumnDefault::Identity { sequence: oid, .. } if oid == sequence.oid)
    })
}

/// The detail of an error about a sequence that cannot be parted from its table.
pub(super) fn linked_to(cx: &Context, sequence: &SequenceDef) -> String {
    let table = sequence.owned_by.map(|(table, _)| cx.catalog.name(table)).unwrap_or_default();
    format!("Sequence \"{}\" is linked to table \"{table}\".", sequence.name)
}

fn apply_owned_by(cx: &mut Context, sequence: &mut SequenceDef, options: &[NamedOption]) -> Result<()> {
    let Some(OptionValue::Names(parts)) = find(options, "owned_by") else { return Ok(()) };
    let owner = match parts.as_slice() {
        [none] if none == "none" => None,
        [] | [_] => {
            return Err(error!(SYNTAX_ERROR, "invalid OWNED BY option")
                .with_hint("Specify OWNED BY table.column or OWNED BY NONE."));
        }
        [table @ .., column] => {
            let (schema, name) = catalog::relation_name(cx, table)?;
            let relation = match schema {
                None if crate::system::view(None, name).is_some() => None,
                _ => match catalog::relation(cx, schema, name, LockMode::AccessShare) {
                    Ok(relation) => Some(relation),
                    Err(error) => return names::refuse_catalog_index(schema, name).and(Err(error)),
                },
            };
            if let Some(relation @ (Relation::Index(_) | Relation::Sequence(_) | Relation::View(_))) = &relation {
                let error = error!(WRONG_OBJECT_TYPE, "sequence cannot be owned by relation \"{name}\"");
                return Err(relation.unfit(error));
            }
            let Some(Relation::Table(table)) = relation.filter(|table| table.schema() == sequence.schema) else {
                bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "sequence must be in same schema as table it is linked to");
            };
            if table.owner != sequence.owner {
                bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "sequence must have same owner as table it is linked to");
            }
            Some((table.oid, table.column(column).ok_or_else(|| names::undefined_column(name, column))?))
        }
    };
    if is_identity_sequence(cx, sequence) {
        let error = error!(FEATURE_NOT_SUPPORTED, "cannot change ownership of identity sequence");
        return Err(error.with_detail(linked_to(cx, sequence)));
    }
    sequence.owned_by = owner;
    Ok(())
}

fn define(
    cx: &mut Context,
    (schema, name, persistence): (Oid, &str, Persistence),
    ty: Option<Type>,
    owned_by: Option<(Oid, usize)>,
    options: &[NamedOption],
) -> Result<Oid> {
    names::check_may_create(cx, schema)?;
    let mut sequence = SequenceDef {
        oid: catalog::new_oid(cx)?,
        schema,
        name: name.to_owned(),
        owner: owned_by
            .and_then(|(table, _)| cx.catalog.row(table)?.owner())
            .map_or_else(|| names::current_role(cx), Ok)?,
        persistence,
        ty: Type::INT8,
        start: 1,
        increment: 1,
        min: 1,
        max: i64::MAX,
        cache: 1,
        cycle: false,
        owned_by,
        counter: Default::default(),
    };
    let state = apply(cx, &mut sequence, None, ty, options)?;
    names::claim_relation_name(cx, schema, name, false)?;
    names::check_row_type_name(cx, schema, name)?;
    apply_owned_by(cx, &mut sequence, options)?;
    sequence.counter = cx.engine.create_counter(state).sql()?.id();
    let oid = sequence.oid;
    catalog::put(cx, sequence)?;
    catalog::open(cx, oid, LockMode::AccessExclusive)?;
    Ok(oid)
}

pub(super) fn create(
    cx: &mut Context,
    name: &ast::QualifiedName,
    persistence: ast::Persistence,
    if_not_exists: bool,
    options: &[NamedOption],
) -> Result<()> {
    let (schema, temporary) = names::creation_schema(cx, name, persistence == ast::Persistence::Temporary)?;
    if if_not_exists && !names::claim_relation_name(cx, schema, &name.name, true)? {
        return Ok(());
    }
    let persistence = match persistence {
        _ if temporary => Persistence::Temporary(OnCommit::PreserveRows),
        ast::Persistence::Unlogged => Persistence::Unlogged,
        _ => Persistence::Permanent,
    };
    let ty = written_type(cx, options)?;
    define(cx, (schema, &name.name, persistence), ty, None, options).map(drop)
}

/// Creates the sequence of a serial or identity column.
pub(super) fn create_owned(cx: &mut Context, table: &TableDef, column: usize, options: &[NamedOption]) -> Result<Oid> {
    options::check_distinct(options)?;
    if let Some(option) = options.iter().find(|option| option.name == "as") {
        return Err(option.pos.locate(error!(SYNTAX_ERROR, "conflicting or redundant options")));
    }
    let name = match find(options, "sequence_name") {
        Some(OptionValue::Names(parts)) => {
            let (schema, name) = catalog::relation_name(cx, parts)?;
            if schema
                .map(|schema| catalog::schema(cx, schema))
                .transpose()?
                .is_some_and(|schema| schema != table.schema)
            {
                bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "sequence must be in same schema as table it is linked to");
            }
            name.to_owned()
        }
        _ => names::choose(cx, table, &[&table.columns[column].name], "seq", Avoid::Relations),
    };
    let persistence =
        if table.is_temporary() { Persistence::Temporary(OnCommit::PreserveRows) } else { table.persistence };
    define(cx, (table.schema, &name, persistence), Some(table.columns[column].ty), Some((table.oid, column)), options)
}

pub(super) fn alter(
    cx: &mut Context,
    name: &ast::QualifiedName,
    if_exists: bool,
    options: &[NamedOption],
) -> Result<()> {
    match names::relation_to_alter(cx, name, LockMode::ShareRowExclusive, if_exists)? {
        None => Ok(()),
        Some(Relation::Sequence(sequence)) => change(cx, sequence.oid, None, options),
        Some(other @ (Relation::Table(_) | Relation::View(_) | Relation::Index(_))) => {
            Err(other.unfit(error!(WRONG_OBJECT_TYPE, "cannot open relation \"{}\"", other.name())))
        }
    }
}

/// Applies options, and perhaps a new type, to an existing sequence.
pub(super) fn change(cx: &mut Context, oid: Oid, new_type: Option<Type>, options: &[NamedOption]) -> Result<()> {
    let old = open(cx, oid)?;
    let mut sequence = SequenceDef::clone(&old);
    let ty = written_type(cx, options)?.or(new_type);
    let state = sequence::read_state(cx, &old)?;
    let state = apply(cx, &mut sequence, Some(state), ty, options)?;
    apply_owned_by(cx, &mut sequence, options)?;
    if ty.is_none() && options.iter().all(|option| option.name == "owned_by") {
        return catalog::put(cx, sequence);
    }
    replace_counter(cx, sequence, state)
}

/// `TRUNCATE ... RESTART IDENTITY`.
pub(super) fn restart(cx: &mut Context, oid: Oid) -> Result<()> {
    let sequence = SequenceDef::clone(&*open(cx, oid)?);
    let state = CounterState { value: sequence.start, is_called: false };
    replace_counter(cx, sequence, state)
}

/// The lock keeps `nextval` away until the transaction ends.
fn open(cx: &mut Context, oid: Oid) -> Result<Arc<SequenceDef>> {
    catalog::open(cx, oid, LockMode::ShareRowExclusive)?;
    cx.catalog.sequence(oid).ok_or_else(|| catalog::vanished(oid))
}

fn replace_counter(cx: &mut Context, mut sequence: SequenceDef, state: CounterState) -> Result<()> {
    files::remove(cx, sequence.counter)?;
    sequence.counter = cx.engine.create_counter(state).sql()?.id();
    catalog::put(cx, sequence)
}

/// The sequences that belong to a table's columns.
pub(super) fn owned_by(cx: &Context, table: Oid) -> Vec<Arc<SequenceDef>> {
    let owned = |object| if let catalog::Object::Sequence(sequence) = object { Some(sequence) } else { None };
    cx.catalog.referrers(table).into_iter().filter_map(owned).collect()
}
