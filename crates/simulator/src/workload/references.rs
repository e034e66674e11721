//! Writes to both ends of foreign keys. The model does not follow them: after a recovery no row may lack its parent.

use super::{Actor, CONFLICTS, one};
use crate::stage::{Client, Outcome, require};

pub const SCHEMA: &str = "CREATE TABLE parent (id int PRIMARY KEY, touched int DEFAULT 0);
    CREATE TABLE plain (id int PRIMARY KEY, parent int REFERENCES parent);
    CREATE TABLE cascading (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE deferred (id int PRIMARY KEY, parent int REFERENCES parent DEFERRABLE)";
const CHILDREN: [&str; 3] = ["plain", "cascading", "deferred"];
const FOREIGN_KEY_VIOLATION: &str = "23503";

impl Actor<'_> {
    /// False after a conflict.
    pub(super) fn refer(&mut self) -> Outcome<bool> {
        let (key, other, child) = (self.rng.u8(..8), self.rng.u8(..8), one(self.rng, &CHILDREN));
        let sql = match self.rng.u8(..10) {
            0 | 1 => {
                format!("INSERT INTO parent VALUES ({key}) ON CONFLICT (id) DO UPDATE SET touched = parent.touched + 1")
            }
            2 | 3 => format!("DELETE FROM parent WHERE id = {key}"),
            4 => format!("UPDATE parent SET id = {other} WHERE id = {key}"),
            5 | 6 => {
                format!("INSERT INTO {child} VALUES ({other}, {key}) ON CONFLICT (id) DO UPDATE SET parent = {key}")
            }
            7 => format!("DELETE FROM {child} WHERE parent = {key}"),
            8 => format!("DELETE FROM plain WHERE parent = {key}; DELETE FROM deferred WHERE parent = {key}"),
            _ => format!(
                "SET CONSTRAINTS ALL DEFERRED; INSERT INTO deferred VALUES ({other}, {key}) ON CONFLICT DO NOTHING; \
                 INSERT INTO parent VALUES ({key}) ON CONFLICT DO NOTHING; SET CONSTRAINTS ALL IMMEDIATE"
            ),
        };
        Ok(self.client.attempt(&sql, &[&CONFLICTS[..], &[FOREIGN_KEY_VIOLATION]].concat())?.is_some())
    }
}

pub fn check(client: &mut Client) -> Outcome {
    let orphans =
        CHILDREN.map(|child| format!("SELECT '{child}', * FROM {child} WHERE parent NOT IN (SELECT id FROM parent)"));
    let found = client.ask(&orphans.join(" UNION ALL "))?;
    require!(found.is_empty(), "rows have lost their parent: {found:?}");
    Ok(())
}
