#pragma once

#include "backends/gpu/cuda/context.h"
#include "runtime/backend.h"

namespace onefold::cuda {

struct Cublas;

/// cuBLAS on one device. It is loaded for the first product.
class Blas {
 public:
  /// It takes no major version of CUDA after `newest_toolkit`.
  Blas(Context& context, int newest_toolkit) : context_(context), newest_toolkit_(newest_toolkit) {}

  /// Null if cuBLAS is missing or cannot take the product.
  std::unique_ptr<Executable> compile(const Matmul& matmul);

 private:
  class Product;

  Context& context_;
  int newest_toolkit_;
  std::optional<std::shared_ptr<const Cublas>> cublas_;  ///< Null if it is missing.
  std::mutex mutex_;                                     ///< A handle holds its stream from one call to the next.
  Handle handle_ = nullptr;
};

}  // namespace onefold::cuda
