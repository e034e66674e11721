//! PostgreSQL's wire protocol, served from one event loop for each core.
//!
//! An acceptor thread (`listener`) gives each new socket to the loop with the fewest. A loop (`event_loop`) answers a
//! socket's messages (`protocol`) on a fiber, which parks whenever SQL has to wait. An idle connection has neither a
//! fiber nor buffers. Whatever a client sends can end only its own connection.

mod balance;
mod event_loop;
mod listener;
mod message;
mod protocol;
pub mod replication;
mod reply;
mod socket;
mod startup;
mod wire;

pub use listener::{Listeners, Service};
