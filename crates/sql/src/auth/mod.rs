//! Who may connect, and how they prove who they are.

mod verifier;

pub use verifier::Verifier;
