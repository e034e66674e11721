//! The table that a statement writes, by its own name or through views that only select from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use surety_syntax::ast::{self, TargetColumn};
use surety_types::{Error, Result, RowShape, SqlState, Type, Value, bail, codec, error};

use crate::bind::clause::Clause;
use crate::bind::expr::with_values;
use crate::bind::from::Stored;
use crate::bind::ids::{as_column, ids_in, renumber};
use crate::bind::privileges::{self, Layer, Writes};
use crate::bind::query::relation;
use crate::bind::scope::{Item, Level, is_system_column};
use crate::bind::{Binder, Parameters};
use crate::catalog::{LockMode, Privileges, StoredExpr, TableDef, TriggerOperation, TriggerTime, ViewDef};
use crate::ir::{self, Callee, ColumnId, Distinct, Expr, ExprKind, FromItem, Source, SystemFunction, TableSource};
use crate::session::Context;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Command {
    Insert,
    Update,
    Delete,
}

impl Command {
    pub fn privilege(self) -> Privileges {
        [Privileges::INSERT, Privileges::UPDATE, Privileges::DELETE][self as usize]
    }

    pub fn operation(self) -> TriggerOperation {
        [TriggerOperation::Insert, TriggerOperation::Update, TriggerOperation::Delete][self as usize]
    }

    fn verb(self) -> &'static str {
        ["insert into", "update", "delete from"][self as usize]
    }
}

pub(super) struct Target {
    pub source: TableSource,
    /// One for each column of the table's definition.
    pub ids: Vec<ColumnId>,
    /// What the statement names. Its columns are expressions over `ids`.
    pub item: Item,
    /// The conditions of the views in between, innermost first.
    pub filters: Vec<ViewFilter>,
    /// By position in the table: the defaults that a view sets in place of the table's.
    pub view_defaults: BTreeMap<usize, StoredExpr>,
    /// The view that the statement names, if it names one.
    pub view: Option<ViewDef>,
    pub writes: Writes,
    /// Present if `source` stands for a view whose triggers do the write: that view's rows, in `ids`.
    pub instead: Option<FromItem>,
    pub command: Command,
    /// Some view on the way has an INSTEAD OF trigger, for whatever command.
    pub meets_triggers: bool,
}

pub(super) struct ViewFilter {
    view: String,
    pub condition: Expr,
    /// WITH CHECK OPTION covers it, so that a written row must meet it too.
    is_checked: bool,
}

/// Takes a view's condition, its name, the written row and its table.
static CHECK_OPTION: SystemFunction =
    SystemFunction::new("check_option", &[Type::BOOL, Type::TEXT, Type::RECORD, Type::OID], Type::BOOL, |cx, args| {
        if args[0].is_true() {
            return Ok(Value::Bool(true));
        }
        let row = args[2].row();
        let mut values = Vec::new();
        for (value, field) in row.values.iter().zip(&row.shape.fields) {
            values.push(if value.is_null() { "null".to_owned() } else { codec::to_text(value, field.ty, cx)? });
        }
        let mut error =
            error!(WITH_CHECK_OPTION_VIOLATION, "new row violates check option for view \"{}\"", args[1].str());
        error.detail = cx.catalog.table(args[3].oid()).and_then(|table| crate::access::failing_row(cx, &table, values));
        Err(error)
    })
    .takes_null();

/// A table and what a stack of views makes of it.
struct Unfolded {
    source: TableSource,
    ids: Vec<ColumnId>,
    outputs: Vec<Expr>,
    filters: Vec<ViewFilter>,
    defaults: BTreeMap<usize, StoredExpr>,
    layers: Vec<Layer>,
    rows: Option<FromItem>,
    meets_triggers: bool,
}

impl Unfolded {
    fn new(source: TableSource, ids: Vec<ColumnId>, outputs: Vec<Expr>) -> Unfolded {
        let (filters, defaults, rows, meets_triggers) = Default::default();
        let (layers, source) = (vec![Layer::table(source.table.oid)], TableSource { lock: None, ..source });
        Unfolded { source, ids, outputs, filters, defaults, layers, rows, meets_triggers }
    }

