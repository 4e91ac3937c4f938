//! Turns answers into text, JSON and tables.
