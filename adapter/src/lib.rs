//! The protocols that editors and gdb speak.
