//! COPY between a table or query and the client, as text, CSV or binary.
//!
//! Both directions stream, holding one line at a time. COPY FROM is one statement, so an error undoes all of its rows.

mod fields;
mod from;
mod input;
mod options;
mod to;

use surety_syntax::ast::{Copy, CopySubject};
use surety_types::{Error, Result, bail, error};

use crate::catalog::{self, LockMode, Privileges, Relation, TableDef, TriggerOperation};
use crate::session::{Client, Context};
use crate::settings::Encoding;
use options::{Format, Options};

/// Opens the binary format, and is followed by 32 bits of flags and the 32-bit length of an extension.
const BINARY_SIGNATURE: &[u8; 11] = b"PGCOPY\n\xff\r\n\0";

/// Returns the number of rows copied.
pub(crate) fn run(cx: &mut Context, copy: &Copy, client: &mut dyn Client) -> Result<u64> {
    if copy.file.is_some() {
        return Err(Error::unsupported("COPY with a file on the server")
            .with_hint("Use STDIN or STDOUT, as psql's \\copy does."));
    }
    let (name, names) = match &copy.subject {
        CopySubject::Query(statement) => {
            return to::query(cx, statement, &options(cx, copy)?, None, client);
        }
        CopySubject::Table { name, columns } => (name, columns),
    };
    let mode = if copy.is_from { LockMode::RowExclusive } else { LockMode::AccessShare };
    let table = match catalog::relation(cx, name.schema.as_deref(), &name.name, mode)? {
        Relation::Table(table) if table.materialized.is_none() || !copy.is_from => table,
        Relation::View(view)
            if let Some(table) = cx
                .catalog
                .as_table(view.oid)
                .filter(|table| copy.is_from && table.has_instead(TriggerOperation::Insert)) =>
        {
            table
        }
        other => return Err(not_a_table(&other, &name.name, copy.is_from)),
    };
    let options = options(cx, copy)?;
    let columns = listed_columns(&table, names)?;
    let privilege = if copy.is_from { Privileges::INSERT } else { Privileges::SELECT };
    crate::access::require_on_columns(cx, table.oid, privilege, &columns)?;
    if copy.is_from {
        from::table(cx, table, &columns, &options, copy.filter.as_ref(), client)
    } else {
        to::table(cx, &table, &columns, &options, client)
    }
}

fn options(cx: &Context, copy: &Copy) -> Result<Options> {
    let encoding = cx.settings().client_encoding;
    let options = Options::new(&copy.options, copy.is_from, encoding)?;
    if options.format == Format::Binary && encoding != Encoding::Utf8 {
        return Err(Error::unsupported(format_args!("binary COPY in client encoding {}", encoding.name())));
    }
    Ok(options)
}

fn not_a_table(relation: &Relation, name: &str, is_from: bool) -> Error {
    let direction = if is_from { "to" } else { "from" };
    match relation {
        Relation::View(_) if !is_from => error!(WRONG_OBJECT_TYPE, "cannot copy from view \"{name}\"")
            .with_hint("Try the COPY (SELECT ...) TO variant."),
        Relation::View(_) => error!(WRONG_OBJECT_TYPE, "cannot copy to view \"{name}\"")
            .with_hint("To enable copying to a view, provide an INSTEAD OF INSERT trigger."),
        Relation::Table(_) => {
            error!(WRONG_OBJECT_TYPE, "cannot copy to {} \"{name}\"", relation.kind_name())
        }
        Relation::Sequence(_) => error!(WRONG_OBJECT_TYPE, "cannot copy {direction} sequence \"{name}\""),
        _ => error!(WRONG_OBJECT_TYPE, "cannot copy {direction} non-table relation \"{name}\""),
    }
}

fn find_column(table: &TableDef, name: &str) -> Result<usize> {
    let missing = || error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name);
    let index = table.column(name).ok_or_else(missing)?;
    if table.columns[index].is_generated() {
        return Err(error!(INVALID_COLUMN_REFERENCE, "column \"{name}\" is a generated column")
            .with_detail("Generated columns cannot be used in COPY."));
    }
    Ok(index)
}

/// The positions of the named columns, or with no names of all that are not generated.
fn listed_columns(table: &TableDef, names: &[String]) -> Result<Vec<usize>> {
    if names.is_empty() {
        return Ok(table.live_columns().filter(|(_, column)| !column.is_generated()).map(|(index, _)| index).collect());
    }
    let mut columns = Vec::new();
    for name in names {
        let index = find_column(table, name)?;
        if columns.contains(&index) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
        }
        columns.push(index);
    }
    Ok(columns)
}
