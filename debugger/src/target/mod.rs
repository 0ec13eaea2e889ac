//! The interface over recordings and dumps.
