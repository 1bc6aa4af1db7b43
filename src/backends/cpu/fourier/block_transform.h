#pragma once

#include "backends/cpu/fourier/factors.h"

namespace onefold::fourier {

/// The complex transform of a block, in place. A length with a large prime factor takes Bluestein's algorithm.
class BlockTransform {
 public:
  BlockTransform(const Kernels& kernels, std::int64_t length, std::int64_t sign);

  /// In cycles, roughly.
  static double cost(const Kernels& kernels, std::int64_t length);

  /// Where the terms must be loaded. They leave in order.
  Slots slots() const { return slots_.data(); }
  Slots in_order() const { return in_order_.data(); }
  /// The block and both lists of slots have room for one more term, which a real transform needs.
  std::int64_t bytes() const;

  void run(std::byte* block) const;

 private:
  void prepare_convolution(std::int64_t sign);
  /// Those of `passes_` up to `last`, on one transform of that pass.
  void run_passes(std::byte* block, std::int64_t last) const;

  const Kernels& kernels_;
  std::int64_t length_;
  std::int64_t padded_;  ///< The length that the passes transform.
  std::vector<Pass> passes_;
  std::vector<Factors> tables_;  ///< What the passes point to.
  std::vector<std::int32_t> slots_, in_order_;

  // For Bluestein's algorithm.
  std::vector<std::int32_t> forward_slots_, inverse_slots_;
  Factors chirp_, filter_;
};

}  // namespace onefold::fourier
