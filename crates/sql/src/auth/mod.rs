//! Who may connect, and how they prove who they are. The server carries the messages; the rules are here.

pub mod hba;
mod scram;
mod verifier;

pub use scram::{Challenge, mechanisms};
pub use verifier::Verifier;
