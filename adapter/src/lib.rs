//! The protocols that editors and gdb speak.

#![forbid(unsafe_code)]

pub mod daemon;
pub mod dap;
pub mod gdb;
