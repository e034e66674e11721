//! PostgreSQL's wire protocol, served from one event loop for each core.
//!
//! An acceptor thread (`listener`) gives each new socket to the loop with the fewest. A loop (`event_loop`) answers a
//! socket's messages (`protocol`) on a fiber, which parks whenever SQL has to wait. An idle connection has neither a
//! fiber nor buffers. A new socket passes `startup`, `tls` and `authenticate` first, under the rules of the `door`.
//! Whatever a client sends can end only its own connection.

mod authenticate;
mod balance;
mod door;
mod event_loop;
mod linger;
mod listener;
mod message;
mod metrics;
mod protocol;
pub mod replication;
mod reply;
mod socket;
mod startup;
mod tls;
mod wire;

pub use listener::{Listeners, Service};
