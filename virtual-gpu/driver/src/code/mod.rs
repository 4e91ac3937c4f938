//! Device code, from the bytes that a program embeds to the functions that it launches.

pub mod function;
pub mod image;
pub mod library;
pub mod link;
pub mod module;
pub mod unload;
