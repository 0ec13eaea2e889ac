//! Guest programs, end-to-end suites and benchmarks.
