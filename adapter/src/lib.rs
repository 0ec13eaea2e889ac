//! The protocols that editors and gdb speak.

#![deny(unsafe_code)]

pub mod daemon;
pub mod dap;
pub mod gdb;
