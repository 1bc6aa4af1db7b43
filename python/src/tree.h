#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "bindings.h"

namespace onefold::python {

/// What a value of nested lists, tuples and dicts is, apart from the data of its tensors.
class Layout {
 public:
  /// Whether the two trace alike: equal nesting, static leaves and device, and tensors of equal shape and dtype.
  bool matches(const Layout& other) const;

  /// The value again, around these tensors. An undefined tensor becomes None.
  nb::object rebuild(std::span<const Tensor> leaves, nb::object (*leaf)(Tensor) = wrap) const;

  /// `rebuild`, with any objects in place of the tensors.
  nb::object rebuild_around(std::span<const nb::object> leaves) const;

  /// What `value` has in the place of each tensor. It must nest alike, but None may stand for any part.
  Tensors gather(nb::handle value) const;

  /// The objects among the leaves, the keys of dicts, and the types of named tuples.
  const std::vector<nb::object>& objects() const { return objects_; }

 private:
  friend class Tree;
  class Reader;

  std::vector<std::int64_t> words_;
  std::vector<nb::object> objects_;
  Device device_;  ///< Of the call, if these are its arguments.
};

struct LeafRules {
  bool float_tensors = false;    ///< Python floats are host numbers, not static.
  bool any_object = true;        ///< Objects of any type may be static leaves.
  bool integer_tensors = false;  ///< Python's integers and bools are host numbers, not static.
};

/// A nested value, split into its tensors and the rest.
class Tree {
 public:
  Tree(nb::handle value, LeafRules rules);
  /// As the pair (args, kwargs). `kwargs` may be null.
  Tree(nb::handle args, nb::handle kwargs, LeafRules rules);

  Layout layout;
  Tensors leaves;
  bool has_floats = false;
  bool has_float_leaves = false;  ///< Some stand for Python floats: its own, or those of an enclosing trace.

 private:
  void add(nb::handle value, int depth);
  void add_tensor(Tensor tensor, bool is_float = false);

  LeafRules rules_;
};

}  // namespace onefold::python