    fn of_triggers(view: Arc<TableDef>, query: Box<ir::Query>, ids: Vec<ColumnId>, outputs: Vec<Expr>) -> Unfolded {
        let rows = Some(relation(Source::Query(query), ids.clone(), &view.name));
        let source = TableSource { table: view, system_columns: Vec::new(), lock: None, sample: None };
        Unfolded { rows, meets_triggers: true, ..Unfolded::new(source, ids, outputs) }
    }
}

impl Target {
    fn relation_name(&self) -> &str {
        self.item.relation.as_ref().map_or(&self.item.name, |relation| &relation.name)
    }

    /// Whether it is a view, and has no default of its own for the column.
    pub fn lacks_view_default(&self, name: &str) -> bool {
        let mut columns = self.view.iter().flat_map(|view| &view.columns);
        columns.any(|column| column.name == name && column.default.expression().is_none())
    }

    /// What a row must meet to be changed: the conditions of the views, and the statement's own.
    pub fn conditions(&self, own: Option<Expr>) -> Vec<Expr> {
        let filters: Vec<Expr> = self.filters.iter().map(|filter| filter.condition.clone()).collect();
        if !self.writes.layers.iter().any(|layer| layer.is_barrier) {
            return filters.into_iter().chain(own).collect();
        }
        let all = filters.iter().cloned().chain(own).enumerate();
        all.flat_map(|(outer, condition)| privileges::behind_filters(&filters[..outer], condition)).collect()
    }

    /// The expressions that enforce WITH CHECK OPTION.
    pub fn checks(&self) -> Vec<Expr> {
        let check = |filter: &ViewFilter| {
            let live = self.source.table.live_columns();
            let fields: Vec<Expr> =
                live.map(|(position, column)| Expr::column(self.ids[position], column.ty)).collect();
            let shape = RowShape::anonymous(fields.iter().map(|field| field.ty));
            let row = Expr::new(ExprKind::Row { fields, shape }, Type::RECORD);
            let args = vec![
                filter.condition.clone(),
                Expr::constant(Value::text(&filter.view), Type::TEXT),
                row,
                Expr::constant(self.source.table.oid.into(), Type::OID),
            ];
            Expr::new(ExprKind::Call(ir::Call { callee: Callee::System(&CHECK_OPTION), args }), Type::BOOL)
        };
        self.filters.iter().filter(|filter| filter.is_checked).map(check).collect()
    }

    /// The position in the table's definition of a column that is written.
    pub fn slot(&self, written: &TargetColumn, command: Command) -> Result<usize> {
        let (name, relation) = (&written.name, self.relation_name());
        let Some(column) = self.item.columns.iter().find(|column| column.name == *name) else {
            if command == Command::Update && is_system_column(name) && !self.item.system_columns.is_empty() {
                fail!(written.pos, FEATURE_NOT_SUPPORTED, "cannot assign to system column \"{name}\"");
            }
            let mut error = error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{relation}\" does not exist");
            if command == Command::Update && !written.path.is_empty() && *name == self.item.name {
                error = error.with_hint("SET target columns cannot be qualified with the relation name.");
            }
            return Err(written.pos.locate(error));
        };
        let position = self.ids.iter().position(|&id| as_column(&column.expr) == Some(id));
        self.writes.demand(command.privilege(), position);
        position.ok_or_else(|| {
            error!(FEATURE_NOT_SUPPORTED, "cannot {} column \"{name}\" of view \"{relation}\"", command.verb())
                .with_detail("View columns that are not columns of their base relation are not updatable.")
        })
    }
}

fn not_updatable(view: &str, command: Command, views_that: &str) -> Error {
    error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot {} view \"{view}\"", command.verb())
        .with_detail(format!("Views {views_that} are not automatically updatable."))
}

const NOT_SINGLE: &str = "that do not select from a single table or view";

/// What keeps the query's rows from being those of its FROM item, in words that follow "Views".
fn obstacle(query: &ir::Query) -> Option<&'static str> {
    let is_set_operation = |item: &FromItem| matches!(item, FromItem::Relation(relation) if matches!(relation.source, Source::SetOperation { .. }));
    Some(match &query.grouping {
        _ if query.distinct != Distinct::No => "containing DISTINCT",
        Some(grouping) if !grouping.keys.is_empty() => "containing GROUP BY",
        Some(grouping) if grouping.having.is_some() => "containing HAVING",
        _ if query.from.as_ref().is_some_and(is_set_operation) => "containing UNION, INTERSECT, or EXCEPT",
        _ if !query.ctes.is_empty() => "containing WITH",
        _ if query.limit.is_some() || query.offset.is_some() => "containing LIMIT or OFFSET",
        Some(_) => "that return aggregate functions",
        None if !query.windows.is_empty() => "that return window functions",
        None if !query.set_calls.is_empty() => "that return set-returning functions",
        None => return None,
    })
}

