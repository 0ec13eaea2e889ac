//! The replayer: moving through recordings, noticing divergence, and the worker's sandbox.

mod commands;
mod conditions;
mod draft;
mod history;
mod other_cpus;
mod sandbox;
mod searching;
mod snapshots;
mod stepping;
mod support;
mod tampering;
