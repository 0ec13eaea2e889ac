//! Crash dumps as targets.
