//! Source-level debugging of recordings and crash dumps, through one target interface.

pub mod dump;
pub mod explain;
pub mod expression;
pub mod report;
pub mod session;
pub mod stack;
pub mod symbols;
pub mod target;
pub mod values;
