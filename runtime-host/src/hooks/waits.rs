//! Calls that wait for a GPU. Like all hooks, they end the CPU's epoch, and that is all they do.

use super::*;

hooks! {
    "cuCtxSynchronize" [cuCtxSynchronize 2000 LEGACY] () { |call| call() }
    "cuCtxSynchronize" [cuCtxSynchronize_v2 13000 LEGACY] (context: CUcontext) { |call| call() }
    "cuEventSynchronize" [cuEventSynchronize 2000 LEGACY] (event: Opaque) { |call| call() }

    "cuStreamSynchronize" [cuStreamSynchronize 2000 LEGACY, cuStreamSynchronize_ptsz 7000 PER_THREAD]
    (handle: CUstream)
    { |call| call() }
}
