//! ALTER COLUMN, except for a change of type.

use surety_syntax::ast::{self, ColumnChange};
use surety_types::{Error, Oid, Result, SqlState, bail, error};

use super::column::{self, Source};
use super::removal::{self, Target};
use super::{alter_table, constraint, names, options, retype, sequence};
use crate::catalog::{self, ColumnDefault, TableDef};
use crate::session::Context;

/// The most values that ANALYZE keeps for a column.
const MAX_STATISTICS_TARGET: i32 = 10_000;

pub(super) fn run(cx: &mut Context, oid: Oid, name: &str, change: &ColumnChange) -> Result<()> {
    let table = cx.catalog.as_table(oid).ok_or_else(|| catalog::vanished(oid))?;
    let position = names::column_to("alter", &table, name)?;
    let old = &table.columns[position];
    let fault =
        |state, what: &str| Error::new(state, format!("column \"{name}\" of relation \"{}\" {what}", table.name));
    let unready = |what: &str| fault(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, what);
    let skip = |cx: &mut Context, if_exists: bool, what: &str| {
        if !if_exists {
            return Err(unready(what));
        }
        cx.notice(fault(SqlState::SUCCESSFUL_COMPLETION, &format!("{what}, skipping")));
        Ok(())
    };
    let use_instead = |what: &str, clause: Option<&str>| {
        let mut error = fault(SqlState::SYNTAX_ERROR, what);
        error.hint = clause.map(|clause| format!("Use ALTER TABLE ... ALTER COLUMN ... {clause} instead."));
        error
    };
    let dropping = matches!(change, ColumnChange::DropDefault);

    match (change, &old.default) {
        (ColumnChange::SetDefault(_) | ColumnChange::DropDefault, ColumnDefault::Identity { .. }) => {
            Err(use_instead("is an identity column", dropping.then_some("DROP IDENTITY")))
        }
        (ColumnChange::SetDefault(_) | ColumnChange::DropDefault, ColumnDefault::Generated { .. }) => {
            Err(use_instead("is a generated column", Some(if dropping { "DROP EXPRESSION" } else { "SET EXPRESSION" })))
        }
        (ColumnChange::SetDefault(expr), _) => set_source(cx, &table, position, &Source::Default(expr.clone())),
        (ColumnChange::DropDefault, _) => set_source(cx, &table, position, &Source::None),
        (ColumnChange::SetNotNull, _) => constraint::add_not_null(cx, oid, position, None, true),
        (ColumnChange::DropNotNull, _) => constraint::drop_not_null(cx, &table, position),

        (ColumnChange::SetExpression(expr), ColumnDefault::Generated { stored, .. }) => {
            set_expression(cx, &table, position, expr, *stored)
        }
        (ColumnChange::SetExpression(_), _) => Err(unready("is not a generated column")),
        (ColumnChange::DropExpression { .. }, ColumnDefault::Generated { stored: false, .. }) => Err(error!(
            FEATURE_NOT_SUPPORTED,
            "ALTER TABLE / DROP EXPRESSION is not supported for virtual generated columns"
        )
        .with_detail(format!("Column \"{name}\" of relation \"{}\" is a virtual generated column.", table.name))),
        (ColumnChange::DropExpression { .. }, ColumnDefault::Generated { .. }) => {
            set_source(cx, &table, position, &Source::None)
        }
        (ColumnChange::DropExpression { if_exists }, _) => skip(cx, *if_exists, "is not a generated column"),

        (ColumnChange::AddIdentity { .. }, _) if !old.not_null => {
            column::check_identity_type(old.ty)?;
            constraint::check_not_pending(&table, position)?;
            Err(unready("must be declared NOT NULL before identity can be added"))
        }
        (ColumnChange::AddIdentity { .. }, ColumnDefault::Identity { .. }) => {
            Err(unready("is already an identity column"))
        }
        (ColumnChange::AddIdentity { always, options }, ColumnDefault::None) => {
            set_source(cx, &table, position, &Source::Identity { always: *always, options: options.clone() })
        }
        (ColumnChange::AddIdentity { .. }, _) => Err(unready("already has a default value")),
        (ColumnChange::SetIdentity { always: given, options }, &ColumnDefault::Identity { always, sequence }) => {
            if !options.is_empty() {
                sequence::change(cx, sequence, None, options)?;
            }
            let default = ColumnDefault::Identity { always: given.unwrap_or(always), sequence };
            column::change(cx, oid, position, |column| column.default = default)
        }
        (ColumnChange::SetIdentity { .. }, _) => Err(unready("is not an identity column")),
        (ColumnChange::DropIdentity { .. }, &ColumnDefault::Identity { sequence, .. }) => {
            set_source(cx, &table, position, &Source::None)?;
            removal::remove(cx, &[Target::Object(sequence)], false)
        }
        (ColumnChange::DropIdentity { if_exists }, _) => skip(cx, *if_exists, "is not an identity column"),

        (ColumnChange::SetStatistics(target), _) => {
            let target = statistics_target(cx, *target)?;
            column::change(cx, oid, position, |column| column.statistics_target = target)
        }
        (ColumnChange::SetStorage(storage), _) => options::check_storage(cx, storage, old.ty),
        (ColumnChange::SetCompression(method), _) => options::check_compression(cx, method, old.ty),
        (ColumnChange::SetOptions(given), _) => options::check_of_column(given),
        (ColumnChange::ResetOptions(given), _) => {
            options::reset(ast::ObjectKind::Table, &Default::default(), given).map(drop)
        }
        (ColumnChange::Type { .. }, _) => Err(Error::internal("changes of type are made together")),
    }
}

fn set_source(cx: &mut Context, table: &TableDef, position: usize, source: &Source) -> Result<()> {
    let default = column::default_from(cx, table, position, source, &|other| table.columns[other].is_generated())?;
    column::change(cx, table.oid, position, |column| column.default = default)
}

fn set_expression(cx: &mut Context, old: &TableDef, position: usize, expr: &ast::Expr, stored: bool) -> Result<()> {
    set_source(cx, old, position, &Source::Generated { expr: expr.clone(), stored })?;
    let new = TableDef::clone(&*catalog::table(cx, old.oid)?);
    alter_table::rewrite(cx, old, new, &[])?;
    retype::revalidate(cx, old.oid, &[position])
}

fn statistics_target(cx: &mut Context, target: Option<i32>) -> Result<Option<u32>> {
    match target {
        Some(target @ ..-1) => bail!(INVALID_PARAMETER_VALUE, "statistics target {target} is too low"),
        Some(target) if target > MAX_STATISTICS_TARGET => {
            cx.warning(error!(INVALID_PARAMETER_VALUE, "lowering statistics target to {MAX_STATISTICS_TARGET}"));
            Ok(Some(MAX_STATISTICS_TARGET.unsigned_abs()))
        }
        _ => Ok(target.and_then(|target| target.try_into().ok())),
    }
}
