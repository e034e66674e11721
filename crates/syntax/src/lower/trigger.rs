//! The statements about triggers.

use rupg_sql::nodes::{self as raw, AlterTableType as Kind, Node};
use surety_types::Result;

use super::expr::optional_expr;
use super::{list, malformed, name_of_parts, qualified_name, refuse_if, relation, strings, text};
use crate::ast::{
    AlterAction, CreateTrigger, Ddl, Firing, QualifiedName, Transition, TriggerOperation, TriggerTime, Triggers,
};

pub(super) fn create(create: &raw::CreateTrigStmt) -> Result<Ddl> {
    let when = match i32::from(create.timing) {
        raw::TRIGGER_TYPE_INSTEAD => TriggerTime::InsteadOf,
        raw::TRIGGER_TYPE_BEFORE => TriggerTime::Before,
        _ => TriggerTime::After,
    };
    let transitions = super::each(&create.transitionRels, |node| {
        let written = super::node_as::<raw::TriggerTransition>(node)?;
        refuse_if(!written.isTable, "ROW variable naming in the REFERENCING clause", -1)?;
        Ok(Transition { is_new: written.isNew, name: text(&written.name)? })
    })?;
    Ok(Ddl::CreateTrigger(CreateTrigger {
        name: text(&create.trigname)?,
        table: relation(&create.relation)?,
        or_replace: create.replace,
        when,
        transitions,
        referenced: create.constrrel.is_some().then(|| relation(&create.constrrel)).transpose()?,
        for_each_row: create.row,
        operations: TriggerOperation::ALL.into_iter().filter(|&bit| create.events & bit as i16 != 0).collect(),
        columns: strings(&create.columns)?,
        condition: optional_expr(&create.whenClause)?,
        function: qualified_name(&create.funcname, -1)?,
        args: strings(&create.args)?,
        is_constraint: create.isconstraint,
        deferrable: create.deferrable,
        initially_deferred: create.initdeferred,
    }))
}

/// The table and the name in `name ON table`.
pub(super) fn named(node: &Node) -> Result<(QualifiedName, String)> {
    let mut parts = strings(list(node)?)?;
    let name = parts.pop().ok_or_else(malformed)?;
    Ok((name_of_parts(parts, -1)?, name))
}

pub(super) fn remove(drop: &raw::DropStmt) -> Result<Ddl> {
    let (table, name) = super::each(&drop.objects, named)?.pop().ok_or_else(malformed)?;
    Ok(Ddl::DropTrigger { table, name, if_exists: drop.missing_ok })
}

/// `None` unless it enables or disables triggers.
pub(super) fn switch(command: &raw::AlterTableCmd) -> Option<AlterAction> {
    let named = || super::optional_text(&command.name).map(Triggers::Named);
    let (triggers, firing) = match command.subtype {
        Kind::AT_EnableTrig => (named()?, Firing::Origin),
        Kind::AT_EnableReplicaTrig => (named()?, Firing::Replica),
        Kind::AT_EnableAlwaysTrig => (named()?, Firing::Always),
        Kind::AT_DisableTrig => (named()?, Firing::Never),
        Kind::AT_EnableTrigUser => (Triggers::User, Firing::Origin),
        Kind::AT_DisableTrigUser => (Triggers::User, Firing::Never),
        Kind::AT_EnableTrigAll => (Triggers::All, Firing::Origin),
        Kind::AT_DisableTrigAll => (Triggers::All, Firing::Never),
        _ => return None,
    };
    Some(AlterAction::SetFiring(triggers, firing))
}
