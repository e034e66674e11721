//! COPY FROM STDIN. Every error about the data names its line, and its column if it has one.

use std::sync::Arc;

use surety_syntax::ast::Expr;
use surety_types::{Error, Result, Type, Value, bail, codec, error};

use super::BINARY_SIGNATURE;
use super::fields::Fields;
use super::input::Input;
use super::options::{Format, Header, OnError, Options, Verbosity, forced_columns};
use crate::bind::{self, ExprUse};
use crate::catalog::{self, TableDef, TriggerOperation};
use crate::exec::{self, Occasion, RowExpr, TableWriter, Triggers};
use crate::session::{Client, Context};

/// The most of a line or value that an error quotes.
const QUOTED_MAX_BYTES: usize = 100;

/// A column that the data holds.
struct Target {
    index: usize,
    ty: Type,
    has_domain: bool,
    force_not_null: bool,
    force_null: bool,
    /// Present only if the data has a marker for defaults.
    default: Option<RowExpr>,
}

enum Writer {
    Table(Box<TableWriter>),
    View(Box<Triggers>),
}

impl Writer {
    fn new(cx: &mut Context, table: &Arc<TableDef>) -> Result<Writer> {
        match table.has_instead(TriggerOperation::Insert).then(|| Triggers::new(cx, table)).transpose()?.flatten() {
            Some(triggers) => Ok(Writer::View(triggers)),
            None => Ok(Writer::Table(Box::new(TableWriter::new(cx, table.clone())?))),
        }
    }

    fn begin_inserts(&self, cx: &mut Context) -> Result<()> {
        match self {
            Writer::Table(writer) => writer.begin_inserts(cx),
            Writer::View(triggers) => triggers.before_statement(cx, Occasion::INSERT),
        }
    }

    fn insert(&mut self, cx: &mut Context, row: &mut [Value]) -> Result<bool> {
        match self {
            Writer::Table(writer) => writer.insert(cx, row),
            // PostgreSQL counts the row whatever the trigger returns.
            Writer::View(triggers) => triggers.instead_of_insert(cx, row).map(|()| true),
        }
    }

    fn end_inserts(&self, cx: &mut Context) -> Result<()> {
        match self {
            Writer::Table(writer) => writer.end_inserts(cx),
            Writer::View(triggers) => triggers.after_statement(cx, Occasion::INSERT),
        }
    }
}

struct Loader<'a> {
    table: Arc<TableDef>,
    options: &'a Options,
    targets: Vec<Target>,
    /// The defaults of the columns that the data leaves out.
    defaults: Vec<(usize, RowExpr)>,
    filter: Option<RowExpr>,
    writer: Writer,
    row: Vec<Value>,
    loaded: u64,
    skipped: u64,
}

pub(super) fn table(
    cx: &mut Context,
    table: Arc<TableDef>,
    columns: &[usize],
    options: &Options,
    filter: Option<&Expr>,
    client: &mut dyn Client,
) -> Result<u64> {
    if !table.is_temporary() {
        cx.require_writable("COPY FROM")?;
    }
    if options.freeze && !cx.is_new_table(&table) {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot perform COPY FREEZE because the table was not created or truncated in the current subtransaction"
        );
    }
    cx.take_snapshot()?;
    let mut loader = Loader::new(cx, table, columns, options, filter)?;
    client.start_copy_in(options.format == Format::Binary, columns.len())?;
    loader.writer.begin_inserts(cx)?;
    let client = std::cell::RefCell::new(client);
    let mut source = |buffer: &mut Vec<u8>| client.borrow_mut().copy_in(buffer);
    let mut input = Input::new(&mut source);
    exec::using(cx, loader.table.oid, |cx| match options.format {
        Format::Binary => loader.load_binary(cx, &mut input),
        _ => loader.load_lines(cx, &mut input, &mut |cx| cx.send_notices(*client.borrow_mut())),
    })?;
    input.discard_rest()?;
    loader.writer.end_inserts(cx)?;
    exec::end_statement(cx)?;
    if loader.skipped > 0 && options.verbosity != Verbosity::Silent {
        let (count, rows) = (loader.skipped, if loader.skipped == 1 { "row was" } else { "rows were" });
        cx.notice(error!(SUCCESSFUL_COMPLETION, "{count} {rows} skipped due to data type incompatibility"));
    }
    Ok(loader.loaded)
}

fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(QUOTED_MAX_BYTES)];
    format!("\"{shown}{}\"", if shown.len() < text.len() { "..." } else { "" })
}

impl<'a> Loader<'a> {
    fn new(
        cx: &mut Context,
        table: Arc<TableDef>,
        columns: &[usize],
        options: &'a Options,
        filter: Option<&Expr>,
    ) -> Result<Self> {
        let names: Vec<&str> = columns.iter().map(|&index| table.columns[index].name.as_str()).collect();
        let is_column = |name: &str| super::find_column(&table, name).map(drop);
        let not_null = forced_columns(options.force_not_null.as_ref(), "FORCE_NOT_NULL", &names, &is_column)?;
        let null = forced_columns(options.force_null.as_ref(), "FORCE_NULL", &names, &is_column)?;
        let default = |cx: &mut Context, index| {
            catalog::column_default(cx, &table, index)?.map(|bound| RowExpr::compile(cx, bound)).transpose()
        };
        let mut targets = Vec::new();
        for (i, &index) in columns.iter().enumerate() {
            let default = if options.default.is_some() { default(cx, index)? } else { None };
            targets.push(Target {
                index,
                ty: table.columns[index].ty,
                has_domain: crate::store::domain::applies(cx, table.columns[index].ty),
                force_not_null: not_null[i],
                force_null: null[i],
                default,
            });
        }
        let mut defaults = Vec::new();
        for (index, _) in table.live_columns().filter(|(index, _)| !columns.contains(index)) {
            defaults.extend(default(cx, index)?.map(|default| (index, default)));
        }
        let filter = filter.map(|filter| bind::table_expr(cx, filter, Some(&table), ExprUse::CopyWhere)).transpose()?;
        let filter = filter.map(|bound| RowExpr::compile(cx, bound)).transpose()?;
        let generated =
            |filter: &RowExpr| filter.columns(table.columns.len()).find(|&at| table.columns[at].is_generated());
        if let Some(column) = filter.as_ref().and_then(generated) {
            let detail = format!("Column \"{}\" is a generated column.", table.columns[column].name);
            return Err(error!(
                INVALID_COLUMN_REFERENCE,
                "generated columns are not supported in COPY FROM WHERE conditions"
            )
            .with_detail(detail));
        }
        let (writer, row) = (Writer::new(cx, &table)?, vec![Value::Null; table.columns.len()]);
        Ok(Loader { table, options, targets, defaults, filter, writer, row, loaded: 0, skipped: 0 })
    }

    fn place(&self, line: u64) -> String {
        format!("COPY {}, line {line}", self.table.name)
    }

    fn name(&self, target: &Target) -> &str {
        &self.table.columns[target.index].name
    }

    fn store_row(&mut self, cx: &mut Context) -> Result<()> {
        for (index, default) in &self.defaults {
            self.row[*index] = default.eval(cx, &[])?;
        }
        if self.filter.as_ref().map_or(Ok(true), |filter| filter.eval(cx, &self.row).map(|value| value.is_true()))? {
            self.loaded += u64::from(self.writer.insert(cx, &mut self.row)?);
        }
        self.row.fill(Value::Null);
        Ok(())
    }

