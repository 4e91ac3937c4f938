//! Signatures, structures and constants, as assertions that the C++ compiler checks against the
//! newest toolkit's `cudaTypedefs.h` and `cuda.h`.

use std::any::type_name;
use std::collections::BTreeSet;
use std::mem::offset_of;
use std::path::PathBuf;
use std::process::Command;

use uvmprof_cuda_abi::raw::*;
use uvmprof_cuda_abi::*;

fn include_folder() -> PathBuf {
    let toolkits = crate::folders("UVMPROF_TEST_OTHER_TOOLKITS");
    toolkits.last().unwrap().join("include")
}

/// The conditions that do not hold.
fn failing(conditions: &[String]) -> Vec<String> {
    let mut source = include_str!("headers.hpp").to_owned();
    for condition in conditions {
        source += &format!("static_assert({condition}, \"{condition}\");\n");
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("check.cpp"), source).unwrap();
    // The profiler's typedefs need this header, which is in a package of its own.
    let profiler = "#include <cuda.h>\nenum CUoutput_mode {};\n";
    std::fs::write(folder.path().join("cudaProfiler.h"), profiler).unwrap();
    let output = Command::new("g++")
        .args([
            "-std=c++17",
            "-fsyntax-only",
            "-w",
            "check.cpp",
            "-I.",
            "-I",
        ])
        .arg(include_folder())
        .current_dir(&folder)
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let errors = errors.lines().filter(|line| line.contains("error"));
    let errors = Vec::from_iter(errors.map(str::to_owned));
    assert_eq!(errors.is_empty(), output.status.success());
    errors
}

fn typedef(entry_point: &EntryPoint) -> String {
    let symbol = entry_point.symbol_str();
    let suffix = match entry_point.default_stream() {
        DefaultStream::Legacy => "",
        DefaultStream::PerThread => &symbol[symbol.len() - "_ptsz".len()..],
    };
    format!(
        "PFN_{}_v{}{suffix}",
        entry_point.name(),
        entry_point.version
    )
}

/// Gives the condition under which the C type `c` matches `T`. A pointer's inherent function is
/// chosen over the trait's.
struct Parameter<T>(std::marker::PhantomData<T>);

trait ByValue<T> {
    fn matches(c: &str) -> String {
        format!("is_value<{c}>({})", size_of::<T>())
    }
}

impl<T> ByValue<T> for Parameter<T> {}

impl<T> Parameter<*const T> {
    fn matches(c: &str) -> String {
        points_to::<T>(c, false)
    }
}

impl<T> Parameter<*mut T> {
    fn matches(c: &str) -> String {
        points_to::<T>(c, true)
    }
}

fn points_to<T>(c: &str, is_written: bool) -> String {
    let is_void = type_name::<T>() == type_name::<c_void>();
    let bytes = if is_void { 0 } else { size_of::<T>() };
    format!("points_to<{c}>({bytes}, {is_written})")
}

type Matches = fn(&str) -> String;

macro_rules! signatures {
    ($([$($symbol:ident)+] ($($name:ident: $type:ty),*))* @without_signatures $($other:ident)*) => {
        const SIGNATURES: &[(&[EntryPoint], &[Matches])] =
            &[$((&[$(entry::$symbol),+], &[$(Parameter::<$type>::matches),*])),*];
    };
}

for_all_entry_points!(signatures);

fn signature_conditions(entry_point: &EntryPoint, parameters: &[Matches]) -> Vec<String> {
    let signature = format!("Signature<{}>", typedef(entry_point));
    let each = parameters.iter().enumerate();
    each.map(|(at, matches)| matches(&format!("{signature}::Parameter<{at}>")))
        .chain([format!("{signature}::count == {}", parameters.len())])
        .collect()
}

#[test]
fn every_signature_is_that_of_its_typedef() {
    let conditions = SIGNATURES.iter().flat_map(|(forms, parameters)| {
        (forms.iter()).flat_map(|form| signature_conditions(form, parameters))
    });
    assert_eq!(failing(&Vec::from_iter(conditions)), [""; 0]);
}

#[test]
fn a_wrong_size_direction_or_count_is_noticed() {
    // It takes a pointer to a constant `CUDA_MEMCPY3D`, and a stream.
    let wrong: [&[Matches]; 4] = [
        &[
            Parameter::<In<Memcpy2D>>::matches,
            Parameter::<Handle>::matches,
        ],
        &[
            Parameter::<Out<Memcpy3D>>::matches,
            Parameter::<Handle>::matches,
        ],
        &[
            Parameter::<In<Memcpy3D>>::matches,
            Parameter::<u32>::matches,
        ],
        &[Parameter::<In<Memcpy3D>>::matches],
    ];
    let conditions = wrong.map(|it| signature_conditions(&entry::cuMemcpy3DAsync_v2, it));
    assert_eq!(failing(&conditions.concat()).len(), wrong.len());
}

#[test]
fn every_version_of_a_listed_function_is_listed() {
    let header = std::fs::read_to_string(include_folder().join("cudaTypedefs.h")).unwrap();
    let ours = BTreeSet::from_iter(ENTRY_POINTS.iter().map(typedef));
    let theirs = header
        .split("CUDAAPI *")
        .filter_map(|rest| rest.split_once(')'));
    let theirs = Vec::from_iter(theirs.skip(1).map(|(typedef, _)| typedef));
    assert!(theirs.len() > 600);
    let is_listed = |typedef: &str| {
        forms_of(typedef.split('_').nth(1).unwrap())
            .next()
            .is_some()
    };
    let missing = theirs
        .into_iter()
        .filter(|it| is_listed(it) && !ours.contains(*it));
    assert_eq!(Vec::from_iter(missing), [""; 0]);
}

