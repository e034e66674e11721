//! The SQL standard's views of the catalog. Columns have the base types of the standard's domains.

use surety_types::{Kind, Result, Type, Volatility};

use super::classes::{Class, classes};
use super::cluster::schemas;
use super::grants::{is_changeable, is_column_known, is_known, is_own};
use super::types::name_and_schema;
use super::*;
use crate::catalog::TriggerOperation::{self, Delete, Insert, Update};
use crate::catalog::{ColumnDefault, ConstraintKind, ForeignKey, Language, Relation, Timing};
use crate::pg_catalog::deparse;
use crate::pg_catalog::identity::all_routines;

/// The most bytes that a character takes, and that a value takes.
const CHARACTER_BYTES: usize = 4;
const VALUE_BYTES: usize = 1 << 30;

fn yes_no(answer: bool) -> &'static str {
    if answer { "YES" } else { "NO" }
}

fn is_writable(cx: &mut Context, class: &Class) -> Result<&'static str> {
    crate::pg_catalog::functions::is_updatable(cx, class.oid(), None).map(yes_no)
}

/// The most bytes that a value of a string type takes.
pub fn character_bytes(ty: Type) -> Option<usize> {
    matches!(ty.kind(), Kind::Text | Kind::Varchar | Kind::Bpchar)
        .then(|| ty.max_characters().map_or(VALUE_BYTES, |length| length * CHARACTER_BYTES))
}

fn known_routines(cx: &Context) -> Vec<Arc<crate::catalog::FunctionDef>> {
    all_routines(cx)
        .into_iter()
        .filter_map(|(_, function)| function)
        .filter(|function| is_known(cx, function.oid))
        .collect()
}

fn tables_and_views(cx: &Context, focus: Focus) -> Vec<Class> {
    classes(cx, focus)
        .into_iter()
        .filter(|class| matches!(class.kind(), 'r' | 'v') && is_known(cx, class.oid()))
        .collect()
}

pub(super) fn columns(cx: &Context, focus: Focus) -> Vec<(Class, (usize, ColumnDef))> {
    let live = |class: &Class| class.columns(cx).into_iter().enumerate().filter(|(_, column)| !column.dropped);
    with_parts(tables_and_views(cx, focus), live)
        .filter(|(class, (position, _))| is_column_known(cx, class.oid(), *position))
        .collect()
}

/// The most characters, or bits, that a value has.
pub fn maximum_length(ty: Type) -> Option<usize> {
    match ty.kind() {
        Kind::Bit | Kind::VarBit => usize::try_from(ty.modifier()).ok(),
        _ => ty.max_characters().filter(|_| !ty.is_array()),
    }
}

/// For a domain's column, the type that the domain is declared over.
fn beneath(cx: &Context, ty: Type) -> Type {
    ty.domain().and_then(|domain| cx.catalog.domain(domain)).map_or(ty, |domain| domain.value.ty)
}

pub(super) fn data_type(cx: &Context, ty: Type) -> String {
    match ty.kind() {
        _ if ty.domain().is_some() => "USER-DEFINED".into(),
        Kind::Array => "ARRAY".into(),
        Kind::Enum | Kind::Composite => "USER-DEFINED".into(),
        _ => ty.base().name(cx),
    }
}

/// A numeric type's precision, the radix that it is counted in, and its scale.
pub fn numeric_facts(ty: Type) -> (Option<i32>, Option<i32>, Option<i32>) {
    match ty.kind() {
        Kind::Int2 | Kind::Int4 | Kind::Int8 => (Some(i32::from(ty.length()) * 8), Some(2), Some(0)),
        Kind::Float4 => (Some(24), Some(2), None),
        Kind::Float8 => (Some(53), Some(2), None),
        Kind::Numeric => {
            let (precision, scale) = ty.precision_and_scale().unzip();
            (precision, Some(10), scale)
        }
        _ => (None, None, None),
    }
}

