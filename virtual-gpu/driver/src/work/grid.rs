//! One kernel launch: checked against the GPU's limits, then run by the interpreter.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::{Fault, Launch, Outcome, RunError};

use super::progress::Progress;
use super::running::Running;
use crate::code::function::Function;
use crate::context::Context;
use crate::device::properties::{self, MAX_BLOCK, MAX_GRID};
use crate::device::settings::SETTINGS;
use crate::log::{self, Entry};
use crate::memory::allocation::Reservation;
use crate::memory::heaps::Heaps;
use crate::memory::kind::Kind;
use crate::scheduling::attributes::Attributes;

/// Room for the barrier of `grid.sync()`.
const WORKSPACE_BYTES: usize = 64;

#[derive(Clone)]
pub struct Grid {
    pub attributes: Attributes,
    function: Arc<Function>,
    /// The `CUkernel` that was launched, or null.
    kernel: Handle,
    /// `%gridid`. A graph's node has the same in every launch.
    id: u64,
    shape: Shape,
    parameters: Arc<[u8]>,
    /// The address of each argument in `parameters`, for a graph node to show.
    arguments: Arc<[usize]>,
}

impl Grid {
    /// Checks a launch, and loads its function if this is the first.
    pub fn new(
        function: Arc<Function>,
        handle: Handle,
        shape: Shape,
        attributes: Attributes,
        parameters: Vec<u8>,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        check_shape(&function, shape, &attributes)?;
        function.load()?;
        let parameters: Arc<[u8]> = parameters.into();
        let places = function.kernel().parameters.iter();
        Ok(Self {
            arguments: places
                .map(|place| parameters.as_ptr() as usize + place.offset)
                .collect(),
            kernel: if handle == function.handle {
                Handle::NULL
            } else {
                handle
            },
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            attributes,
            function,
            shape,
            parameters,
        })
    }

    pub fn with_attributes(&self, attributes: Attributes) -> Result<Arc<Self>> {
        check_shape(&self.function, self.shape, &attributes)?;
        Ok(Arc::new(Self {
            attributes,
            ..self.clone()
        }))
    }

    pub fn name(&self) -> &str {
        &self.function.kernel().name
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.function.module.context
    }

    /// The pointers in these last as long as the grid.
    pub fn node_parameters(&self) -> KernelNodeParams {
        KernelNodeParams {
            call: KernelCall {
                function: self.function.handle,
                shape: self.shape,
                arguments: self.arguments.as_ptr().cast(),
                extra: std::ptr::null(),
            },
            kernel: self.kernel,
            context: self.context().handle,
        }
    }

    pub fn run(&self, launch: u64) {
        let context = self.context();
        if context.check().is_err() {
            return;
        }
        match self.execute() {
            Err(fault) => {
                let (gpu, name) = (context.gpu.ordinal, self.name());
                Entry::Fault { gpu, launch, name }.write();
                context.fail(fault);
            }
            Ok(outcome) => Entry::Kernel {
                gpu: context.gpu.ordinal,
                launch,
                name: self.name(),
                reads: &outcome.pages.read,
                writes: &outcome.pages.written,
                indirect: &outcome.pages.indirect,
                counts: (outcome.pages.counts.iter())
                    .map(|(&page, &[reads, writes, atomics])| [page, reads, writes, atomics])
                    .collect(),
                bytes_written: outcome.pages.bytes_written.iter().collect(),
                instructions: outcome.warp_instructions,
                warps: self.shape.grid.volume() * self.shape.block.volume().div_ceil(32),
            }
            .write(),
        }
    }

