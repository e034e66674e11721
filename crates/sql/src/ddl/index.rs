//! CREATE INDEX and REINDEX.

use surety_syntax::ast::{self, ObjectKind};
use surety_types::{Cast, CastContext, Error, Kind, Oid, Result, Type, bail, error};

use super::names::{self, Avoid};
use super::{column, concurrent, expressions, options};
use crate::access::Need;
use crate::catalog::{
    self, IndexColumn, IndexDef, IndexKey, IndexState, LockMode, MAX_INDEX_COLUMNS, Object, Relation,
};
use crate::catalog::{TableDef, TableOptions};
use crate::session::Context;
use crate::{exec, store};

/// An index of the table with no name and no columns yet. [`add`] gives it its OID and file.
pub(super) fn blank(table: &TableDef) -> IndexDef {
    IndexDef {
        oid: Oid(0),
        table: table.oid,
        schema: table.schema,
        name: String::new(),
        columns: vec![],
        include: vec![],
        predicate: None,
        unique: false,
        primary: false,
        nulls_not_distinct: false,
        deferrable: false,
        options: TableOptions::default(),
        file: table.file,
        state: IndexState::Valid,
        twin_of: None,
    }
}

pub(super) fn on_system_column() -> Error {
    error!(FEATURE_NOT_SUPPORTED, "index creation on system columns is not supported")
}

pub(super) fn check_key_type(cx: &Context, ty: Type) -> Result<()> {
    if ty.is_pseudo() {
        bail!(INVALID_TABLE_DEFINITION, "column \"row\" has pseudo-type {}", ty.name(cx));
    }
    if !ty.has_ordering() {
        let message = format!("data type {} has no default operator class for access method \"btree\"", ty.name(cx));
        return Err(error!(UNDEFINED_OBJECT, "{message}").with_hint(
            "You must specify an operator class for the index or define a default operator class for the data type.",
        ));
    }
    Ok(())
}

fn ascending(cx: &Context, key: IndexKey, ty: Type) -> Result<IndexColumn> {
    check_key_type(cx, ty)?;
    Ok(IndexColumn { key, ty, collation: None, descending: false, nulls_first: false, operator_class: None })
}

pub(super) fn column_key(cx: &Context, table: &TableDef, column: usize) -> Result<IndexColumn> {
    ascending(cx, IndexKey::Column(column), table.columns[column].ty)
}

fn position(table: &TableDef, name: &str) -> Result<usize> {
    table.column(name).ok_or_else(|| match names::is_system_column(name) {
        true => on_system_column(),
        false => error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"),
    })
}

/// Accepts the B-tree operator classes that order the type as its default one does.
pub(super) fn check_operator_class(cx: &Context, name: &str, ty: Type) -> Result<()> {
    let undefined = || error!(UNDEFINED_OBJECT, "operator class \"{name}\" does not exist for access method \"btree\"");
    let stem = name.strip_suffix("_ops").ok_or_else(undefined)?;
    let accepted = match stem {
        "array" => ty.is_array(),
        "enum" => ty.kind() == Kind::Enum,
        "record" => ty.is_row(),
        "text" | "text_pattern" | "varchar" | "varchar_pattern" => matches!(ty.kind(), Kind::Text | Kind::Varchar),
        "bpchar_pattern" => ty.kind() == Kind::Bpchar,
        _ => {
            let class = Type::from_name(stem)?.ok_or_else(undefined)?;
            ty.is(class)
                || (class.is(Type::OID) && Cast::find(ty, class, CastContext::Implicit).is_some_and(Cast::is_noop))
        }
    };
    if !accepted {
        bail!(DATATYPE_MISMATCH, "operator class \"{name}\" does not accept data type {}", ty.name(cx));
    }
    Ok(())
}

fn element(cx: &mut Context, table: &TableDef, element: &ast::IndexElement) -> Result<IndexColumn> {
    let mut collation = element.collation.as_ref();
    let mut key = match &element.key {
        ast::IndexKey::Column(name) => {
            column_key(cx, table, position(table, name).map_err(|error| element.pos.locate(error))?)?
        }
        ast::IndexKey::Expr(expr) => {
            let mut expr = expr;
            while let ast::ExprKind::Collate { collation: inner, operand } = &expr.kind {
                (collation, expr) = (collation.or(Some(inner)), operand);
            }
            let (key, ty) = expressions::index_key(cx, table, expr)?;
            ascending(cx, key, ty)?
        }
    };
    key.collation = column::collation(cx, collation, key.ty)?;
    if let Some(class) = &element.operator_class {
        check_operator_class(cx, &class.name, key.ty)?;
        key.operator_class = Some(class.name.clone());
    }
    key.descending = element.descending == Some(true);
    key.nulls_first = element.nulls_first.unwrap_or(key.descending);
    Ok(key)
}

