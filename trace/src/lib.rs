//! Event types and the trace file format.
