//! What failed and where, for people and scripts.
