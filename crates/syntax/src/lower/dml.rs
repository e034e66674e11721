//! `INSERT`, `UPDATE`, `DELETE`, `MERGE` and `COPY`.

use rupg_sql::nodes::{self as raw, List, Node};
use surety_types::Result;

use super::expr::{expr, optional_expr, path};
use super::query::{from_item, from_items, into_clause, query, select_items, subquery, with};
use super::table::index_elements;
use super::{
    each, malformed, node_as, optional_text, options, pos, refuse_if, relation, required, strings, syntax_error, text,
    unsupported,
};
use crate::ast::{
    Arbiter, Assignment, ConflictAction, Copy, CopySubject, Delete, Insert, Merge, MergeAction, MergeCase, MergeClause,
    OnConflict, Overriding, Returning, Statement, Target, TargetColumn, Update,
};

/// A statement that may stand in `WITH`, `PREPARE` or `COPY`.
pub(super) fn row_statement(node: &Node) -> Result<Statement> {
    match node {
        Node::SelectStmt(select) => query(select, false).map(Statement::Query),
        Node::InsertStmt(statement) => insert(statement),
        Node::UpdateStmt(statement) => update(statement),
        Node::DeleteStmt(statement) => delete(statement),
        Node::MergeStmt(statement) => merge(statement),
        _ => Err(malformed()),
    }
}

fn target(table: &Option<Box<raw::RangeVar>>) -> Result<Target> {
    let alias = required(table)?.alias.as_ref().and_then(|alias| optional_text(&alias.aliasname));
    Ok(Target { name: relation(table)?, alias })
}

fn target_column(column: &raw::ResTarget) -> Result<TargetColumn> {
    Ok(TargetColumn { name: text(&column.name)?, path: path(&column.indirection)?, pos: pos(column.location) })
}

fn overriding(kind: raw::OverridingKind) -> Option<Overriding> {
    match kind {
        raw::OverridingKind::OVERRIDING_SYSTEM_VALUE => Some(Overriding::SystemValue),
        raw::OverridingKind::OVERRIDING_USER_VALUE => Some(Overriding::UserValue),
        _ => None,
    }
}

