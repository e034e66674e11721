//! The tables that generated statements run on: few rows, with many duplicates and NULLs, and random indexes.

use super::expressions::Kind;
use super::queries::Generator;

pub const TABLES: [&str; 3] = ["t0", "t1", "t2"];
pub const COLUMNS: [(&str, Kind); 6] =
    [("id", Kind::Int), ("a", Kind::Int), ("b", Kind::Int), ("s", Kind::Text), ("n", Kind::Numeric), ("f", Kind::Bool)];

const INDEXES: &[&str] = &[
    "(a)",
    "(a DESC, b)",
    "(b NULLS FIRST, a DESC NULLS LAST)",
    "(s)",
    "(s DESC, id)",
    "(n, a)",
    "(f, b)",
    "((a + b))",
    "(b) WHERE a > 2",
    "(a) WHERE f",
];

/// Added to the texts of some seeds, so that a few rows are enough to spill.
pub fn padding() -> String {
    "0123456789".repeat(150)
}

impl Generator {
    /// The statements that make the tables anew.
    pub fn tables(&mut self) -> String {
        let mut sql =
            "DROP SCHEMA IF EXISTS generated CASCADE; CREATE SCHEMA generated; SET search_path = generated;".to_owned();
        let padding = if self.chance(30) { padding() } else { String::new() };
        for table in TABLES {
            sql += &format!(
                "CREATE TABLE {table} (id int PRIMARY KEY, a int, b bigint, s text, n numeric(8, 1), f bool);"
            );
            let most = self.pick(&[0, 4, 12, 12, 30, 30]);
            for id in 0..most {
                let values: Vec<String> = COLUMNS[1..].iter().map(|&(_, kind)| self.value(kind)).collect();
                sql += &format!("INSERT INTO {table} VALUES ({id}, {});", values.join(", "));
            }
            sql += &format!("UPDATE {table} SET s = s || '{padding}' WHERE id % 4 <> 0;");
            for index in INDEXES {
                if self.chance(35) {
                    sql += &format!("CREATE INDEX ON {table} {index};");
                }
            }
            sql += &format!("UPDATE {table} SET a = a + 1 WHERE id % 5 = 1; DELETE FROM {table} WHERE id % 11 = 7;");
            if self.chance(60) {
                sql += &format!("ANALYZE {table};");
            }
        }
        sql
    }
}
