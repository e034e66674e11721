//! The actions of `ALTER TABLE`.

use rupg_sql::nodes::{self as raw, AlterTableType as Kind, Node};
use surety_types::Result;

use super::expr::{expr, optional_expr, type_name};
use super::table::{DOMAIN_VALUE, collation, column_def, constraint};
use super::{list, malformed, node_as, options, refuse_if, required, role, string, text, unsupported};
use crate::ast::{AlterAction, ColumnChange, OptionValue, ReplicaIdentity};

pub(super) fn action(command: &raw::AlterTableCmd) -> Result<AlterAction> {
    if let Some(action) = super::trigger::switch(command) {
        return Ok(action);
    }
    let name = || text(&command.name);
    let detail = || required(&command.def);
    let (if_exists, cascade) = (command.missing_ok, command.behavior == raw::DropBehavior::DROP_CASCADE);
    Ok(match command.subtype {
        Kind::AT_AddColumn => {
            AlterAction::AddColumn { column: column_def(node_as(detail()?)?)?, if_not_exists: command.missing_ok }
        }
        Kind::AT_DropColumn => AlterAction::DropColumn { name: name()?, if_exists, cascade },
        Kind::AT_AddConstraint => AlterAction::AddConstraint(constraint(node_as(detail()?)?, None)?),
        Kind::AT_DropConstraint => AlterAction::DropConstraint { name: name()?, if_exists, cascade },
        Kind::AT_ValidateConstraint => AlterAction::ValidateConstraint(name()?),
        Kind::AT_AlterConstraint => {
            let change: &raw::ATAlterConstraint = node_as(detail()?)?;
            refuse_if(change.alterInheritability, "changing whether a constraint is inherited", -1)?;
            AlterAction::AlterConstraint {
                name: text(&change.conname)?,
                timing: change.alterDeferrability.then_some((change.deferrable, change.initdeferred)),
                enforced: change.alterEnforceability.then_some(change.is_enforced),
            }
        }
        Kind::AT_ClusterOn => AlterAction::ClusterOn(Some(name()?)),
        Kind::AT_DropCluster => AlterAction::ClusterOn(None),
        Kind::AT_ReplicaIdentity => {
            let identity: &raw::ReplicaIdentityStmt = node_as(detail()?)?;
            AlterAction::ReplicaIdentity(match identity.identity_type {
                raw::REPLICA_IDENTITY_NOTHING => ReplicaIdentity::Nothing,
                raw::REPLICA_IDENTITY_FULL => ReplicaIdentity::Full,
                raw::REPLICA_IDENTITY_INDEX => ReplicaIdentity::Index(text(&identity.name)?),
                _ => ReplicaIdentity::Default,
            })
        }
        Kind::AT_ChangeOwner => AlterAction::Owner(role(required(&command.newowner)?)?),
        Kind::AT_SetRelOptions => AlterAction::SetOptions(options(list(detail()?)?)?),
        Kind::AT_ResetRelOptions => AlterAction::ResetOptions(options(list(detail()?)?)?),
        Kind::AT_SetLogged => AlterAction::SetLogged(true),
        Kind::AT_SetUnLogged => AlterAction::SetLogged(false),
        Kind::AT_DropOids | Kind::AT_DisableRowSecurity | Kind::AT_NoForceRowSecurity => AlterAction::Unchanged,
        Kind::AT_SetTableSpace if name()? == "pg_default" => AlterAction::Unchanged,
        Kind::AT_SetAccessMethod if command.name.is_none() || name()? == "heap" => AlterAction::Unchanged,
        _ => {
            let change = column_change(command)?;
            refuse_if(command.name.is_none(), "naming a column by its number", -1)?;
            AlterAction::AlterColumn { name: name()?, change }
        }
    })
}

