//! Stored expressions and view queries: SQL text, with a record of what its names and literals meant.
//!
//! The text is bound afresh for each plan. Meanwhile the catalog answers the binder from the record, so a rename, a
//! new column, or another `search_path`, `DateStyle` or time zone cannot change what the text means. The record also
//! says what the text depends on.

use std::collections::BTreeMap;
use std::sync::Arc;

use surety_syntax::ast;
use surety_types::{Kind, Oid, Result, Type, Value, codec};

use super::*;
use crate::bind::{self, ExprUse};
use crate::ir;
use crate::session::Context;

/// An expression over a table's row, or the query of a view.
#[derive(Clone, Debug)]
pub struct StoredExpr(pub(super) Arc<Source>);

#[derive(Debug)]
pub(super) struct Source {
    pub text: String,
    pub meanings: Meanings,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Meanings {
    pub names: Vec<Name>,
    pub shapes: Vec<Shape>,
    /// Relations, each with the position of a column that the text uses.
    pub used_columns: Vec<(Oid, usize)>,
    pub literals: Vec<Literal>,
}

/// A name as written, and the object that it meant.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Name {
    pub class: NameClass,
    pub schema: Option<String>,
    pub name: String,
    pub oid: Oid,
}

/// A table or view as it was: its name, and by position the names of the columns that the text can see.
#[derive(Clone, Debug)]
pub(super) struct Shape {
    pub oid: Oid,
    pub name: String,
    pub columns: Vec<(usize, String)>,
}

/// A quoted constant whose value depends on more than its text.
#[derive(Clone, Debug)]
pub(super) struct Literal {
    pub text: String,
    pub ty: Type,
    pub stored: Vec<u8>,
}

/// One text being bound: the record that answers its lookups, and the record being made of them.
pub(super) struct Scope {
    replay: Option<StoredExpr>,
    record: Option<Meanings>,
    places: Option<BTreeMap<usize, Oid>>,
}

impl Name {
    pub(super) fn new(class: NameClass, schema: Option<&str>, name: &str, oid: Oid) -> Name {
        Name { class, schema: schema.map(str::to_owned), name: name.to_owned(), oid }
    }
}

impl Shape {
    fn of(oid: Oid, name: &str, columns: &[ColumnDef]) -> Shape {
        let live = columns.iter().enumerate().filter(|(_, column)| !column.dropped);
        Shape { oid, name: name.to_owned(), columns: live.map(|(i, column)| (i, column.name.clone())).collect() }
    }

    /// Columns added since are hidden. One dropped since is shown: the text does not use it, but may count past it.
    fn apply(&self, name: &mut String, columns: &mut [ColumnDef]) {
        name.clone_from(&self.name);
        columns.iter_mut().for_each(|column| column.dropped = true);
        for (position, name) in &self.columns {
            if let Some(column) = columns.get_mut(*position) {
                column.name.clone_from(name);
                column.dropped = false;
            }
        }
    }

    fn is_current(&self, name: &str, columns: &[ColumnDef]) -> bool {
        let now = Shape::of(self.oid, name, columns);
        now.name == self.name && now.columns == self.columns
    }
}

impl Literal {
    /// The relation that a `regclass` constant names.
    pub(super) fn relation(&self) -> Option<Oid> {
        self.ty.is(Type::REGCLASS).then(|| codec::read_stored(&self.stored, self.ty).ok()).flatten().map(|v| v.oid())
    }
}

impl StoredExpr {
    /// The text as it was written, with the names that things had then.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The relations and types that it names.
    pub fn references(&self) -> Vec<Oid> {
        let Meanings { names, literals, .. } = &self.0.meanings;
        let constants = literals.iter().filter_map(|literal| literal.relation().or_else(|| type_owner(literal.ty)));
        names.iter().map(|name| name.oid).chain(constants).filter(|oid| oid.0 >= FIRST_USER_OID).collect()
    }

    /// The text of each `regclass` constant, with the relation that it meant.
    pub fn relation_constants(&self) -> impl Iterator<Item = (&str, Oid)> {
        self.0.meanings.literals.iter().filter_map(|literal| Some((literal.text.as_str(), literal.relation()?)))
    }

