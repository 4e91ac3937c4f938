/* The names that mean something else in the other ABI. */
__cudaRegisterFatBinary = abi12___cudaRegisterFatBinary;
cudaGetDeviceProperties = abi12_cudaGetDeviceProperties;
cudaGetDriverEntryPoint = abi12_cudaGetDriverEntryPoint;
cudaGetDriverEntryPoint_ptsz = abi12_cudaGetDriverEntryPoint_ptsz;
cudaMemAdvise = abi12_cudaMemAdvise;
cudaMemPrefetchAsync = abi12_cudaMemPrefetchAsync;
cudaMemPrefetchAsync_ptsz = abi12_cudaMemPrefetchAsync_ptsz;
cudaRuntimeGetVersion = abi12_cudaRuntimeGetVersion;

VERSION {
  libcudart.so.12 {
    global: cuda[A-Z]*; __cuda[A-Z]*;
    local: *;
  };
}
