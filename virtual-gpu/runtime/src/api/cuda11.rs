//! The functions whose arguments changed in CUDA 12, in terms of their later forms.

use std::ptr;

use uvmprof_virtual_abi::*;

/// `cudaTextureDesc`, which has gained a word at its end.
type Sampling = [u32; 17];
/// `cudaFuncAttributes`, which has gained eleven such words.
type FunctionAttributes = [u64; 7];

/// `cudaGraphExecUpdateResultInfo`.
#[repr(C)]
#[derive(Default)]
struct UpdateReport {
    result: u32,
    nodes: [usize; 2],
}

// The other modules define these, with types of the same layout.
unsafe extern "C" {
    fn abi12_cudaCreateTextureObject(
        texture: usize,
        resource: usize,
        sampling: *const [u32; 18],
        view: usize,
    ) -> Status;
    fn abi12_cudaGetTextureObjectTextureDesc(sampling: &mut [u32; 18], texture: usize) -> Status;
    fn abi12_cudaFuncGetAttributes(attributes: &mut [u64; 18], host: usize) -> Status;
    fn abi12_cudaGraphInstantiate(executable: usize, graph: usize, flags: usize) -> Status;
    fn abi12_cudaGraphExecUpdate(
        executable: usize,
        graph: usize,
        report: &mut UpdateReport,
    ) -> Status;
}

entry_points! {
    at_once {
        abi11_cudaCreateTextureObject
            (texture: usize, resource: usize, sampling: In<Sampling>, view: usize) => {
            let longer = sampling.map(|it| std::array::from_fn(|at| *it.get(at).unwrap_or(&0)));
            let longer = longer.as_ref().map_or(ptr::null(), ptr::from_ref);
            // SAFETY: the caller's arguments, and a structure of the later size.
            unsafe { abi12_cudaCreateTextureObject(texture, resource, longer, view) }.result()
        };
        abi11_cudaGetTextureObjectTextureDesc (sampling: Out<Sampling>, texture: usize) => {
            let mut longer = [0; 18];
            // SAFETY: as above.
            unsafe { abi12_cudaGetTextureObjectTextureDesc(&mut longer, texture) }.result()?;
            sampling.put(std::array::from_fn(|at| longer[at]))
        };
        abi11_cudaFuncGetAttributes (attributes: Out<FunctionAttributes>, host: usize) => {
            let mut longer = [0; 18];
            // SAFETY: as above.
            unsafe { abi12_cudaFuncGetAttributes(&mut longer, host) }.result()?;
            attributes.put(std::array::from_fn(|at| longer[at]))
        };
        // The rest of its arguments are places for details of an error, which it need not give.
        abi11_cudaGraphInstantiate (executable: usize, graph: usize) =>
            // SAFETY: the caller's arguments.
            unsafe { abi12_cudaGraphInstantiate(executable, graph, 0) }.result();
        abi11_cudaGraphExecUpdate
            (executable: usize, graph: usize, node: Out<usize>, result: Out<u32>) => {
            let mut report = UpdateReport::default();
            // SAFETY: the caller's arguments, and a structure of the later size.
            let status = unsafe { abi12_cudaGraphExecUpdate(executable, graph, &mut report) };
            node.offer(report.nodes[0]);
            result.offer(report.result);
            status.result()
        };
    }
}
