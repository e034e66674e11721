//! Cursor variables. One holds the name of a portal, which is the same kind of cursor that DECLARE makes.

use std::sync::Arc;

use surety_syntax::ast::{DeclareCursor, FetchDirection, Statement};
use surety_syntax::program::{Movement, Opening, Slot, Source, Target};
use surety_types::{Result, RowShape, Type, Value, Volatility, bail, error};

use super::Frame;
use super::queries::shape_of;
use super::steps::{Flow, Round};
use crate::exec::RowStore;
use crate::session::{self, Arguments, Context};

/// What a FETCH or MOVE gave.
struct Fetched {
    shape: Option<Arc<RowShape>>,
    rows: RowStore,
    count: u64,
}

fn fetch(cx: &mut Context, cursor: &str, direction: FetchDirection, is_move: bool) -> Result<Fetched> {
    let (statement, mut rows) =
        (Statement::Fetch { cursor: cursor.to_owned(), direction, is_move }, RowStore::new(usize::MAX));
    let (columns, count) = session::run_utility(cx, &statement, Arguments::default(), &mut rows)?;
    Ok(Fetched { shape: columns.as_deref().map(shape_of), rows, count: count.unwrap_or(0) })
}

impl<'a> Frame<'a> {
    fn name_in(&self, cursor: Slot) -> Result<Option<String>> {
        if self.routine.types[cursor] != Type::REFCURSOR {
            let name = &self.routine.program.variables[cursor].name;
            bail!(DATATYPE_MISMATCH, "variable \"{name}\" must be of type cursor or refcursor");
        }
        Ok(self.values[cursor].non_null().map(|name| name.str().to_owned()))
    }

    pub(super) fn cursor_name(&self, cursor: Slot) -> Result<String> {
        let variable = &self.routine.program.variables[cursor].name;
        self.name_in(cursor)?.ok_or_else(|| error!(NULL_VALUE_NOT_ALLOWED, "cursor variable \"{variable}\" is null"))
    }

    /// Gives the portal's name, which is made up if the variable has none.
    pub(super) fn open(&mut self, cx: &mut Context, opening: &Opening) -> Result<String> {
        let mut name = self.name_in(opening.cursor)?;
        if let Some(name) = name.as_ref().filter(|&name| cx.portals.contains_key(name)) {
            bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already in use");
        }
        while name.as_ref().is_none_or(|name| cx.portals.contains_key(name)) {
            cx.routines.cursors_named += 1;
            name = Some(format!("<unnamed portal {}>", cx.routines.cursors_named));
        }
        let name = name.unwrap_or_default();
        for &(slot, expr) in &opening.arguments {
            self.evaluate_into(cx, &Target { slot, field: None }, expr)?;
        }
        match opening.source {
            Source::Static(query) => {
                let (sql, (values, variables)) = (&self.routine.program.queries[query], self.all_variables(query));
                let arguments = Arguments { types: &[], values: &values, variables: Some(&variables) };
                self.open_portal(cx, (&name, opening.scroll), (&sql.statement, &sql.text), arguments)?;
            }
            Source::Dynamic(text, ref arguments) => {
                let (text, values, types) = self.dynamic(cx, text, arguments)?;
                let [parsed] = &surety_syntax::parse(text.str())?.statements[..] else {
                    bail!(INVALID_CURSOR_DEFINITION, "cannot open multi-query plan as cursor");
                };
                self.open_portal(
                    cx,
                    (&name, opening.scroll),
                    (&parsed.statement, text.str()),
                    Arguments::new(&types, &values),
                )?;
            }
        }
        self.values[opening.cursor] = Value::text(&name);
        Ok(name)
    }

    fn open_portal(
        &mut self,
        cx: &mut Context,
        (name, scroll): (&str, Option<bool>),
        (statement, text): (&Statement, &str),
        arguments: Arguments,
    ) -> Result<()> {
        if let Statement::Query(_) = statement {
            let (name, query) = (name.to_owned(), statement.clone());
            let cursor = DeclareCursor { name, binary: false, scroll, insensitive: false, hold: false, query };
            return session::open_cursor(
                cx,
                &cursor,
                text,
                arguments,
                self.routine.function.volatility == Volatility::Volatile,
            );
        }
        let mut rows = RowStore::new(cx.settings().work_mem_bytes);
        let outcome = self.atomically(|frame| {
            frame.run_once(cx, statement, arguments, &mut |_, cx, _, row| rows.push(cx, row).map(|()| true))
        })?;
        let shape = outcome.shape.ok_or_else(super::steps::no_rows)?;
        session::open_stored_cursor(cx, name, text, &shape, rows)
    }

    /// FETCH, or without `into` MOVE.
    pub(super) fn fetch(&mut self, cx: &mut Context, cursor: Slot, movement: &Movement, into: &[Target]) -> Result<()> {
        let name = self.cursor_name(cursor)?;
        let direction = match *movement {
            Movement::Fixed(direction) => direction,
            Movement::Counted(direction, count) => match self.value_as(cx, count, Type::INT4)? {
                Value::Null => bail!(NULL_VALUE_NOT_ALLOWED, "relative or absolute cursor position is null"),
                count => direction(count.int()),
            },
        };
        let Fetched { shape, mut rows, count } = fetch(cx, &name, direction, into.is_empty())?;
        if let Some(shape) = shape {
            self.assign_row(cx, into, &shape, if count > 0 { rows.get(0)? } else { &[] })?;
        }
        self.row_count = count;
        self.set_found(count > 0);
        Ok(())
    }

    /// FOR over a bound cursor.
    pub(super) fn each_of_cursor(
        &mut self,
        cx: &mut Context,
        record: Slot,
        opening: &Opening,
        round: Round<'_, 'a>,
    ) -> Result<Flow<'a>> {
        let (given, name) = (self.values[opening.cursor].clone(), self.open(cx, opening)?);
        session::pin_cursor(cx, &name, true);
        let mut found = false;
        let mut run = || loop {
            let Fetched { shape: Some(shape), mut rows, count: 1.. } =
                fetch(cx, &name, FetchDirection::Forward(1), false)?
            else {
                return Ok(Flow::Next);
            };
            found = true;
            self.assign_row(cx, &[Target { slot: record, field: None }], &shape, rows.get(0)?)?;
            if let Some(flow) = round(self, cx)? {
                return Ok(flow);
            }
        };
        let outcome: Result<Flow<'a>> = run();
        session::pin_cursor(cx, &name, false);
        let closed = session::close_cursor(cx, &name);
        self.values[opening.cursor] = given;
        self.set_found(found);
        outcome.and_then(|flow| closed.map(|()| flow))
    }
}
