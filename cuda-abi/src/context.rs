//! Descriptions of contexts, and of the shares of a GPU that green contexts are made from.

/// `CUctxCreateParams`.
#[repr(C)]
pub struct ContextParameters {
    pub affinities: usize,
    pub affinity_count: i32,
    pub graphics: usize,
}

/// `CUdevResource`.
#[repr(C)]
pub struct DeviceResource {
    pub kind: u32,
    pub internal: [u32; 23],
    pub sm_count: u32,
    pub rest: [u32; 11],
}

impl DeviceResource {
    /// `CU_DEV_RESOURCE_TYPE_SM`.
    pub const SMS: u32 = 1;

    pub fn of_sms(sm_count: u32) -> Self {
        Self {
            kind: Self::SMS,
            internal: [0; 23],
            sm_count,
            rest: [0; 11],
        }
    }
}
