#pragma once

#include <cstdint>
#include <optional>

#include "core/cache.h"
#include "onefold/tensor.h"

// Another library writes to shared memory without a word, so a gradient finds that out by checksums.
namespace onefold {

using Checksum = std::uint64_t;

/// Whether a `Loan` of any of the tensor's memory lives.
bool is_lent(const Tensor& tensor);

/// The checksum of the elements, if they are on the CPU and another library can reach them.
std::optional<Checksum> seal_of(const Tensor& tensor);

/// Looks for changes during one backward pass, in which it reads a tensor once however many calls used it.
class Audit {
 public:
  bool is_broken(Checksum seal, const Tensor& tensor) { return checksum(tensor) != seal; }

  /// For a tensor that had no seal when it was kept. A loan that has ended has put its writes in the `WriteLog`.
  bool has_changed_on_loan(const Tensor& tensor);

 private:
  Checksum checksum(const Tensor& tensor);

  KeyMap<std::optional<Checksum>> known_;
};

}  // namespace onefold
