//! What a running grid asks of the driver.

use std::sync::Arc;

use uvmprof_virtual_abi::{Address, DeviceAttribute, Handle};
use uvmprof_virtual_machine::{Device, Heap, Memory, Query, Region, Texture};

use super::condition::Condition;
use super::progress::Progress;
use crate::code::module::Module;
use crate::device::properties;
use crate::driver::Driver;
use crate::memory::heaps::Heaps;
use crate::texture::Object;

pub struct Running<'a> {
    pub module: &'a Module,
    pub heaps: Arc<Heaps>,
    pub progress: Progress<'a>,
}

impl Memory for Running<'_> {
    fn region(&self, address: Address) -> Option<Region> {
        self.module.context.region(address)
    }
}

impl Device for Running<'_> {
    fn heap(&self) -> Option<&Heap> {
        self.heaps.for_malloc()
    }

    fn launch_pool(&self) -> Option<&Heap> {
        self.heaps.for_launches()
    }

    fn texture(&self, handle: u64) -> Option<Texture> {
        Object::for_kernel(handle, &self.module.context)
    }

    fn set_conditional(&self, handle: u64, value: u32) -> bool {
        let condition = Condition::get(Handle(handle as usize), &self.module.context);
        condition.map(|condition| condition.set(value)).is_ok()
    }

    fn query(&self, query: Query) -> Option<u64> {
        let Module { context, image, .. } = self.module;
        Some(match query {
            Query::Ordinal => context.gpu.ordinal as u64,
            Query::DeviceCount => Driver::started().gpus.len() as u64,
            Query::Attribute(number) => {
                let attribute = DeviceAttribute::from_number(number).ok()?;
                properties::attribute(attribute, context.gpu.slot) as u64
            }
            Query::Limit(limit) => context.limit(limit).ok()? as u64,
            Query::Registers(kernel) => image.footprint(kernel).registers.into(),
            Query::BlocksPerSm {
                kernel,
                threads,
                dynamic_shared_bytes,
            } => {
                let footprint = image.footprint(kernel);
                footprint
                    .blocks_per_sm(threads, dynamic_shared_bytes.into())
                    .into()
            }
        })
    }

    fn progress(&self, blocks: u64, _warp_instructions: u64) {
        self.progress.update(blocks);
    }
}
