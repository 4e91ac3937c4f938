//! The interpreter, on PTX that the real ptxas accepts.

mod copies;
mod faults;
mod instructions;
mod matrices;
mod rig;
mod scheduling;
mod services;
mod textures;