    fn execute(&self) -> Result<Outcome> {
        let (module, context) = (&self.function.module, self.context());
        let workspace = self
            .attributes
            .is_cooperative()
            .then(|| self.workspace())
            .transpose()?;
        let (sm_ids, sm_id_limit) = properties::sm_ids();
        let launch = Launch {
            kernel: self.function.index,
            grid_id: self.id,
            grid: self.shape.grid.0,
            block: self.shape.block.0,
            dynamic_shared_bytes: self.shape.dynamic_shared_bytes,
            parameters: &self.parameters,
            variable_addresses: &module.variable_addresses,
            sm_ids,
            sm_id_limit,
            clock: &|| context.gpu.clock.nanoseconds(),
            cooperative_workspace: workspace.as_ref().map(Reservation::address),
            cancel: &context.cancelled,
            print: &|text| context.output.lock().extend_from_slice(text),
            log_pages: log::is_kept(),
            interleaves_warps: SETTINGS.interleaves_warps,
        };
        let progress = Progress::start(self.name(), context.gpu.ordinal, self.shape.grid.volume());
        let cluster = self
            .attributes
            .cluster()
            .filter(|_| properties::has(DeviceAttribute::ClusterLaunch));
        let outcome = module.image.program.execute(
            &launch,
            cluster,
            &Running {
                module,
                heaps: Heaps::of(context),
                progress,
            },
        );
        outcome.map_err(|error| report(context, &error))
    }

    fn workspace(&self) -> Result<Reservation> {
        let workspace = Reservation::new(Kind::Device, self.context(), WORKSPACE_BYTES as u64, 1)?;
        workspace.fill(&[0; WORKSPACE_BYTES]);
        Ok(workspace)
    }
}

fn check_shape(function: &Function, shape: Shape, attributes: &Attributes) -> Result {
    let within =
        |Dim3(size), limit: [u32; 3]| (0..3).all(|axis| (1..=limit[axis]).contains(&size[axis]));
    let (kernel, threads) = (function.kernel(), shape.block.volume());
    let valid = within(shape.grid, MAX_GRID)
        && within(shape.block, MAX_BLOCK)
        && threads <= properties::value(DeviceAttribute::MaxThreadsPerBlock).into()
        && kernel
            .max_threads
            .is_none_or(|bound| threads <= Dim3(bound).volume())
        && kernel
            .required_threads
            .is_none_or(|required| required == shape.block.0)
        && shape.dynamic_shared_bytes <= function.max_dynamic_shared_bytes();
    ensure(valid, Error::InvalidValue)?;

    let per_sm = function
        .footprint
        .blocks_per_sm(threads as u32, shape.dynamic_shared_bytes.into());
    ensure(per_sm > 0, Error::LaunchOutOfResources)?;
    if attributes.is_cooperative() {
        ensure(
            properties::has(DeviceAttribute::CooperativeLaunch),
            Error::NotSupported,
        )?;
        let resident = u64::from(per_sm) * properties::sm_ids().0.len() as u64;
        ensure(
            shape.grid.volume() <= resident,
            Error::CooperativeLaunchTooLarge,
        )?;
    }

    let cluster = attributes
        .cluster()
        .or(kernel.required_cluster)
        .unwrap_or([1; 3]);
    let valid = kernel
        .required_cluster
        .is_none_or(|required| required == cluster)
        && (0..3).all(|axis| shape.grid.0[axis].is_multiple_of(cluster[axis]))
        && Dim3(cluster).volume() <= function.max_cluster_blocks();
    ensure(valid, Error::InvalidClusterSize)
}

/// Says why a kernel stopped, and gives the error that hardware would.
fn report(context: &Context, error: &RunError) -> Error {
    let gpu = context.gpu.ordinal;
    let status = match &error.fault {
        // Another kernel's fault ended this one, and has been reported.
        Fault::Cancelled => return Error::LaunchFailure,
        Fault::Assert(message) => {
            eprintln!("{}", message.trim_end());
            return Error::Assert;
        }
        Fault::IllegalAddress(_) => Error::IllegalAddress,
        Fault::MisalignedAddress(_) => Error::MisalignedAddress,
        Fault::AtomicRefused(_) => Error::InvalidAddressSpace,
        Fault::Trap => Error::LaunchFailure,
        Fault::InvalidTarget(_) => Error::InvalidPc,
        Fault::StackOverflow => Error::HardwareStackError,
        Fault::UnsupportedInstruction(_) | Fault::UnsupportedCall(_) => {
            stop_unsupported(format_args!("this code: {error}"))
        }
        Fault::Deadlock | Fault::InvalidLaunch(_) => {
            stop(format_args!("virtual GPU {gpu}: {error}"))
        }
        Fault::IllegalInstruction(_) => Error::IllegalInstruction,
        Fault::InvalidFree(_) => Error::LaunchFailure,
    };
    eprintln!("uvmprof: fault on virtual GPU {gpu}: {error}");
    status
}
