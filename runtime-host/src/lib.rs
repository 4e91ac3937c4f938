//! The library inside a profiled process.