pub(super) fn domain_action(command: &raw::AlterDomainStmt) -> Result<AlterAction> {
    use raw::AlterDomainType as Change;
    let change = |change| AlterAction::AlterColumn { name: DOMAIN_VALUE.to_owned(), change };
    Ok(match command.subtype {
        Change::AD_AlterDefault => {
            change(optional_expr(&command.def)?.map_or(ColumnChange::DropDefault, ColumnChange::SetDefault))
        }
        Change::AD_SetNotNull => change(ColumnChange::SetNotNull),
        Change::AD_DropNotNull => change(ColumnChange::DropNotNull),
        Change::AD_AddConstraint => {
            AlterAction::AddConstraint(constraint(node_as(required(&command.def)?)?, Some(DOMAIN_VALUE))?)
        }
        Change::AD_DropConstraint => {
            AlterAction::DropConstraint { name: text(&command.name)?, if_exists: command.missing_ok, cascade: false }
        }
        _ => AlterAction::ValidateConstraint(text(&command.name)?),
    })
}

fn column_change(command: &raw::AlterTableCmd) -> Result<ColumnChange> {
    let detail = || required(&command.def);
    let if_exists = command.missing_ok;
    Ok(match command.subtype {
        Kind::AT_AlterColumnType => {
            let column: &raw::ColumnDef = node_as(detail()?)?;
            ColumnChange::Type {
                type_name: type_name(required(&column.typeName)?)?,
                collation: collation(column)?,
                using: optional_expr(&column.raw_default)?,
            }
        }
        Kind::AT_ColumnDefault => {
            optional_expr(&command.def)?.map_or(ColumnChange::DropDefault, ColumnChange::SetDefault)
        }
        Kind::AT_SetNotNull => ColumnChange::SetNotNull,
        Kind::AT_DropNotNull => ColumnChange::DropNotNull,
        Kind::AT_SetExpression => ColumnChange::SetExpression(expr(detail()?)?),
        Kind::AT_DropExpression => ColumnChange::DropExpression { if_exists },
        Kind::AT_AddIdentity => {
            let identity: &raw::Constraint = node_as(detail()?)?;
            let always = identity.generated_when == raw::ATTRIBUTE_IDENTITY_ALWAYS;
            ColumnChange::AddIdentity { always, options: options(&identity.options)? }
        }
        Kind::AT_SetIdentity => {
            let mut options = options(list(detail()?)?)?;
            let generated = options.extract_if(.., |option| option.name == "generated").last();
            let always = OptionValue::Integer(raw::ATTRIBUTE_IDENTITY_ALWAYS.into());
            ColumnChange::SetIdentity { always: generated.map(|option| option.value == always), options }
        }
        Kind::AT_DropIdentity => ColumnChange::DropIdentity { if_exists },
        Kind::AT_SetStatistics => match &command.def {
            None => ColumnChange::SetStatistics(None),
            Some(Node::Integer(target)) => ColumnChange::SetStatistics(Some(*target)),
            Some(_) => return Err(malformed()),
        },
        Kind::AT_SetStorage => ColumnChange::SetStorage(string(detail()?)?),
        Kind::AT_SetCompression => ColumnChange::SetCompression(string(detail()?)?),
        Kind::AT_SetOptions => ColumnChange::SetOptions(options(list(detail()?)?)?),
        Kind::AT_ResetOptions => ColumnChange::ResetOptions(options(list(detail()?)?)?),
        other => return Err(unsupported(&format!("ALTER TABLE ... {}", refused_action(other)), -1)),
    })
}

fn refused_action(kind: Kind) -> &'static str {
    match kind {
        Kind::AT_GenericOptions | Kind::AT_AlterColumnGenericOptions => "OPTIONS",
        Kind::AT_SetAccessMethod => "SET ACCESS METHOD",
        Kind::AT_SetTableSpace => "SET TABLESPACE",
        Kind::AT_AddInherit | Kind::AT_DropInherit => "INHERIT",
        Kind::AT_AddOf | Kind::AT_DropOf => "OF",
        Kind::AT_EnableRowSecurity | Kind::AT_ForceRowSecurity => "ROW LEVEL SECURITY",
        Kind::AT_AttachPartition | Kind::AT_DetachPartition | Kind::AT_DetachPartitionFinalize => "PARTITION",
        _ => "ENABLE or DISABLE of a rule",
    }
}
