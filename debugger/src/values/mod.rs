//! Types and values.