pub fn datetime_precision(ty: Type) -> Option<u32> {
    match ty.kind() {
        Kind::Date => Some(0),
        Kind::Time | Kind::TimeTz | Kind::Timestamp | Kind::TimestampTz | Kind::Interval => {
            ty.second_digits().or(Some(6))
        }
        _ => None,
    }
}

fn identity(cx: &Context, column: &ColumnDef) -> Option<Arc<SequenceDef>> {
    if let ColumnDefault::Identity { sequence, .. } = column.default { cx.catalog.sequence(sequence) } else { None }
}

/// The text of a column's default, or of its `generated` expression.
fn expression(cx: &mut Context, class: &Class, position: usize, generated: bool) -> Result<Option<String>> {
    match cx
        .catalog
        .as_table(class.oid())
        .filter(|table| table.columns.get(position).is_some_and(|found| found.is_generated() == generated))
    {
        Some(table) => deparse::default(cx, &table, position, false),
        None => Ok(None),
    }
}

type Constraint = (Arc<TableDef>, Arc<ConstraintDef>);

fn changeable_constraints(cx: &Context, focus: Focus) -> Vec<Constraint> {
    constraints(cx, focus).filter(|(table, _)| is_changeable(cx, table.oid)).collect()
}

fn foreign_keys(cx: &Context, focus: Focus) -> Vec<(Constraint, ForeignKey)> {
    with_parts(changeable_constraints(cx, focus), |(_, rule)| rule.foreign_key().cloned()).collect()
}

/// Each column of each key, with its place in the key.
fn key_columns(cx: &Context, focus: Focus) -> Vec<(Constraint, (usize, usize))> {
    let keys = constraints(cx, focus).filter(|(_, rule)| rule.index().is_some()).collect();
    with_parts(keys, |(table, rule)| constrained_columns(table, rule).into_iter().enumerate())
        .filter(|((table, _), (_, column))| is_column_known(cx, table.oid, *column))
        .collect()
}

/// The table and columns that a constraint is about. For a foreign key, those that it points at.
/// Only the table's owner is told.
fn subject(cx: &Context, (table, rule): &Constraint) -> Option<(Arc<TableDef>, Vec<usize>)> {
    let found = match rule.foreign_key() {
        Some(key) => Some((cx.catalog.table(key.parent)?, key.parent_columns.clone())),
        None => Some((table.clone(), constrained_columns(table, rule))),
    };
    found.filter(|(table, _)| is_own(cx, table.oid))
}

fn used_columns(cx: &Context, focus: Focus) -> Vec<(Constraint, (Arc<TableDef>, usize))> {
    let used =
        |constraint: &Constraint| with_parts(Vec::from_iter(subject(cx, constraint)), |(_, columns)| columns.clone());
    let each = with_parts(constraints(cx, focus).collect(), used);
    each.map(|(constraint, ((table, _), column))| (constraint, (table, column))).collect()
}

fn place_in_parent_key(cx: &Context, key: &ForeignKey, place: usize) -> Option<usize> {
    let columns = cx.catalog.table(key.parent)?.index(key.parent_index)?.plain_columns()?;
    columns.iter().position(|&column| column == key.parent_columns[place]).map(|found| found + 1)
}

fn parent_key(cx: &Context, key: &ForeignKey) -> Option<Constraint> {
    let parent = cx.catalog.table(key.parent)?;
    parent.constraint_of_index(key.parent_index).cloned().map(|rule| (parent, rule))
}

fn check_clause(cx: &mut Context, table: &TableDef, rule: &ConstraintDef) -> Result<String> {
    match &rule.kind {
        ConstraintKind::Check(expr) => deparse::condition(cx, table, expr, false),
        _ => Ok(format!("{} IS NOT NULL", deparse::column_list(table, &constrained_columns(table, rule)))),
    }
}

