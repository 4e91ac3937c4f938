//! The library's entry points: what the program, its libraries and the C library call.

mod compilers;
mod cupy;
mod dlsym;
mod hooks;
mod libraries;
mod nvtx;
mod process;
