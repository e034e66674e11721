//! The SQL standard's views of what uses what.

use super::*;
use crate::catalog::Relation;

/// Each view with each table or view that it reads.
fn sources(cx: &Context, focus: Focus) -> Vec<(Object, Relation)> {
    let views = focus.objects(cx).into_iter().filter(|object| matches!(object, Object::View(_))).collect();
    let read = |view: &Object| view.references().into_iter().filter_map(|oid| cx.catalog.relation(oid));
    with_parts(views, read)
        .filter(|(_, source)| !source.columns().is_empty() && grants::is_own(cx, source.oid()))
        .collect()
}

fn source_columns(cx: &Context, focus: Focus) -> Vec<((Object, Relation), usize)> {
    let used = |(view, source): &(Object, Relation)| {
        view.query().into_iter().flat_map(|query| query.columns_of(source.oid())).collect::<Vec<_>>()
    };
    with_parts(sources(cx, focus), used).collect()
}

relations! { "information_schema";
    view_table_usage(cx, focus by view_name) for (view, source) in sources(cx, focus) => {
        view_catalog: NAME = cx.database_name(),
        view_schema: NAME = cx.catalog.name(view.namespace()),
        view_name: NAME = view.name(),
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(source.schema()),
        table_name: NAME = source.name(),
    }

    view_column_usage(cx, focus by view_name) for ((view, source), column) in source_columns(cx, focus) => {
        view_catalog: NAME = cx.database_name(),
        view_schema: NAME = cx.catalog.name(view.namespace()),
        view_name: NAME = view.name(),
        table_catalog: NAME = cx.database_name(),
        table_schema: NAME = cx.catalog.name(source.schema()),
        table_name: NAME = source.name(),
        column_name: NAME = source.columns().get(column).map(|found| &found.name),
    }

    information_schema_catalog_name(cx) for name in [cx.database_name()] => {
        catalog_name: NAME = name,
    }

    character_sets(cx) for name in ["UTF8"] => {
        character_set_catalog: NAME, character_set_schema: NAME,
        character_set_name: NAME = name,
        character_repertoire: NAME = "UCS",
        form_of_use: NAME = name,
        default_collate_catalog: NAME = cx.database_name(),
        default_collate_schema: NAME, default_collate_name: NAME,
    }

    collations(cx) for (_, name, _) in builtin::COLLATIONS => {
        collation_catalog: NAME = cx.database_name(),
        collation_schema: NAME = "pg_catalog",
        collation_name: NAME = name,
        pad_attribute: VARCHAR = "NO PAD",
    }
}
