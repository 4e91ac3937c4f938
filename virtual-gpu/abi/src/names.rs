//! The names and descriptions of status codes.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use crate::{ERROR_NAMES, Status};

/// The texts for one status code.
pub struct StatusNames {
    /// Its name in `cudaError_t`.
    pub runtime: Box<CStr>,
    /// Its name in `CUresult`, unless only the runtime has it.
    pub driver: Option<Box<CStr>>,
    /// Its name in plain words.
    pub description: Box<CStr>,
}

impl StatusNames {
    /// What the two APIs call a code, if they know it.
    pub fn of(status: Status) -> Option<&'static Self> {
        static NAMES: LazyLock<HashMap<i32, StatusNames>> = LazyLock::new(|| {
            let names = ERROR_NAMES.iter();
            let names =
                names.map(|&(code, runtime, driver)| (code, StatusNames::new(runtime, driver)));
            let success = StatusNames {
                runtime: c"cudaSuccess".into(),
                driver: Some(c"CUDA_SUCCESS".into()),
                description: c"no error".into(),
            };
            names.chain([(0, success)]).collect()
        });
        NAMES.get(&status.0)
    }

    fn new(runtime: &str, driver: &str) -> Self {
        let text = |text: String| CString::new(text).expect("identifiers hold no NUL").into();
        Self {
            runtime: text(format!("cudaError{runtime}")),
            driver: (!driver.is_empty()).then(|| text(format!("CUDA_ERROR_{driver}"))),
            description: text(heck::ToSnakeCase::to_snake_case(runtime).replace('_', " ")),
        }
    }
}
