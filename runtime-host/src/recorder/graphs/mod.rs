//! What each executable graph holds, kept up to date as the program changes it. Nothing is ever
//! added to the program's graphs.

mod executables;
mod last_launch;
mod reader;
mod run;
mod split;
mod twin;

pub use self::executables::Graphs;
