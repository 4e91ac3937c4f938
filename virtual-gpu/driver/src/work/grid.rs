//! One kernel launch: checked against the GPU's limits, then run by the interpreter.

use std::sync::Arc;

use uvmprof_virtual_abi::{
    Dim3, Error, Handle, KernelNodeParams, Result, Shape, ensure, stop, stop_unsupported,
};
use uvmprof_virtual_machine::{Fault, Launch, Outcome, RunError};

use super::progress::Progress;
use super::running::Running;
use crate::code::function::Function;
use crate::context::Context;
use crate::device::properties::{MAX_BLOCK, MAX_BLOCK_THREADS, MAX_GRID, SM_ID_LIMIT, SM_IDS};
use crate::log::{self, Entry};
use crate::memory::{Kind, Reservation};

/// Room for the barrier of `grid.sync()`.
const WORKSPACE_BYTES: usize = 64;

pub struct Grid {
    function: Arc<Function>,
    /// The `CUkernel` that was launched, or null.
    kernel: Handle,
    shape: Shape,
    cooperative: bool,
    parameters: Vec<u8>,
    /// The address of each argument in `parameters`, for a graph node to show.
    arguments: Vec<usize>,
}

impl Grid {
    /// Checks a launch, and loads its function if this is the first.
    pub fn new(
        function: Arc<Function>,
        handle: Handle,
        shape: Shape,
        cooperative: bool,
        parameters: Vec<u8>,
    ) -> Result<Self> {
        check_shape(&function, shape, cooperative)?;
        function.load()?;
        let offsets = function
            .kernel()
            .parameters
            .iter()
            .map(|parameter| parameter.offset);
        Ok(Self {
            arguments: offsets
                .map(|offset| parameters.as_ptr() as usize + offset)
                .collect(),
            kernel: if handle == function.handle {
                Handle::NULL
            } else {
                handle
            },
            function,
            shape,
            cooperative,
            parameters,
        })
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.function.module.context
    }

    /// The pointers in these last as long as the grid.
    pub fn node_parameters(&self) -> KernelNodeParams {
        KernelNodeParams {
            function: self.function.handle,
            shape: self.shape,
            arguments: self.arguments.as_ptr().cast(),
            extra: std::ptr::null(),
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
            Err(fault) => context.fail(fault),
            Ok(outcome) => Entry::Kernel {
                gpu: context.gpu.ordinal,
                launch,
                name: &self.function.kernel().name,
                reads: &outcome.pages.read,
                writes: &outcome.pages.written,
                indirect: &outcome.pages.indirect,
                instructions: outcome.warp_instructions,
            }
            .write(),
        }
    }

    fn execute(&self) -> Result<Outcome> {
        let (module, context) = (&self.function.module, self.context());
        let workspace = self.cooperative.then(|| self.workspace()).transpose()?;
        let launch = Launch {
            kernel: self.function.index,
            grid: self.shape.grid.0,
            block: self.shape.block.0,
            dynamic_shared_bytes: self.shape.dynamic_shared_bytes,
            parameters: &self.parameters,
            variable_addresses: &module.variable_addresses,
            sm_ids: &SM_IDS,
            sm_id_limit: SM_ID_LIMIT,
            clock: &|| context.gpu.clock.nanoseconds(),
            cooperative_workspace: workspace.as_ref().map(Reservation::address),
            cancel: &context.cancelled,
            print: &|text| context.output.lock().extend_from_slice(text),
            log_pages: log::is_kept(),
        };
        let (name, blocks) = (&self.function.kernel().name, self.shape.grid.volume());
        let progress = Progress::start(name, context.gpu.ordinal, blocks);
        let outcome = module
            .image
            .program
            .execute(&launch, None, &Running { module, progress });
        outcome.map_err(|error| report(context, &error))
    }

    fn workspace(&self) -> Result<Reservation> {
        let owner = Some(self.context().clone());
        let workspace = Reservation::new(Kind::Device, owner, WORKSPACE_BYTES as u64, 1)?;
        workspace.fill(&[0; WORKSPACE_BYTES]);
        Ok(workspace)
    }
}

fn check_shape(function: &Function, shape: Shape, cooperative: bool) -> Result {
    let within =
        |Dim3(size), limit: [u32; 3]| (0..3).all(|axis| (1..=limit[axis]).contains(&size[axis]));
    let (kernel, threads) = (function.kernel(), shape.block.volume());
    let valid = within(shape.grid, MAX_GRID)
        && within(shape.block, MAX_BLOCK)
        && threads <= MAX_BLOCK_THREADS.into()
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
    let resident = u64::from(per_sm) * SM_IDS.len() as u64;
    ensure(
        !cooperative || shape.grid.volume() <= resident,
        Error::CooperativeLaunchTooLarge,
    )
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
        #[allow(unreachable_patterns)]
        _ => Error::IllegalInstruction,
    };
    eprintln!("uvmprof: fault on virtual GPU {gpu}: {error}");
    status
}
