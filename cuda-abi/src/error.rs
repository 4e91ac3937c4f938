//! Status codes. The driver and the runtime number them alike, and name them differently.

/// The outcome of a CUDA call.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Fails with `error` unless `condition` holds.
pub fn ensure(condition: bool, error: Error) -> Result {
    if condition { Ok(()) } else { Err(error) }
}

/// A `CUresult` or `cudaError_t`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(pub i32);

impl Status {
    /// No error.
    pub const SUCCESS: Self = Self(0);

    /// The outcome that this code stands for.
    pub fn result(self) -> Result {
        match self {
            Self::SUCCESS => Ok(()),
            Self(code) => Err(Error::from_code(code).unwrap_or(Error::Unknown)),
        }
    }
}

impl From<Result> for Status {
    fn from(result: Result) -> Self {
        result.map_or_else(Error::status, |()| Self::SUCCESS)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        error.status()
    }
}

macro_rules! errors {
    ($($runtime:ident = $code:literal $($driver:ident)?,)*) => {
        /// A failed CUDA call, under the runtime's name for it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
        #[error("cudaError{self:?}")]
        #[repr(i32)]
        pub enum Error {
            $($runtime = $code,)*
        }

        impl Error {
            /// Its code.
            pub const fn status(self) -> Status {
                Status(self as i32)
            }

            fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$runtime),)*
                    _ => None,
                }
            }
        }

        /// Each error's code, and the ends of its names in the runtime and, if it has one, the driver.
        pub const ERROR_NAMES: &[(i32, &str, &str)] =
            &[$(($code, stringify!($runtime), stringify!($($driver)?)),)*];
    };
}

