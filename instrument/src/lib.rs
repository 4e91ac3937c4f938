//! Inserts probes into PTX, and drives the compiler.