/// What an expression contributes to its index's name.
fn expression_name(mut expr: &ast::Expr) -> Option<&str> {
    let mut cast_name = None;
    loop {
        return match &expr.kind {
            ast::ExprKind::Cast { operand, to } => {
                cast_name.get_or_insert(to.name.name.as_str());
                expr = operand;
                continue;
            }
            ast::ExprKind::Collate { operand, .. } | ast::ExprKind::Access { operand, .. } => {
                expr = operand;
                continue;
            }
            ast::ExprKind::Column(parts) => parts.last().map(String::as_str),
            ast::ExprKind::Call(call) => Some(&call.name.name),
            ast::ExprKind::Coalesce(_) => Some("coalesce"),
            ast::ExprKind::NullIf(..) => Some("nullif"),
            ast::ExprKind::Greatest(_) => Some("greatest"),
            ast::ExprKind::Least(_) => Some("least"),
            ast::ExprKind::Array(_) => Some("array"),
            ast::ExprKind::Case { .. } => cast_name.or(Some("case")),
            _ => cast_name,
        };
    }
}

/// The names of an index's columns, numbered where they would repeat.
pub fn index_column_names(table: &TableDef, index: &IndexDef) -> Vec<String> {
    let keys = index.columns.iter().map(|column| match &column.key {
        IndexKey::Column(column) => table.columns[*column].name.clone(),
        IndexKey::Expr(stored) => {
            let expr = surety_syntax::parse_expr(stored.text()).ok();
            expr.as_ref().and_then(expression_name).unwrap_or("expr").to_owned()
        }
    });
    let mut names: Vec<String> = Vec::new();
    for stem in keys.chain(index.include.iter().map(|&column| table.columns[column].name.clone())) {
        let numbered = (1..).map(|number| format!("{stem}{number}"));
        names.extend(std::iter::once(stem.clone()).chain(numbered).find(|name| !names.contains(name)));
    }
    names
}

/// Names the index if it has no name, builds it if it is to be valid, and records it.
pub(super) fn add(cx: &mut Context, mut index: IndexDef, for_constraint: bool) -> Result<IndexDef> {
    let table = catalog::table(cx, index.table)?;
    names::check_may_create(cx, table.schema)?;
    if index.columns.len() + index.include.len() > MAX_INDEX_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "cannot use more than {MAX_INDEX_COLUMNS} columns in an index");
    }
    let is_virtual = |column: usize| {
        matches!(table.columns[column].default, catalog::ColumnDefault::Generated { stored: false, .. })
    };
    if index.columns_read().chain(index.include.iter().copied()).any(is_virtual) {
        let what = match (index.primary, for_constraint) {
            (true, _) => "primary keys",
            (false, true) => "unique constraints",
            (false, false) => "indexes",
        };
        bail!(FEATURE_NOT_SUPPORTED, "{what} on virtual generated columns are not supported");
    }
    if index.name.is_empty() {
        let columns = index_column_names(&table, &index);
        index.name = match (index.primary, for_constraint) {
            (true, _) => names::choose(cx, &table, &columns[..0], "pkey", Avoid::Both),
            (false, true) => names::choose(cx, &table, &columns, "key", Avoid::Both),
            (false, false) => names::choose(cx, &table, &columns, "idx", Avoid::Relations),
        };
    }
    names::claim_relation_name(cx, table.schema, &index.name, false)?;
    index.schema = table.schema;
    index.oid = catalog::new_oid(cx)?;
    match index.state {
        IndexState::Valid => index.file = exec::build_index(cx, &table, &index)?,
        _ => index = store::files::emptied(cx, &index)?,
    }
    catalog::put(cx, index.clone())?;
    Ok(index)
}

