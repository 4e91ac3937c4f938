//! Errors.

use std::ffi::CStr;

use uvmprof_virtual_abi::{Status, StatusNames, Text};

use super::LAST_ERROR;

const UNRECOGNIZED: &CStr = c"unrecognized error code";

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> Status {
    LAST_ERROR.replace(Status::SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> Status {
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(status: Status) -> Text<'static> {
    StatusNames::of(status)
        .map_or(UNRECOGNIZED, |names| &names.runtime)
        .into()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(status: Status) -> Text<'static> {
    StatusNames::of(status)
        .map_or(UNRECOGNIZED, |names| &names.description)
        .into()
}

#[cfg(test)]
mod tests {
    use uvmprof_virtual_abi::Error;

    use super::super::at_once;
    use super::*;

    #[test]
    fn the_last_error_outlasts_successes_until_it_is_taken() {
        for result in [Err(Error::InvalidValue), Ok(()), Err(Error::NotReady)] {
            assert_eq!(at_once(|| result).result(), result);
        }
        assert_eq!(cudaPeekAtLastError(), Status(1));
        assert_eq!(cudaGetLastError(), Status(1));
        assert_eq!(cudaGetLastError(), Status::SUCCESS);
    }

    #[test]
    fn codes_have_names_and_descriptions() {
        assert_eq!(cudaGetErrorName(Status(0)).get(), Ok(c"cudaSuccess"));
        assert_eq!(
            cudaGetErrorName(Status(2)).get(),
            Ok(c"cudaErrorMemoryAllocation")
        );
        assert_eq!(
            cudaGetErrorString(Status(700)).get(),
            Ok(c"illegal address")
        );
        assert_eq!(cudaGetErrorName(Status(-4)).get(), Ok(UNRECOGNIZED));
    }
}