    /// The columns of one relation that it uses.
    pub fn columns_of(&self, relation: Oid) -> impl Iterator<Item = usize> {
        self.0.meanings.used_columns.iter().filter(move |(oid, _)| *oid == relation).map(|&(_, column)| column)
    }

    /// The same expression over another table, in which `position` finds each column that it uses.
    pub fn moved(&self, from: Oid, to: Oid, position: impl Fn(usize) -> usize) -> StoredExpr {
        let mut meanings = self.0.meanings.clone();
        for shape in meanings.shapes.iter_mut().filter(|shape| shape.oid == from) {
            shape.oid = to;
            shape.columns.iter_mut().for_each(|(column, _)| *column = position(*column));
        }
        for used in meanings.used_columns.iter_mut().filter(|(oid, _)| *oid == from) {
            *used = (to, position(used.1));
        }
        StoredExpr(Arc::new(Source { text: self.0.text.clone(), meanings }))
    }

    fn shape(&self, oid: Oid) -> Option<&Shape> {
        self.0.meanings.shapes.iter().find(|shape| shape.oid == oid)
    }

    /// The table under the names that this text knows it by.
    fn known_table(&self, table: &TableDef) -> TableDef {
        let mut known = table.clone();
        if let Some(shape) = self.shape(table.oid) {
            shape.apply(&mut known.name, &mut known.columns);
        }
        known
    }
}

impl Catalog {
    /// Whether the text being bound is a stored one, whose names were looked up when it was defined.
    pub fn is_replaying(&self) -> bool {
        self.replay().is_some()
    }

    pub(super) fn replay(&self) -> Option<&StoredExpr> {
        self.scopes.last()?.replay.as_ref()
    }

    pub(super) fn is_recording(&self) -> bool {
        self.scopes.last().is_some_and(|scope| scope.record.is_some())
    }

    /// Whether the name meant a user's type when the text being bound was stored.
    pub fn remembers_type(&self, schema: Option<&str>, name: &str) -> bool {
        self.remembered(NameClass::Type, schema, name).is_some()
    }

    fn record(&mut self) -> Option<&mut Meanings> {
        self.scopes.last_mut()?.record.as_mut()
    }

    /// What the name meant when the text being bound was stored.
    pub(super) fn remembered(&self, class: NameClass, schema: Option<&str>, name: &str) -> Option<Oid> {
        self.all_remembered(class, schema, name)?.first().copied()
    }

    /// All that the name meant. `None` unless a stored text is being bound.
    pub(super) fn all_remembered(&self, class: NameClass, schema: Option<&str>, name: &str) -> Option<Vec<Oid>> {
        let is_it = |seen: &&Name| seen.class == class && seen.schema.as_deref() == schema && seen.name == name;
        Some(self.replay()?.0.meanings.names.iter().filter(is_it).map(|seen| seen.oid).collect())
    }

    pub(super) fn remember_name(&mut self, class: NameClass, schema: Option<&str>, name: &str, oid: Oid) {
        if let Some(record) = self.record() {
            let name = Name::new(class, schema, name, oid);
            if !record.names.contains(&name) {
                record.names.push(name);
            }
        }
    }

    /// The relation as the text being bound knows it.
    pub(super) fn as_remembered(&mut self, schema: Option<&str>, name: &str, mut relation: Relation) -> Relation {
        let oid = relation.oid();
        let shape = self.replay().and_then(|stored| stored.shape(oid));
        if let Some(shape) = shape.filter(|shape| !shape.is_current(relation.name(), relation.columns())) {
            match &mut relation {
                Relation::Table(table) => {
                    let table = Arc::make_mut(table);
                    shape.apply(&mut table.name, &mut table.columns);
                }
                Relation::View(view) => {
                    let view = Arc::make_mut(view);
                    shape.apply(&mut view.name, &mut view.columns);
                }
                Relation::Sequence(_) | Relation::Index(_) => {}
            }
        }
        self.remember_name(NameClass::Relation, schema, name, oid);
        if let Some(record) = self.record().filter(|record| record.shapes.iter().all(|shape| shape.oid != oid)) {
            record.shapes.push(Shape::of(oid, relation.name(), relation.columns()));
        }
        relation
    }
}

