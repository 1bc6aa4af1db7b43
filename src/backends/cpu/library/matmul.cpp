#include "backends/cpu/library/matmul.h"

#include "backends/cpu/jit/executable_memory.h"
#include "backends/cpu/library/library_call.h"
#include "compiler/ir/cost.h"
#include "core/matrix_layout.h"
#include "runtime/parallel.h"

#ifdef ONEFOLD_HAS_DNNL
#include <dnnl.h>
#endif
#ifdef ONEFOLD_HAS_BLAS
#include <cblas.h>
#endif

namespace onefold {
namespace {

struct Matrix {
  bool transposed;
  std::int64_t leading;  ///< The step between rows as they are stored.

  explicit Matrix(const Layout& layout) : transposed(!is_row_major_matrix(layout)), leading(leading_stride(layout)) {}
};

struct Product {
  std::int64_t m, n, k;
  Matrix a, b;
};

struct Library {
  std::string_view name;
  void (*multiply)(const Product&, const void* a, const void* b, void* result) = nullptr;
};

#ifdef ONEFOLD_HAS_DNNL
void multiply_with_dnnl(const Product& p, const void* a, const void* b, void* result) {
  const dnnl_status_t status =
      dnnl_sgemm(p.a.transposed ? 'T' : 'N', p.b.transposed ? 'T' : 'N', p.m, p.n, p.k, 1, static_cast<const float*>(a),
                 p.a.leading, static_cast<const float*>(b), p.b.leading, 0, static_cast<float*>(result), p.n);
  check(status == dnnl_success, status == dnnl_out_of_memory ? ErrorKind::memory : ErrorKind::state,
        "matmul: oneDNN failed with status ", static_cast<int>(status));
}
#endif

#ifdef ONEFOLD_HAS_BLAS
template <class T, auto Gemm>
void multiply_with_blas(const Product& p, const void* a, const void* b, void* result) {
  Gemm(CblasRowMajor, p.a.transposed ? CblasTrans : CblasNoTrans, p.b.transposed ? CblasTrans : CblasNoTrans, p.m, p.n,
       p.k, 1, static_cast<const T*>(a), p.a.leading, static_cast<const T*>(b), p.b.leading, 0, static_cast<T*>(result),
       p.n);
}
#endif

Library library_for([[maybe_unused]] DType dtype) {
#ifdef ONEFOLD_HAS_DNNL
  if (dtype == DType::float32 && jit::allows_generated_code()) return {"onednn", multiply_with_dnnl};
#endif
#ifdef ONEFOLD_HAS_BLAS
  if (dtype == DType::float32) return {"blas", multiply_with_blas<float, cblas_sgemm>};
  if (dtype == DType::float64) return {"blas", multiply_with_blas<double, cblas_dgemm>};
#endif
  return {};
}

class MatmulStep final : public Executable {
 public:
  explicit MatmulStep(const Matmul& matmul)
      : matmul_(matmul),
        library_(library_for(matmul.dtype)),
        batch_(without_last(matmul.result.layout.shape, 2)),
        product_{matmul.result.layout.shape[batch_.size()], matmul.result.layout.shape.back(),
                 matmul.a.layout.shape.back(), Matrix(matmul.a.layout), Matrix(matmul.b.layout)} {}

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const auto multiply = [&](std::int64_t begin, std::int64_t end, int threads) {
      const LibraryThreads limit(threads);
      for (std::int64_t i = begin; i < end; ++i) {
        const Dims position = unravel(i, batch_);
        const auto address = [&](const Operand& x) { return x.address(buffers, position, size_of(matmul_.dtype)); };
        library_.multiply(product_, address(matmul_.a), address(matmul_.b), address(matmul_.result));
      }
    };
    const std::int64_t count = batch_.product();
    const int threads = threads_for(cost_);
    const bool shares_items = shares_whole_items(count, threads);
    const LibraryCall call(library_.name == "blas" && !shares_items && threads > 1);
    if (shares_items) {
      parallel_for(count, threads, [&](std::int64_t begin, std::int64_t end) { multiply(begin, end, 1); });
    } else {
      multiply(0, count, threads);
    }
  }

  KernelReport report(const BufferNamer& name) const override { return report_of(matmul_, library_.name, name); }

 private:
  Matmul matmul_;
  std::int64_t cost_ = 2 * cost_of(matmul_);  ///< A library packs both operands too.
  Library library_;
  Dims batch_;
  Product product_;
};

}  // namespace

bool has_matmul_library(DType dtype) { return library_for(dtype).multiply != nullptr; }

std::unique_ptr<Executable> compile_matmul(const Matmul& matmul) { return std::make_unique<MatmulStep>(matmul); }

}  // namespace onefold
