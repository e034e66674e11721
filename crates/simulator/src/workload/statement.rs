//! A writer's statements, each with the effects that its answer implies.

use std::rc::Rc;

use super::{Actor, CONFLICTS};
use crate::model::{Column, Effect, Row, TABLES, TableId, Txn, next_chain};
use crate::stage::{Outcome, parse};

const LOCK_STRENGTHS: [&str; 4] = ["KEY SHARE", "SHARE", "NO KEY UPDATE", "UPDATE"];

/// `None` after a conflict.
type Effects = Outcome<Option<Vec<Effect>>>;

fn literal(text: &Option<Rc<str>>) -> String {
    text.as_ref().map_or("NULL".to_owned(), |text| format!("'{text}'"))
}

impl Actor<'_> {
    /// Runs one statement. After false the transaction must roll back, at least to its last savepoint.
    pub(super) fn write(&mut self, txn: Txn) -> Outcome<bool> {
        if self.chance(self.mix.references) {
            return self.refer();
        }
        let table = if self.chance(60) { TABLES[0] } else { TABLES[self.rng.usize(1..TABLES.len())] };
        let effects = if self.chance(self.mix.ddl) {
            self.define(table)
        } else if self.chance(self.mix.locks) {
            self.lock(table)
        } else {
            match self.rng.u8(..10) {
                0 => self.insert(table, ""),
                1..3 => self.insert(table, "ON CONFLICT DO NOTHING"),
                3..9 => self.update(table),
                _ => self.delete(table),
            }
        };
        let Some(effects) = effects? else { return Ok(false) };
        effects.into_iter().for_each(|effect| self.client.stage.history().add(txn, table, effect));
        Ok(true)
    }

    /// Gives the first table some rows to start with.
    pub(super) fn fill(&mut self, txn: Txn) -> Outcome {
        for _ in 0..self.rng.u8(..150) {
            let effects = self.insert(TABLES[0], "ON CONFLICT DO NOTHING")?.into_iter().flatten();
            effects.for_each(|effect| self.client.stage.history().add(txn, TABLES[0], effect));
        }
        Ok(())
    }

    fn text(&mut self, column: Column) -> Option<Rc<str>> {
        let length = match column {
            _ if self.chance(15) => return None,
            Column::Label => self.rng.usize(1..900),
            Column::Body if self.chance(self.mix.large) => self.rng.usize(2000..20_000),
            Column::Note | Column::Body => self.rng.usize(..200),
        };
        // Sixteen letters in no order hardly compress; one letter does.
        let (mut bytes, letters) = (vec![0; length], if self.chance(20) { 0 } else { 15 });
        self.rng.fill(&mut bytes);
        Some(bytes.into_iter().map(|byte| char::from(b'a' + (byte & letters))).collect::<String>().into())
    }

    /// Runs `head WHERE .. tail`, which must give `id` and `chain`, on one key or a few.
    fn on_rows(&mut self, table: TableId, head: &str, tail: &str, effect: impl Fn(i32, i64) -> Effect) -> Effects {
        let (mut id, history) = (self.rng.i32(0..self.mix.keys), self.client.stage.history());
        // Most aim at a row that was there at the last audit. The others may meet newer rows, or none.
        if let Some(known) = history.settled().0.get(&table).filter(|_| self.rng.u8(..4) > 0) {
            id = known.0.range(..=id).next_back().map_or(id, |(id, _)| *id);
        }
        drop(history);
        let keys = if self.chance(20) { format!("BETWEEN {id} AND {}", id + 5) } else { format!("= {id}") };
        let rows = self.client.attempt(&format!("{head} WHERE id {keys} {tail}"), &CONFLICTS)?;
        rows.map(|rows| rows.iter().map(|row| Ok(effect(parse(&row[0])?, parse(&row[1])?))).collect()).transpose()
    }

    fn insert(&mut self, table: TableId, clause: &str) -> Effects {
        let (id, chain) = (self.rng.i32(0..self.mix.keys), self.rng.i64(0..1_000_000));
        let row = Row { chain, texts: Column::ALL.map(|column| self.text(column)) };
        let texts = row.texts.each_ref().map(literal).join(", ");
        let sql = format!(
            "INSERT INTO {table} (id, chain, label, note, body) VALUES ({id}, {chain}, {texts}) {clause} RETURNING id"
        );
        let rows = self.client.attempt(&sql, &CONFLICTS)?;
        Ok(rows.map(|rows| vec![Effect::Insert { id, row }; rows.len()]))
    }

    fn update(&mut self, table: TableId) -> Effects {
        let stamp = self.rng.i64(0..1_000_000);
        let set = Column::ALL.get(self.rng.usize(..4)).map(|&column| (column, self.text(column)));
        let also =
            set.as_ref().map_or(String::new(), |(column, text)| format!(", {} = {}", column.name(), literal(text)));
        let head = format!("UPDATE {table} SET chain = {}{also}", next_chain(stamp).0);
        self.on_rows(table, &head, "RETURNING id, chain", |id, chain| Effect::Update {
            id,
            stamp,
            chain,
            set: set.clone(),
        })
    }

    fn delete(&mut self, table: TableId) -> Effects {
        self.on_rows(table, &format!("DELETE FROM {table}"), "RETURNING id, chain", |id, chain| Effect::Delete {
            id,
            chain,
        })
    }

    fn lock(&mut self, table: TableId) -> Effects {
        let strength = format!("FOR {}", LOCK_STRENGTHS[self.rng.usize(..LOCK_STRENGTHS.len())]);
        self.on_rows(table, &format!("SELECT id, chain FROM {table}"), &strength, |id, _| Effect::Lock { id })
    }

    fn define(&mut self, table: TableId) -> Effects {
        let (sql, effect) = match if table == TABLES[0] { 0 } else { self.rng.u8(..8) } {
            0 => (format!("LOCK TABLE {table}; DROP INDEX {table}_label; {}", table.index_sql()), Effect::RebuildIndex),
            1 | 2 => (format!("TRUNCATE {table}"), Effect::Truncate),
            3 => (format!("DROP TABLE {table}"), Effect::Drop),
            _ => (table.create_sql(), Effect::Create),
        };
        Ok(self.client.attempt(&sql, &CONFLICTS)?.map(|_| vec![effect]))
    }
}