/// Tells the catalog that the text being bound uses a column of a table or view.
pub fn note_column(cx: &mut Context, relation: Oid, column: usize) {
    if let Some(record) = cx.catalog.record().filter(|record| !record.used_columns.contains(&(relation, column))) {
        record.used_columns.push((relation, column));
    }
}

/// Tells the catalog where the text being bound names an object.
pub fn note_place(cx: &mut Context, pos: ast::Pos, oid: Oid) {
    if let Some(places) = cx.catalog.scopes.last_mut().and_then(|scope| scope.places.as_mut()) {
        places.extend(pos.offset().map(|offset| (offset, oid)));
    }
}

/// Binds a stored text again, and gives the offsets at which it names objects, in order.
pub fn places(
    cx: &mut Context,
    stored: &StoredExpr,
    bind: impl FnOnce(&mut Context) -> Result<()>,
) -> Result<Vec<(usize, Oid)>> {
    let scope = Scope { replay: Some(stored.clone()), record: None, places: Some(BTreeMap::new()) };
    Ok(in_scope(cx, scope, bind)?.1.places.into_iter().flatten().collect())
}

/// Whether the value names a built-in function or view, whose OID another release may have given to something else.
fn is_renumbered_by_releases(value: &Value, ty: Type) -> bool {
    const FIRST_UNFIXED_OID: u32 = 10_000;
    matches!(ty.kind(), Kind::RegClass | Kind::RegProc | Kind::RegProcedure)
        && (FIRST_UNFIXED_OID..FIRST_USER_OID).contains(&value.oid().0)
}

/// Reads a quoted constant as a value of a type. In a stored text it gives the value that it had at first.
pub fn read_literal(cx: &mut Context, text: &str, ty: Type) -> Result<Value> {
    let scalar = ty.element().unwrap_or(ty);
    let settled = scalar.is_collatable()
        || scalar.is_integer()
        || scalar.is_pseudo()
        || matches!(scalar.kind(), Kind::Bool | Kind::Numeric | Kind::Json | Kind::Jsonb | Kind::Bytea | Kind::Uuid);
    let is_it = |literal: &Literal| literal.text == text && literal.ty == ty;
    let remembered = cx.catalog.replay().and_then(|stored| stored.0.meanings.literals.iter().find(|seen| is_it(seen)));
    let value = match remembered.map(|literal| codec::read_stored(&literal.stored, ty)).transpose()? {
        Some(value) if is_renumbered_by_releases(&value, ty) => codec::parse_text(text, ty, cx).unwrap_or(value),
        Some(value) => value,
        None => codec::parse_text(text, ty, cx)?,
    };
    if let Some(record) = cx.catalog.record().filter(|record| !settled && !record.literals.iter().any(is_it)) {
        let mut stored = Vec::new();
        codec::write_stored(&value, ty, &mut stored);
        record.literals.push(Literal { text: text.to_owned(), ty, stored });
    }
    Ok(value)
}

fn in_scope<T>(cx: &mut Context, scope: Scope, bind: impl FnOnce(&mut Context) -> Result<T>) -> Result<(T, Scope)> {
    cx.catalog.scopes.push(scope);
    let mut bound = bind(cx);
    let scope = cx.catalog.scopes.pop().expect("scopes nest");
    if let (Err(error), Some(_)) = (&mut bound, &scope.replay) {
        // It would point into the stored text, not into the user's statement.
        error.position = None;
    }
    Ok((bound?, scope))
}

/// Runs `bind` with names that mean what they did when the text was stored.
pub fn replaying<T>(cx: &mut Context, stored: &StoredExpr, bind: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
    Ok(in_scope(cx, Scope { replay: Some(stored.clone()), record: None, places: None }, bind)?.0)
}

/// Runs `bind` over `text`, and returns the text in storable form. `table` is the one whose row it is over.
pub fn capture<T>(
    cx: &mut Context,
    text: String,
    table: Option<&TableDef>,
    bind: impl FnOnce(&mut Context) -> Result<T>,
) -> Result<(StoredExpr, T)> {
    let (bound, scope) = in_scope(cx, Scope { replay: None, record: Some(Meanings::default()), places: None }, bind)?;
    let mut meanings = scope.record.unwrap_or_default();
    if let Some(table) = table {
        let mut shape = Shape::of(table.oid, &table.name, &table.columns);
        shape.columns.retain(|&(column, _)| meanings.used_columns.contains(&(table.oid, column)));
        meanings.shapes.push(shape);
    }
    Ok((StoredExpr(Arc::new(Source { text, meanings })), bound))
}

