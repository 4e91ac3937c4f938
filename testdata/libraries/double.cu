// Stands in for a little of cuBLAS, cuBLASLt, cuSPARSE, cuFFT, cuRAND and NCCL, against their real headers.
// Its kernels go through each operand element by element, as the manuals describe it, and compute nothing.
#define CUBLASAPI // The headers would declare each function for the GPU too.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cufftXt.h>
#include <curand.h>
#include <cusparse.h>
#include <nccl.h>

#include <array>
#include <cstring>
#include <map>
#include <vector>

enum { READ = 1, WRITE = 2, UPDATE = 3 };

struct Operand {
  int access;
  const void *start;
  long bytes, counts[4], steps[4];
};

struct Operands {
  Operand all[6];
};

__global__ void walk(Operands operands) {
  for (const Operand &it : operands.all) {
    long count = it.counts[0] * it.counts[1] * it.counts[2] * it.counts[3];
    for (long index = threadIdx.x; index < count; index += blockDim.x) {
      long offset = 0, rest = index;
      for (int side = 0; side < 4; rest /= it.counts[side++]) offset += rest % it.counts[side] * it.steps[side];
      auto *element = (volatile char *)it.start + offset * it.bytes;
      char value = it.access & READ ? *element : char(1);
      if (it.access & WRITE) *element = value;
    }
  }
}

static Operand matrix(int access, const void *start, long bytes, long rows, long columns, long step, long batch = 1,
                      long stride = 0) {
  return {access, start, bytes, {rows, columns, batch, 1}, {1, step, stride, 0}};
}

static Operand vector(int access, const void *start, long bytes, long length, long increment = 1) {
  return matrix(access, start, bytes, 1, length, labs(increment));
}

template <class Status> static Status launch(Operands operands) {
  walk<<<1, 32>>>(operands);
  return Status(cudaGetLastError());
}

static long bytes_of(cudaDataType type) { return type == CUDA_R_16F ? 2 : type == CUDA_R_32F ? 4 : 8; }

