//! The binaries, kernels and variables that nvcc's start-up code registers, by host address.
//!
//! Registering only takes notes. A binary reaches the driver when something in it is first used.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use uvmprof_virtual_abi::{
    Address, Error, Handle, KernelCall, KernelNodeParams, Out, Result, Text,
};

use crate::Abi;
use crate::driver::{self, ask};

static REGISTRY: RwLock<Registry> = RwLock::new(Registry {
    binaries: BTreeMap::new(),
    kernels: BTreeMap::new(),
    variables: BTreeMap::new(),
});

/// The `CUkernel` that each `CUfunction` came from.
static KERNELS: Mutex<BTreeMap<usize, Handle>> = Mutex::new(BTreeMap::new());

struct Registry {
    binaries: BTreeMap<usize, Arc<Binary>>,
    kernels: BTreeMap<Address, Arc<Symbol>>,
    variables: BTreeMap<Address, Arc<Symbol>>,
}

struct Binary {
    abi: Abi,
    /// The address of its fat binary's wrapper, which also serves as its handle.
    image: usize,
    library: OnceLock<Result<Handle>>,
    /// The host's pointer to each managed variable, to be set once the variable has an address.
    managed: Mutex<Vec<(&'static AtomicU64, CString)>>,
}

struct Symbol {
    binary: Arc<Binary>,
    name: CString,
    /// A kernel's `CUkernel`, once it is used.
    kernel: OnceLock<Result<Handle>>,
}

impl Binary {
    fn library(&self) -> Result<Handle> {
        *self.library.get_or_init(|| {
            let (image, options, values) = (self.image as *const _, null_mut(), null_mut());
            ask(|library| {
                driver::cuLibraryLoadData(library, image, options, values, 0, options, values, 0)
            })
        })
    }
}

impl Symbol {
    fn name(&self) -> Text<'_> {
        self.name.as_c_str().into()
    }
}

#[derive(Clone, Copy)]
pub enum SymbolKind {
    Kernel,
    Variable,
}

pub fn add_binary(abi: Abi, image: usize) -> Handle {
    let binary = Binary {
        abi,
        image,
        library: OnceLock::new(),
        managed: Mutex::default(),
    };
    REGISTRY.write().binaries.insert(image, Arc::new(binary));
    Handle(image)
}

pub fn remove_binary(handle: Handle) -> Result {
    let binary = binary(handle)?;
    let mut registry = REGISTRY.write();
    registry.binaries.remove(&handle.0);
    registry
        .kernels
        .retain(|_, symbol| symbol.binary.image != handle.0);
    registry
        .variables
        .retain(|_, symbol| symbol.binary.image != handle.0);
    drop(registry);
    match binary.library.get() {
        Some(&Ok(library)) => driver::cuLibraryUnload(library),
        _ => Ok(()),
    }
}

pub fn add_symbol(handle: Handle, kind: SymbolKind, host: Address, name: &CStr) -> Result {
    let symbol = Arc::new(Symbol {
        binary: binary(handle)?,
        name: name.into(),
        kernel: OnceLock::new(),
    });
    let mut registry = REGISTRY.write();
    let symbols = match kind {
        SymbolKind::Kernel => &mut registry.kernels,
        SymbolKind::Variable => &mut registry.variables,
    };
    // A template's instance is registered by every unit that uses it.
    symbols.entry(host).or_insert(symbol);
    Ok(())
}

pub fn add_managed(handle: Handle, pointer: &'static AtomicU64, name: &CStr) -> Result {
    binary(handle)?.managed.lock().push((pointer, name.into()));
    Ok(())
}

/// Points the host at a binary's managed variables. That address then names each as a symbol.
pub fn bind_managed(handle: Handle) -> Result {
    let binary = binary(handle)?;
    for (pointer, name) in binary.managed.lock().iter() {
        let (library, text) = (binary.library()?, name.as_c_str().into());
        let address =
            ask(|address| driver::cuLibraryGetManaged(address, Out::null(), library, text))?;
        pointer.store(address, Ordering::Release);
        add_symbol(handle, SymbolKind::Variable, address, name)?;
    }
    Ok(())
}

