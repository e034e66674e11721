//! Changes to the attributes of a composite type.

use surety_syntax::ast::{AlterAction, ColumnChange, QualifiedName};
use surety_types::{Error, Result, bail, error};

use super::removal::{self, Target};
use super::{column, names, types};
use crate::catalog::{self, CompositeDef, LockMode, Object};
use crate::session::Context;

/// Stored values are not converted, and stored expressions name the attributes, so only functions may use the type.
fn open(cx: &mut Context, name: &QualifiedName) -> Result<CompositeDef> {
    let Object::Composite(composite) = types::open(cx, name)? else {
        bail!(WRONG_OBJECT_TYPE, "\"{name}\" is not a composite type");
    };
    catalog::lock(cx, composite.oid, LockMode::AccessExclusive)?;
    if let Some(user) = cx.catalog.referrers(composite.oid).iter().find(|user| !matches!(user, Object::Function(_))) {
        let user = removal::describe(cx, Target::Object(user.oid()));
        bail!(FEATURE_NOT_SUPPORTED, "cannot alter type \"{}\" because {user} uses it", composite.name);
    }
    Ok(CompositeDef::clone(&composite))
}

pub(super) fn position(composite: &CompositeDef, name: &str) -> Result<usize> {
    let found = composite.columns.iter().position(|column| !column.dropped && column.name == name);
    found.ok_or_else(|| names::undefined_column(&composite.name, name))
}

fn store(cx: &mut Context, composite: CompositeDef) -> Result<()> {
    column::check_all(cx, composite.oid, &composite.columns, false)?;
    catalog::put(cx, composite)
}

pub(super) fn alter(cx: &mut Context, name: &QualifiedName, actions: &[AlterAction]) -> Result<()> {
    for action in actions {
        let mut composite = open(cx, name)?;
        match action {
            AlterAction::AddColumn { column: new, .. } => {
                composite.columns.push(column::typed(cx, &new.name, &new.type_name, new.collation.as_ref())?);
                store(cx, composite)?;
            }
            AlterAction::AlterColumn { name, change: ColumnChange::Type { type_name, collation, .. } } => {
                let at = position(&composite, name)?;
                composite.columns[at] = column::typed(cx, name, type_name, collation.as_ref())?;
                store(cx, composite)?;
            }
            AlterAction::DropColumn { name, if_exists, cascade } => match position(&composite, name) {
                Err(missing) if *if_exists => cx.notice(error!(SUCCESSFUL_COMPLETION, "{missing}, skipping")),
                found => removal::remove(cx, &[Target::Column(composite.oid, found?)], *cascade)?,
            },
            _ => return Err(Error::unsupported("this form of ALTER TYPE")),
        }
    }
    Ok(())
}

pub(super) fn rename_attribute(cx: &mut Context, name: &QualifiedName, old: &str, new: &str) -> Result<()> {
    let mut composite = open(cx, name)?;
    let at = position(&composite, old)?;
    new.clone_into(&mut composite.columns[at].name);
    store(cx, composite)
}
