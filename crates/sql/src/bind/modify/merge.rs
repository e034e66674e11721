//! MERGE.

use std::collections::BTreeSet;
use std::mem;

use surety_syntax::ast::{self, Pos};
use surety_types::{Result, Type, Value, bail, error};

use super::BoundWrite;
use super::target::{Command, Target};
use crate::bind::clause::Clause;
use crate::bind::expr::all_of;
use crate::bind::ids::Role;
use crate::bind::scope::{Level, Visible};
use crate::bind::{Binder, Typed};
use crate::catalog::{self, LockMode, Privileges, Relation};
use crate::ir::{Action, Expr, ExprKind, Merge, MergeAction, MergeCase, MergeClause};

fn check_reachable(clauses: &[ast::MergeClause]) -> Result<()> {
    let mut settled = Vec::new();
    for clause in clauses {
        if settled.contains(&clause.case) {
            bail!(SYNTAX_ERROR, "unreachable WHEN clause specified after unconditional WHEN clause");
        }
        settled.extend(clause.condition.is_none().then_some(clause.case));
    }
    Ok(())
}

/// The first of the commands that ask the most of a view.
fn leading_command(clauses: &[ast::MergeClause]) -> Command {
    let command = |clause: &ast::MergeClause| match clause.action {
        ast::MergeAction::Insert { .. } => Some(Command::Insert),
        ast::MergeAction::Update(_) => Some(Command::Update),
        ast::MergeAction::Delete | ast::MergeAction::Nothing => None,
    };
    clauses.iter().find_map(command).unwrap_or(Command::Delete)
}

/// A trigger on `UPDATE OF` fires if any clause assigns the column, whichever clause updates the row.
fn assign_alike(target: &Target, clauses: &mut [MergeClause]) {
    let table = &target.source.table;
    let mut sets: Vec<_> = clauses
        .iter_mut()
        .filter_map(|clause| if let MergeAction::Update(set) = &mut clause.action { Some(set) } else { None })
        .filter(|_| table.triggers.iter().any(|trigger| !trigger.columns.is_empty()))
        .collect();
    let all: BTreeSet<usize> = sets.iter().flat_map(|set| &set.columns).map(|&(position, _)| position).collect();
    for set in &mut sets {
        for &position in &all {
            if set.columns.iter().all(|&(assigned, _)| assigned != position) {
                set.columns.push((position, Expr::column(target.ids[position], table.columns[position].ty)));
            }
        }
    }
}

