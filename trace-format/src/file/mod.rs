//! The trace file: a header, then chunks.
