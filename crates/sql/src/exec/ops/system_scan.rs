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
    columns: Vec<ColumnId>,
    /// By position, whether anything reads the column.
    wanted: Vec<bool>,
    key: Option<(usize, Code)>,
    /// The rows by their key, all made at once in a run. Without a key, or for one object's rows, it is empty.
    groups: Option<HashMap<Vec<u8>, Rows>>,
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
    let wanted = columns.iter().map(|id| output.contains(id)).collect();
    let (definition, columns) = (Definition::of(view), columns.to_vec());
    Ok(Box::new(SystemScan { view, definition, columns, wanted, key, groups: None, current: None, position: 0 }))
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
            self.groups = Some(HashMap::from([(Vec::new(), definition.read(run.cx, Some(&value), &self.wanted)?)]));
            return Ok(Vec::new());
        }
        if self.groups.is_none() {
            let rows = match self.definition {
                Some(definition) => definition.read(run.cx, None, &self.wanted)?,
                None => (self.view.rows)(run.cx)?,
            };
            let groups = self.groups.insert(HashMap::new());
            match position {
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