/// Binds an expression over a table's row. With a `column`, its result is converted to that column's type.
pub fn bind_table_expr(
    cx: &mut Context,
    expr: &ast::Expr,
    table: &TableDef,
    usage: ExprUse,
    column: Option<&ColumnDef>,
) -> Result<ir::TableExpr> {
    match column {
        Some(column) => bind::column_expr(cx, expr, Some(table), usage, &column.name, column.ty),
        None => bind::table_expr(cx, expr, Some(table), usage),
    }
}

/// Binds an expression of a table. With a `column`, it is that column's default or generation expression, and its
/// result is converted to the column's type.
pub fn bind_as(
    cx: &mut Context,
    table: &TableDef,
    stored: &StoredExpr,
    usage: ExprUse,
    column: Option<usize>,
) -> Result<ir::TableExpr> {
    replaying(cx, stored, |cx| {
        let expr = surety_syntax::parse_expr(stored.text())?;
        let mut known = stored.known_table(table);
        if usage == ExprUse::TriggerWhen {
            // Its whole rows take in the other columns too, whose names must not hide those that its text uses.
            let named: Vec<String> = known.live_columns().map(|(_, column)| column.name.clone()).collect();
            for (column, current) in known.columns.iter_mut().zip(&table.columns).filter(|(column, _)| column.dropped) {
                column.dropped = current.dropped;
                if named.contains(&column.name) {
                    column.name.clear();
                }
            }
        }
        bind_table_expr(cx, &expr, &known, usage, column.map(|i| &table.columns[i]))
    })
}

/// Binds a stored expression again after its table's columns changed type, and makes a new record of it.
pub fn recapture(
    cx: &mut Context,
    table: &TableDef,
    stored: &StoredExpr,
    usage: ExprUse,
    column: Option<usize>,
) -> Result<(StoredExpr, ir::TableExpr)> {
    let expr = surety_syntax::parse_expr(stored.text())?;
    let record = Meanings { shapes: stored.0.meanings.shapes.clone(), ..Meanings::default() };
    let (bound, scope) =
        in_scope(cx, Scope { replay: Some(stored.clone()), record: Some(record), places: None }, |cx| {
            bind_table_expr(cx, &expr, &stored.known_table(table), usage, column.map(|i| &table.columns[i]))
        })?;
    let meanings = scope.record.unwrap_or_default();
    Ok((StoredExpr(Arc::new(Source { text: stored.0.text.clone(), meanings })), bound))
}

/// Binds an index's expression.
pub fn bind_stored(cx: &mut Context, table: &TableDef, stored: &StoredExpr) -> Result<ir::TableExpr> {
    bind_as(cx, table, stored, ExprUse::IndexExpr, None)
}

/// Binds an index's predicate or a check.
pub fn bind_condition(cx: &mut Context, table: &TableDef, stored: &StoredExpr) -> Result<ir::TableExpr> {
    bind_as(cx, table, stored, ExprUse::Check, None)
}

/// What `DEFAULT` means for a column, of the column's type. `None` is NULL, also for a generated column.
pub fn column_default(cx: &mut Context, table: &TableDef, column: usize) -> Result<Option<ir::TableExpr>> {
    match &table.columns[column].default {
        ColumnDefault::None => {
            match table.columns[column].ty.domain().filter(|_| cx.catalog.domain(table.oid).is_none()) {
                Some(domain) => {
                    let domain = cx.catalog.as_table(domain).ok_or_else(|| vanished(domain))?;
                    column_default(cx, &domain, 0)
                }
                None => Ok(None),
            }
        }
        ColumnDefault::Generated { .. } => Ok(None),
        ColumnDefault::Expr(stored) => bind_as(cx, table, stored, ExprUse::Default, Some(column)).map(Some),
        ColumnDefault::Identity { sequence, .. } => {
            let mut bound = bind_as(cx, table, &next_value_of(*sequence), ExprUse::Default, Some(column))?;
            crate::store::sequence::draw_as_identity(&mut bound.expr);
            Ok(Some(bound))
        }
    }
}

