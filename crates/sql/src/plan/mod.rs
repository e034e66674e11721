//! Turns a bound statement into a plan: an immutable tree of operators over numbered registers.
//!
//! Planning has three passes over one tree type, [`Node`]:
//!
//! 1. `lower` rewrites each query into operators. It folds constants, merges simple subqueries and views into their
//!    parent, and turns EXISTS and IN into joins.
//! 2. `choose` pushes predicates down and picks, by cost, the scans (`scan`), the join order and the joins (`join`).
//! 3. `prune` works out which registers each operator must fill or keep.
//!
//! A plan is right for any parameter values and table sizes. Those that it was made for decide only its speed, and
//! [`Plan::is_stale`] says when they have moved too far.

mod bounds;
mod choose;
mod column_set;
mod estimate;
mod expr;
mod join;
mod join_graph;
mod lower;
mod node;
mod prune;
mod recheck;
mod rerun;
mod scan;
mod simplify;
mod statistics;
mod system_scan;

use std::sync::Arc;

use surety_types::{Error, Result, Type, Value};

pub(crate) use self::column_set::ColumnSet;
pub(crate) use self::expr::{bare, own_volatility};
pub(crate) use self::node::*;
use self::statistics::{Assumption, Origin, TableSize};
use crate::catalog::TableDef;
use crate::ir::{self, ColumnId, Columns, CteId, Expr};
use crate::session::Context;
use crate::settings::PlannerSettings;

/// A statement, ready to run any number of times on any connection to its database.
#[derive(Debug)]
pub struct Plan {
    pub(crate) root: Rows,
    pub(crate) subplans: Vec<Subplan>,
    pub(crate) ctes: Vec<CtePlan>,
    pub(crate) columns: Columns,
    /// How many parameters it reads.
    pub(crate) parameters: usize,
    /// The command, such as "INSERT" or "SELECT FOR UPDATE", and the table, for each write and row lock.
    pub(crate) writes: Vec<(&'static str, Arc<TableDef>)>,
    pub(crate) planning_time: std::time::Duration,
    sizes: Vec<TableSize>,
    assumptions: Vec<Assumption>,
}

impl Plan {
    /// Whether it changes rows. It does so as its output is pulled, so it must be pulled to the end.
    pub fn writes(&self) -> bool {
        matches!(self.root.node.op, Op::Modify(_)) || self.ctes.iter().any(|cte| cte.writes)
    }

    /// The tables that it reads or writes.
    pub fn tables(&self) -> impl Iterator<Item = surety_types::Oid> {
        self.sizes.iter().map(|size| size.table.oid).chain(self.writes.iter().map(|(_, table)| table.oid))
    }

    /// Whether planning again would pay: a table has outgrown the plan, or these values select far more or far fewer
    /// rows than those that it was made for.
    pub fn is_stale(&self, _cx: &mut Context, parameters: &[Value]) -> bool {
        self.sizes.iter().any(TableSize::is_outgrown)
            || self.assumptions.iter().any(|assumption| assumption.is_broken_by(parameters))
    }
}

/// Plans a statement. The values of its parameters, if known, inform the estimates and nothing else.
pub fn plan(cx: &mut Context, statement: ir::Statement, parameters: &[Value]) -> Result<Plan> {
    let started = surety_os::clock::now();
    let mut planner = Planner::new(cx, statement.columns, parameters);
    let logical = planner.lower_body(statement.body)?;
    let root = planner.finish(logical, None)?;
    let Planner { subplans, ctes, columns, parameter_count, writes, sizes, assumptions, .. } = planner;
    let planning_time = surety_os::clock::now() - started;
    Ok(Plan { root, subplans, ctes, columns, parameters: parameter_count, writes, planning_time, sizes, assumptions })
}

struct Planner<'a> {
    cx: &'a mut Context,
    settings: PlannerSettings,
    columns: Columns,
    parameter_values: &'a [Value],
    parameter_count: usize,
    /// By id: what stands in for a column whose subquery was merged into its parent.
    aliases: Vec<Option<Expr>>,
    /// By id: the table column that it reads.
    origins: Vec<Option<Origin>>,
    /// The common table expressions met so far, the innermost last.
    scope: Vec<(CteId, lower::CteSource)>,
    subplans: Vec<Subplan>,
    ctes: Vec<CtePlan>,
    work_tables: usize,
    /// How many joins around this point are trying their inner side with parameters.
    parameterized_depth: usize,
    /// How many operators have been planned so far, second tries included.
    choices: usize,
    writes: Vec<(&'static str, Arc<TableDef>)>,
    sizes: Vec<TableSize>,
    assumptions: Vec<Assumption>,
}

impl<'a> Planner<'a> {
    fn new(cx: &'a mut Context, columns: Columns, parameter_values: &'a [Value]) -> Self {
        Planner {
            settings: cx.settings().planner,
            cx,
            aliases: vec![None; columns.count()],
            origins: vec![None; columns.count()],
            columns,
            parameter_values,
            parameter_count: 0,
            scope: Vec::new(),
            subplans: Vec::new(),
            ctes: Vec::new(),
            work_tables: 0,
            parameterized_depth: 0,
            choices: 0,
            writes: Vec::new(),
            sizes: Vec::new(),
            assumptions: Vec::new(),
        }
    }

    fn new_column(&mut self, name: &str, ty: Type) -> ColumnId {
        self.aliases.push(None);
        self.origins.push(None);
        self.columns.add(name, ty)
    }

    fn column(&self, id: ColumnId) -> Expr {
        Expr::column(id, self.columns.get(id).ty)
    }

    /// The second and third pass, for a tree whose consumer reads at most `limit` rows.
    fn finish(&mut self, logical: Rows, limit: Option<f64>) -> Result<Rows> {
        let mut node = self.choose(logical.node, Vec::new(), &choose::Want { order: Vec::new(), limit })?;
        self.prune(&mut node, self.columns_of_all(&logical.outputs))?;
        Ok(Rows { node, outputs: logical.outputs })
    }

    /// Whether a subquery may be planned a second time, with other conditions or for another order. That multiplies
    /// the work at each level of nesting, so both the depth and the total are bounded.
    fn may_plan_again(&self) -> bool {
        const MAX_DEPTH: usize = 2;
        const MAX_CHOICES: usize = 5000;
        self.parameterized_depth < MAX_DEPTH && self.choices < MAX_CHOICES
    }

    /// Called at each level of recursion over the statement.
    fn descend(&self) -> Result<()> {
        if surety_os::stack::is_low() {
            return Err(Error::stack_depth());
        }
        self.cx.check_cancel()
    }
}
