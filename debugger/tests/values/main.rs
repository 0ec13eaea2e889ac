//! Values and expressions, on the cores of real programs.

#[path = "../support/mod.rs"]
mod support;

mod expectations;
mod languages;
