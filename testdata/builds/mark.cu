__device__ void mark(int *word) { *word = 7; }
