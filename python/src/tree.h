#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "bindings.h"

namespace onefold::python {

/// What a value of nested lists, tuples, dicts and dataclasses is, apart from the data of its tensors.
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

  /// The objects among the leaves, the keys of dicts, and the types of named tuples and of dataclasses, with their
  /// attributes' names.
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
  /// A dataclass nests even if it holds no tensor. Otherwise that is a static object, if there may be those.
  bool every_dataclass = false;
};

/// While one lives that `is_on`, a traced number of this thread may stand for one of NumPy's, such as `numpy.float64`.
class NumpyFloats {
 public:
  explicit NumpyFloats(bool is_on) : was_on_(std::exchange(is_on_, is_on_ || is_on)) {}
  ~NumpyFloats() { is_on_ = was_on_; }
  NumpyFloats(const NumpyFloats&) = delete;
  NumpyFloats& operator=(const NumpyFloats&) = delete;

  static bool may_include(const Tensor& x) { return is_on_ && x.is_number() && x.is_traced(); }

 private:
  static inline thread_local bool is_on_ = false;
  bool was_on_;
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
  bool has_numpy_floats = false;  ///< Some of those may be of a subclass.

 private:
  void add(nb::handle value, int depth);
  void add_dataclass(nb::handle value, int depth);
  void add_tensor(Tensor tensor, bool is_float = false, bool is_numpy = false);

  LeafRules rules_;
};

}  // namespace onefold::python
