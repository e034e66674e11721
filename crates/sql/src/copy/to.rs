//! COPY TO STDOUT.

use surety_syntax::ast::Statement;
use surety_types::{Result, Value, bail, codec, error};

use super::options::{Format, Header, Options, forced_columns};
use super::{BINARY_SIGNATURE, fields};
use crate::catalog::TableDef;
use crate::session::{Arguments, Client, Column, Compiled, Context};

pub(super) fn table(
    cx: &mut Context,
    table: &TableDef,
    columns: &[usize],
    options: &Options,
    client: &mut dyn Client,
) -> Result<u64> {
    let names: Vec<_> = columns.iter().map(|&i| codec::quote_identifier(&table.columns[i].name)).collect();
    let schema = cx.catalog.name(table.schema);
    let (schema, name) = (codec::quote_identifier(&schema), codec::quote_identifier(&table.name));
    let select = surety_syntax::parse_query(&format!("SELECT {} FROM {schema}.{name}", names.join(", ")))?;
    query(cx, &Statement::Query(Box::new(select)), options, Some(table), client)
}

pub(super) fn query(
    cx: &mut Context,
    statement: &Statement,
    options: &Options,
    table: Option<&TableDef>,
    client: &mut dyn Client,
) -> Result<u64> {
    match statement {
        Statement::Query(_)
        | Statement::Insert(_)
        | Statement::Update(_)
        | Statement::Delete(_)
        | Statement::Merge(_) => {}
        Statement::Refused(error) => return Err((**error).clone()),
        _ => bail!(FEATURE_NOT_SUPPORTED, "COPY (SELECT INTO) is not supported"),
    }
    let mut compiled = Compiled::new(cx, statement, Arguments::default())?;
    let Some(columns) = compiled.columns.clone() else {
        bail!(FEATURE_NOT_SUPPORTED, "COPY query must have a RETURNING clause");
    };
    compiled.check_writable(cx)?;
    let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
    let is_column = |name: &str| match table {
        Some(table) => super::find_column(table, name).map(drop),
        None => Err(error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist")),
    };
    let quoted = forced_columns(options.force_quote.as_ref(), "FORCE_QUOTE", &names, &is_column)?;
    let mut writer = Writer { options, columns: &columns, quoted, line: Vec::new(), value: Vec::new() };

    client.start_copy_out(options.format == Format::Binary, columns.len());
    if options.format == Format::Binary {
        // It goes out with the first row, as clients that read a row from each message expect.
        writer.line = [&BINARY_SIGNATURE[..], &[0; 8]].concat();
    } else if options.header == Header::Present {
        writer.header();
        writer.send(client)?;
    }
    let rows = compiled.run_with(cx, &[], |cx, row| {
        if options.format == Format::Binary { writer.binary_row(cx, row) } else { writer.text_row(cx, row) }?;
        writer.send(client)
    })?;
    if options.format == Format::Binary {
        writer.line.extend_from_slice(&(-1i16).to_be_bytes());
        writer.send(client)?;
    }
    client.end_copy_out();
    Ok(rows)
}

struct Writer<'a> {
    options: &'a Options,
    columns: &'a [Column],
    quoted: Vec<bool>,
    line: Vec<u8>,
    value: Vec<u8>,
}

impl Writer<'_> {
    fn send(&mut self, client: &mut dyn Client) -> Result<()> {
        if self.line.len() >= super::input::RECORD_MAX_BYTES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a row of COPY is longer than {} bytes", super::input::RECORD_MAX_BYTES);
        }
        match self.options.format {
            Format::Binary => client.copy_out(&self.line)?,
            _ => client.copy_out(&self.options.encoding.encode(&self.line)?)?,
        }
        self.line.clear();
        Ok(())
    }

    fn escape_value(&mut self, quoted: bool) {
        if self.options.format == Format::Csv {
            // Alone on a line, older readers would take this for the end of the data.
            let quoted = quoted || (self.columns.len() == 1 && self.value == b"\\.");
            fields::write_csv(&self.value, quoted, self.options, &mut self.line);
        } else {
            fields::write_text(&self.value, self.options, &mut self.line);
        }
        self.value.clear();
    }

    fn header(&mut self) {
        for (i, column) in self.columns.iter().enumerate() {
            self.line.extend((i > 0).then_some(self.options.delimiter));
            self.value.extend_from_slice(column.name.as_bytes());
            self.escape_value(false);
        }
        self.line.push(b'\n');
    }

    fn text_row(&mut self, cx: &Context, row: &[Value]) -> Result<()> {
        for (i, (value, column)) in row.iter().zip(self.columns).enumerate() {
            self.line.extend((i > 0).then_some(self.options.delimiter));
            if value.is_null() {
                self.line.extend_from_slice(self.options.null.as_bytes());
            } else {
                codec::write_text(value, column.ty, cx, &mut self.value)?;
                self.escape_value(self.quoted[i]);
            }
        }
        self.line.push(b'\n');
        Ok(())
    }

    fn binary_row(&mut self, cx: &Context, row: &[Value]) -> Result<()> {
        self.line.extend_from_slice(&(self.columns.len() as u16).to_be_bytes());
        for (value, column) in row.iter().zip(self.columns) {
            self.line.extend_from_slice(&(-1i32).to_be_bytes());
            if !value.is_null() {
                let start = self.line.len();
                codec::write_binary(value, column.ty, cx, &mut self.line)?;
                let length = (self.line.len() - start) as u32;
                self.line[start - 4..start].copy_from_slice(&length.to_be_bytes());
            }
        }
        Ok(())
    }
}
