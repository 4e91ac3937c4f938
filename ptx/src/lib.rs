//! PTX text to statements and back, losing nothing.