errors! {
    InvalidValue = 1 INVALID_VALUE,
    MemoryAllocation = 2 OUT_OF_MEMORY,
    InitializationError = 3 NOT_INITIALIZED,
    CudartUnloading = 4 DEINITIALIZED,
    ProfilerDisabled = 5 PROFILER_DISABLED,
    ProfilerNotInitialized = 6 PROFILER_NOT_INITIALIZED,
    ProfilerAlreadyStarted = 7 PROFILER_ALREADY_STARTED,
    ProfilerAlreadyStopped = 8 PROFILER_ALREADY_STOPPED,
    InvalidConfiguration = 9,
    InvalidPitchValue = 12,
    InvalidSymbol = 13,
    InvalidHostPointer = 16,
    InvalidDevicePointer = 17,
    InvalidTexture = 18,
    InvalidTextureBinding = 19,
    InvalidChannelDescriptor = 20,
    InvalidMemcpyDirection = 21,
    AddressOfConstant = 22,
    TextureFetchFailed = 23,
    TextureNotBound = 24,
    SynchronizationError = 25,
    InvalidFilterSetting = 26,
    InvalidNormSetting = 27,
    MixedDeviceExecution = 28,
    NotYetImplemented = 31,
    MemoryValueTooLarge = 32,
    StubLibrary = 34 STUB_LIBRARY,
    InsufficientDriver = 35,
    CallRequiresNewerDriver = 36 CALL_REQUIRES_NEWER_DRIVER,
    InvalidSurface = 37,
    DuplicateVariableName = 43,
    DuplicateTextureName = 44,
    DuplicateSurfaceName = 45,
    DevicesUnavailable = 46 DEVICE_UNAVAILABLE,
    IncompatibleDriverContext = 49,
    MissingConfiguration = 52,
    PriorLaunchFailure = 53,
    LaunchMaxDepthExceeded = 65,
    LaunchFileScopedTex = 66,
    LaunchFileScopedSurf = 67,
    SyncDepthExceeded = 68,
    LaunchPendingCountExceeded = 69,
    InvalidDeviceFunction = 98,
    NoDevice = 100 NO_DEVICE,
    InvalidDevice = 101 INVALID_DEVICE,
    DeviceNotLicensed = 102 DEVICE_NOT_LICENSED,
    SoftwareValidityNotEstablished = 103,
    StartupFailure = 127,
    InvalidKernelImage = 200 INVALID_IMAGE,
    DeviceUninitialized = 201 INVALID_CONTEXT,
    MapBufferObjectFailed = 205 MAP_FAILED,
    UnmapBufferObjectFailed = 206 UNMAP_FAILED,
    ArrayIsMapped = 207 ARRAY_IS_MAPPED,
    AlreadyMapped = 208 ALREADY_MAPPED,
    NoKernelImageForDevice = 209 NO_BINARY_FOR_GPU,
    AlreadyAcquired = 210 ALREADY_ACQUIRED,
    NotMapped = 211 NOT_MAPPED,
    NotMappedAsArray = 212 NOT_MAPPED_AS_ARRAY,
    NotMappedAsPointer = 213 NOT_MAPPED_AS_POINTER,
    ECCUncorrectable = 214 ECC_UNCORRECTABLE,
    UnsupportedLimit = 215 UNSUPPORTED_LIMIT,
    DeviceAlreadyInUse = 216 CONTEXT_ALREADY_IN_USE,
    PeerAccessUnsupported = 217 PEER_ACCESS_UNSUPPORTED,
    InvalidPtx = 218 INVALID_PTX,
    InvalidGraphicsContext = 219 INVALID_GRAPHICS_CONTEXT,
    NvlinkUncorrectable = 220 NVLINK_UNCORRECTABLE,
    JitCompilerNotFound = 221 JIT_COMPILER_NOT_FOUND,
    UnsupportedPtxVersion = 222 UNSUPPORTED_PTX_VERSION,
    JitCompilationDisabled = 223 JIT_COMPILATION_DISABLED,
    UnsupportedExecAffinity = 224 UNSUPPORTED_EXEC_AFFINITY,
    UnsupportedDevSideSync = 225 UNSUPPORTED_DEVSIDE_SYNC,
    Contained = 226 CONTAINED,
    InvalidSource = 300 INVALID_SOURCE,
    FileNotFound = 301 FILE_NOT_FOUND,
    SharedObjectSymbolNotFound = 302 SHARED_OBJECT_SYMBOL_NOT_FOUND,
    SharedObjectInitFailed = 303 SHARED_OBJECT_INIT_FAILED,
    OperatingSystem = 304 OPERATING_SYSTEM,
    InvalidResourceHandle = 400 INVALID_HANDLE,
    IllegalState = 401 ILLEGAL_STATE,
    LossyQuery = 402 LOSSY_QUERY,
    SymbolNotFound = 500 NOT_FOUND,
    NotReady = 600 NOT_READY,
    IllegalAddress = 700 ILLEGAL_ADDRESS,
    LaunchOutOfResources = 701 LAUNCH_OUT_OF_RESOURCES,
    LaunchTimeout = 702 LAUNCH_TIMEOUT,
    LaunchIncompatibleTexturing = 703 LAUNCH_INCOMPATIBLE_TEXTURING,
    PeerAccessAlreadyEnabled = 704 PEER_ACCESS_ALREADY_ENABLED,
    PeerAccessNotEnabled = 705 PEER_ACCESS_NOT_ENABLED,
    SetOnActiveProcess = 708 PRIMARY_CONTEXT_ACTIVE,
    ContextIsDestroyed = 709 CONTEXT_IS_DESTROYED,
    Assert = 710 ASSERT,
    TooManyPeers = 711 TOO_MANY_PEERS,
    HostMemoryAlreadyRegistered = 712 HOST_MEMORY_ALREADY_REGISTERED,
    HostMemoryNotRegistered = 713 HOST_MEMORY_NOT_REGISTERED,
    HardwareStackError = 714 HARDWARE_STACK_ERROR,
    IllegalInstruction = 715 ILLEGAL_INSTRUCTION,
    MisalignedAddress = 716 MISALIGNED_ADDRESS,
    InvalidAddressSpace = 717 INVALID_ADDRESS_SPACE,
    InvalidPc = 718 INVALID_PC,
    LaunchFailure = 719 LAUNCH_FAILED,
    CooperativeLaunchTooLarge = 720 COOPERATIVE_LAUNCH_TOO_LARGE,
    TensorMemoryLeak = 721 TENSOR_MEMORY_LEAK,
    NotPermitted = 800 NOT_PERMITTED,
    NotSupported = 801 NOT_SUPPORTED,
    SystemNotReady = 802 SYSTEM_NOT_READY,
    SystemDriverMismatch = 803 SYSTEM_DRIVER_MISMATCH,
    CompatNotSupportedOnDevice = 804 COMPAT_NOT_SUPPORTED_ON_DEVICE,
    MpsConnectionFailed = 805 MPS_CONNECTION_FAILED,
    MpsRpcFailure = 806 MPS_RPC_FAILURE,
    MpsServerNotReady = 807 MPS_SERVER_NOT_READY,
    MpsMaxClientsReached = 808 MPS_MAX_CLIENTS_REACHED,
    MpsMaxConnectionsReached = 809 MPS_MAX_CONNECTIONS_REACHED,
    MpsClientTerminated = 810 MPS_CLIENT_TERMINATED,
    CdpNotSupported = 811 CDP_NOT_SUPPORTED,
    CdpVersionMismatch = 812 CDP_VERSION_MISMATCH,
    StreamCaptureUnsupported = 900 STREAM_CAPTURE_UNSUPPORTED,
    StreamCaptureInvalidated = 901 STREAM_CAPTURE_INVALIDATED,
    StreamCaptureMerge = 902 STREAM_CAPTURE_MERGE,
    StreamCaptureUnmatched = 903 STREAM_CAPTURE_UNMATCHED,
    StreamCaptureUnjoined = 904 STREAM_CAPTURE_UNJOINED,
    StreamCaptureIsolation = 905 STREAM_CAPTURE_ISOLATION,
    StreamCaptureImplicit = 906 STREAM_CAPTURE_IMPLICIT,
    CapturedEvent = 907 CAPTURED_EVENT,
    StreamCaptureWrongThread = 908 STREAM_CAPTURE_WRONG_THREAD,
    Timeout = 909 TIMEOUT,
    GraphExecUpdateFailure = 910 GRAPH_EXEC_UPDATE_FAILURE,
    ExternalDevice = 911 EXTERNAL_DEVICE,
    InvalidClusterSize = 912 INVALID_CLUSTER_SIZE,
    FunctionNotLoaded = 913 FUNCTION_NOT_LOADED,
    InvalidResourceType = 914 INVALID_RESOURCE_TYPE,
    InvalidResourceConfiguration = 915 INVALID_RESOURCE_CONFIGURATION,
    StreamDetached = 917 STREAM_DETACHED,
    Unknown = 999 UNKNOWN,
}
