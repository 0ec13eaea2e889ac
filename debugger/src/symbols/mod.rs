//! Modules, symbols, lines and sources.
