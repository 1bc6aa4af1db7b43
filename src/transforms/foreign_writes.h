#pragma once

#include <optional>

#include "core/cache.h"
#include "onefold/graph.h"

// Another library writes to shared memory without a word, so a gradient finds that out by checksums. A *seal* is the
// checksum that a tensor had when it was kept or lent.
namespace onefold {

/// Whether the tensor has elements, on a device whose memory other libraries can reach.
bool is_shareable(const Tensor& tensor);

/// Whether a `Loan` of any of the tensor's memory lives, or has ended and is yet to be checked.
bool is_lent(const Tensor& tensor);

/// Undefined unless another library can reach the elements.
Tensor seal_of(const Tensor& tensor);

/// Looks for changes during one backward pass.
class Audit {
 public:
  Audit();

  /// Every seal must come here before any comes to `is_broken`, so that a device is waited for only once.
  void announce(const Tensor& seal, const Tensor& tensor);
  bool is_broken(const Tensor& seal, const Tensor& tensor);

  /// For a tensor that had no seal when it was kept. A loan that has ended has put its writes in the `WriteLog`.
  bool has_changed_on_loan(const Tensor& tensor);

 private:
  bool differs(const Tensor& seal, const Tensor& tensor);

  KeyMap<Tensor> checksums_;  ///< So that a tensor is read once, however many calls used it.
  Tensors drifts_;            ///< One for each device.
  std::optional<bool> are_devices_intact_;
};

}  // namespace onefold
