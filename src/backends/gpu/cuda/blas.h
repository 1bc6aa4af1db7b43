#pragma once

#include "backends/gpu/cuda/context.h"
#include "runtime/backend.h"

namespace onefold::cuda {

/// cuBLAS on one device. It is loaded for the first product.
class Blas {
 public:
  explicit Blas(Context& context) : context_(context) {}

  /// Null if cuBLAS is missing or cannot take the product.
  std::unique_ptr<Executable> compile(const Matmul& matmul);

 private:
  class Product;

  Context& context_;
  std::mutex mutex_;  ///< A handle holds its stream from one call to the next.
  Handle handle_ = nullptr;
};

}  // namespace onefold::cuda