relations! { "information_schema";
    schemata(cx) for (schema, owner) in schemas(cx).into_iter().filter(|&(schema, _)| is_known(cx, schema)) => {
        catalog_name: NAME = cx.database_name(),
        schema_name: NAME = cx.catalog.name(schema),
        schema_owner: NAME = cx.catalog.name(owner),
        default_character_set_catalog: NAME, default_character_set_schema: NAME, default_character_set_name: NAME,
        sql_path: VARCHAR,
    }

    tables(cx, focus by table_name) for class in tables_and_views(cx, focus) => {
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(class.schema()),
        table_name: NAME = class.name(),
        table_type: VARCHAR = match (class.persistence(cx), class.kind()) {
            ('t', _) => "LOCAL TEMPORARY",
            (_, 'r') => "BASE TABLE",
            _ => "VIEW",
        },
        self_referencing_column_name: NAME, reference_generation: VARCHAR,
        user_defined_type_catalog: NAME, user_defined_type_schema: NAME, user_defined_type_name: NAME,
        is_insertable_into: VARCHAR = is_writable(cx, &class)?,
        is_typed: VARCHAR = "NO",
        commit_action: VARCHAR,
    }

    columns(cx, focus by table_name) for (class, (position, column)) in columns(cx, focus) => {
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(class.schema()),
        table_name: NAME = class.name(),
        column_name: NAME = &column.name,
        ordinal_position: INT4 = position + 1,
        column_default: VARCHAR = expression(cx, &class, position, false)?,
        is_nullable: VARCHAR = yes_no(!class.has_not_null(&column)),
        data_type: VARCHAR = data_type(cx, beneath(cx, column.ty)),
        character_maximum_length: INT4 = maximum_length(column.ty),
        character_octet_length: INT4 = character_bytes(column.ty),
        numeric_precision: INT4 = numeric_facts(column.ty).0,
        numeric_precision_radix: INT4 = numeric_facts(column.ty).1,
        numeric_scale: INT4 = numeric_facts(column.ty).2,
        datetime_precision: INT4 = datetime_precision(column.ty),
        interval_type: VARCHAR = column.ty.is(Type::INTERVAL).then(|| column.ty.full_name(cx))
            .and_then(|name| Some(name.split_once(' ')?.1.to_uppercase())),
        interval_precision: INT4,
        character_set_catalog: NAME, character_set_schema: NAME, character_set_name: NAME,
        collation_catalog: NAME = column.collation.as_ref().map(|_| cx.database_name()),
        collation_schema: NAME = column.collation.as_ref().map(|_| "pg_catalog"),
        collation_name: NAME = column.collation.as_ref(),
        domain_catalog: NAME = column.ty.domain().map(|_| cx.database_name()),
        domain_schema: NAME = column.ty.domain().and_then(|oid| cx.catalog.domain(oid)).map(|domain| cx.catalog.name(domain.schema)),
        domain_name: NAME = column.ty.domain().map(|oid| cx.catalog.name(oid)),
        udt_catalog: NAME = cx.database_name(),
        udt_schema: NAME = cx.catalog.name(name_and_schema(cx, beneath(cx, column.ty)).1),
        udt_name: NAME = name_and_schema(cx, beneath(cx, column.ty)).0,
        scope_catalog: NAME, scope_schema: NAME, scope_name: NAME,
        maximum_cardinality: INT4,
        dtd_identifier: NAME = (position + 1).to_string(),
        is_self_referencing: VARCHAR = "NO",
        is_identity: VARCHAR = yes_no(identity(cx, &column).is_some()),
        identity_generation: VARCHAR = match column.default {
            ColumnDefault::Identity { always, .. } => Some(if always { "ALWAYS" } else { "BY DEFAULT" }),
            _ => None,
        },
        identity_start: VARCHAR = identity(cx, &column).map(|sequence| sequence.start.to_string()),
        identity_increment: VARCHAR = identity(cx, &column).map(|sequence| sequence.increment.to_string()),
        identity_maximum: VARCHAR = identity(cx, &column).map(|sequence| sequence.max.to_string()),
        identity_minimum: VARCHAR = identity(cx, &column).map(|sequence| sequence.min.to_string()),
        identity_cycle: VARCHAR = yes_no(identity(cx, &column).is_some_and(|sequence| sequence.cycle)),
        is_generated: VARCHAR = if column.is_generated() { "ALWAYS" } else { "NEVER" },
        generation_expression: VARCHAR = expression(cx, &class, position, true)?,
        is_updatable: VARCHAR = yes_no(crate::pg_catalog::functions::is_updatable(cx, class.oid(), Some(position))?),
    }

    routines(cx) for function in known_routines(cx) => {
        specific_catalog: NAME = cx.database_name(),
        specific_schema: NAME = cx.catalog.name(function.schema),
        specific_name: NAME = format!("{}_{}", function.name, function.oid),
        routine_catalog: NAME = cx.database_name(),
        routine_schema: NAME = cx.catalog.name(function.schema),
        routine_name: NAME = &function.name,
        routine_type: VARCHAR = (!function.is_aggregate()).then(|| function.noun().to_uppercase()),
        module_catalog: NAME,
        module_schema: NAME,
        module_name: NAME,
        udt_catalog: NAME,
        udt_schema: NAME,
        udt_name: NAME,
        data_type: VARCHAR = (!function.is_procedure).then(|| data_type(cx, function.result)),
        character_maximum_length: INT4,
        character_octet_length: INT4,
        character_set_catalog: NAME,
        character_set_schema: NAME,
        character_set_name: NAME,
        collation_catalog: NAME,
        collation_schema: NAME,
        collation_name: NAME,
        numeric_precision: INT4,
        numeric_precision_radix: INT4,
        numeric_scale: INT4,
        datetime_precision: INT4,
        interval_type: VARCHAR,
        interval_precision: INT4,
        type_udt_catalog: NAME,
        type_udt_schema: NAME,
        type_udt_name: NAME,
        scope_catalog: NAME,
        scope_schema: NAME,
        scope_name: NAME,
        maximum_cardinality: INT4,
        dtd_identifier: NAME,
        routine_body: VARCHAR = if function.language == Language::Sql { "SQL" } else { "EXTERNAL" },
        routine_definition: VARCHAR = is_own(cx, function.oid).then_some(&function.body),
        external_name: VARCHAR,
        external_language: VARCHAR = function.language.name().to_uppercase(),
        parameter_style: VARCHAR = "GENERAL",
        is_deterministic: VARCHAR = yes_no(function.volatility == Volatility::Immutable),
        sql_data_access: VARCHAR = "MODIFIES",
        is_null_call: VARCHAR = (!function.is_procedure).then(|| yes_no(function.strict)),
        sql_path: VARCHAR,
        schema_level_routine: VARCHAR,
        max_dynamic_result_sets: INT4,
        is_user_defined_cast: VARCHAR,
        is_implicitly_invocable: VARCHAR,
        security_type: VARCHAR = if function.security_definer { "DEFINER" } else { "INVOKER" },
        to_sql_specific_catalog: NAME,
        to_sql_specific_schema: NAME,
        to_sql_specific_name: NAME,
        as_locator: VARCHAR,
        created: TIMESTAMPTZ,
        last_altered: TIMESTAMPTZ,
        new_savepoint_level: VARCHAR,
        is_udt_dependent: VARCHAR,
        result_cast_from_data_type: VARCHAR,
        result_cast_as_locator: VARCHAR,
        result_cast_char_max_length: INT4,
        result_cast_char_octet_length: INT4,
        result_cast_char_set_catalog: NAME,
        result_cast_char_set_schema: NAME,
        result_cast_char_set_name: NAME,
        result_cast_collation_catalog: NAME,
        result_cast_collation_schema: NAME,
        result_cast_collation_name: NAME,
        result_cast_numeric_precision: INT4,
        result_cast_numeric_precision_radix: INT4,
        result_cast_numeric_scale: INT4,
        result_cast_datetime_precision: INT4,
        result_cast_interval_type: VARCHAR,
        result_cast_interval_precision: INT4,
        result_cast_type_udt_catalog: NAME,
        result_cast_type_udt_schema: NAME,
        result_cast_type_udt_name: NAME,
        result_cast_scope_catalog: NAME,
        result_cast_scope_schema: NAME,
        result_cast_scope_name: NAME,
        result_cast_maximum_cardinality: INT4,
        result_cast_dtd_identifier: NAME,
    }

    views(cx, focus by table_name) for class in tables_and_views(cx, focus).iter().filter(|class| class.kind() == 'v') => {
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(class.schema()),
        table_name: NAME = class.name(),
        view_definition: VARCHAR = match class {
            Class::Stored(Relation::View(view)) if is_own(cx, view.oid) => deparse::view(cx, view.oid, false)?,
            _ => None,
        },
        check_option: VARCHAR = match class {
            Class::Stored(Relation::View(view)) => view.options.get("check_option").unwrap_or("none").to_uppercase(),
            _ => "NONE".to_owned(),
        },
        is_updatable: VARCHAR = is_writable(cx, class)?,
        is_insertable_into: VARCHAR = is_writable(cx, class)?,
        is_trigger_updatable: VARCHAR = has_instead(cx, class, Update),
        is_trigger_deletable: VARCHAR = has_instead(cx, class, Delete),
        is_trigger_insertable_into: VARCHAR = has_instead(cx, class, Insert),
    }

    sequences(cx, focus by sequence_name) for sequence in sequences(cx, focus).iter().filter(|found| is_known(cx, found.oid) && !crate::ddl::is_identity_sequence(cx, found)) => {
        sequence_catalog: NAME = cx.database_name(),
        sequence_schema: NAME = cx.catalog.name(sequence.schema),
        sequence_name: NAME = &sequence.name,
        data_type: VARCHAR = data_type(cx, sequence.ty),
        numeric_precision: INT4 = numeric_facts(sequence.ty).0,
        numeric_precision_radix: INT4 = 2,
        numeric_scale: INT4 = 0,
        start_value: VARCHAR = sequence.start.to_string(),
        minimum_value: VARCHAR = sequence.min.to_string(),
        maximum_value: VARCHAR = sequence.max.to_string(),
        increment: VARCHAR = sequence.increment.to_string(),
        cycle_option: VARCHAR = yes_no(sequence.cycle),
    }

    domains(cx, focus by domain_name) for domain in domains(cx, focus).iter().filter(|found| is_known(cx, found.oid)).cloned().collect::<Vec<_>>() => {
        domain_catalog: NAME = cx.database_name(),
        domain_schema: NAME = cx.catalog.name(domain.schema),
        domain_name: NAME = &domain.name,
        data_type: VARCHAR = data_type(cx, domain.value.ty),
        character_maximum_length: INT4 = maximum_length(domain.value.ty),
        character_octet_length: INT4 = character_bytes(domain.value.ty),
        character_set_catalog: NAME, character_set_schema: NAME, character_set_name: NAME,
        collation_catalog: NAME, collation_schema: NAME, collation_name: NAME = domain.value.collation.as_ref(),
        numeric_precision: INT4 = numeric_facts(domain.value.ty).0,
        numeric_precision_radix: INT4 = numeric_facts(domain.value.ty).1,
        numeric_scale: INT4 = numeric_facts(domain.value.ty).2,
        datetime_precision: INT4 = datetime_precision(domain.value.ty),
        interval_type: VARCHAR, interval_precision: INT4,
        domain_default: VARCHAR = deparse::NodeTree::Default(domain.oid, 0).print(cx, false)?,
        udt_catalog: NAME = cx.database_name(),
        udt_schema: NAME = cx.catalog.name(name_and_schema(cx, domain.value.ty).1),
        udt_name: NAME = name_and_schema(cx, domain.value.ty).0,
        scope_catalog: NAME, scope_schema: NAME, scope_name: NAME, maximum_cardinality: INT4,
        dtd_identifier: NAME = "1",
    }

    table_constraints(cx, focus by table_name) for (table, rule) in changeable_constraints(cx, focus) => {
        constraint_catalog: NAME = cx.database_name(),
        constraint_schema: NAME = cx.catalog.name(table.schema),
        constraint_name: NAME = &rule.name,
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(table.schema),
        table_name: NAME = &table.name,
        constraint_type: VARCHAR = match rule.kind {
            ConstraintKind::NotNull { .. } | ConstraintKind::Check(_) => "CHECK",
            ConstraintKind::PrimaryKey { .. } => "PRIMARY KEY",
            ConstraintKind::Unique { .. } => "UNIQUE",
            ConstraintKind::ForeignKey(_) => "FOREIGN KEY",
        },
        is_deferrable: VARCHAR = yes_no(rule.timing != Timing::NotDeferrable),
        initially_deferred: VARCHAR = yes_no(rule.timing == Timing::InitiallyDeferred),
        enforced: VARCHAR = yes_no(rule.is_enforced()),
        nulls_distinct: VARCHAR = match rule.kind {
            ConstraintKind::Unique { index } => table.index(index).map(|index| yes_no(!index.nulls_not_distinct)),
            _ => None,
        },
    }

    key_column_usage(cx, focus by table_name) for ((table, rule), (place, column)) in key_columns(cx, focus) => {
        constraint_catalog: NAME = cx.database_name(),
        constraint_schema: NAME = cx.catalog.name(table.schema),
        constraint_name: NAME = &rule.name,
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(table.schema),
        table_name: NAME = &table.name,
        column_name: NAME = &table.columns[column].name,
        ordinal_position: INT4 = place + 1,
        position_in_unique_constraint: INT4 = rule.foreign_key().and_then(|key| place_in_parent_key(cx, key, place)),
    }

    constraint_column_usage(cx) for ((owner, rule), (table, column)) in used_columns(cx, Focus::All) => {
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(table.schema),
        table_name: NAME = &table.name,
        column_name: NAME = &table.columns[column].name,
        constraint_catalog: NAME = cx.database_name(),
        constraint_schema: NAME = cx.catalog.name(owner.schema),
        constraint_name: NAME = &rule.name,
    }

    constraint_table_usage(cx) for ((owner, rule), (table, _)) in with_parts(constraints(cx, Focus::All).collect(), |found| {
        subject(cx, found).filter(|_| found.1.index().is_some())
    }) => {
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(table.schema),
        table_name: NAME = &table.name,
        constraint_catalog: NAME = cx.database_name(),
        constraint_schema: NAME = cx.catalog.name(owner.schema),
        constraint_name: NAME = &rule.name,
    }

    referential_constraints(cx) for ((table, rule), key) in foreign_keys(cx, Focus::All) => {
        constraint_catalog: NAME = cx.database_name(),
        constraint_schema: NAME = cx.catalog.name(table.schema),
        constraint_name: NAME = &rule.name,
        unique_constraint_catalog: NAME = parent_key(cx, &key).map(|_| cx.database_name()),
        unique_constraint_schema: NAME = parent_key(cx, &key).map(|(parent, _)| cx.catalog.name(parent.schema)),
        unique_constraint_name: NAME = parent_key(cx, &key).map(|(_, unique)| unique.name.clone()),
        match_option: VARCHAR = if key.match_full { "FULL" } else { "NONE" },
        update_rule: VARCHAR = deparse::action(key.on_update),
        delete_rule: VARCHAR = deparse::action(key.on_delete),
    }

    check_constraints(cx) for ((table, rule), _) in all_constraints(cx, Focus::All).filter(|((table, rule), _)| rule.index().is_none() && is_own(cx, table.oid)).collect::<Vec<_>>() => {
        constraint_catalog: NAME = cx.database_name(),
        constraint_schema: NAME = cx.catalog.name(table.schema),
        constraint_name: NAME = &rule.name,
        check_clause: VARCHAR = check_clause(cx, &table, &rule)?,
    }
}

fn has_instead(cx: &Context, class: &Class, operation: TriggerOperation) -> &'static str {
    if super::classes::as_table(cx, class).is_some_and(|view| view.has_instead(operation)) { "YES" } else { "NO" }
}
