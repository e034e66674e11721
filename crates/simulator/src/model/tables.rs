//! The workload's tables, and what a statement can do to them.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use crate::stage::{Outcome, Rows, parse, require};

/// The first is never dropped or truncated.
pub const TABLES: [TableId; 3] = [TableId(0), TableId(1), TableId(2)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableId(u8);

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "t{}", self.0)
    }
}

impl TableId {
    pub fn create_sql(self) -> String {
        let columns = "id int PRIMARY KEY, label text, note text, chain bigint NOT NULL, body text";
        format!("CREATE TABLE {self} ({columns}); {}", self.index_sql())
    }

    pub fn index_sql(self) -> String {
        format!("CREATE INDEX {self}_label ON {self} (label)")
    }

    /// Its answer is what [`Table::compare`] takes.
    pub fn select_sql(self) -> String {
        format!("SELECT id, chain, label, note, body FROM {self}")
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Column {
    /// Indexed, and long enough that the index splits often.
    Label,
    /// Stands before `chain`, so that a change of its length shifts the rest of the row.
    Note,
    /// At times large enough to go out of line.
    Body,
}

impl Column {
    pub const ALL: [Column; 3] = [Column::Label, Column::Note, Column::Body];

    pub fn name(self) -> &'static str {
        ["label", "note", "body"][self as usize]
    }
}

#[derive(Clone)]
pub struct Row {
    /// A hash of all the writes that the row has had, so that none can be lost or reordered unseen.
    pub chain: i64,
    /// By [`Column`].
    pub texts: [Option<Rc<str>>; 3],
}

/// The new `chain`, as SQL and as a function.
pub fn next_chain(stamp: i64) -> (String, impl Fn(i64) -> i64) {
    (format!("(chain * 31 + {stamp}) % 1000000007"), move |chain| (chain * 31 + stamp) % 1_000_000_007)
}

/// What a statement did to one row or table. Each `chain` is the one that the statement returned.
#[derive(Clone)]
pub enum Effect {
    Insert { id: i32, row: Row },
    Update { id: i32, stamp: i64, chain: i64, set: Option<(Column, Option<Rc<str>>)> },
    Delete { id: i32, chain: i64 },
    Lock { id: i32 },
    Create,
    Drop,
    Truncate,
    RebuildIndex,
}

impl Effect {
    /// `None` if it concerns the whole table, which it then locks against readers too.
    pub fn row(&self) -> Option<i32> {
        match *self {
            Effect::Insert { id, .. } | Effect::Update { id, .. } | Effect::Delete { id, .. } | Effect::Lock { id } => {
                Some(id)
            }
            Effect::Create | Effect::Drop | Effect::Truncate | Effect::RebuildIndex => None,
        }
    }

    pub fn removes_a_file(&self) -> bool {
        matches!(self, Effect::Drop | Effect::Truncate | Effect::RebuildIndex)
    }
}

#[derive(Clone, Default)]
pub struct Table(pub BTreeMap<i32, Row>);

impl Table {
    /// `rows` must be exactly those that `wanted` selects, in any order.
    pub fn compare(&self, what: &str, rows: &Rows, wanted: impl Fn(&Row) -> bool) -> Outcome {
        let mut missing: BTreeMap<_, _> = self.0.iter().filter(|(_, row)| wanted(row)).collect();
        for found in rows {
            let (id, chain): (i32, i64) = (parse(&found[0])?, parse(&found[1])?);
            let expected = missing.remove(&id);
            let expected_chain = expected.map(|row| row.chain);
            require!(expected_chain == Some(chain), "{what}: row {id} has chain {chain}, not {expected_chain:?}");
            for (column, (found, expected)) in
                found[2..].iter().zip(expected.iter().flat_map(|row| &row.texts)).enumerate()
            {
                require!(
                    found.as_deref() == expected.as_deref(),
                    "{what}: row {id} has a wrong {:?}",
                    Column::ALL[column]
                );
            }
        }
        require!(missing.is_empty(), "{what}: rows {:?} are missing", missing.keys());
        Ok(())
    }
}

#[derive(Clone, Default)]
pub struct Tables(pub BTreeMap<TableId, Table>);

impl Tables {
    /// False if the statement saw something else than these tables hold.
    #[must_use]
    pub fn apply(&mut self, table: TableId, effect: &Effect) -> bool {
        let Some(Table(rows)) = self.0.get_mut(&table) else {
            self.0.insert(table, Table::default());
            return matches!(effect, Effect::Create);
        };
        match effect {
            Effect::Insert { id, row } => rows.insert(*id, row.clone()).is_none(),
            Effect::Update { id, stamp, chain, set } => rows.get_mut(id).is_some_and(|row| {
                row.chain = next_chain(*stamp).1(row.chain);
                if let Some((column, text)) = set {
                    row.texts[*column as usize].clone_from(text);
                }
                row.chain == *chain
            }),
            Effect::Delete { id, chain } => rows.remove(id).is_some_and(|row| row.chain == *chain),
            Effect::Lock { id } => rows.contains_key(id),
            Effect::Create => false,
            Effect::Drop => self.0.remove(&table).is_some(),
            Effect::Truncate => {
                rows.clear();
                true
            }
            Effect::RebuildIndex => true,
        }
    }
}
