/* Unversioned, so that ours answer for every version of the C library's dlsym, and of NVIDIA's libraries. */
VERSION { {
  global: dlsym; cu[A-Z]*; cupti[A-Z]*; InitializeInjectionNvtx*; nvrtcGetCUBIN; uvmprof_cpu_attach_v1;
    cublas*; cusparse*; cufft*; curand*; nccl*; _ZN3c10*; _ZN3rmm*;
  local: *;
}; }
