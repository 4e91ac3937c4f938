//! A CPU stand-in for NVIDIA's driver library.
