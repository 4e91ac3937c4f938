//! Calls that launch a kernel, or say which launches to record.

use std::ptr;

use uvmprof_cuda_abi::{Dim3, Handle, LaunchConfig, PointerList, Shape};

use super::define::hooks;
use super::recording::{Call, after, on_success};
use crate::driver::{Function, Parameters, Status, Stream};
use crate::intercept::process;
use crate::os::settings;
use crate::recorder::launches::{self, KernelLaunch};
use crate::recorder::{Arguments, Twin, filter, first_launch};
use crate::sink::calls;

/// `with` makes the program's call with another kernel.
fn launch_one(kernel: KernelLaunch, call: Call<'_>, with: &dyn Fn(Function) -> Status) -> Status {
    let twin = Some(Twin::Kernel(with));
    if let Some(function) = process::session()
        .and_then(|it| first_launch::probed_copy(it, kernel.function, kernel.stream))
    {
        let copy = KernelLaunch {
            function,
            arguments: kernel.arguments.clone(),
            ..kernel
        };
        // If the copy is refused, the kernel itself runs, or gives the program its error.
        if launch(
            [copy],
            &|| calls::in_place_of_programs(|| with(function)),
            twin,
        ) == Status::SUCCESS
        {
            return Status::SUCCESS;
        }
    }
    launch([kernel], call, twin)
}

fn launch(
    kernels: impl IntoIterator<Item = KernelLaunch>,
    call: Call<'_>,
    twin: Option<Twin<'_>>,
) -> Status {
    if !settings::probes_are_on() {
        return call();
    }
    match launches::parts_of(kernels) {
        Ok(parts) if parts.is_empty() => call(),
        Ok(mut parts) => process::session_or_start().map_or_else(call, |session| {
            launches::launch(session, &mut parts, call, twin)
        }),
        Err(error) => after(call, |session| {
            launches::note_unrecorded(session.sink, error)
        }),
    }
}

fn kernel(
    function: Handle,
    shape: Shape,
    stream: Stream,
    each: PointerList,
    extra: PointerList,
) -> KernelLaunch {
    KernelLaunch {
        shape: Some(shape),
        arguments: Arguments::Given(Parameters::new(each, extra)),
        ..prepared_kernel(function, stream)
    }
}

/// For the oldest calls, whose arguments and block were set by earlier ones.
fn prepared_kernel(function: Handle, stream: Stream) -> KernelLaunch {
    KernelLaunch {
        function: Function(function),
        shape: None,
        stream,
        arguments: Arguments::Unknown,
        is_programmatic: false,
    }
}

fn shape(grid: [u32; 3], block: [u32; 3], dynamic_shared_bytes: u32) -> Shape {
    Shape {
        grid: Dim3(grid),
        block: Dim3(block),
        dynamic_shared_bytes,
    }
}

unsafe fn is_programmatic(config: &LaunchConfig) -> bool {
    const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
    let count = if config.attributes.is_null() {
        0
    } else {
        config.attribute_count
    };
    // SAFETY: the program passes that many, and this one's value is an integer.
    (0..count as usize).any(|at| unsafe {
        let attribute = &*config.attributes.add(at);
        attribute.id == PROGRAMMATIC_STREAM_SERIALIZATION && attribute.value[0].assume_init() != 0
    })
}

hooks! { |call, stream, real|
    cuProfilerStart () => on_success(call, || filter::set_profiler(true));
    cuProfilerStop () => on_success(call, || filter::set_profiler(false));

    cuLaunchKernel (function, gx, gy, gz, x, y, z, shared, handle, each, extra) => {
        let one = kernel(function, shape([gx, gy, gz], [x, y, z], shared), stream(handle), each, extra);
        launch_one(one, call, &|twin| real(twin.0, gx, gy, gz, x, y, z, shared, handle, each, extra))
    };
    cuLaunchCooperativeKernel (function, gx, gy, gz, x, y, z, shared, handle, each) => {
        let one = kernel(function, shape([gx, gy, gz], [x, y, z], shared), stream(handle), each, ptr::null());
        launch_one(one, call, &|twin| real(twin.0, gx, gy, gz, x, y, z, shared, handle, each))
    };
    cuLaunchKernelEx (config, function, each, extra) => config.as_ref().map_or_else(call, |config| {
        let one = kernel(function, config.shape, stream(config.stream), each, extra);
        launch_one(KernelLaunch { is_programmatic: is_programmatic(config), ..one }, call, &|twin| real(config, twin.0, each, extra))
    });
    cuLaunchCooperativeKernelMultiDevice (list, count, _) => {
        let each = (0..count as usize).map_while(|index| list.as_ref().map(|_| &*list.add(index)));
        launch(each.map(|one| kernel(one.function, one.shape, stream(one.stream), one.arguments, ptr::null())), call, None)
    };

    cuLaunch | cuLaunchGrid (function, ..) => launch([prepared_kernel(function, stream(Handle::NULL))], call, None);
    cuLaunchGridAsync (function, .., handle) => launch([prepared_kernel(function, stream(handle))], call, None);
}
