//! The GPUs themselves.

pub mod gpu;
pub mod occupancy;
pub mod properties;
pub mod settings;
pub mod usage;
pub mod visibility;