/// `expr`, with each of `ids` standing for the value at its position.
pub(super) fn substitute(mut expr: Expr, ids: &[ColumnId], values: &[Expr]) -> Result<Expr> {
    let position = |id: ColumnId| ids.iter().position(|&own| own == id);
    if let Some(at) = as_column(&expr).and_then(position) {
        return Ok(values[at].clone());
    }
    renumber(&mut expr, &mut |id| position(id).and_then(|at| as_column(&values[at])).unwrap_or(id))?;
    // What renumbering cannot do: values that are computed, and uses inside subqueries.
    let left: BTreeMap<_, _> = ids_in(&expr).filter_map(|id| Some((id, &values[position(id)?]))).collect();
    Ok(with_values(left.into_iter().map(|(id, value)| (id, value.clone())).collect(), expr))
}

/// Whether rows, or the values of one column, can be written through the view.
pub fn is_updatable(cx: &mut Context, view: &ViewDef, column: Option<usize>) -> Result<bool> {
    let mut parameters = Parameters::none();
    let mut binder = Binder::new(cx, &mut parameters);
    binder.levels.push(Level::new(Clause::From));
    match binder.view_target(view, Command::Update, LockMode::AccessShare, None) {
        Err(error) if error.state == SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE => Ok(false),
        outcome => outcome.map(|Target { item, ids, .. }| {
            column.is_none_or(|at| {
                item.columns.get(at).and_then(|own| as_column(&own.expr)).is_some_and(|id| ids.contains(&id))
            })
        }),
    }
}