    fn load_lines(
        &mut self,
        cx: &mut Context,
        input: &mut Input,
        send_notices: &mut dyn FnMut(&mut Context),
    ) -> Result<()> {
        let mut fields = Fields::default();
        let mut header = self.options.header;
        loop {
            cx.check_cancel()?;
            let (number, bytes) = match input.next_line(self.options) {
                Ok(Some(line)) => line,
                // An empty file counts as an empty header.
                Ok(None) if header == Header::Match => (1, &[][..]),
                Ok(None) => return Ok(()),
                Err(error) => return Err(error.with_context(self.place(input.line_number))),
            };
            let line = self.options.encoding.decode(bytes).map_err(|error| error.with_context(self.place(number)))?;
            let outcome = match std::mem::replace(&mut header, Header::Absent) {
                Header::Present => Ok(()),
                Header::Match => fields.split(&line, self.options).and_then(|()| self.match_header(&fields, &line)),
                Header::Absent => {
                    fields.split(&line, self.options).and_then(|()| self.load_line(cx, &fields, &line, number))
                }
            };
            outcome.map_err(|error| self.locate(error, &line, number))?;
            send_notices(cx);
        }
    }

    /// Names the line, unless the error already names one of its columns.
    fn locate(&self, mut error: Error, line: &str, number: u64) -> Error {
        if number == 1 && line.starts_with('\u{feff}') && error.hint.is_none() {
            error = error.with_hint("The data begins with a byte order mark. Save it as UTF-8 without one.");
        }
        let place = self.place(number);
        match error.context.as_deref().is_some_and(|context| context.contains(&place)) {
            true => error,
            false => error.with_context(format!("{place}: {}", quoted(line))),
        }
    }

    fn match_header(&self, fields: &Fields, line: &str) -> Result<()> {
        let (got, expected) = (fields.count(), self.targets.len());
        if got != expected {
            bail!(BAD_COPY_FILE_FORMAT, "wrong number of fields in header line: got {got}, expected {expected}");
        }
        for (i, target) in self.targets.iter().enumerate() {
            let got = match fields.get(line, i) {
                Some(field) if field.raw != self.options.null && field.value == self.name(target) => continue,
                Some(field) if field.raw != self.options.null => format!("\"{}\"", field.value),
                _ => format!("null value (\"{}\")", self.options.null),
            };
            let (number, name) = (i + 1, self.name(target));
            bail!(
                BAD_COPY_FILE_FORMAT,
                "column name mismatch in header line field {number}: got {got}, expected \"{name}\""
            );
        }
        Ok(())
    }

    fn load_line(&mut self, cx: &mut Context, fields: &Fields, line: &str, number: u64) -> Result<()> {
        if fields.count() > self.targets.len() && !(self.targets.is_empty() && line.is_empty()) {
            bail!(BAD_COPY_FILE_FORMAT, "extra data after last expected column");
        }
        let null = self.options.null.as_str();
        for (i, target) in self.targets.iter().enumerate() {
            let Some(field) = fields.get(line, i) else {
                bail!(BAD_COPY_FILE_FORMAT, "missing data for column \"{}\"", self.name(target));
            };
            let text = match field.raw == null {
                true if target.force_not_null => null,
                true => continue,
                false if self.options.default.as_deref() == Some(field.raw) => {
                    self.row[target.index] = self.marked_default(cx, target)?;
                    continue;
                }
                false if target.force_null && field.value == null => continue,
                false => field.value,
            };
            match codec::parse_text(text, target.ty, cx) {
                Ok(value) => self.row[target.index] = value,
                Err(error) => return self.reject(cx, error, i, text, number),
            }
        }
        // The writer tests domains too, but its error would not name the field, and could not be skipped.
        for (i, target) in self.targets.iter().enumerate() {
            if target.has_domain
                && let Err(error) = crate::store::domain::check(cx, target.ty, &self.row[target.index])
            {
                return self.reject(cx, error, i, fields.get(line, i).map_or("", |field| field.value), number);
            }
        }
        self.store_row(cx)
    }

    fn marked_default(&self, cx: &mut Context, target: &Target) -> Result<Value> {
        let Some(default) = &target.default else {
            return Err(error!(BAD_COPY_FILE_FORMAT, "unexpected default marker in COPY data")
                .with_detail(format!("Column \"{}\" has no default value.", self.name(target))));
        };
        default.eval(cx, &[])
    }

