//! Guest bytes to host bytes, with ticks and probes.