impl Binder<'_> {
    /// The caller asks for the privileges of what it does there.
    pub(super) fn target(&mut self, written: &ast::Target, command: Command) -> Result<Target> {
        if self.transition_table(&written.name).is_some() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "relation \"{}\" cannot be the target of a modifying statement",
                written.name.name
            );
        }
        let mut target = match self.open(&written.name, LockMode::RowExclusive)? {
            Stored::Table(table) => {
                let writes = self.writes(vec![Layer::table(table.oid)]);
                let (source, item, ids) = self.table_source(table);
                let (filters, view_defaults, view, instead, meets_triggers) = Default::default();
                Target { source, ids, item, filters, view_defaults, view, writes, instead, command, meets_triggers }
            }
            Stored::View(view) => {
                self.view_target(&view, command, LockMode::RowExclusive, self.triggered(&view, command))?
            }
            Stored::Sequence(sequence) => bail!(WRONG_OBJECT_TYPE, "cannot change sequence \"{}\"", sequence.name),
            Stored::System(view) => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot {} system catalog \"{}\"", command.verb(), view.name)
            }
        };
        // A stored text knows the table as it was, without the columns added since. The write must keep and fill those.
        if let Some(current) = self.cx.catalog.table(target.source.table.oid) {
            target.source.table = current;
        }
        if target.source.table.materialized.is_some() {
            bail!(WRONG_OBJECT_TYPE, "cannot change materialized view \"{}\"", target.source.table.name);
        }
        if let Some(alias) = &written.alias {
            target.item.name.clone_from(alias);
        }
        Ok(target)
    }

    /// The view as a table, if its triggers do this command's work.
    fn triggered(&self, view: &ViewDef, command: Command) -> Option<Arc<TableDef>> {
        self.cx.catalog.as_table(view.oid).filter(|table| table.has_instead(command.operation()))
    }

    fn view_target(
        &mut self,
        view: &ViewDef,
        command: Command,
        lock: LockMode,
        triggered: Option<Arc<TableDef>>,
    ) -> Result<Target> {
        let (unfolded, writes) = self.unfolding(view, |binder| {
            let query = binder.view_query(view, if triggered.is_some() { LockMode::AccessShare } else { lock })?;
            let mut unfolded = match triggered {
                Some(table) => {
                    let ids = binder.stored_ids(&view.columns);
                    let live = ids.iter().zip(&view.columns).filter(|(_, column)| !column.dropped);
                    let outputs = live.map(|(&id, _)| binder.ids.expr(id)).collect();
                    Unfolded::of_triggers(table, query, ids, outputs)
                }
                None => binder.unfold(view, *query, command)?,
            };
            let layers = std::mem::take(&mut unfolded.layers);
            Ok((unfolded, layers))
        })?;
        let Unfolded { source, ids, outputs, filters, defaults, rows, meets_triggers, .. } = unfolded;
        let is_table_column = |output: &Expr| as_column(output).is_some_and(|id| ids.contains(&id));
        if command != Command::Delete && !outputs.iter().any(is_table_column) {
            return Err(not_updatable(&view.name, command, "that have no updatable columns"));
        }
        let own_ids = self.stored_ids(&view.columns);
        let mut item = self.view_item(view, &own_ids);
        item.columns.iter_mut().zip(outputs).for_each(|(column, output)| column.expr = output);
        Ok(Target {
            source,
            ids,
            item,
            filters,
            view_defaults: defaults,
            view: Some(view.clone()),
            writes,
            instead: rows,
            command,
            meets_triggers,
        })
    }

    fn unfold(&self, view: &ViewDef, mut query: ir::Query, command: Command) -> Result<Unfolded> {
        crate::bind::check_depth()?;
        let refusal = |views_that| not_updatable(&view.name, command, views_that);
        if let Some(obstacle) = obstacle(&query) {
            return Err(refusal(obstacle));
        }
        let Some(FromItem::Relation(relation)) = query.from else { return Err(refusal(NOT_SINGLE)) };
        let ir::Relation { source, columns, .. } = *relation;
        query.targets.truncate(query.width);
        let mut unfolded = match (source, columns.first().and_then(|id| self.ids.views.get(id))) {
            (Source::Table(TableSource { sample: Some(_), .. }), _) => return Err(refusal("containing TABLESAMPLE")),
            (Source::Table(source), _) => Unfolded::new(source, columns, query.targets),
            (Source::Query(inner), Some(inner_view)) if let Some(table) = self.triggered(inner_view, command) => {
                Unfolded::of_triggers(table, inner, columns, query.targets)
            }
            (Source::Query(inner), Some(inner_view)) => {
                let mut inner = self.unfold(inner_view, *inner, command)?;
                let over_table = |expr| substitute(expr, &columns, &inner.outputs);
                query.filter = query.filter.map(over_table).transpose()?;
                inner.outputs = query.targets.into_iter().map(over_table).collect::<Result<_>>()?;
                inner
            }
            _ => return Err(refusal(NOT_SINGLE)),
        };
        let is_instead = |trigger: &Arc<crate::catalog::TriggerDef>| trigger.when == TriggerTime::InsteadOf;
        unfolded.meets_triggers |=
            self.cx.catalog.as_table(view.oid).is_some_and(|view| view.triggers.iter().any(is_instead));
        let option = view.options.get("check_option");
        if option.is_some_and(|option| option.eq_ignore_ascii_case("cascaded")) {
            unfolded.filters.iter_mut().for_each(|filter| filter.is_checked = true);
        }
        let own = query.filter.map(|condition| ViewFilter {
            view: view.name.clone(),
            condition,
            is_checked: option.is_some(),
        });
        unfolded.filters.extend(own);
        let mut positions = Vec::new();
        for (column, output) in view.columns.iter().zip(&unfolded.outputs) {
            let position = unfolded.ids.iter().position(|&id| as_column(output) == Some(id));
            unfolded.defaults.extend(position.zip(column.default.expression().cloned()));
            positions.push(position);
        }
        unfolded.layers.push(Layer::view(view, positions));
        Ok(unfolded)
    }

    /// The target's item over new ids, for another version of its row.
    pub(super) fn other_row(&mut self, target: &Target, name: &str) -> Result<(Item, Vec<ColumnId>)> {
        let (item, ids) = match &target.view {
            Some(view) => {
                let command = target.command;
                let again = self.view_target(view, command, LockMode::RowExclusive, self.triggered(view, command))?;
                (again.item, again.ids)
            }
            None => self.table_item(&target.source.table),
        };
        Ok((Item { whole_row: item.whole_row, ..Item::new(name, item.columns) }, ids))
    }
}
