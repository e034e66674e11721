//! The text being made, its indentation, and what each column id stands for.

use std::collections::BTreeMap;

use surety_types::codec::quote_identifier;
use surety_types::{Error, Result};

use crate::catalog::{Relation, TableDef};
use crate::ir::{AggregateCall, Call, ColumnId, Columns, Expr, WindowCall};
use crate::session::Context;

/// How far a query's clauses, and the parts of a clause, are indented.
pub(super) const STEP: usize = 8;
pub(super) const HALF_STEP: usize = 4;
/// Deeper nesting is not indented further, which keeps the text's size linear.
const MAX_INDENT: usize = 80;

#[derive(Clone)]
pub(super) enum Meaning<'a> {
    /// A column of the FROM item called `relation`, in the query at `depth`, which has `width` columns.
    Column {
        relation: String,
        name: String,
        depth: usize,
        width: usize,
    },
    /// What a domain's check is about.
    DomainValue,
    Expr(&'a Expr),
    Call(&'a Call),
    Aggregate(&'a AggregateCall),
    Window(&'a WindowCall),
    Grouping(Vec<&'a Expr>),
}

/// One of the queries being printed.
#[derive(Default)]
pub(super) struct Level {
    pub aliases: Vec<String>,
    /// Its columns need their relation's name.
    pub qualifies: bool,
    /// How often its columns have been printed, which tells whether a FROM item was lateral.
    pub mentions: usize,
}

pub(super) struct Printer<'a> {
    pub cx: &'a Context,
    pub columns: &'a Columns,
    /// The views and sequences that the query reads, each by its first column.
    pub relations: &'a [(ColumnId, Relation)],
    pub pretty: bool,
    pub out: String,
    pub indent: usize,
    pub meanings: BTreeMap<ColumnId, Meaning<'a>>,
    pub levels: Vec<Level>,
    /// By id, the name of each common table expression, and the names of its columns.
    pub cte_names: BTreeMap<u32, &'a str>,
    pub cte_columns: BTreeMap<u32, Vec<String>>,
}

impl<'a> Printer<'a> {
    pub fn new(cx: &'a Context, columns: &'a Columns, pretty: bool) -> Self {
        let (meanings, levels, cte_names, cte_columns) = Default::default();
        Printer {
            cx,
            columns,
            relations: &[],
            pretty,
            out: String::new(),
            indent: 0,
            meanings,
            levels,
            cte_names,
            cte_columns,
        }
    }

    /// For an expression over one row of the table.
    pub fn for_table(cx: &'a Context, table: &TableDef, columns: &'a Columns, pretty: bool) -> Self {
        let mut printer = Printer { levels: vec![Level::default()], ..Printer::new(cx, columns, pretty) };
        let columns = table.live_columns().map(|(i, column)| (ColumnId(i as u32), column.name.clone()));
        printer.name_columns(&table.name, columns.collect());
        printer.meanings.extend(cx.catalog.domain(table.oid).map(|_| (ColumnId(0), Meaning::DomainValue)));
        printer
    }

    pub fn name_columns(&mut self, relation: &str, columns: Vec<(ColumnId, String)>) {
        let (depth, width) = (self.levels.len() - 1, columns.len());
        for (id, name) in columns {
            self.meanings.insert(id, Meaning::Column { relation: relation.to_owned(), name, depth, width });
        }
    }

    pub fn descend(&self) -> Result<()> {
        if surety_os::stack::is_low() { Err(Error::stack_depth()) } else { self.cx.check_cancel() }
    }

    pub fn push(&mut self, text: &str) -> &mut Self {
        self.out.push_str(text);
        self
    }

    pub fn identifier(&mut self, name: &str) -> &mut Self {
        self.push(&quote_identifier(name))
    }

    pub fn name_list(&mut self, names: &[String]) {
        let quoted: Vec<_> = names.iter().map(|name| quote_identifier(name)).collect();
        self.push("(").push(&quoted.join(", ")).push(")");
    }

    /// Starts a line that is indented by `spaces`.
    pub fn line(&mut self, spaces: usize, text: &str) -> &mut Self {
        self.out.truncate(self.out.trim_end_matches(' ').len());
        self.push("\n").push(&" ".repeat(spaces.min(MAX_INDENT))).push(text)
    }

    /// Starts a clause of the query, `spaces` from its margin.
    pub fn clause(&mut self, spaces: usize, keyword: &str) -> &mut Self {
        self.line(self.indent.saturating_sub(STEP) + spaces, keyword)
    }

    pub fn separated<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        separator: &str,
        mut print: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        for (i, item) in items.into_iter().enumerate() {
            self.push(if i > 0 { separator } else { "" });
            print(self, item)?;
        }
        Ok(())
    }

    pub fn enclosed(&mut self, open: &str, close: &str, print: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.push(open);
        print(self)?;
        self.push(close);
        Ok(())
    }

    pub fn parenthesized_if(&mut self, needed: bool, print: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if needed { self.enclosed("(", ")", print) } else { print(self) }
    }

    /// Parentheses that only the plain style has.
    pub fn guarded(&mut self, print: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.parenthesized_if(!self.pretty, print)
    }
}

/// `stem`, or else `stem_1`, `stem_2` and so on.
pub(super) fn unused_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (1..).map(|number| format!("{stem}_{number}"));
    std::iter::once(stem.to_owned()).chain(numbered).find(|name| !is_taken(name)).expect("the names never run out")
}
