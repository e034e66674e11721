//! Says what each node of a plan does, in PostgreSQL's words where it has the same operator.

use surety_types::Result;
use surety_types::codec::quote_identifier;

use super::expr::Names;
use crate::exec::ops::{Measure, Measures};
use crate::exec::run::check_stack;
use crate::ir::{Expr, ExprKind, JoinKind, SortKey};
use crate::plan::{Access, Estimate, Node, Op, Plan, Rows, Scan, TableColumns, Write};
use crate::session::Context;

#[derive(Clone)]
pub(super) enum Detail {
    Text(String),
    List(Vec<String>),
}

/// One node as EXPLAIN shows it.
#[derive(Default)]
pub(super) struct Entry {
    /// The heading in text.
    pub title: String,
    /// The same facts one by one, for JSON.
    pub facts: Vec<(&'static str, String)>,
    pub details: Vec<(&'static str, Detail)>,
    pub estimate: Estimate,
    pub width: usize,
    pub measure: Option<Measure>,
    /// The name of the subplan whose top it is.
    pub label: Option<String>,
    pub children: Vec<Entry>,
}

impl Entry {
    fn name(&mut self, kind: &str, title: &str) {
        self.facts.push(("Node Type", kind.to_owned()));
        title.clone_into(&mut self.title);
    }

    fn plain(&mut self, kind: &str) {
        self.name(kind, kind);
    }

    fn on(&mut self, fact: &'static str, name: &str, alias: &str) {
        self.title += &format!(" on {}", quote_identifier(name));
        if !alias.is_empty() && alias != name {
            self.title += &format!(" {}", quote_identifier(alias));
        }
        self.facts.extend([(fact, name.to_owned()), ("Alias", if alias.is_empty() { name } else { alias }.to_owned())]);
    }

    fn on_table(&mut self, source: &TableColumns) {
        self.on("Relation Name", &source.table.name, &source.alias);
    }

    fn join(&mut self, kind: &str, method: &str, join: JoinKind) {
        self.name(kind, &if join == JoinKind::Inner { kind.to_owned() } else { format!("{method} {join:?} Join") });
        self.facts.push(("Join Type", format!("{join:?}")));
    }

    fn text(&mut self, name: &'static str, text: Option<String>) {
        self.details.extend(text.map(|text| (name, Detail::Text(text))));
    }

    fn list(&mut self, name: &'static str, items: Vec<String>) {
        self.details.extend((!items.is_empty()).then_some((name, Detail::List(items))));
    }
}

pub(super) struct Describer<'a> {
    plan: &'a Plan,
    names: Names<'a>,
    measures: Option<&'a Measures>,
    verbose: bool,
}

impl<'a> Describer<'a> {
    pub fn new(cx: &'a Context, plan: &'a Plan, measures: Option<&'a Measures>, verbose: bool) -> Describer<'a> {
        Describer { plan, names: Names::new(cx, plan), measures, verbose }
    }

    pub fn plan(&self) -> Result<Entry> {
        let mut root = self.rows(&self.plan.root, None)?;
        let ctes = self.plan.ctes.iter().map(|cte| (&cte.rows, format!("CTE {}", cte.name)));
        let subplans =
            self.plan.subplans.iter().enumerate().map(|(at, subplan)| (&subplan.rows, self.names.subplan(at)));
        let labelled: Vec<Entry> =
            ctes.chain(subplans).map(|(rows, label)| self.rows(rows, Some(label))).collect::<Result<_>>()?;
        root.children.splice(0..0, labelled);
        Ok(root)
    }

    fn rows(&self, rows: &Rows, label: Option<String>) -> Result<Entry> {
        let outputs = rows.outputs.iter().map(|output| self.names.expr(output));
        Ok(self.with_output(Entry { label, ..self.node(&rows.node)? }, outputs))
    }

    fn columns(&self, node: &Node) -> impl Iterator<Item = String> {
        node.output.iter().map(|&id| self.names.column(id))
    }

    /// Drivers tell from these which columns an outer join can make NULL.
    fn with_output(&self, mut entry: Entry, outputs: impl Iterator<Item = String>) -> Entry {
        if self.verbose {
            let outputs: Vec<String> = outputs.collect();
            entry.details.retain(|(name, _)| *name != "Output");
            entry.details.splice(0..0, (!outputs.is_empty()).then_some(("Output", Detail::List(outputs))));
        }
        entry
    }

    fn node(&self, node: &Node) -> Result<Entry> {
        check_stack()?;
        // Computing values is shown by what reads them, and a filter as part of the node below it.
        match &node.op {
            Op::Compute(_) => return Ok(self.with_output(self.node(&node.inputs[0])?, self.columns(node))),
            Op::Filter(conditions) => {
                let mut entry =
                    Entry { estimate: node.estimate, measure: self.measure(node), ..self.node(&node.inputs[0])? };
                entry.text("Filter", self.names.conjunction(conditions));
                return Ok(entry);
            }
            _ => {}
        }
        let width = |id| usize::try_from(self.plan.columns.get(id).ty.length()).unwrap_or(32);
        let mut entry = Entry {
            estimate: node.estimate,
            width: node.output.iter().copied().map(width).sum(),
            measure: self.measure(node),
            children: node.inputs.iter().map(|input| self.node(input)).collect::<Result<_>>()?,
            ..Entry::default()
        };
        self.operator(&node.op, &mut entry);
        for (position, child) in entry.children.iter_mut().enumerate() {
            let relationship = match node.op {
                Op::Append { .. } => "Member",
                _ if position == 0 => "Outer",
                _ => "Inner",
            };
            child.facts.push(("Parent Relationship", relationship.to_owned()));
        }
        Ok(self.with_output(entry, self.columns(node)))
    }

    fn measure(&self, node: &Node) -> Option<Measure> {
        self.measures.map(|measures| measures.of(node))
    }

    fn operator(&self, op: &Op, entry: &mut Entry) {
        let names = &self.names;
        match op {
            Op::Scan(scan) => self.scan(scan, entry),
            Op::SystemScan { view, alias, .. } => {
                entry.plain("System View Scan");
                entry.on("Relation Name", view.name, alias);
            }
            Op::Functions { functions, alias, .. } => {
                entry.plain("Function Scan");
                match functions.first().map(|function| &function.expr.kind) {
                    Some(ExprKind::Call(call)) => entry.on("Function Name", call.callee.name(), alias),
                    _ => entry.on("Function Name", alias, alias),
                }
            }
            Op::CteScan { cte, alias, .. } => {
                entry.plain("CTE Scan");
                entry.on("CTE Name", &self.plan.ctes[*cte].name, alias);
            }
            Op::WorkTable { alias, .. } => {
                entry.plain("WorkTable Scan");
                entry.on("CTE Name", alias, alias);
            }
            Op::Gate(conditions) => {
                entry.plain("Result");
                entry.text("One-Time Filter", names.conjunction(conditions));
                entry.children.retain(|child| child.title != "Result" || !child.children.is_empty());
            }
            Op::NestedLoop { kind, on } | Op::Join { kind, on } => {
                entry.join("Nested Loop", "Nested Loop", *kind);
                entry.text("Join Filter", names.conjunction(on));
            }
            Op::HashJoin { kind, keys, on } => {
                entry.join("Hash Join", "Hash", *kind);
                let keys =
                    keys.iter().map(|(probing, hashed)| format!("({} = {})", names.expr(probing), names.expr(hashed)));
                entry.text("Hash Cond", Names::joined(keys.collect(), "AND"));
                entry.text("Join Filter", names.conjunction(on));
                let mut hashed = entry.children.remove(1);
                hashed.facts.push(("Parent Relationship", "Outer".to_owned()));
                let estimate = Estimate { startup: hashed.estimate.total, ..hashed.estimate };
                let mut hash = Entry { estimate, width: hashed.width, measure: hashed.measure, ..Entry::default() };
                hash.plain("Hash");
                hash.details.extend(hashed.details.iter().find(|(name, _)| *name == "Output").cloned());
                entry.children.push(Entry { children: vec![hashed], ..hash });
            }
            Op::Sort { keys, presorted } => {
                entry.plain(if *presorted > 0 { "Incremental Sort" } else { "Sort" });
                entry.list("Sort Key", keys.iter().map(|key| self.sort_key(key)).collect());
                entry.list("Presorted Key", names.all(keys[..*presorted].iter().map(|key| &key.expr)));
            }
            Op::Aggregate(aggregate) => {
                let (title, strategy) = match (aggregate.keys.is_empty(), aggregate.hashed) {
                    (true, _) => ("Aggregate", "Plain"),
                    (false, true) => ("HashAggregate", "Hashed"),
                    (false, false) => ("GroupAggregate", "Sorted"),
                };
                entry.name("Aggregate", title);
                entry.facts.push(("Strategy", strategy.to_owned()));
                entry.list("Group Key", names.all(&aggregate.keys));
            }
            Op::Modify(modify) => {
                let operation = match &modify.write {
                    Write::Insert { .. } => match modify.instead.as_ref().map(|instead| instead.operation) {
                        Some(crate::catalog::TriggerOperation::Update) => "Update",
                        Some(crate::catalog::TriggerOperation::Delete) => "Delete",
                        _ => "Insert",
                    },
                    Write::Change { set: Some(_), .. } => "Update",
                    Write::Change { set: None, .. } => "Delete",
                    Write::Merge(_) => "Merge",
                };
                entry.name("ModifyTable", operation);
                entry.facts.push(("Operation", operation.to_owned()));
                entry.on_table(&modify.target);
                if let Write::Insert { on_conflict: Some(conflict), .. } = &modify.write {
                    entry.text(
                        "Conflict Resolution",
                        Some(if conflict.update.is_some() { "UPDATE" } else { "NOTHING" }.to_owned()),
                    );
                    let name =
                        |&position: &usize| Some(modify.target.table.maintained_indexes().nth(position)?.name.clone());
                    entry.list("Conflict Arbiter Indexes", conflict.arbiters.iter().filter_map(name).collect());
                    entry.text(
                        "Conflict Filter",
                        names.conjunction(conflict.update.iter().flat_map(|update| &update.filter)),
                    );
                }
            }
            Op::Unit | Op::Compute(_) | Op::Filter(_) | Op::Barrier => entry.plain("Result"),
            Op::Values { .. } => entry.plain("Values Scan"),
            Op::Recursive { .. } => entry.plain("Recursive Union"),
            Op::Append { orders, .. } => entry.plain(if orders.is_empty() { "Append" } else { "Merge Append" }),
            Op::Expand(_) => entry.plain("ProjectSet"),
            Op::Materialize => entry.plain("Materialize"),
            Op::Unique(_) => entry.plain("Unique"),
            Op::Window(_) => entry.plain("WindowAgg"),
            Op::Limit { .. } => entry.plain("Limit"),
            Op::Lock { .. } => entry.plain("LockRows"),
        }
    }

    fn scan(&self, scan: &Scan, entry: &mut Entry) {
        let own = |conditions: &[Expr]| self.names.within(&scan.source, || self.names.conjunction(conditions));
        match &scan.access {
            Access::Sequential if scan.sample.is_some() => entry.plain("Sample Scan"),
            Access::Sequential => entry.plain("Seq Scan"),
            Access::RowIds(_) => entry.plain("Tid Scan"),
            Access::Index { ranges, .. } => {
                let mut indexes: Vec<_> = ranges.iter().map(|range| quote_identifier(&range.index.name)).collect();
                indexes.dedup();
                let (backward, indexes) = (ranges[0].backward, indexes.join(", "));
                entry.name(
                    "Index Scan",
                    &format!("Index Scan{} using {indexes}", if backward { " Backward" } else { "" }),
                );
                let direction = if backward { "Backward" } else { "Forward" };
                entry.facts.extend([("Scan Direction", direction.to_owned()), ("Index Name", indexes)]);
                entry.text(
                    "Index Cond",
                    Names::joined(ranges.iter().filter_map(|range| own(&range.conditions)).collect(), "OR"),
                );
            }
        }
        entry.on_table(&scan.source);
        entry.text("Filter", own(&scan.filter));
    }

    fn sort_key(&self, key: &SortKey) -> String {
        let direction = if key.order.descending { " DESC" } else { "" };
        let nulls = match (key.order.descending, key.order.nulls_first) {
            (false, true) => " NULLS FIRST",
            (true, false) => " NULLS LAST",
            _ => "",
        };
        format!("{}{direction}{nulls}", self.names.expr(&key.expr))
    }
}
