//! Modules, libraries and what is in them.

use std::ffi::CStr;

use uvmprof_virtual_abi::*;

use super::context::{check_bank_size, check_cache_preference};
use super::write_list;
use std::sync::Arc;

use crate::code::function::Function;
use crate::code::image::{Image, source_at};
use crate::code::library::{self, Kernel, Library};
use crate::code::module::Module;
use crate::code::unload;
use crate::context::Context;
use crate::driver::Driver;
use crate::lifetime::primary;

/// `CU_MODULE_LAZY_LOADING`.
const LAZY_LOADING: u32 = 2;

// The options of a load only tune NVIDIA's compiler, so they are not read.
entry_points! {
    cuModuleLoad(module, path) => module.put_with(|| Module::load(|| Image::read(path.get()?)));
    cuModuleLoadData, cuModuleLoadDataEx, cuModuleLoadFatBinary(module, image, ..) => {
        // SAFETY: the caller passed an image, which is not kept.
        let source = unsafe { source_at(image) }?;
        module.put_with(|| Module::load(|| Image::new(&source)))
    };
    cuModuleUnload(module) => unload::module(module);
    cuModuleGetLoadingMode(mode) =>
        mode.put(if Driver::get()?.loads_eagerly { EAGER_LOADING } else { LAZY_LOADING });
    cuModuleGetFunction(function, module, name) => {
        let module = Module::get(module)?;
        function.put(Function::of(&module, module.image.find_kernel(name.name()?)?))
    };
    cuModuleGetFunctionCount(count, module) =>
        count.put(Module::get(module)?.image.kernel_names.len() as u32);
    cuModuleEnumerateFunctions(functions, capacity, module) => {
        let module = Module::get(module)?;
        let all = (0..module.image.kernel_names.len()).map(|index| Function::of(&module, index));
        // SAFETY: the caller has room for that many.
        unsafe { write_list(functions, capacity as usize, all) };
        Ok(())
    };
    cuModuleGetGlobal_v2(address, bytes, module, name) =>
        offer_pair(address, bytes, Module::get(module)?.variable(name.name()?));

    cuLibraryLoadFromFile(library, path, ..) =>
        library.put_with(|| Library::load(|| Image::read(path.get()?)));
    cuLibraryLoadData(library, image, ..) => {
        // SAFETY: the caller passed an image, which is not kept.
        let source = unsafe { source_at(image) }?;
        library.put_with(|| Library::load(|| Image::new(&source)))
    };
    cuLibraryUnload(library) => unload::library(library);
    cuLibraryGetKernel(kernel, library, name) =>
        kernel.put(Library::get(library)?.kernel(name.name()?)?);
    cuLibraryGetKernelCount(count, library) =>
        count.put(Library::get(library)?.kernel_count() as u32);
    cuLibraryEnumerateKernels(kernels, capacity, library) => {
        let library = Library::get(library)?;
        let all = (0..library.kernel_count()).map(|index| library.kernel_at(index));
        // SAFETY: the caller has room for that many.
        unsafe { write_list(kernels, capacity as usize, all) };
        Ok(())
    };
    cuLibraryGetModule(module, library) =>
        module.put(Library::get(library)?.module(&Context::current()?)?.handle);
    cuLibraryGetGlobal(address, bytes, library, name) => {
        let module = Library::get(library)?.module(&Context::current()?)?;
        offer_pair(address, bytes, module.variable(name.name()?))
    };
    cuLibraryGetManaged(address, bytes, library, name) =>
        offer_pair(address, bytes, Library::get(library)?.managed_variable(name.name()?));

    cuKernelGetFunction(function, kernel) => {
        let found = Kernel::get(kernel);
        if kernel != Handle::NULL && matches!(found, Err(Error::InvalidResourceHandle)) {
            stop("cuKernelGetFunction was given no CUkernel, which crashes NVIDIA's driver");
        }
        function.put(found?.function(&Context::current()?)?)
    };
    cuKernelGetLibrary(library, kernel) => library.put(Kernel::get(kernel)?.library.handle);
    cuKernelGetName(name, kernel) => put_name(name, Kernel::get(kernel)?.name());
    cuKernelGetParamInfo(kernel, index, offset, bytes) => {
        let found = given(Kernel::get(kernel)?.parameters().get(index).copied())?;
        offer_pair(offset, bytes, Ok((found.offset, found.bytes)))
    };
    cuKernelGetAttribute(value, attribute, kernel, device) => {
        let attribute = FunctionAttribute::from_number(attribute)?;
        value.put(on_device(kernel, device)?.attribute(attribute)?)
    };
    cuKernelSetAttribute(attribute, value, kernel, device) =>
        on_device(kernel, device)?.set_attribute(FunctionAttribute::from_number(attribute)?, value);
    cuKernelSetCacheConfig(kernel, preference, device) =>
        Kernel::get(kernel).and(Driver::gpu(device)).and(check_cache_preference(preference));

    cuFuncLoad(function) => Function::get(function)?.load();
    cuFuncIsLoaded(state, function) => state.put(Function::get(function)?.is_loaded().into());
    cuFuncGetModule(module, function) => module.put(Function::get(function)?.module.handle);
    cuFuncGetName(name, function) => put_name(name, Function::get(function)?.name());
    cuFuncGetParamInfo(function, index, offset, bytes) => {
        let found = Function::get(function)?.kernel().parameters.get(index).copied();
        let pair = found.map(|found| (found.offset, found.bytes));
        offer_pair(offset, bytes, pair.ok_or(Error::InvalidValue))
    };
    cuFuncGetAttribute(value, attribute, function) =>
        value.put(Function::get(function)?.attribute(FunctionAttribute::from_number(attribute)?)?);
    cuFuncSetAttribute(function, attribute, value) =>
        Function::get(function)?.set_attribute(FunctionAttribute::from_number(attribute)?, value);
    cuFuncSetCacheConfig(function, preference) =>
        Function::get(function).and_then(|_| check_cache_preference(preference));
    cuFuncSetSharedMemConfig(function, banks) =>
        Function::get(function).and_then(|_| check_bank_size(banks));

    cuOccupancyAvailableDynamicSMemPerBlock(bytes, function, blocks, block_threads) => {
        let function = library::function_in(function, &Context::current()?)?;
        bytes.put(function.shared_bytes_left(blocks, block_threads)?)
    };
    // The flag of the longer forms concerns caching, which never limits occupancy here.
    cuOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
        (blocks, function, block_threads, shared_bytes, ..) => {
        let function = library::function_in(function, &Context::current()?)?;
        blocks.put(function.blocks_per_sm(block_threads, shared_bytes)?)
    };
    cuOccupancyMaxPotentialBlockSize, cuOccupancyMaxPotentialBlockSizeWithFlags
        (grid, block, function, shared_for, shared_bytes, limit, ..) => {
        let function = library::function_in(function, &Context::current()?)?;
        let shared_bytes = |threads| shared_for.map_or(shared_bytes, |compute| compute(threads));
        offer_pair(grid, block, function.max_occupancy_launch(limit, shared_bytes))
    };
}

/// A kernel's function in the current context if that is on `device`, or else in the primary one.
fn on_device(kernel: Handle, device: i32) -> Result<Arc<Function>> {
    let (kernel, gpu) = (Kernel::get(kernel)?, Driver::gpu(device)?);
    let current = Context::current()
        .ok()
        .filter(|current| current.gpu.ordinal == device);
    let context = current.or_else(|| primary::of(gpu).active().cloned());
    Function::get(kernel.function(&context.ok_or(Error::DeviceUninitialized)?)?)
}

fn offer_pair<A, B>(first: Out<A>, second: Out<B>, pair: Result<(A, B)>) -> Result {
    pair.map(|pair| {
        first.offer(pair.0);
        second.offer(pair.1);
    })
}

/// The name lasts until its module or library is unloaded.
fn put_name(place: Out<*const c_char>, name: &CStr) -> Result {
    place.put(name.as_ptr())
}
