// libcublas, which computes its products. Where the toolkit is installed, its header checks the signatures.

#include <algorithm>

#include "machine.h"

#ifdef HAS_CUBLAS_HEADER
#include <cublas_v2.h>
#else
enum cublasStatus_t : int { CUBLAS_STATUS_SUCCESS = 0, CUBLAS_STATUS_INVALID_VALUE = 7 };
enum cublasOperation_t : int { CUBLAS_OP_N = 0, CUBLAS_OP_T = 1 };
enum cublasMath_t : int { CUBLAS_DEFAULT_MATH = 0 };
#endif

using mock::Machine;
using mock::require;

struct cublasContext {
  CUcontext context;
  CUstream stream = nullptr;
};

namespace {

template <class Body>
cublasStatus_t call(const char* name, const Body& body) {
  return mock::call(name, body) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

/// A batch of column-major matrices, which have `rows` and `columns` once the operation is applied.
template <class T>
class Matrices {
 public:
  Matrices(const CUstream_st& stream, const T* address, cublasOperation_t operation, int rows, int columns, int leading,
           long long stride, int count)
      : is_transposed_(operation == CUBLAS_OP_T), leading_(leading), stride_(stride) {
    require(is_transposed_ || operation == CUBLAS_OP_N, CUDA_ERROR_INVALID_VALUE, "the operation must be N or T");
    require(rows > 0 && columns > 0 && count > 0 && stride >= 0, CUDA_ERROR_INVALID_VALUE, "sizes must be positive");
    require(leading >= (is_transposed_ ? columns : rows), CUDA_ERROR_INVALID_VALUE, "a leading dimension is too small");
    const std::size_t bytes = (offset(count - 1, rows - 1, columns - 1) + 1) * sizeof(T);
    data_ = reinterpret_cast<T*>(mock::machine().touch(reinterpret_cast<CUdeviceptr>(address), bytes, stream));
  }

  T& operator()(int batch, int row, int column) const { return data_[offset(batch, row, column)]; }

 private:
  long long offset(int batch, long long row, long long column) const {
    return batch * stride_ + (is_transposed_ ? row * leading_ + column : column * leading_ + row);
  }

  bool is_transposed_;
  int leading_;
  long long stride_;
  T* data_;
};

}  // namespace

extern "C" cublasStatus_t cublasCreate_v2(cublasContext** handle) {
  return call(__func__, [&](Machine& m) { *handle = new cublasContext{m.context()}; });
}

extern "C" cublasStatus_t cublasSetMathMode(cublasContext* /*handle*/, cublasMath_t mode) {
  return call(__func__, [&](Machine&) {
    require(mode == CUBLAS_DEFAULT_MATH, CUDA_ERROR_INVALID_VALUE, "the mode must keep the full precision");
  });
}

extern "C" cublasStatus_t cublasSetStream_v2(cublasContext* handle, CUstream stream) {
  return call(__func__, [&](Machine&) { handle->stream = stream; });
}

#define DEFINE_GEMM(name, T)                                                                                          \
  extern "C" cublasStatus_t name(cublasContext* handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, \
                                 int k, const T* alpha, const T* a, int lda, long long stride_a, const T* b, int ldb, \
                                 long long stride_b, const T* beta, std::add_pointer_t<T> c, int ldc,                 \
                                 long long stride_c, int count) {                                                     \
    return call("gemm", [&](Machine& machine) {                                                                       \
      require(handle->context == machine.context(), CUDA_ERROR_INVALID_CONTEXT, "its context must be current");       \
      const CUstream_st& stream = machine.queue(handle->stream);                                                      \
      const Matrices<T> left(stream, a, op_a, m, k, lda, stride_a, count);                                            \
      const Matrices<T> right(stream, b, op_b, k, n, ldb, stride_b, count);                                           \
      const Matrices<T> result(stream, c, CUBLAS_OP_N, m, n, ldc, stride_c, count);                                   \
      for (int i = 0; i < count * m * n; ++i) {                                                                       \
        const int batch = i / (m * n), row = i / n % m, column = i % n;                                               \
        T sum = 0;                                                                                                    \
        for (int j = 0; j < k; ++j) sum += left(batch, row, j) * right(batch, j, column);                             \
        result(batch, row, column) = *alpha * sum + (*beta == 0 ? 0 : *beta * result(batch, row, column));            \
      }                                                                                                               \
    });                                                                                                               \
  }

DEFINE_GEMM(cublasSgemmStridedBatched, float)
DEFINE_GEMM(cublasDgemmStridedBatched, double)
