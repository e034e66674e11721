//! Random queries and writes, each with exactly one right result.

use std::ops::Range;

use super::Statement;
use super::expressions::{Kind, Scope};
use super::tables::{COLUMNS, TABLES};

/// Joins and subqueries multiply, so a statement reads about this many tables at most.
const MAX_RELATIONS: u32 = 5;

pub struct Generator {
    pub random: fastrand::Rng,
    /// How many FROM items the statement at hand has.
    relations: u32,
    /// The queries of WITH that are in reach, with the kinds of their columns.
    named: Vec<(String, Vec<Kind>)>,
}

fn numbered(alias: &str, kinds: &[Kind]) -> Vec<(String, Kind)> {
    kinds.iter().enumerate().map(|(at, &kind)| (format!("{alias}.c{at}"), kind)).collect()
}

fn table_columns(alias: &str) -> Vec<(String, Kind)> {
    COLUMNS.iter().map(|&(name, kind)| (format!("{alias}.{name}"), kind)).collect()
}

impl Generator {
    pub fn new(seed: u64) -> Generator {
        Generator { random: fastrand::Rng::with_seed(seed), relations: 0, named: Vec::new() }
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(0..100) < percent
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(0..choices.len())]
    }

    pub fn list(&mut self, count: Range<usize>, mut item: impl FnMut(&mut Generator) -> String) -> String {
        (0..self.random.usize(count)).map(|_| item(self)).collect::<Vec<_>>().join(", ")
    }

    pub fn may_nest(&self) -> bool {
        self.relations < MAX_RELATIONS
    }

    fn kinds(&mut self) -> Vec<Kind> {
        (0..self.random.usize(1..4)).map(|_| self.kind()).collect()
    }

    fn alias(&mut self) -> String {
        self.relations += 1;
        format!("r{}", self.relations)
    }

    pub fn statement(&mut self) -> Statement {
        self.relations = 0;
        if self.chance(12) {
            return Statement { sql: self.write(), is_ordered: false };
        }
        let (kinds, is_ordered) = (self.kinds(), self.chance(30));
        let query = self.query(&[], &kinds, 3);
        let sql = if is_ordered { format!("SELECT * FROM ({query}) q{}", self.order_by(kinds.len())) } else { query };
        Statement { sql, is_ordered }
    }

    fn write(&mut self) -> String {
        let (table, target) = (self.pick(&TABLES), table_columns("t"));
        let (other, scope) = self.relation(&[], 1);
        let joined =
            format!("{} AND {}", self.equality(&target, &scope), self.condition(&[&target[..], &scope].concat(), 1));
        let (a, s) = (self.expr(&target, Kind::Int, 2), self.expr(&target, Kind::Text, 1));
        let write = match self.random.u8(0..5) {
            0 => format!("UPDATE {table} t SET a = {a}, s = {s} WHERE {}", self.condition(&target, 2)),
            1 => format!("UPDATE {table} t SET b = {a} FROM {other} WHERE {joined}"),
            2 => format!("DELETE FROM {table} t WHERE {}", self.condition(&target, 2)),
            3 => format!("DELETE FROM {table} t USING {other} WHERE {joined}"),
            _ => {
                let (rows, filter) = (self.query(&[], &[Kind::Int, Kind::Int], 1), self.condition(&target, 0));
                let action = format!("UPDATE SET a = excluded.a + {a} WHERE {filter}");
                let action = if self.chance(70) { &action } else { "NOTHING" };
                let source = format!("SELECT c0 * 3, max(c1) FROM ({rows}) q WHERE c0 IS NOT NULL GROUP BY 1");
                format!("INSERT INTO {table} AS t (id, a) {source} ON CONFLICT (id) DO {action}")
            }
        };
        format!(
            "{write} RETURNING t.*, old.a; SELECT * FROM {table} WHERE {}",
            self.condition(&table_columns(table), 0)
        )
    }

    fn order_by(&mut self, width: usize) -> String {
        let mut positions: Vec<usize> = (1..=width).collect();
        self.random.shuffle(&mut positions);
        format!(
            " ORDER BY {}",
            positions.iter().map(|at| format!("{at}{}", self.direction())).collect::<Vec<_>>().join(", ")
        )
    }

    /// A query with columns `c0`, `c1` and so on, which may read the columns of `outer`.
    pub fn query(&mut self, outer: &Scope, kinds: &[Kind], depth: u32) -> String {
        let query = match self.random.u8(0..14) {
            0 | 1 if depth > 0 && self.may_nest() => {
                let operator = self.pick(&[
                    "UNION",
                    "UNION ALL",
                    "UNION ALL",
                    "INTERSECT",
                    "INTERSECT ALL",
                    "EXCEPT",
                    "EXCEPT ALL",
                ]);
                format!(
                    "({}) {operator} ({})",
                    self.query(outer, kinds, depth - 1),
                    self.query(outer, kinds, depth - 1)
                )
            }
            2 if depth > 0 && self.may_nest() => self.with(outer, kinds, depth),
            _ => self.select(outer, kinds, depth),
        };
        match self.chance(15) {
            true => format!(
                "{query}{} LIMIT {} OFFSET {}",
                self.order_by(kinds.len()),
                self.random.u8(0..8),
                self.pick(&[0, 0, 1, 3])
            ),
            false => query,
        }
    }

    fn with(&mut self, outer: &Scope, kinds: &[Kind], depth: u32) -> String {
        let name = self.alias().replace('r', "w");
        let (definition, own) = if self.chance(30) {
            let (base, table, all) = (self.query(outer, &[Kind::Int], 0), self.pick(&TABLES), self.pick(&["", "ALL"]));
            let step = format!("SELECT t.b, w.c1 + 1 FROM {name} w JOIN {table} t ON t.id = w.c0 WHERE w.c1 < 3");
            let body = format!("SELECT c0::bigint, 0 AS c1 FROM ({base}) q UNION {all} {step}");
            (format!("RECURSIVE {name} AS ({body})"), vec![Kind::Int; 2])
        } else {
            let own = self.kinds();
            (format!("{name} AS {}({})", self.pick(&["", "MATERIALIZED "]), self.query(outer, &own, depth - 1)), own)
        };
        self.named.push((name, own));
        let select = self.select(outer, kinds, depth - 1);
        self.named.pop();
        format!("WITH {definition} {select}")
    }

    fn relation(&mut self, outer: &Scope, depth: u32) -> (String, Vec<(String, Kind)>) {
        let (alias, kinds) = (self.alias(), self.kinds());
        if let Some((name, kinds)) = self.named.last().cloned().filter(|_| self.chance(60)) {
            return (format!("{name} {alias}"), numbered(&alias, &kinds));
        }
        match self.random.u8(0..12) {
            0..=2 if depth > 0 => {
                (format!("LATERAL ({}) {alias}", self.query(outer, &kinds, depth - 1)), numbered(&alias, &kinds))
            }
            3 => {
                let row = |generator: &mut Generator| {
                    kinds.iter().map(|&kind| generator.value(kind)).collect::<Vec<_>>().join(", ")
                };
                let rows = self.list(1..4, |generator| format!("({})", row(generator)));
                let names: Vec<String> = (0..kinds.len()).map(|at| format!("c{at}")).collect();
                (format!("(VALUES {rows}) {alias} ({})", names.join(", ")), numbered(&alias, &kinds))
            }
            4 => (
                format!("generate_series(1, {} % 5) {alias} (c0)", self.column(outer, Kind::Int)),
                numbered(&alias, &[Kind::Int]),
            ),
            _ => (format!("{} {alias}", self.pick(&TABLES)), table_columns(&alias)),
        }
    }

    fn equality(&mut self, left: &Scope, right: &Scope) -> String {
        let (kind, depth) = (self.kind(), self.pick(&[0, 0, 0, 1]));
        format!("{} = {}", self.expr(left, kind, depth), self.column(right, kind))
    }

    fn joins(&mut self, outer: &Scope, depth: u32) -> (String, Vec<(String, Kind)>) {
        let (mut sql, mut scope) = self.relation(outer, depth);
        while self.may_nest() && scope.len() < 14 && self.chance(40) {
            let kind = self.pick(&["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
            let is_lateral = matches!(kind, "JOIN" | "LEFT JOIN") && self.chance(40);
            let reach = [outer, if is_lateral { &scope } else { &[] }].concat();
            let (right, own) = if self.chance(20) { self.joins(outer, depth) } else { self.relation(&reach, depth) };
            let mut on = self.equality(&scope, &own);
            scope.extend(own);
            match self.random.u8(0..10) {
                0..=2 => on = format!("{on} AND {}", self.condition(&[outer, &scope].concat(), 1)),
                3 => on = self.condition(&scope, 1),
                _ => {}
            }
            sql = format!("({sql} {kind} {right} ON {on})");
        }
        (sql, scope)
    }

    fn select(&mut self, outer: &Scope, kinds: &[Kind], depth: u32) -> String {
        let (from, own) = self.joins(outer, depth);
        let all = [outer, &own].concat();
        let mut conditions = Vec::from_iter((!outer.is_empty() && self.chance(70)).then(|| self.equality(outer, &own)));
        while self.chance(45) {
            conditions.push(self.condition(&all, depth));
        }
        let mut rest =
            if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
        let targets: Vec<String> = match self.random.u8(0..10) {
            0..=2 => self.grouped(&own, kinds, &mut rest),
            3 => {
                let (window, is_total) = self.window(&own);
                rest += &format!(" WINDOW w AS ({window})");
                let target = |&kind: &Kind| match self.chance(60) {
                    true => format!("{} OVER w", self.window_call(&own, kind, is_total)),
                    false => self.column(&own, kind),
                };
                kinds.iter().map(target).collect()
            }
            _ => kinds.iter().map(|&kind| self.expr(&all, kind, depth)).collect(),
        };
        let targets: Vec<String> =
            targets.iter().enumerate().map(|(at, target)| format!("{target} AS c{at}")).collect();
        let (targets, positions) = (targets.join(", "), ["1", "1, 2", "1, 2, 3"][kinds.len() - 1]);
        match self.random.u8(0..14) {
            0 | 1 => format!("SELECT DISTINCT {targets} FROM {from}{rest}"),
            2 => format!("SELECT * FROM (SELECT DISTINCT ON (1) {targets} FROM {from}{rest} ORDER BY {positions}) q"),
            _ => format!("SELECT {targets} FROM {from}{rest}"),
        }
    }

    /// The select list. GROUP BY and HAVING are added to `rest`.
    fn grouped(&mut self, own: &Scope, kinds: &[Kind], rest: &mut String) -> Vec<String> {
        let key = |generator: &mut Generator| match own[generator.random.usize(0..own.len())].clone() {
            (name, Kind::Int) if generator.chance(20) => (format!("({name} % 3)"), Kind::Int),
            column => column,
        };
        let keys: Vec<(String, Kind)> = (0..self.random.u8(0..3)).map(|_| key(self)).collect();
        let names = keys.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        *rest += &match self.random.u8(0..8) {
            _ if keys.is_empty() => " GROUP BY ()".to_owned(),
            0 => format!(" GROUP BY {}({names})", self.pick(&["ROLLUP", "CUBE"])),
            _ => format!(" GROUP BY {names}"),
        };
        if self.chance(25) {
            let visible = [&keys[..], &[(self.aggregate(own, Kind::Int, true), Kind::Int)]].concat();
            *rest += &format!(" HAVING {}", self.condition(&visible, 0));
        }
        let target = |&kind: &Kind| match keys.iter().any(|(_, other)| *other == kind) && self.chance(60) {
            true => self.column(&keys, kind),
            false => self.aggregate(own, kind, true),
        };
        kinds.iter().map(target).collect()
    }
}
