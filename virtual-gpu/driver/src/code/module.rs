//! Modules: an image in one context, with its own variables.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Address, Handle, Result};

use super::image::Image;
use crate::context::Context;
use crate::driver::Driver;
use crate::handles::{self, Table};
use crate::log::Entry;
use crate::memory::allocation::Reservation;
use crate::memory::kind::Kind;

pub(super) static MODULES: Table<Module> = Table::new(handles::Kind::Module);

/// The managed variables that all of a library's modules share, by their numbers in the image.
pub type SharedVariables = HashMap<usize, Arc<Reservation>>;

pub struct Module {
    pub handle: Handle,
    /// Null unless a library loaded it.
    pub library: Handle,
    pub context: Arc<Context>,
    pub image: Arc<Image>,
    pub variable_addresses: Vec<Address>,
    _variables: Vec<Arc<Reservation>>,
    /// The handles that its kernels have been given, by their numbers.
    pub(super) functions: Mutex<HashMap<usize, Handle>>,
}

impl Module {
    /// Loads into the current context.
    pub fn load(image: impl FnOnce() -> Result<Image>) -> Result<Handle> {
        let context = Context::current()?;
        let image = Arc::new(image()?);
        let load =
            || Self::instantiate(&context, &image, Handle::NULL, &mut SharedVariables::new());
        Ok(context.load_once(|| None, load)?.handle)
    }

    /// Places the image's variables and gives them their initial values. Managed ones that are
    /// already in `shared` keep the values that they have.
    pub(super) fn instantiate(
        context: &Arc<Context>,
        image: &Arc<Image>,
        library: Handle,
        shared: &mut SharedVariables,
    ) -> Result<Arc<Self>> {
        let declared = image.program.variables();
        let place = |number: usize| {
            let variable = &declared[number];
            let kind = if variable.managed {
                Kind::Managed
            } else {
                Kind::Device
            };
            Reservation::new(
                kind,
                context,
                variable.bytes as u64,
                variable.alignment as u64,
            )
            .map(Arc::new)
        };
        let variables = (0..declared.len()).map(|number| {
            shared
                .get(&number)
                .cloned()
                .map_or_else(|| place(number), Ok)
        });
        let variables = variables.collect::<Result<Vec<_>>>()?;
        let variable_addresses: Vec<_> = variables
            .iter()
            .map(|variable| variable.address())
            .collect();
        for (number, variable) in variables.iter().enumerate() {
            if !declared[number].managed || shared.insert(number, variable.clone()).is_none() {
                variable.fill(&image.program.initial_bytes(number, &variable_addresses));
                let declared = &declared[number];
                Entry::Variable {
                    name: &declared.name,
                    gpu: (!declared.managed).then_some(context.gpu.ordinal),
                    address: variable.address(),
                    bytes: declared.bytes as u64,
                }
                .write();
            }
        }
        Ok(MODULES.insert_with(|handle| Self {
            handle,
            library,
            context: context.clone(),
            image: image.clone(),
            variable_addresses,
            _variables: variables,
            functions: Mutex::default(),
        }))
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        let module = MODULES.get(handle)?;
        module.context.check()?;
        Ok(module)
    }

    /// A variable's address and size.
    pub fn variable(&self, name: &str) -> Result<(Address, usize)> {
        let number = self.image.find_variable(name)?;
        Ok((
            self.variable_addresses[number],
            self.image.program.variables()[number].bytes,
        ))
    }
}
