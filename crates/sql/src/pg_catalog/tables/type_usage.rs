//! The SQL standard's views of where types are used.

use surety_types::Type;

use super::classes::Class;
use super::information_schema::{columns, data_type};
use super::types::name_and_schema;
use super::*;
use crate::catalog::{FunctionDef, ParameterMode};
use crate::pg_catalog::deparse;
use crate::pg_catalog::identity::user_functions;

fn parameters(cx: &Context) -> impl Iterator<Item = (Arc<FunctionDef>, usize)> + use<> {
    with_parts(user_functions(cx).filter(|function| !function.is_operator()).collect(), |function| {
        0..function.parameters.len()
    })
}

/// The columns of an array type, each with the type of its elements.
fn array_columns(cx: &Context, focus: Focus) -> impl Iterator<Item = (Class, usize, Type)> + use<> {
    let arrays = columns(cx, focus).into_iter().filter(|(_, (_, column))| column.ty.domain().is_none());
    arrays.filter_map(|(class, (position, column))| Some((class, position, column.ty.element()?)))
}

relations! { "information_schema";
    information_schema_catalog_name(cx) for name in [cx.database_name()] => {
        catalog_name: NAME = name,
    }

    column_udt_usage(cx, focus by table_name) for (class, (_, column)) in columns(cx, focus) => {
        udt_catalog: NAME = cx.database_name(),
        udt_schema: NAME = cx.catalog.name(name_and_schema(cx, column.ty.underlying()).1),
        udt_name: NAME = name_and_schema(cx, column.ty.underlying()).0,
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(class.schema()),
        table_name: NAME = class.name(),
        column_name: NAME = &column.name,
    }

    column_domain_usage(cx, focus by table_name)
    for (class, (_, column)) in columns(cx, focus).into_iter().filter(|(_, (_, column))| column.ty.domain().is_some()) => {
        domain_catalog: NAME = cx.database_name(),
        domain_schema: NAME = cx.catalog.name(name_and_schema(cx, column.ty).1),
        domain_name: NAME = name_and_schema(cx, column.ty).0,
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(class.schema()),
        table_name: NAME = class.name(),
        column_name: NAME = &column.name,
    }

    domain_constraints(cx, focus by domain_name)
    for (domain, rule) in with_parts(domains(cx, focus), |domain| cx.catalog.domain_as_table(domain).constraints) => {
        constraint_catalog: NAME = cx.database_name(),
        constraint_schema: NAME = cx.catalog.name(domain.schema),
        constraint_name: NAME = &rule.name,
        domain_catalog: NAME = cx.database_name(),
        domain_schema: NAME = cx.catalog.name(domain.schema),
        domain_name: NAME = &domain.name,
        is_deferrable: VARCHAR = "NO",
        initially_deferred: VARCHAR = "NO",
    }

    element_types(cx, focus by object_name) for (class, position, element) in array_columns(cx, focus) => {
        object_catalog: NAME = cx.database_name(),
        object_schema: NAME = cx.catalog.name(class.schema()),
        object_name: NAME = class.name(),
        object_type: VARCHAR = "TABLE",
        collection_type_identifier: NAME = (position + 1).to_string(),
        data_type: VARCHAR = data_type(cx, element),
        character_maximum_length: INT4, character_octet_length: INT4,
        character_set_catalog: NAME, character_set_schema: NAME, character_set_name: NAME,
        collation_catalog: NAME, collation_schema: NAME, collation_name: NAME,
        numeric_precision: INT4, numeric_precision_radix: INT4, numeric_scale: INT4, datetime_precision: INT4,
        interval_type: VARCHAR, interval_precision: INT4,
        udt_catalog: NAME = cx.database_name(),
        udt_schema: NAME = cx.catalog.name(name_and_schema(cx, element).1),
        udt_name: NAME = name_and_schema(cx, element).0,
        scope_catalog: NAME, scope_schema: NAME, scope_name: NAME, maximum_cardinality: INT4,
        dtd_identifier: NAME = format!("a{}", position + 1),
    }

    parameters(cx) for (function, position) in parameters(cx) => {
        specific_catalog: NAME = cx.database_name(),
        specific_schema: NAME = cx.catalog.name(function.schema),
        specific_name: NAME = format!("{}_{}", function.name, function.oid),
        ordinal_position: INT4 = position + 1,
        parameter_mode: VARCHAR = match function.parameters[position].mode {
            ParameterMode::In | ParameterMode::Variadic => "IN",
            ParameterMode::Out | ParameterMode::Table => "OUT",
            ParameterMode::InOut => "INOUT",
        },
        is_result: VARCHAR = "NO",
        as_locator: VARCHAR = "NO",
        parameter_name: NAME = Some(&function.parameters[position].name).filter(|name| !name.is_empty()),
        data_type: VARCHAR = data_type(cx, function.parameters[position].ty),
        character_maximum_length: INT4, character_octet_length: INT4,
        character_set_catalog: NAME, character_set_schema: NAME, character_set_name: NAME,
        collation_catalog: NAME, collation_schema: NAME, collation_name: NAME,
        numeric_precision: INT4, numeric_precision_radix: INT4, numeric_scale: INT4, datetime_precision: INT4,
        interval_type: VARCHAR, interval_precision: INT4,
        udt_catalog: NAME = cx.database_name(),
        udt_schema: NAME = cx.catalog.name(name_and_schema(cx, function.parameters[position].ty).1),
        udt_name: NAME = name_and_schema(cx, function.parameters[position].ty).0,
        scope_catalog: NAME, scope_schema: NAME, scope_name: NAME, maximum_cardinality: INT4,
        dtd_identifier: NAME = (position + 1).to_string(),
        parameter_default: VARCHAR = Some(&function.parameters[position]).filter(|parameter| parameter.default.is_some())
            .map(|parameter| deparse::parameter_default(cx, parameter)).transpose()?,
    }
}