pub(super) fn create(cx: &mut Context, statement: &ast::CreateIndex) -> Result<()> {
    let mode = if statement.concurrently { LockMode::ShareUpdateExclusive } else { LockMode::Share };
    let table = match names::relation(cx, &statement.table, mode)? {
        Relation::Table(table) => table,
        other => {
            let error = error!(WRONG_OBJECT_TYPE, "cannot create index on relation \"{}\"", other.name());
            return Err(other.unfit(error));
        }
    };
    super::check_not_in_use(cx, table.oid, "CREATE INDEX")?;
    let index = IndexDef {
        name: statement.name.clone().unwrap_or_default(),
        predicate: statement
            .predicate
            .as_ref()
            .map(|expr| expressions::index_predicate(cx, &table, expr))
            .transpose()?,
        columns: statement.elements.iter().map(|written| element(cx, &table, written)).collect::<Result<_>>()?,
        include: statement.include.iter().map(|name| position(&table, name)).collect::<Result<_>>()?,
        unique: statement.unique,
        nulls_not_distinct: statement.nulls_not_distinct,
        options: options::set(ObjectKind::Index, &TableOptions::default(), &statement.options)?,
        ..blank(&table)
    };
    // A predicate that is a constant has its faults shown even by an empty table.
    if let Some(stored) = index.predicate.as_ref().filter(|stored| stored.columns_of(table.oid).next().is_none()) {
        let bound = catalog::bind_condition(cx, &table, stored)?;
        exec::RowExpr::compile(cx, bound)?.eval(cx, &[])?;
    }
    if !names::claim_relation_name(cx, table.schema, &index.name, statement.if_not_exists)? {
        return Ok(());
    }
    match statement.concurrently && !table.is_temporary() {
        true => concurrent::create(cx, index),
        false => add(cx, index, false).map(drop),
    }
}

pub(super) fn is_concurrent(options: &[ast::NamedOption]) -> bool {
    options
        .iter()
        .rfind(|option| option.name == "concurrently")
        .is_some_and(|option| option.value.as_bool() == Some(true))
}

pub(super) fn reindex(
    cx: &mut Context,
    kind: ObjectKind,
    name: Option<&ast::QualifiedName>,
    options: &[ast::NamedOption],
) -> Result<()> {
    for option in options {
        match option.name.as_str() {
            "verbose" | "concurrently" => options::flag(option).map(drop)?,
            "tablespace" => return Err(Error::unsupported("REINDEX (TABLESPACE)")),
            other => return Err(option.pos.locate(error!(SYNTAX_ERROR, "unrecognized REINDEX option \"{other}\""))),
        }
    }
    // Plans of other connections name the old files, and lock only the table.
    let concurrently = is_concurrent(options);
    let mode = if concurrently { LockMode::ShareUpdateExclusive } else { LockMode::AccessExclusive };
    let (mut only, need) = (None, Need::Privilege(catalog::Privileges::MAINTAIN));
    let check_all_of = |cx: &Context, place| {
        if cx.has_privileges_of(catalog::MAINTAIN) { Ok(()) } else { Need::Owner.check_oid(cx, place) }
    };
    let tables = match (kind, name) {
        (ObjectKind::Index, Some(name)) => match names::relation_for(cx, name, mode, need)? {
            Relation::Index(index) => {
                only = Some(index.oid);
                vec![index.table]
            }
            other => return Err(names::wrong_kind(&other, kind)),
        },
        (ObjectKind::Table, Some(name)) => match names::relation_for(cx, name, mode, need)? {
            Relation::Table(table) => vec![table.oid],
            _ => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a table or materialized view", name.name),
        },
        (ObjectKind::Schema, Some(name)) => {
            let schema = catalog::schema(cx, &name.name)?;
            check_all_of(cx, schema)?;
            let contents = cx.catalog.referrers(schema);
            contents.iter().filter(|object| matches!(object, Object::Table(_))).map(Object::oid).collect()
        }
        (_, Some(name)) if name.name != cx.database_name() => {
            bail!(FEATURE_NOT_SUPPORTED, "can only reindex the currently open database")
        }
        _ => check_all_of(cx, cx.catalog.database()).map(|()| cx.catalog.tables())?,
    };
    for oid in tables {
        let Some(Relation::Table(table)) = catalog::open(cx, oid, mode)? else { continue };
        super::check_not_in_use(cx, oid, "REINDEX")?;
        let mut chosen: Vec<_> =
            table.all_indexes().filter(|index| only.is_none_or(|only| only == index.oid)).collect();
        let is_shared = concurrently && !table.is_temporary();
        for index in chosen.extract_if(.., |index| is_shared && only.is_none() && index.state != IndexState::Valid) {
            let name = format!("{}.{}", cx.catalog.name(index.schema), index.name);
            let warning = error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "skipping reindex of invalid index \"{name}\"");
            cx.warning(warning.with_hint("Use DROP INDEX or REINDEX INDEX."));
        }
        if chosen.is_empty() && kind == ObjectKind::Table {
            let which = if is_shared { "that can be reindexed concurrently" } else { "to reindex" };
            cx.notice(error!(SUCCESSFUL_COMPLETION, "table \"{}\" has no indexes {which}", table.name));
        }
        match is_shared {
            true => concurrent::rebuild(cx, &table, &chosen)?,
            false => chosen.iter().try_for_each(|index| store::files::rebuild_index(cx, &table, index))?,
        }
    }
    Ok(())
}
