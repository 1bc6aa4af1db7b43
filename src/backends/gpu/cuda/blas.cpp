#include "backends/gpu/cuda/blas.h"

#include <climits>

#include "backends/gpu/cuda/toolkit.h"
#include "core/matrix_layout.h"

namespace onefold::cuda {

struct Cublas {
  static constexpr int math_without_tf32 = 0;
  static constexpr Status allocation_failed = 3;
  static constexpr int any_algorithm = -1;
  using Gemm = Status(Handle, int transpose_a, int transpose_b, int m, int n, int k, const void* alpha, const void* a,
                      int type_a, int leading_a, std::int64_t stride_a, const void* b, int type_b, int leading_b,
                      std::int64_t stride_b, const void* beta, void* c, int type_c, int leading_c,
                      std::int64_t stride_c, int count, int compute_type, int algorithm);

  SharedLibrary library;
  Status (*create)(Handle*) = library.get<Status(Handle*)>("cublasCreate_v2");
  Status (*set_math_mode)(Handle, int) = library.get<Status(Handle, int)>("cublasSetMathMode");
  Status (*set_stream)(Handle, Stream) = library.get<Status(Handle, Stream)>("cublasSetStream_v2");
  Gemm* gemm = library.get<Gemm>("cublasGemmStridedBatchedEx");
};

namespace {

std::shared_ptr<const Cublas> load_cublas(int newest_toolkit) {
  for (int major_version = newest_toolkit; major_version >= driver_major_version() - 1; --major_version) {
    try {
      return std::make_shared<const Cublas>(Cublas{toolkit_library("cublas", major_version)});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the generated product stands in
    }
  }
  return nullptr;
}

void check_cublas(Status status, const char* task) {
  check(status == 0, status == Cublas::allocation_failed ? ErrorKind::memory : ErrorKind::state, "cuBLAS could not ",
        task, ", with status ", status);
}

/// Its `cudaDataType`.
int data_type(DType dtype) {
  constexpr int float32 = 0, float64 = 1, float16 = 2, bfloat16 = 14;
  if (is_half(dtype)) return dtype == DType::float16 ? float16 : bfloat16;
  return dtype == DType::float32 ? float32 : float64;
}

/// The `cublasComputeType_t` that sums in this dtype.
int compute_type(DType dtype) {
  constexpr int float32 = 68, float64 = 70;
  return dtype == DType::float32 ? float32 : float64;
}

bool suits_cublas(const Operand& x) {
  const std::int64_t rows = x.layout.shape[x.layout.shape.size() - 2];
  const std::int64_t columns = x.layout.shape.back();
  // A lone element may be a number in the host's memory.
  return x.layout.shape.product() > 0 && rows * columns > 1 &&
         std::max({rows, columns, leading_stride(x.layout)}) <= INT_MAX;
}

}  // namespace

class Blas::Product final : public Executable {
 public:
  Product(Blas& blas, const Cublas& cublas, const Matmul& matmul)
      : blas_(blas), cublas_(cublas), matmul_(matmul), outer_(without_last(matmul.result.layout.shape, 2)) {
    // One call takes as many of the last batch axes as have a single stride in each operand.
    for (int axis = outer_.size() - 1; axis >= 0; outer_.erase(axis--)) {
      if (outer_[axis] == 1) continue;
      const std::int64_t a = matmul.a.layout.strides[axis];
      const std::int64_t b = matmul.b.layout.strides[axis];
      const bool continues = count_ == 1 ? a >= 0 && b >= 0 : a == count_ * stride_a_ && b == count_ * stride_b_;
      if (!continues || count_ * outer_[axis] > INT_MAX) break;
      if (count_ == 1) std::tie(stride_a_, stride_b_) = std::pair(a, b);
      count_ *= outer_[axis];
    }
  }

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const auto& [dtype, a, b, result] = matmul_;
    const ContextScope scope(blas_.context_.handle());
    Stream stream = blas_.context_.stream_for(std::array{buffers[a.buffer], buffers[b.buffer], buffers[result.buffer]});
    const std::lock_guard lock(blas_.mutex_);
    check_cublas(cublas_.set_stream(blas_.handle_, stream), "set its stream");
    for (std::int64_t i = 0; i < outer_.product(); ++i) {
      if (dtype == DType::float64) {
        multiply<double>(buffers, unravel(i, outer_));
      } else {
        multiply<float>(buffers, unravel(i, outer_));
      }
    }
  }

  KernelReport report(const BufferNamer& name) const override { return report_of(matmul_, "cublas", name); }

 private:
  /// cuBLAS reads matrices by columns, so it is asked for the transpose of the result: b' a'. It sums in `T`.
  template <class T>
  void multiply(std::byte* const* buffers, const Dims& position) const {
    const auto& [dtype, a, b, result] = matmul_;
    const std::int64_t rows = a.layout.shape[a.layout.shape.size() - 2];
    const std::int64_t columns = b.layout.shape.back();
    const T one = 1;
    const T zero = 0;
    const DType wide = matmul_.result_dtype();
    check_cublas(cublas_.gemm(blas_.handle_, !is_row_major_matrix(b.layout), !is_row_major_matrix(a.layout), columns,
                              rows, a.layout.shape.back(), &one, b.address(buffers, position, size_of(dtype)),
                              data_type(dtype), leading_stride(b.layout), stride_b_,
                              a.address(buffers, position, size_of(dtype)), data_type(dtype), leading_stride(a.layout),
                              stride_a_, &zero, result.address(buffers, position, sizeof(T)), data_type(wide), columns,
                              rows * columns, count_, compute_type(wide), Cublas::any_algorithm),
                 "multiply");
  }

  Blas& blas_;
  const Cublas& cublas_;
  Matmul matmul_;
  Dims outer_;  ///< The batch axes that take a call for each position.
  std::int64_t count_ = 1;
  std::int64_t stride_a_ = 0;
  std::int64_t stride_b_ = 0;
};

std::unique_ptr<Executable> Blas::compile(const Matmul& matmul) {
  if (!suits_cublas(matmul.a) || !suits_cublas(matmul.b)) return nullptr;
  const std::lock_guard lock(mutex_);
  if (!cublas_) cublas_ = load_cublas(newest_toolkit_);
  const Cublas* cublas = cublas_->get();
  if (cublas == nullptr) return nullptr;
  if (handle_ == nullptr) {
    const ContextScope scope(context_.handle());
    Handle created = nullptr;
    if (cublas->create(&created) != 0) return nullptr;
    check_cublas(cublas->set_math_mode(created, Cublas::math_without_tf32), "set its precision");
    handle_ = created;
  }
  return std::make_unique<Product>(*this, *cublas, matmul);
}

}  // namespace onefold::cuda