struct cublasContext {
  cublasPointerMode_t mode;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle) { return *handle = new cublasContext{}, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetPointerMode(cublasHandle_t it, cublasPointerMode_t mode) { return it->mode = mode, cublasStatus_t(); }
cublasStatus_t cublasGetPointerMode(cublasHandle_t it, cublasPointerMode_t *mode) { return *mode = it->mode, cublasStatus_t(); }

static Operand scalar(cublasHandle_t handle, int access, const void *place) {
  return vector(handle->mode == CUBLAS_POINTER_MODE_DEVICE ? access : 0, place, 1, 1);
}

cublasStatus_t cublasSdot(cublasHandle_t handle, int n, const float *x, int incx, const float *y, int incy, float *result) {
  return launch<cublasStatus_t>({vector(READ, x, 4, n, incx), vector(READ, y, 4, n, incy), scalar(handle, WRITE, result)});
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                             int64_t m, int64_t n, int64_t k, const void *alpha, const void *A,
                                             cudaDataType Atype, int64_t lda, long long strideA, const void *B,
                                             cudaDataType Btype, int64_t ldb, long long strideB, const void *beta, void *C,
                                             cudaDataType Ctype, int64_t ldc, long long strideC, int64_t batchCount,
                                             cublasComputeType_t, cublasGemmAlgo_t algo) {
  if (algo != CUBLAS_GEMM_DEFAULT) return CUBLAS_STATUS_NOT_SUPPORTED;
  bool is_overwritten = handle->mode == CUBLAS_POINTER_MODE_HOST && *(const float *)beta == 0;
  return launch<cublasStatus_t>({matrix(READ, A, bytes_of(Atype), transa ? k : m, transa ? m : k, lda, batchCount, strideA),
                                 matrix(READ, B, bytes_of(Btype), transb ? n : k, transb ? k : n, ldb, batchCount, strideB),
                                 matrix(is_overwritten ? WRITE : UPDATE, C, bytes_of(Ctype), m, n, ldc, batchCount, strideC),
                                 scalar(handle, READ, alpha), scalar(handle, READ, beta)});
}

// As in the real library, one function in the table calls another.
cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
                           const float *alpha, const float *A, int lda, const float *B, int ldb, const float *beta,
                           float *C, int ldc) {
  return cublasGemmStridedBatchedEx_64(handle, transa, transb, m, n, k, alpha, A, CUDA_R_32F, lda, 0, B, CUDA_R_32F, ldb, 0,
                                       beta, C, CUDA_R_32F, ldc, 0, 1, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

// It is not in the table.
cublasStatus_t cublasStrttp(cublasHandle_t, cublasFillMode_t, int n, const float *A, int lda, float *AP) {
  return launch<cublasStatus_t>({matrix(READ, A, 4, n, n, lda), vector(WRITE, AP, 4, n * (n + 1L) / 2)});
}

// A descriptor of cuBLASLt: the bytes of each attribute.
struct Attributes : std::map<int, std::vector<char>> {
  template <class T> void set(int name, T value) { (*this)[name].assign((char *)&value, (char *)(&value + 1)); }
  template <class T> T get(int name) { return *(T *)at(name).data(); }
  cublasStatus_t copy(int name, void *to, const void *from, size_t bytes) {
    if (!count(name) || at(name).size() != bytes) return CUBLAS_STATUS_INVALID_VALUE;
    return memcpy(to ? to : at(name).data(), from ? from : at(name).data(), bytes), CUBLAS_STATUS_SUCCESS;
  }
};

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *made, cudaDataType type, uint64_t rows, uint64_t cols,
                                          int64_t ld) {
  auto *it = new Attributes;
  it->set(CUBLASLT_MATRIX_LAYOUT_TYPE, type), it->set(CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_COL);
  it->set(CUBLASLT_MATRIX_LAYOUT_ROWS, rows), it->set(CUBLASLT_MATRIX_LAYOUT_COLS, cols);
  it->set(CUBLASLT_MATRIX_LAYOUT_LD, ld), it->set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1);
  it->set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0L), it->set(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET, 0L);
  return *made = (cublasLtMatrixLayout_t)it, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *made, cublasComputeType_t, cudaDataType_t scaleType) {
  auto *it = new Attributes;
  it->set(CUBLASLT_MATMUL_DESC_SCALE_TYPE, scaleType), it->set(CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_HOST);
  it->set(CUBLASLT_MATMUL_DESC_FILL_MODE, CUBLAS_FILL_MODE_FULL), it->set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
  it->set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 0L), it->set(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, 0L);
  it->set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, -1);
  return *made = (cublasLtMatmulDesc_t)it, CUBLAS_STATUS_SUCCESS;
}

#define ACCESSORS(Kind, Name)                                                                                   \
  cublasStatus_t Kind##GetAttribute(Kind##_t it, Name name, void *buf, size_t bytes, size_t *) {                \
    return ((Attributes *)it)->copy(name, buf, nullptr, bytes);                                                 \
  }                                                                                                             \
  cublasStatus_t Kind##SetAttribute(Kind##_t it, Name name, const void *buf, size_t bytes) {                    \
    return ((Attributes *)it)->copy(name, nullptr, buf, bytes);                                                 \
  }
ACCESSORS(cublasLtMatrixLayout, cublasLtMatrixLayoutAttribute_t)
ACCESSORS(cublasLtMatmulDesc, cublasLtMatmulDescAttributes_t)

static Operand laid_out(int access, const void *start, cublasLtMatrixLayout_t layout) {
  auto &it = *(Attributes *)layout;
  long rows = it.get<long>(CUBLASLT_MATRIX_LAYOUT_ROWS), columns = it.get<long>(CUBLASLT_MATRIX_LAYOUT_COLS);
  if (it.get<int>(CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_ROW) std::swap(rows, columns);
  return matrix(access, start, bytes_of(it.get<cudaDataType>(CUBLASLT_MATRIX_LAYOUT_TYPE)), rows, columns,
                it.get<long>(CUBLASLT_MATRIX_LAYOUT_LD), it.get<int>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
                it.get<long>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET));
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t computeDesc, const void *, const void *A,
                              cublasLtMatrixLayout_t Adesc, const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D, cublasLtMatrixLayout_t Ddesc,
                              const cublasLtMatmulAlgo_t *, void *, size_t, cudaStream_t) {
  auto &it = *(Attributes *)computeDesc;
  bool has_bias = it.get<int>(CUBLASLT_MATMUL_DESC_EPILOGUE) & CUBLASLT_EPILOGUE_BIAS;
  return launch<cublasStatus_t>(
      {laid_out(READ, A, Adesc), laid_out(READ, B, Bdesc), laid_out(*(const float *)beta == 0 ? 0 : READ, C, Cdesc),
       laid_out(WRITE, D, Ddesc),
       vector(has_bias ? READ : 0, it.get<void *>(CUBLASLT_MATMUL_DESC_BIAS_POINTER), 4,
              ((Attributes *)Ddesc)->get<long>(CUBLASLT_MATRIX_LAYOUT_ROWS))});
}