/// The value of a function's parameter that a call leaves out.
pub fn parameter_default(cx: &mut Context, parameter: &Parameter) -> Result<ir::TableExpr> {
    let stored =
        parameter.default.as_ref().ok_or_else(|| surety_types::Error::internal("the parameter has no default"))?;
    replaying(cx, stored, |cx| {
        let expr = surety_syntax::parse_expr(stored.text())?;
        bind::column_expr(cx, &expr, None, ExprUse::Default, &parameter.name, parameter.ty)
    })
}

/// The default of a `serial` column.
pub fn next_value_of(sequence: Oid) -> StoredExpr {
    let mut stored = Vec::new();
    codec::write_stored(&sequence.into(), Type::REGCLASS, &mut stored);
    let literals = vec![Literal { text: sequence.to_string(), ty: Type::REGCLASS, stored }];
    let text = format!("pg_catalog.nextval('{sequence}'::pg_catalog.regclass)");
    StoredExpr(Arc::new(Source { text, meanings: Meanings { literals, ..Meanings::default() } }))
}

/// Hands `bind` the query of a view. While it runs, names mean what they meant when the view was made.
pub fn with_view_query<T>(
    cx: &mut Context,
    view: &ViewDef,
    bind: impl FnOnce(&mut Context, &ast::Query) -> Result<T>,
) -> Result<T> {
    let is_open = |scope: &Scope| scope.replay.as_ref().is_some_and(|open| Arc::ptr_eq(&open.0, &view.query.0));
    if cx.catalog.scopes.iter().any(is_open) {
        let name = &view.name;
        surety_types::bail!(INVALID_OBJECT_DEFINITION, "infinite recursion detected in rules for relation \"{name}\"");
    }
    replaying(cx, &view.query, |cx| bind(cx, &surety_syntax::parse_query(view.query.text())?))
}

#[cfg(test)]
mod tests {
    use surety_os::{SimDisk, sim};

    use super::*;
    use crate::session::{Connection, Server, Startup};

    /// Makes it seem that the view was stored by a release in which `new` was not yet built in, as `old` is not.
    fn respell(connection: &mut Connection, old: &str, new: &str) {
        connection.query("BEGIN").unwrap();
        let cx = connection.context_mut();
        let Relation::View(view) = relation(cx, None, "v", LockMode::AccessExclusive).unwrap() else { panic!() };
        let (text, mut meanings) = (view.query.text().replace(old, new), view.query.0.meanings.clone());
        meanings.names.iter_mut().for_each(|name| name.name = name.name.replace(old, new));
        meanings.literals.iter_mut().for_each(|literal| literal.text = literal.text.replace(old, new));
        put(cx, ViewDef { query: StoredExpr(Arc::new(Source { text, meanings })), ..ViewDef::clone(&view) }).unwrap();
        connection.query("COMMIT").unwrap();
    }

    #[test]
    fn a_stored_text_keeps_its_meaning_when_a_later_release_adds_built_ins() {
        sim::run(1, || {
            let server = Server::open(Arc::new(SimDisk::new(1)), &[]).unwrap();
            let mut connection = server.connect(Startup::new("postgres", "postgres")).unwrap();
            let schema = "CREATE FUNCTION mine(int) RETURNS int RETURN 7;
                CREATE FUNCTION upper(int) RETURNS text RETURN 'own';
                CREATE OPERATOR ### (FUNCTION = gcd, LEFTARG = int, RIGHTARG = int);
                CREATE DOMAIN sort AS text;
                CREATE VIEW v AS SELECT concat_ws(' ', mine(-1), 12 ### 8, 'x'::sort, 'pi'::regproc, upper(1), upper('a'))";
            connection.query(schema).unwrap();
            for (old, new) in [("mine", "abs"), ("###", "+"), ("sort", "uuid"), ("pi", "now")] {
                respell(&mut connection, old, new);
            }
            let check = "DO $$ BEGIN ASSERT (TABLE v) = '7 4 x now own A', (TABLE v); END $$";
            connection.query(check).unwrap();
            drop(connection);
            server.close().unwrap();
        });
    }
}
