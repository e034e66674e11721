//! The scan of a system view.

use std::collections::HashMap;

use surety_types::codec::{SortOrder, write_key};
use surety_types::{Result, Value};

use super::{Builder, Input, Operator};
use crate::exec::code::Code;
use crate::exec::run::Run;
use crate::ir::{ColumnId, Expr, SystemView};
use crate::pg_catalog::Definition;

type Rows = Vec<Vec<Value>>;

struct SystemScan {
    view: &'static SystemView,
    definition: Option<&'static Definition>,
    /// Those that anything reads. Rows have only these.
    columns: Vec<ColumnId>,
    /// By position, whether anything reads the column.
    wanted: Vec<bool>,
    key: Option<(usize, Code)>,
    /// The rows by their key, all made at once in a run. Without a key, or for one object's rows, it is empty.
    groups: Option<HashMap<Vec<u8>, Rows>>,
    /// The key whose rows `groups` has, where those of one object are made at a time.
    loaded: Option<Value>,
    current: Option<Vec<u8>>,
    position: usize,
}

pub(super) fn build(
    builder: &mut Builder,
    view: &'static SystemView,
    columns: &[ColumnId],
    key: Option<&(usize, Expr)>,
    output: &[ColumnId],
) -> Result<Input> {
    let key = key.map(|(position, value)| builder.compiler.compile(value).map(|code| (*position, code))).transpose()?;
    let key_column = key.as_ref().map(|&(position, _)| columns[position]);
    let is_wanted = |id: &ColumnId| output.contains(id) || key_column == Some(*id);
    let wanted = columns.iter().map(is_wanted).collect();
    let (definition, columns) = (Definition::of(view), columns.iter().copied().filter(is_wanted).collect());
    Ok(Box::new(SystemScan {
        view,
        definition,
        columns,
        wanted,
        key,
        groups: None,
        loaded: None,
        current: None,
        position: 0,
    }))
}

fn group_of(value: &Value) -> Vec<u8> {
    let mut key = Vec::new();
    write_key(value, SortOrder::ASCENDING, &mut key);
    key
}

impl SystemScan {
    /// Makes sure of the rows for the key's present value, and returns their group.
    fn load(&mut self, run: &mut Run) -> Result<Vec<u8>> {
        let value = self.key.as_ref().map_or(Ok(Value::Null), |(_, code)| code.eval(run))?;
        let position = self.key.as_ref().map(|&(position, _)| position);
        if let Some(definition) = self.definition.filter(|found| position.is_some_and(|column| found.is_key(column))) {
            if self.groups.is_none() || self.loaded.as_ref().is_none_or(|loaded| group_of(loaded) != group_of(&value)) {
                self.groups = Some(HashMap::from([(Vec::new(), definition.read(run.cx, Some(&value), &self.wanted)?)]));
                self.loaded = Some(value);
            }
            return Ok(Vec::new());
        }
        if self.groups.is_none() {
            let rows = match self.definition {
                Some(definition) => definition.read(run.cx, None, &self.wanted)?,
                None => {
                    let narrowed = |row: Vec<Value>| {
                        row.into_iter().zip(&self.wanted).filter(|cell| *cell.1).map(|cell| cell.0).collect()
                    };
                    (self.view.rows)(run.cx)?.into_iter().map(narrowed).collect()
                }
            };
            let groups = self.groups.insert(HashMap::new());
            match position.map(|position| self.wanted[..position].iter().filter(|&&is_wanted| is_wanted).count()) {
                Some(column) => {
                    rows.into_iter().for_each(|row| groups.entry(group_of(&row[column])).or_default().push(row))
                }
                None => groups.extend([(Vec::new(), rows)]),
            }
        }
        Ok(position.map_or(Vec::new(), |_| group_of(&value)))
    }
}

impl Operator for SystemScan {
    fn open(&mut self, _: &mut Run) -> Result<()> {
        (self.current, self.position) = (None, 0);
        Ok(())
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        run.cx.check_cancel()?;
        if self.current.is_none() {
            self.current = Some(self.load(run)?);
        }
        let rows = self.groups.as_ref().zip(self.current.as_ref()).and_then(|(groups, key)| groups.get(key));
        let row = rows.and_then(|rows| rows.get(self.position));
        self.position += 1;
        Ok(row.map(|row| run.restore(&self.columns, row)).is_some())
    }

    fn close(&mut self) {
        (self.groups, self.current) = (None, None);
    }
}
