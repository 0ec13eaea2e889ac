//! The trace file: what is written is read back, and nothing else is ever read.

mod damage;
mod long;
mod pack;
mod reading;
mod sample;
