//! Values and expressions, on the cores of real programs.

#[path = "../support/mod.rs"]
mod support;

mod against_gdb;
mod calls;
mod conditions;
mod console;
mod expectations;
mod hostile;
mod languages;
