//! Libraries and their kernels, which belong to no context and load into each when first used.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Address, Error, Handle, Result, ensure};
use uvmprof_virtual_machine::Parameter;

use super::function::Function;
use super::image::Image;
use super::module::{Module, SharedVariables};
use crate::context::Context;
use crate::driver::Driver;
use crate::handles::{Kind, Table};

pub(super) static LIBRARIES: Table<Library> = Table::new(Kind::Library);
pub(super) static KERNELS: Table<Kernel> = Table::new(Kind::Kernel);

pub struct Library {
    pub handle: Handle,
    image: Arc<Image>,
    /// By context id.
    pub(super) modules: Mutex<HashMap<u64, Arc<Module>>>,
    managed: Mutex<SharedVariables>,
    kernels: Mutex<HashMap<usize, Handle>>,
}

impl Library {
    pub fn load(image: impl FnOnce() -> Result<Image>) -> Result<Handle> {
        Driver::get()?;
        let image = Arc::new(image()?);
        let make = |handle| Self {
            handle,
            image,
            modules: Mutex::default(),
            managed: Mutex::default(),
            kernels: Mutex::default(),
        };
        Ok(LIBRARIES.insert_with(make).handle)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        LIBRARIES.get(handle)
    }

    pub fn module(&self, context: &Arc<Context>) -> Result<Arc<Module>> {
        let loaded = || self.modules.lock().get(&context.id).cloned();
        context.load_once(loaded, || {
            let module =
                Module::instantiate(context, &self.image, self.handle, &mut self.managed.lock())?;
            self.modules.lock().insert(context.id, module.clone());
            Ok(module)
        })
    }

    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Handle> {
        Ok(self.kernel_at(self.image.find_kernel(name)?))
    }

    pub fn kernel_count(&self) -> usize {
        self.image.kernel_names.len()
    }

    pub fn kernel_at(self: &Arc<Self>, index: usize) -> Handle {
        let create = || {
            KERNELS.insert(Arc::new(Kernel {
                library: self.clone(),
                index,
            }))
        };
        *self.kernels.lock().entry(index).or_insert_with(create)
    }

    /// A managed variable's address and size, which are the same in every context.
    pub fn managed_variable(&self, name: &str) -> Result<(Address, usize)> {
        let number = self.image.find_variable(name)?;
        let variable = &self.image.program.variables()[number];
        ensure(variable.managed, Error::SymbolNotFound)?;
        let placed = self
            .managed
            .lock()
            .get(&number)
            .map(|placed| placed.address());
        match placed {
            Some(address) => Ok((address, variable.bytes)),
            None => self.module(&Context::current()?)?.variable(name),
        }
    }
}

pub struct Kernel {
    pub library: Arc<Library>,
    index: usize,
}

impl Kernel {
    /// Refuses a `CUfunction`.
    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        KERNELS.get(handle)
    }

    pub fn name(&self) -> &CStr {
        &self.library.image.kernel_names[self.index]
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.library.image.program.kernels()[self.index].parameters
    }

    pub fn function(&self, context: &Arc<Context>) -> Result<Handle> {
        Ok(Function::of(&self.library.module(context)?, self.index))
    }
}

/// What would run in `context` for a `CUkernel`, or for a `CUfunction` of that context.
pub fn function_in(handle: Handle, context: &Arc<Context>) -> Result<Arc<Function>> {
    let function = match Kernel::get(handle) {
        Ok(kernel) => Function::get(kernel.function(context)?)?,
        Err(_) => Function::get(handle)?,
    };
    ensure(
        function.module.context.id == context.id,
        Error::InvalidResourceHandle,
    )?;
    Ok(function)
}
