//! The library's entry points: what the program, its libraries and the C library call.

mod compilers;
mod dlsym;
mod hooks;
mod nvtx;
mod process;
