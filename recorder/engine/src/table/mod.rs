//! Every x86-64 system call, and how it is recorded.
