//! Calls that make a texture or a tensor map. Surfaces are only ever made over CUDA arrays.

use uvmprof_trace::WindowKind::{self, TensorMap, Texture};

use super::define::hooks;
use super::recording::{Call, after};
use crate::driver::Status;
use crate::driver::windows::{TO_THE_END, of_resource, tensor_bytes};

/// `made` gives an address and its bytes, or `None` for a CUDA array.
fn open(kind: WindowKind, call: Call<'_>, made: impl FnOnce() -> Option<(u64, u64)>) -> Status {
    after(call, |session| {
        if let Some((address, bytes)) = made() {
            session.allocations.add_window(kind, address, bytes);
        }
    })
}

hooks! { |call, stream, real|
    cuTexObjectCreate (_, resource, ..) => open(Texture, call, || of_resource(&*resource));
    cuTexRefSetAddress_v2 (_, _, address, bytes) => open(Texture, call, || Some((address, bytes)));
    cuTexRefSetAddress2D_v2 | cuTexRefSetAddress2D_v3 (_, array, address, pitch) =>
        open(Texture, call, || Some((address, (*array).height * pitch)));

    cuTensorMapEncodeTiled | cuTensorMapEncodeIm2col (_, element, rank, address, sizes, strides, .., interleave, _, _, _) =>
        open(TensorMap, call, || Some((address, tensor_bytes(element, rank, sizes, strides, interleave))));
    cuTensorMapEncodeIm2colWide (_, element, rank, address, sizes, strides, .., interleave, _, _, _, _) =>
        open(TensorMap, call, || Some((address, tensor_bytes(element, rank, sizes, strides, interleave))));
    cuTensorMapReplaceAddress (_, address) => open(TensorMap, call, || Some((address, TO_THE_END)));
}
