#pragma once

#include <map>
#include <vector>

#include "transforms/origin.h"

namespace onefold {

/// The gradients that have reached one tensor. Half types add up in float32, and are rounded once.
class GradientSum {
 public:
  bool empty() const { return !total_.defined(); }

  void add(const Tensor& gradient);
  void add(GradientSum other);
  /// Adds the gradient of a slice at the cost of that slice. If it returns false, `add` the whole gradient instead.
  bool try_add(const Region& region, const Tensor& gradient);

  // These two are not for an empty sum.
  Tensor copy_of(const Region& region);
  void clear(const Region& region);

  /// Undefined if the sum is empty.
  Tensor take() &&;

 private:
  /// By where they start. They have one shape and start at its multiples, so any two are apart.
  using Cells = std::map<std::vector<std::int64_t>, Tensor>;

  void widen();
  bool is_cell(const Region& region) const;
  Tensor read(const Region& region);
  void write(const Region& region, const Tensor& values);
  Tensor joined(Cells::const_iterator first, Cells::const_iterator last, Region box, int axis) const;
  void join_cells();

  Tensor total_;
  Tensor second_;  ///< Of a half type, and not added yet: two terms alone need no wider sum.
  DType dtype_ = DType::float32;

  // A trace cannot write in place. After a few regions, it keeps their new values apart and joins them once.
  int regions_ = 0;
  Cells cells_;
};

}  // namespace onefold
