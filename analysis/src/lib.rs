//! Turns a trace into answers.