    /// Deals with a value that its type refused: skips the row if the options allow that, or else fails.
    fn reject(&mut self, cx: &mut Context, error: Error, target: usize, text: &str, number: u64) -> Result<()> {
        let name = self.name(&self.targets[target]).to_owned();
        let place = format!("{}, column {name}: {}", self.place(number), quoted(text));
        let limit = match self.options.on_error {
            OnError::Ignore { limit } if error.state.code().starts_with("22") || error.data_type.is_some() => limit,
            _ => return Err(error.with_context(place)),
        };
        self.skipped += 1;
        self.row.fill(Value::Null);
        if self.options.verbosity == Verbosity::Verbose {
            let message =
                format!("skipping row due to data type incompatibility at line {number} for column \"{name}\"");
            cx.notice(error!(SUCCESSFUL_COMPLETION, "{message}: {}", quoted(text)));
        }
        match limit.filter(|&limit| self.skipped > limit) {
            Some(limit) => {
                let message = format!("skipped more than REJECT_LIMIT ({limit}) rows due to data type incompatibility");
                Err(error!(INVALID_TEXT_REPRESENTATION, "{message}").with_context(place))
            }
            None => Ok(()),
        }
    }

    fn load_binary(&mut self, cx: &mut Context, input: &mut Input) -> Result<()> {
        read_binary_header(input)?;
        for number in 1.. {
            cx.check_cancel()?;
            let count = match input.has(1)? {
                true => take_integer::<2>(input).map_err(|error| error.with_context(self.place(number)))?,
                false => break,
            };
            let fault = if count == -1 && input.has(1)? {
                "received copy data after EOF marker".to_owned()
            } else if count == -1 {
                break;
            } else if usize::try_from(count) != Ok(self.targets.len()) {
                format!("row field count is {count}, expected {}", self.targets.len())
            } else {
                self.load_binary_row(cx, input, number)?;
                continue;
            };
            return Err(error!(BAD_COPY_FILE_FORMAT, "{fault}").with_context(self.place(number)));
        }
        Ok(())
    }

    fn load_binary_row(&mut self, cx: &mut Context, input: &mut Input, number: u64) -> Result<()> {
        for target in &self.targets {
            let value = take_integer::<4>(input).and_then(|length| match length {
                -1 => Ok(Value::Null),
                ..0 => bail!(BAD_COPY_FILE_FORMAT, "invalid field size"),
                _ => codec::parse_binary(input.take(length as usize)?.ok_or_else(cut_short)?, target.ty, cx),
            });
            let place = || format!("{}, column {}", self.place(number), self.name(target));
            self.row[target.index] = value.map_err(|error| error.with_context(place()))?;
        }
        self.store_row(cx).map_err(|error| error.with_context(self.place(number)))
    }
}

fn cut_short() -> Error {
    error!(BAD_COPY_FILE_FORMAT, "unexpected EOF in COPY data")
}

/// A signed big-endian integer of `N` bytes.
fn take_integer<const N: usize>(input: &mut Input) -> Result<i32> {
    let bytes = input.take(N)?.ok_or_else(cut_short)?;
    Ok(bytes[1..].iter().fold(i32::from(bytes[0].cast_signed()), |number, &byte| number << 8 | i32::from(byte)))
}

fn read_binary_header(input: &mut Input) -> Result<()> {
    if input.take(BINARY_SIGNATURE.len())? != Some(BINARY_SIGNATURE) {
        bail!(BAD_COPY_FILE_FORMAT, "COPY file signature not recognized");
    }
    if take_integer::<4>(input)? >> 16 != 0 {
        bail!(BAD_COPY_FILE_FORMAT, "unrecognized critical flags in COPY file header");
    }
    let extension = usize::try_from(take_integer::<4>(input)?).ok();
    if extension.map(|length| input.take(length)).transpose()?.flatten().is_none() {
        bail!(BAD_COPY_FILE_FORMAT, "invalid COPY file header (wrong length)");
    }
    Ok(())
}
