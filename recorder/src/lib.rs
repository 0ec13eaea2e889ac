//! The supervisor that turns a running process tree into a trace.
