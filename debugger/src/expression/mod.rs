//! Expressions over the values of a frame.