/// Loads every binary that has kernels or variables into the current context.
pub fn load_all() -> Result {
    let registry = REGISTRY.read();
    let symbols = registry.kernels.values().chain(registry.variables.values());
    let binaries: BTreeMap<_, _> = symbols
        .map(|symbol| (symbol.binary.image, symbol.binary.clone()))
        .collect();
    drop(registry);
    for binary in binaries.values() {
        let library = binary.library()?;
        ask(|module| driver::cuLibraryGetModule(module, library))?;
    }
    Ok(())
}

/// The `CUkernel` for a kernel's host function. A `cudaKernel_t` stands for itself.
pub fn kernel(host: Address) -> Result<Handle> {
    Ok(find_kernel(host)?.0)
}

/// A kernel's `CUfunction` in the current context.
pub fn function(host: Address) -> Result<Handle> {
    function_of(kernel(host)?)
}

/// What to give the driver to launch: CUDA 12 gives a `CUfunction`, and 13 a `CUkernel`.
pub fn launch_handle(host: Address) -> Result<Handle> {
    match find_kernel(host)? {
        (kernel, Some(Abi::Cuda12)) => function_of(kernel),
        (kernel, _) => Ok(kernel),
    }
}

/// A kernel node for a call that names a host function. The handle is as for a launch.
pub fn node_parameters(mut call: KernelCall) -> Result<KernelNodeParams> {
    let (kernel, abi) = find_kernel(call.function.0 as Address)?;
    call.function = if abi == Some(Abi::Cuda12) {
        function_of(kernel)?
    } else {
        Handle::NULL
    };
    Ok(KernelNodeParams {
        call,
        kernel,
        context: Handle::NULL,
    })
}

/// A node's call, with the host function that it was made from.
pub fn host_call(node: KernelNodeParams) -> Result<KernelCall> {
    let kernel = KERNELS
        .lock()
        .get(&node.call.function.0)
        .copied()
        .unwrap_or(node.kernel);
    let registry = REGISTRY.read();
    let mut kernels = registry.kernels.iter();
    let (&host, _) = kernels
        .find(|(_, symbol)| symbol.kernel.get() == Some(&Ok(kernel)))
        .ok_or(Error::InvalidDeviceFunction)?;
    Ok(KernelCall {
        function: Handle(host as usize),
        ..node.call
    })
}

/// A variable's address in the current context, and its size.
pub fn variable(host: Address) -> Result<(Address, u64)> {
    let symbol = REGISTRY
        .read()
        .variables
        .get(&host)
        .cloned()
        .ok_or(Error::InvalidSymbol)?;
    let (library, mut bytes) = (symbol.binary.library()?, 0);
    let address = ask(|address| {
        driver::cuLibraryGetGlobal(address, Out::new(&mut bytes), library, symbol.name())
    });
    Ok((
        address.map_err(not_found_as(Error::InvalidSymbol))?,
        bytes as u64,
    ))
}

fn binary(handle: Handle) -> Result<Arc<Binary>> {
    REGISTRY
        .read()
        .binaries
        .get(&handle.0)
        .cloned()
        .ok_or(Error::InvalidResourceHandle)
}

fn find_kernel(host: Address) -> Result<(Handle, Option<Abi>)> {
    let symbol = REGISTRY.read().kernels.get(&host).cloned();
    let Some(symbol) = symbol else {
        let kernel = Handle(host as usize);
        ask(|name| driver::cuKernelGetName(name, kernel))
            .map_err(|_| Error::InvalidDeviceFunction)?;
        return Ok((kernel, None));
    };
    let library = symbol.binary.library()?;
    let find = || ask(|kernel| driver::cuLibraryGetKernel(kernel, library, symbol.name()));
    let kernel = *symbol.kernel.get_or_init(find);
    Ok((
        kernel.map_err(not_found_as(Error::InvalidDeviceFunction))?,
        Some(symbol.binary.abi),
    ))
}

fn function_of(kernel: Handle) -> Result<Handle> {
    let function = ask(|function| driver::cuKernelGetFunction(function, kernel))?;
    KERNELS.lock().insert(function.0, kernel);
    Ok(function)
}

fn not_found_as(replacement: Error) -> impl Fn(Error) -> Error {
    move |error| {
        if error == Error::SymbolNotFound {
            replacement
        } else {
            error
        }
    }
}
