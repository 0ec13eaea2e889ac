//! Checkpoints, seeking and searching over replay workers.
