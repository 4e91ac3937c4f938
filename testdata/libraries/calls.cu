// Calls libraries on two GPUs. The first argument picks what for.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cufftXt.h>
#include <curand.h>
#include <cusparse.h>
#include <nccl.h>

#include <cstring>

#include "../programs/support.h"

#define OK(call) EXPECT((call) == 0)

constexpr int OPERANDS = 5;
constexpr size_t OPERAND_BYTES = 2 << 20;
float *operands[OPERANDS];

// From 1 to `most`.
int up_to(int most) {
  static unsigned long long state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return int(state >> 33) % most + 1;
}

bool coin() { return up_to(2) == 1; }
// Often one that leaves whole pages out.
int step_over(int length) { return length + (coin() ? 0 : up_to(2000)); }
float *somewhere_in(int operand) { return operands[operand] + 4L * up_to(256); }

void multiply(cublasHandle_t blas) {
  int m = up_to(24), n = up_to(24), k = up_to(24), lda = step_over(24), ldb = step_over(24), ldc = step_over(24);
  auto transa = cublasOperation_t(coin()), transb = cublasOperation_t(coin());
  float on_host[] = {1, float(coin())}, *scalars = coin() ? on_host : somewhere_in(3);
  OK(cublasSetPointerMode(blas, scalars == on_host ? CUBLAS_POINTER_MODE_HOST : CUBLAS_POINTER_MODE_DEVICE));
  float *a = somewhere_in(0), *b = somewhere_in(1), *c = somewhere_in(2);
  OK(cublasSgemm(blas, transa, transb, m, n, k, scalars, a, lda, b, ldb, scalars + 1, c, ldc));
  OK(cublasGemmStridedBatchedEx_64(blas, transa, transb, m, n, k, scalars, a, CUDA_R_16F, lda, 0, b, CUDA_R_16F, ldb,
                                   step_over(24 * ldb), scalars + 1, c, CUDA_R_32F, ldc, step_over(24 * ldc), up_to(4),
                                   CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  OK(cublasSdot(blas, m, a, -lda, b, ldb, scalars));
}

void multiply_with_descriptors() {
  int rows = 1000 + up_to(100), batch = up_to(3);
  auto layout = [&](int own_rows, int columns) {
    cublasLtMatrixLayout_t it;
    int order = coin() && own_rows < 100 ? CUBLASLT_ORDER_ROW : CUBLASLT_ORDER_COL;
    long stride = step_over(40000);
    OK(cublasLtMatrixLayoutCreate(&it, CUDA_R_32F, own_rows, columns, step_over(own_rows + columns)));
    OK(cublasLtMatrixLayoutSetAttribute(it, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, sizeof order));
    OK(cublasLtMatrixLayoutSetAttribute(it, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch));
    OK(cublasLtMatrixLayoutSetAttribute(it, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride));
    return it;
  };
  cublasLtMatmulDesc_t product;
  int epilogue = coin() ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  float alpha = 1, beta = float(coin()), *bias = somewhere_in(4);
  OK(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue));
  OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, (const void *)&bias, sizeof bias));
  OK(cublasLtMatmul(nullptr, product, &alpha, somewhere_in(0), layout(rows, 3), somewhere_in(1), layout(3, 2), &beta,
                    somewhere_in(2), layout(rows, 2), somewhere_in(3), layout(rows, 2), nullptr, nullptr, 0, nullptr));
}

void multiply_sparse() {
  cusparseSpMatDescr_t a;
  cusparseDnVecDescr_t x, y;
  int rows = up_to(3000), columns = up_to(3000);
  float alpha = 1, beta = float(coin());
  OK(cusparseCreateCsr(&a, rows, columns, up_to(5000), somewhere_in(0), somewhere_in(1), somewhere_in(2),
                       CUSPARSE_INDEX_64I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_16F));
  OK(cusparseCreateDnVec(&x, columns, somewhere_in(3), CUDA_R_16F));
  OK(cusparseCreateDnVec(&y, rows, somewhere_in(4), CUDA_R_32F));
  OK(cusparseSpMV(nullptr, CUSPARSE_OPERATION_NON_TRANSPOSE, &alpha, a, x, &beta, y, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, nullptr));
}

void transform() {
  const cufftType types[] = {CUFFT_C2C, CUFFT_R2C, CUFFT_C2R};
  int sizes[] = {up_to(12), up_to(200)}, stored[] = {12, step_over(200)}, *embed = coin() ? stored : nullptr;
  cufftHandle plan;
  OK(cufftPlanMany(&plan, up_to(2), sizes, embed, up_to(2), step_over(60000), embed, up_to(2), step_over(60000),
                   types[up_to(3) - 1], up_to(3)));
  OK(cufftXtExec(plan, somewhere_in(0), somewhere_in(1), CUFFT_FORWARD));
  OK(cufftDestroy(plan));
}

void communicate(ncclComm_t *ranks) {
  OK(ncclAllGather(somewhere_in(0), somewhere_in(1), up_to(3000), ncclFloat16, ranks[1], nullptr));
  OK(ncclGroupStart());
  for (int rank = 0; rank < 2; rank++) {
    OK(ncclReduce(somewhere_in(rank), somewhere_in(2), up_to(3000), ncclFloat64, ncclSum, 1, ranks[rank], nullptr));
    OK(ncclGroupStart());
    OK(ncclSend(somewhere_in(3), up_to(3000), ncclFloat32, 1 - rank, ranks[rank], nullptr));
    OK(ncclRecv(somewhere_in(4), up_to(3000), ncclFloat32, 1 - rank, ranks[rank], nullptr));
    OK(ncclGroupEnd());
  }
  OK(ncclGroupEnd());
}

__global__ void stamp(float *first) { *first = 1; }

// Each GPU multiplies by the same weights, and they add their results up.
void train(cublasHandle_t blas, ncclComm_t *ranks) {
  const int side = 64;
  const float one = 1, zero = 0;
  memset(operands[0], 0, OPERAND_BYTES);
  for (int step = 0; step < 4; step++) {
    for (int gpu = 0; gpu < 2; gpu++) {
      CHECK(cudaSetDevice(gpu));
      stamp<<<1, 1>>>(operands[1 + gpu]);
      OK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, operands[0], side, operands[1 + gpu], side,
                     &zero, operands[3 + gpu], side));
    }
    OK(ncclGroupStart());
    for (int gpu = 0; gpu < 2; gpu++)
      OK(ncclAllReduce(operands[3 + gpu], operands[3 + gpu], size_t(side) * side, ncclFloat32, ncclSum, ranks[gpu], nullptr));
    OK(ncclGroupEnd());
    wait_for_gpus();
  }
}

int main(int, char **arguments) {
  for (auto &operand : operands) CHECK(cudaMallocManaged(&operand, OPERAND_BYTES));
  cublasHandle_t blas;
  ncclComm_t ranks[2];
  OK(cublasCreate(&blas));
  OK(ncclCommInitAll(ranks, 2, nullptr));
  if (!strcmp(arguments[1], "train")) train(blas, ranks);
  if (!strcmp(arguments[1], "unlisted")) OK(cublasStrttp(blas, CUBLAS_FILL_MODE_LOWER, 8, operands[1], 8, operands[3]));
  for (int round = 0; round < 12 && !strcmp(arguments[1], "random"); round++) {
    CHECK(cudaSetDevice(round % 2));
    multiply(blas), multiply_with_descriptors(), multiply_sparse(), transform(), communicate(ranks);
    OK(curandGenerateNormalDouble(nullptr, (double *)somewhere_in(0), up_to(3000), 3, 0.5));
  }
  wait_for_gpus();
}
