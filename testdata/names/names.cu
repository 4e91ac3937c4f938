// Memory that a container, an allocator or a helper takes on the caller's behalf.
#include <thrust/universal_vector.h>

#include <vector>

template <class T> struct ManagedAllocator {
  using value_type = T;
  T *allocate(size_t count) {
    T *memory;
    cudaMallocManaged(&memory, count * sizeof(T));
    return memory;
  }
  void deallocate(T *memory, size_t) { cudaFree(memory); }
};

static float *make_array(size_t count) {
  float *array;
  cudaMallocManaged(&array, count * sizeof(float));
  return array;
}

__global__ void add(float *to, const float *from) { *to += *from; }

int main(int argument_count, char **) {
  std::vector<float, ManagedAllocator<float>> heights(4096);
  thrust::universal_vector<float> speeds(4096);
  float *masses = make_array(4096);
  float *charges = make_array(4096);
  for (int count = 0; count < argument_count * 2000; count++) {
    float *node = make_array(1024);
    if (count < 2) add<<<1, 1>>>(node, masses);
  }
  add<<<1, 1>>>(heights.data(), thrust::raw_pointer_cast(speeds.data()));
  add<<<1, 1>>>(masses, charges);
  return cudaDeviceSynchronize();
}
