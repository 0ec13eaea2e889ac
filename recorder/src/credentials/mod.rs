//! Keeps credentials out of traces, and finds those that got in.
//!
//! A trace holds all that a program read, and is meant to be uploaded. So variables that look like
//! credentials, by their names or by the shapes of their values, reach the command as placeholders.
//! What a program reads from files cannot be masked without changing what it does. The supervisor
//! watches for the masked values there, and [`scan`] looks for the same shapes in a finished trace.

mod environment;
mod names;
mod scan;
mod secrets;
mod shapes;

pub(crate) use environment::Environment;
pub use scan::{Finding, Redactor, scan};
pub(crate) use secrets::Secrets;

/// What the command sees in place of a credential.
pub const PLACEHOLDER: &str = "backspool-masked";