macro_rules! layouts {
    ($($ours:ident = $theirs:ident { $($($field:ident).+ = $($member:ident).+),* })*) => {
        [$(
            format!("sizeof({}) == {}", stringify!($theirs), size_of::<$ours>()),
            $(format!(
                "offsetof({}, {}) == {}",
                stringify!($theirs), stringify!($($member).+), offset_of!($ours, $($field).+)
            ),)*
        )*]
    };
}

#[test]
fn every_structure_has_the_size_and_offsets_of_nvidias() {
    let conditions = layouts! {
        ContextParameters = CUctxCreateParams { affinity_count = numExecAffinityParams, graphics = cigParams }
        DeviceResource = CUdevResource { kind = type, sm_count = sm.smCount }
        Memcpy2D = CUDA_MEMCPY2D {
            source.y = srcY, source.memory_type = srcMemoryType, source.host = srcHost,
            source.device = srcDevice, source.array = srcArray, source.pitch = srcPitch,
            destination = dstXInBytes, width = WidthInBytes, height = Height
        }
        Memcpy3D = CUDA_MEMCPY3D_PEER {
            source.level = srcLOD, source.memory_type = srcMemoryType, source.host = srcHost,
            source.device = srcDevice, source.array = srcArray, source.context = srcContext,
            source.pitch = srcPitch, source.height = srcHeight, destination = dstXInBytes,
            extent.width = WidthInBytes, extent.height = Height, extent.depth = Depth
        }
        Memset = CUDA_MEMSET_NODE_PARAMS {
            pitch = pitch, value = value, element_bytes = elementSize, width = width, height = height
        }
        CopyAttributes = CUmemcpyAttributes { location_hints = srcLocHint, flags = flags }
        BatchedCopy = CUDA_MEMCPY3D_BATCH_OP {
            source.words = src.op, destination = dst, extent = extent, source_order = srcAccessOrder,
            flags = flags
        }
        Decompression = CUmemDecompressParams {
            destination_bytes = dstNumBytes, written = dstActBytes, source = src, destination = dst
        }
        LaunchConfig = CUlaunchConfig {
            shape.block = blockDimX, shape.dynamic_shared_bytes = sharedMemBytes, stream = hStream,
            attributes = attrs, attribute_count = numAttrs
        }
        LaunchAttribute = CUlaunchAttribute { value = value }
        DeviceLaunch = CUDA_LAUNCH_PARAMS { shape = gridDimX, stream = hStream, arguments = kernelParams }
        KernelCall = CUDA_KERNEL_NODE_PARAMS_v1 { shape = gridDimX, arguments = kernelParams, extra = extra }
        KernelNodeParams = CUDA_KERNEL_NODE_PARAMS_v3 { kernel = kern, context = ctx }
        CopyNodeParams = CUDA_MEMCPY_NODE_PARAMS { context = copyCtx, copy = copyParams }
        MemsetNodeParams = CUDA_MEMSET_NODE_PARAMS_v2 { context = ctx }
        HostNodeParams = CUDA_HOST_NODE_PARAMS { data = userData }
        ChildNodeParams = CUDA_CHILD_GRAPH_NODE_PARAMS { moved = ownership }
        AllocateNodeParams = CUDA_MEM_ALLOC_NODE_PARAMS {
            rules = accessDescs, rule_count = accessDescCount, bytes = bytesize, address = dptr
        }
        WordNodeParams = CUDA_BATCH_MEM_OP_NODE_PARAMS { count = count, operations = paramArray, flags = flags }
        ConditionalNodeParams = CUDA_CONDITIONAL_NODE_PARAMS {
            kind = type, body_count = size, bodies = phGraph_out, context = ctx
        }
        NodeParams = CUgraphNodeParams { node_type = type }
        InstantiateParams = CUDA_GRAPH_INSTANTIATE_PARAMS {
            upload_stream = hUploadStream, failed_node = hErrNode_out, outcome = result_out
        }
        UpdateReport = CUgraphExecUpdateResultInfo { node = errorNode, dependency = errorFromNode }
        Location = CUmemLocation { id = id }
        AccessRule = CUmemAccessDesc { access = flags }
        PoolProperties = CUmemPoolProps { handle_types = handleTypes, location = location, max_bytes = maxSize }
        PhysicalProperties = CUmemAllocationProp {
            handle_types = requestedHandleTypes, location = location, flags = allocFlags
        }
        ExternalBuffer = CUDA_EXTERNAL_MEMORY_BUFFER_DESC { bytes = size, flags = flags }
        FlatArrayDescription = CUDA_ARRAY_DESCRIPTOR { height = Height, texel.format = Format }
        ArrayDescription = CUDA_ARRAY3D_DESCRIPTOR { texel.channels = NumChannels, flags = Flags }
        Resource = CUDA_RESOURCE_DESC {
            object = res.linear.devPtr, texel = res.linear.format, sizes = res.pitch2D.width
        }
        Sampling = CUDA_TEXTURE_DESC {
            filter = filterMode, flags = flags, max_anisotropy = maxAnisotropy,
            mipmap_filter = mipmapFilterMode, level_bias = mipmapLevelBias,
            level_clamp = minMipmapLevelClamp, border = borderColor
        }
    };
    assert_eq!(failing(&conditions), [""; 0]);
}

#[test]
fn every_error_has_nvidias_number() {
    let of_the_driver = ERROR_NAMES.iter().filter(|row| !row.2.is_empty());
    let conditions = of_the_driver.map(|(code, _, name)| format!("CUDA_ERROR_{name} == {code}"));
    assert_eq!(failing(&Vec::from_iter(conditions)), [""; 0]);
}
