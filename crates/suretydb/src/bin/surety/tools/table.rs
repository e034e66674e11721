//! Rows as text, in psql's forms.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

/// An aligned table holds back so much to learn its widths. A later, longer value widens its column from there on.
const HELD_MAX_BYTES: usize = 16 << 20;
const TAB_STOP: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Aligned,
    /// A line for each value.
    Expanded,
    /// Values as they are, with `|` between them.
    Unaligned,
    Csv,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub form: Form,
    /// No header and no count.
    pub is_bare: bool,
}

pub struct Heading {
    pub name: String,
    pub is_number: bool,
}

pub struct Table {
    style: Style,
    headings: Vec<Heading>,
    widths: Vec<usize>,
    held: Vec<Vec<Option<String>>>,
    held_bytes: usize,
    written: u64,
    has_header: bool,
}

/// One line with its tabs widened, and other control characters spelled out.
pub fn printable(line: &str) -> String {
    let (mut text, mut measured, mut width) = (String::with_capacity(line.len()), 0, 0);
    for character in line.chars() {
        match character {
            '\t' => {
                width += text[measured..].width();
                measured = text.len();
                text.extend(std::iter::repeat_n(' ', TAB_STOP - width % TAB_STOP));
            }
            '\r' => text.push_str("\\r"),
            _ if character.is_control() => text.push_str(&format!("\\x{:02X}", u32::from(character))),
            _ => text.push(character),
        }
    }
    text
}

fn lines_of(value: Option<&str>) -> Vec<String> {
    value.unwrap_or_default().split('\n').map(printable).collect()
}

fn width_of(value: Option<&str>) -> usize {
    lines_of(value).iter().map(|line| line.width()).max().unwrap_or(0)
}

/// NULL is nothing at all, so the empty string has quotes.
fn csv_field(value: Option<&str>) -> String {
    match value {
        Some(text) if text.is_empty() || text == "\\." || text.contains([',', '"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        _ => value.unwrap_or_default().to_owned(),
    }
}

impl Table {
    pub fn new(style: Style, headings: Vec<Heading>) -> Table {
        let widths =
            headings.iter().map(|heading| if style.is_bare { 0 } else { width_of(Some(&heading.name)) }).collect();
        Table { style, headings, widths, held: Vec::new(), held_bytes: 0, written: 0, has_header: style.is_bare }
    }

    pub fn push(&mut self, row: Vec<Option<String>>, out: &mut dyn Write) -> io::Result<()> {
        self.held_bytes += 32 + row.iter().map(|value| 32 + value.as_ref().map_or(0, String::len)).sum::<usize>();
        self.held.push(row);
        if self.style.form != Form::Aligned || self.held_bytes > HELD_MAX_BYTES { self.write_held(out) } else { Ok(()) }
    }

    pub fn finish(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.write_held(out)?;
        if !self.style.is_bare && self.style.form != Form::Csv {
            writeln!(out, "({})", super::counted(self.written, "row", "rows"))?;
        }
        if matches!(self.style.form, Form::Aligned | Form::Expanded) { writeln!(out) } else { Ok(()) }
    }

    fn write_held(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let held = std::mem::take(&mut self.held);
        self.held_bytes = 0;
        for row in held.iter().filter(|_| self.style.form == Form::Aligned) {
            self.widths.iter_mut().zip(row).for_each(|(width, value)| *width = width_of(value.as_deref()).max(*width));
        }
        if !std::mem::replace(&mut self.has_header, true) && self.style.form != Form::Expanded {
            let names: Vec<_> = self.headings.iter().map(|heading| Some(heading.name.clone())).collect();
            self.write_row(&names, true, out)?;
        }
        held.iter().try_for_each(|row| {
            self.written += 1;
            self.write_row(row, false, out)
        })
    }

    fn write_row(&self, row: &[Option<String>], is_header: bool, out: &mut dyn Write) -> io::Result<()> {
        let values = row.iter().map(Option::as_deref);
        match self.style.form {
            Form::Unaligned => writeln!(out, "{}", values.map(Option::unwrap_or_default).collect::<Vec<_>>().join("|")),
            Form::Csv => writeln!(out, "{}", values.map(csv_field).collect::<Vec<_>>().join(",")),
            Form::Expanded => self.write_expanded(row, out),
            Form::Aligned => self.write_aligned(&values.map(lines_of).collect::<Vec<_>>(), is_header, out),
        }
    }

    /// A `+` marks a value that goes on in the next line.
    fn write_aligned(&self, cells: &[Vec<String>], is_header: bool, out: &mut dyn Write) -> io::Result<()> {
        for number in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let mut line = String::new();
            for (position, ((lines, width), heading)) in cells.iter().zip(&self.widths).zip(&self.headings).enumerate()
            {
                let text = lines.get(number).map_or("", String::as_str);
                let (room, goes_on) = (width.saturating_sub(text.width()), number + 1 < lines.len());
                let before = if is_header { room / 2 } else { room * usize::from(heading.is_number) };
                line.extend([if position == 0 { " " } else { "| " }, &" ".repeat(before), text]);
                if is_header || goes_on || position + 1 < cells.len() {
                    line.extend([" ".repeat(room - before).as_str(), if goes_on { "+" } else { " " }]);
                }
            }
            writeln!(out, "{line}")?;
        }
        if is_header {
            writeln!(out, "{}", self.widths.iter().map(|width| "-".repeat(width + 2)).collect::<Vec<_>>().join("+"))?;
        }
        Ok(())
    }

    fn write_expanded(&self, row: &[Option<String>], out: &mut dyn Write) -> io::Result<()> {
        let names: Vec<_> = self.headings.iter().map(|heading| printable(&heading.name)).collect();
        let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
        writeln!(out, "-[ RECORD {} ]-", self.written)?;
        for (name, value) in names.iter().zip(row) {
            let labels = std::iter::once(name.as_str()).chain(std::iter::repeat(""));
            for (label, line) in labels.zip(lines_of(value.as_deref())) {
                writeln!(out, "{label}{} | {line}", " ".repeat(width - label.width()))?;
            }
        }
        Ok(())
    }
}

/// Writes a whole table in the usual style. The columns from `first_number` on hold numbers.
pub fn write(
    names: &[&str],
    first_number: usize,
    style: Style,
    rows: impl IntoIterator<Item = Vec<Option<String>>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let heading =
        |(position, name): (usize, &&str)| Heading { name: (*name).into(), is_number: position >= first_number };
    let mut table = Table::new(style, names.iter().enumerate().map(heading).collect());
    rows.into_iter().try_for_each(|row| table.push(row, out))?;
    table.finish(out)
}

/// The options that choose a [`Style`], named as psql names them.
#[derive(clap::Args)]
pub struct StyleArguments {
    /// Print values unaligned, with | between them
    #[arg(short = 'A', long)]
    no_align: bool,
    /// Print rows as CSV
    #[arg(long, conflicts_with = "no_align")]
    csv: bool,
    /// Print no header and no count of rows
    #[arg(short, long)]
    tuples_only: bool,
}

impl StyleArguments {
    pub fn style(&self) -> Style {
        let form = match (self.csv, self.no_align) {
            (true, _) => Form::Csv,
            (_, true) => Form::Unaligned,
            _ => Form::Aligned,
        };
        Style { form, is_bare: self.tuples_only }
    }
}
