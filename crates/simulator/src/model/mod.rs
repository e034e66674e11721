//! What the database must hold, worked out from what its clients were told.
//!
//! Every transaction inserts its number into the table `journal`, so that table says which ones a snapshot or a
//! recovery includes. Writers keep their locks to the end, so the order in which statements returned is the order
//! of their [`Effect`]s on any one row. Replaying the included transactions' effects in that order gives the tables.

mod history;
mod tables;

pub use history::{History, Phase, Txn};
pub use tables::{Column, Effect, Row, TABLES, Table, TableId, Tables, next_chain};