fn insert(statement: &raw::InsertStmt) -> Result<Statement> {
    Ok(Statement::Insert(Box::new(Insert {
        with: with(&statement.withClause)?,
        target: target(&statement.relation)?,
        columns: each(&statement.cols, |node| target_column(node_as(node)?))?,
        overriding: overriding(statement.r#override),
        source: statement.selectStmt.as_ref().map(subquery).transpose()?.map(|query| *query),
        on_conflict: statement.onConflictClause.as_deref().map(on_conflict).transpose()?,
        returning: returning(&statement.returningClause)?,
    })))
}

fn on_conflict(clause: &raw::OnConflictClause) -> Result<OnConflict> {
    let arbiter = match clause.infer.as_deref() {
        None => None,
        Some(raw::InferClause { conname: Some(name), .. }) => Some(Arbiter::Constraint(name.to_string())),
        Some(infer) => Some(Arbiter::Index {
            elements: index_elements(&infer.indexElems)?,
            predicate: optional_expr(&infer.whereClause)?,
            pos: pos(infer.location),
        }),
    };
    let action = match clause.action {
        raw::OnConflictAction::ONCONFLICT_NOTHING => ConflictAction::Nothing,
        raw::OnConflictAction::ONCONFLICT_UPDATE => ConflictAction::Update {
            assignments: assignments(&clause.targetList)?,
            filter: optional_expr(&clause.whereClause)?,
        },
        _ => return Err(unsupported("ON CONFLICT DO SELECT", clause.location)),
    };
    Ok(OnConflict { arbiter, action, pos: pos(clause.location) })
}

fn assignments(targets: &List) -> Result<Vec<Assignment>> {
    let mut assignments = Vec::with_capacity(targets.len());
    for node in targets.iter().flatten() {
        let target: &raw::ResTarget = node_as(node)?;
        let column = target_column(target)?;
        // The grammar spreads `(a, b) = source` over one target for each column.
        match (required(&target.val)?, assignments.last_mut()) {
            (Node::MultiAssignRef(part), Some(Assignment::Multiple(columns, _))) if part.colno > 1 => {
                columns.push(column);
            }
            (Node::MultiAssignRef(part), _) => {
                assignments.push(Assignment::Multiple(vec![column], expr(required(&part.source)?)?));
            }
            (value, _) => assignments.push(Assignment::Single(column, expr(value)?)),
        }
    }
    Ok(assignments)
}

fn returning(clause: &Option<Box<raw::ReturningClause>>) -> Result<Option<Returning>> {
    let Some(clause) = clause else { return Ok(None) };
    let mut returning = Returning { old_alias: None, new_alias: None, items: select_items(&clause.exprs)? };
    for node in clause.options.iter().flatten() {
        let option: &raw::ReturningOption = node_as(node)?;
        let (word, alias) = match option.option {
            raw::ReturningOptionKind::RETURNING_OPTION_OLD => ("OLD", &mut returning.old_alias),
            _ => ("NEW", &mut returning.new_alias),
        };
        if alias.replace((text(&option.value)?, pos(option.location))).is_some() {
            return Err(syntax_error(format!("{word} cannot be specified multiple times"), option.location));
        }
    }
    Ok(Some(returning))
}

fn update(statement: &raw::UpdateStmt) -> Result<Statement> {
    Ok(Statement::Update(Box::new(Update {
        with: with(&statement.withClause)?,
        target: target(&statement.relation)?,
        assignments: assignments(&statement.targetList)?,
        from: from_items(&statement.fromClause)?,
        filter: optional_expr(&statement.whereClause)?,
        returning: returning(&statement.returningClause)?,
    })))
}

fn delete(statement: &raw::DeleteStmt) -> Result<Statement> {
    Ok(Statement::Delete(Box::new(Delete {
        with: with(&statement.withClause)?,
        target: target(&statement.relation)?,
        using: from_items(&statement.usingClause)?,
        filter: optional_expr(&statement.whereClause)?,
        returning: returning(&statement.returningClause)?,
    })))
}

fn merge(statement: &raw::MergeStmt) -> Result<Statement> {
    Ok(Statement::Merge(Box::new(Merge {
        with: with(&statement.withClause)?,
        target: target(&statement.relation)?,
        source: from_item(required(&statement.sourceRelation)?)?,
        on: expr(required(&statement.joinCondition)?)?,
        clauses: each(&statement.mergeWhenClauses, |node| merge_clause(node_as(node)?))?,
        returning: returning(&statement.returningClause)?,
    })))
}

fn merge_clause(clause: &raw::MergeWhenClause) -> Result<MergeClause> {
    let case = match clause.matchKind {
        raw::MergeMatchKind::MERGE_WHEN_MATCHED => MergeCase::Matched,
        raw::MergeMatchKind::MERGE_WHEN_NOT_MATCHED_BY_SOURCE => MergeCase::TargetOnly,
        _ => MergeCase::SourceOnly,
    };
    let action = match clause.commandType {
        raw::CmdType::CMD_INSERT => MergeAction::Insert {
            columns: each(&clause.targetList, |node| target_column(node_as(node)?))?,
            overriding: overriding(clause.r#override),
            values: each(&clause.values, expr)?,
        },
        raw::CmdType::CMD_UPDATE => MergeAction::Update(assignments(&clause.targetList)?),
        raw::CmdType::CMD_DELETE => MergeAction::Delete,
        _ => MergeAction::Nothing,
    };
    Ok(MergeClause { case, condition: optional_expr(&clause.condition)?, action })
}

pub(super) fn copy(statement: &raw::CopyStmt) -> Result<Statement> {
    refuse_if(statement.is_program, "COPY with PROGRAM", -1)?;
    let subject = match &statement.query {
        Some(Node::SelectStmt(select)) if into_clause(select).is_some() => {
            return Err(unsupported("COPY (SELECT INTO)", -1));
        }
        Some(query) => CopySubject::Query(row_statement(query)?),
        None => CopySubject::Table { name: relation(&statement.relation)?, columns: strings(&statement.attlist)? },
    };
    Ok(Statement::Copy(Box::new(Copy {
        subject,
        is_from: statement.is_from,
        file: optional_text(&statement.filename),
        options: options(&statement.options)?,
        filter: optional_expr(&statement.whereClause)?,
    })))
}
