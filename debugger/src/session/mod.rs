//! One debugging session: where it stands in time, and how it moves.