struct cusparseSpMatDescr {
  int64_t rows, cols, nnz;
  void *offsets, *columns, *values;
  cusparseIndexType_t offset_type, column_type;
  cudaDataType type;
};

struct cusparseDnVecDescr {
  int64_t size;
  void *values;
  cudaDataType type;
};

cusparseStatus_t cusparseCreate(cusparseHandle_t *handle) { return *handle = nullptr, CUSPARSE_STATUS_SUCCESS; }
cusparseStatus_t cusparseGetPointerMode(cusparseHandle_t, cusparsePointerMode_t *mode) {
  return *mode = CUSPARSE_POINTER_MODE_HOST, CUSPARSE_STATUS_SUCCESS;
}
cusparseStatus_t cusparseSpMatGetFormat(cusparseConstSpMatDescr_t, cusparseFormat_t *format) {
  return *format = CUSPARSE_FORMAT_CSR, CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateCsr(cusparseSpMatDescr_t *made, int64_t rows, int64_t cols, int64_t nnz, void *offsets,
                                   void *columns, void *values, cusparseIndexType_t offset_type,
                                   cusparseIndexType_t column_type, cusparseIndexBase_t, cudaDataType type) {
  *made = new cusparseSpMatDescr{rows, cols, nnz, offsets, columns, values, offset_type, column_type, type};
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseConstCsrGet(cusparseConstSpMatDescr_t it, int64_t *rows, int64_t *cols, int64_t *nnz,
                                     const void **offsets, const void **columns, const void **values,
                                     cusparseIndexType_t *offset_type, cusparseIndexType_t *column_type,
                                     cusparseIndexBase_t *base, cudaDataType *type) {
  *rows = it->rows, *cols = it->cols, *nnz = it->nnz, *offsets = it->offsets, *columns = it->columns, *values = it->values;
  *offset_type = it->offset_type, *column_type = it->column_type, *base = CUSPARSE_INDEX_BASE_ZERO, *type = it->type;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateDnVec(cusparseDnVecDescr_t *made, int64_t size, void *values, cudaDataType type) {
  return *made = new cusparseDnVecDescr{size, values, type}, CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseConstDnVecGet(cusparseConstDnVecDescr_t it, int64_t *size, const void **values, cudaDataType *type) {
  return *size = it->size, *values = it->values, *type = it->type, CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpMV_bufferSize(cusparseHandle_t, cusparseOperation_t, const void *, cusparseConstSpMatDescr_t,
                                         cusparseConstDnVecDescr_t, const void *, cusparseDnVecDescr_t, cudaDataType,
                                         cusparseSpMVAlg_t, size_t *bytes) {
  return *bytes = 8, CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpMV(cusparseHandle_t, cusparseOperation_t, const void *, cusparseConstSpMatDescr_t a,
                              cusparseConstDnVecDescr_t x, const void *beta, cusparseDnVecDescr_t y, cudaDataType,
                              cusparseSpMVAlg_t, void *) {
  auto bytes = [](cusparseIndexType_t type) { return type == CUSPARSE_INDEX_64I ? 8 : 4; };
  return launch<cusparseStatus_t>(
      {vector(READ, a->offsets, bytes(a->offset_type), a->rows + 1), vector(READ, a->columns, bytes(a->column_type), a->nnz),
       vector(READ, a->values, bytes_of(a->type), a->nnz), vector(READ, x->values, bytes_of(x->type), x->size),
       vector(*(const float *)beta == 0 ? WRITE : UPDATE, y->values, bytes_of(y->type), y->size)});
}

// Its input and its output.
static std::map<cufftHandle, std::array<Operand, 2>> plans;

// Of one or two dimensions, out of place.
cufftResult cufftPlanMany(cufftHandle *plan, int rank, int *n, int *inembed, int istride, int idist, int *onembed,
                          int ostride, int odist, cufftType type, int batch) {
  auto side = [&](int access, bool is_real, const int *embed, long stride, long distance) {
    long rows = rank == 2 ? n[0] : 1, length = is_real || type == CUFFT_C2C ? n[rank - 1] : n[rank - 1] / 2 + 1;
    Operand it{access, nullptr, is_real ? 4 : 8, {length, rows, batch, 1}, {1, length, rows * length, 0}};
    if (embed) it.steps[0] = stride, it.steps[1] = stride * embed[rank - 1], it.steps[2] = distance;
    return it;
  };
  for (*plan = 1; plans.count(*plan);) ++*plan;
  plans[*plan] = {side(type == CUFFT_C2R ? UPDATE : READ, type == CUFFT_R2C, inembed, istride, idist),
                  side(WRITE, type == CUFFT_C2R, onembed, ostride, odist)};
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle plan) { return plans.erase(plan) ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN; }

cufftResult cufftXtExec(cufftHandle plan, void *input, void *output, int) {
  auto [from, to] = plans.at(plan);
  from.start = input, to.start = output;
  return launch<cufftResult>({from, to});
}

curandStatus_t curandCreateGenerator(curandGenerator_t *made, curandRngType_t) { return *made = nullptr, curandStatus_t(); }

curandStatus_t curandGenerateNormalDouble(curandGenerator_t, double *outputPtr, size_t n, double mean, double stddev) {
  if (mean != 3 || stddev != 0.5) return CURAND_STATUS_OUT_OF_RANGE;
  return launch<curandStatus_t>({vector(WRITE, outputPtr, 8, long(n))});
}

// A group's work on each GPU is one kernel, launched as the group ends.
struct ncclComm {
  int rank, ranks;
};
static int open_groups;
static std::map<int, std::vector<Operand>> grouped;

ncclResult_t ncclCommInitAll(ncclComm_t *comm, int ndev, const int *) {
  for (int rank = 0; rank < ndev; rank++) comm[rank] = new ncclComm{rank, ndev};
  return ncclSuccess;
}
ncclResult_t ncclCommCount(ncclComm_t comm, int *count) { return *count = comm->ranks, ncclSuccess; }
ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) { return *rank = comm->rank, ncclSuccess; }
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device) { return *device = comm->rank, ncclSuccess; }
ncclResult_t ncclGroupStart() { return open_groups++, ncclSuccess; }

ncclResult_t ncclGroupEnd() {
  if (--open_groups) return ncclSuccess;
  int current, failures = cudaGetDevice(&current);
  for (auto &[gpu, list] : grouped) {
    Operands operands{};
    std::copy(list.begin(), list.end(), operands.all);
    failures += cudaSetDevice(gpu);
    failures += launch<int>(operands);
  }
  grouped.clear();
  return failures + cudaSetDevice(current) ? ncclUnhandledCudaError : ncclSuccess;
}

static ncclResult_t enqueue(ncclComm_t comm, ncclDataType_t type, const void *from, size_t sent, void *to, size_t received) {
  long bytes = type == ncclFloat64 ? 8 : type == ncclFloat16 ? 2 : 4;
  ncclGroupStart();
  if (sent) grouped[comm->rank].push_back(vector(READ, from, bytes, long(sent)));
  if (received) grouped[comm->rank].push_back(vector(WRITE, to, bytes, long(received)));
  return ncclGroupEnd();
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t, ncclComm_t comm, cudaStream_t) {
  return enqueue(comm, type, from, count, to, count);
}
ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t) {
  return enqueue(comm, type, from, count, to, count * comm->ranks);
}
ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t, int root, ncclComm_t comm,
                        cudaStream_t) {
  return enqueue(comm, type, from, count, to, comm->rank == root ? count : 0);
}
ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int, ncclComm_t comm, cudaStream_t) {
  return enqueue(comm, type, from, count, nullptr, 0);
}
ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int, ncclComm_t comm, cudaStream_t) {
  return enqueue(comm, type, nullptr, 0, to, count);
}
