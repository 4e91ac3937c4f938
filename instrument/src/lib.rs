//! The passes that insert probes into PTX or LLVM IR.
//!
//! ```
//! let ptx = ".version 8.0 .target sm_80 .address_size 64
//!            .entry k() { .reg .b64 a; st.global.u32 [a], 1; ret; }";
//! let probed = uvmprof_instrument::ptx::instrument(ptx, &Default::default())?;
//! assert!(probed.text.contains("red.relaxed.gpu.global.or"));
//! # Ok::<(), uvmprof_instrument::ptx::Error>(())
//! ```

#![deny(unsafe_code)]

#[cfg(feature = "llvm")]
pub mod llvm;
pub mod ptx;
