/* The names that mean something else in the other ABI. */
__cudaRegisterFatBinary = abi13___cudaRegisterFatBinary;
cudaGetDeviceProperties = abi13_cudaGetDeviceProperties;
cudaGetDriverEntryPoint = abi13_cudaGetDriverEntryPoint;
cudaGetDriverEntryPoint_ptsz = abi13_cudaGetDriverEntryPoint_ptsz;
cudaMemAdvise = abi13_cudaMemAdvise;
cudaMemPrefetchAsync = abi13_cudaMemPrefetchAsync;
cudaMemPrefetchAsync_ptsz = abi13_cudaMemPrefetchAsync_ptsz;
cudaRuntimeGetVersion = abi13_cudaRuntimeGetVersion;

VERSION {
  libcudart.so.13 {
    global: cuda[A-Z]*; __cuda[A-Z]*;
    local: *;
  };
}
