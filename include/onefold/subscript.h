// What goes between the brackets of `x[...]`.
#pragma once

#include <concepts>
#include <initializer_list>
#include <utility>
#include <vector>

#include "onefold/ops/indexing.h"

namespace onefold {

/// One index, as in `x[0]`, `x[Slice{1, 3}]` or `x[x > 0]`, or several in braces, as in `x[{Ellipsis{}, 0}]`.
struct Subscript {
  template <std::convertible_to<Index> T>
  Subscript(T index) : indices{Index(std::move(index))} {}
  Subscript(std::initializer_list<Index> indices) : indices(indices) {}

  std::vector<Index> indices;
};

}  // namespace onefold