impl Binder<'_> {
    pub(in crate::bind) fn merge_into(&mut self, written: &ast::Merge) -> Result<BoundWrite> {
        if written.with.as_ref().is_some_and(|with| with.recursive) {
            bail!(SYNTAX_ERROR, "WITH RECURSIVE is not supported for MERGE statement");
        }
        self.levels.push(Level::new(Clause::From));
        self.with_clause(written.with.as_ref())?;
        check_reachable(&written.clauses)?;
        self.check_mergeable(&written.target.name)?;
        let target = self.target(&written.target, leading_command(&written.clauses))?;
        let own = self.level().register(target.item.clone());
        let source = self.bind_from(std::slice::from_ref(&written.source))?.expect("one item gives a tree");
        let mut others = mem::take(&mut self.level().visible);
        if others.iter().any(|other| other.by_name && other.item.name == own.item.name) {
            return Err(error!(DUPLICATE_ALIAS, "name \"{}\" specified more than once", own.item.name)
                .with_detail("The name is used both as MERGE target table and data source."));
        }
        if written.clauses.iter().any(|clause| clause.case == MergeCase::TargetOnly) {
            others.iter_mut().for_each(|other| other.nullable = true);
        }
        let in_sight = |case: MergeCase| -> Vec<Visible> {
            let others = others.iter().filter(|_| case != MergeCase::TargetOnly);
            others.chain((case != MergeCase::SourceOnly).then_some(&own)).cloned().collect()
        };

        self.level().visible = in_sight(MergeCase::Matched);
        let on = self.within(Clause::JoinOn, |binder| binder.condition(&written.on, "JOIN/ON"))?;
        let mut clauses = Vec::new();
        for clause in &written.clauses {
            self.level().visible = in_sight(clause.case);
            clauses.push(self.merge_clause(&target, clause)?);
        }
        assign_alike(&target, &mut clauses);

        let conditions: Vec<Expr> = target.filters.iter().map(|filter| filter.condition.clone()).collect();
        let filter = (!conditions.is_empty()).then(|| all_of(conditions));
        let done = self.new_id(Role::Local, "merge_action", Type::TEXT);
        self.level().visible = in_sight(MergeCase::Matched);
        self.level().merge_action = Some(done);
        let merge = Merge { source, on, filter, clauses, done };
        self.finish_write(target, Action::Merge(Box::new(merge)), written.returning.as_ref())
    }

    fn check_mergeable(&mut self, name: &ast::QualifiedName) -> Result<()> {
        match catalog::find_relation(self.cx, name.schema.as_deref(), &name.name, LockMode::RowExclusive)? {
            Some(Relation::Table(table)) if table.materialized.is_none() => Ok(()),
            Some(found @ (Relation::Table(_) | Relation::Sequence(_))) => {
                Err(found.unfit(error!(FEATURE_NOT_SUPPORTED, "cannot execute MERGE on relation \"{}\"", found.name())))
            }
            _ => Ok(()),
        }
    }

    fn merge_clause(&mut self, target: &Target, written: &ast::MergeClause) -> Result<MergeClause> {
        self.level().clause = Clause::MergeWhen;
        let condition = written.condition.as_ref().map(|condition| self.condition(condition, "WHEN")).transpose()?;
        let privilege = match written.action {
            ast::MergeAction::Nothing => Privileges::SELECT,
            ast::MergeAction::Delete => Privileges::DELETE,
            ast::MergeAction::Update(_) => Privileges::UPDATE,
            ast::MergeAction::Insert { .. } => Privileges::INSERT,
        };
        target.writes.demand(privilege, None);
        let action = match &written.action {
            ast::MergeAction::Nothing => MergeAction::Nothing,
            ast::MergeAction::Delete => MergeAction::Delete,
            ast::MergeAction::Update(assignments) => MergeAction::Update(self.assignments(target, assignments)?),
            ast::MergeAction::Insert { columns, overriding, values } => {
                MergeAction::Insert(self.merged_row(target, columns, *overriding, values)?)
            }
        };
        Ok(MergeClause { case: written.case, condition, action })
    }

    /// Once RETURNING is bound: prunes the source, and exempts deleted rows from a view's `checks`.
    pub(super) fn finish_merge(&mut self, merge: &mut Merge, checks: Vec<Expr>) -> Result<Vec<Expr>> {
        merge.source = self.prune(merge.source.clone())?;
        let mut exempted = Vec::new();
        for check in checks {
            let [done, delete] = [self.ids.expr(merge.done), Expr::constant(Value::text("DELETE"), Type::TEXT)]
                .map(|side| Typed::new(side, Pos::NONE));
            let is_deleted = self.binary("=", done, delete, Pos::NONE)?;
            let branches = vec![(is_deleted, Expr::constant(Value::Bool(true), Type::BOOL))];
            exempted
                .push(Expr::new(ExprKind::Case { operand: None, branches, otherwise: Box::new(check) }, Type::BOOL));
        }
        Ok(exempted)
    }

    pub(in crate::bind) fn merge_action(&mut self, pos: Pos) -> Result<Expr> {
        match self.levels.iter().rev().find_map(|level| level.merge_action) {
            Some(id) => Ok(self.ids.expr(id)),
            None => {
                fail!(pos, SYNTAX_ERROR, "MERGE_ACTION() can only be used in the RETURNING list of a MERGE command")
            }
        }
    }
}
