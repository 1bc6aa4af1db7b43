#include "tree.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <bit>

#include "arguments.h"
#include "dataclasses.h"
#include "gil.h"
#include "support.h"

namespace onefold::python {
namespace {

// A layout lists its nodes parent first. Each is two words, its kind and a payload, and a tensor's shape follows it.
// A complex number's imaginary part follows it as a node of its own.
enum Kind : std::int64_t {
  tensor_leaf,
  none,
  boolean,
  integer,
  real,
  complex,
  object,
  list,
  tuple,
  named_tuple,
  dict,
  dataclass
};

constexpr int max_depth = 100;
constexpr std::int64_t rank_unit = 512;

/// An unhashable object can change, so equality now says nothing of the one that was traced.
bool is_hashable_and_equal(PyObject* a, PyObject* b) {
  int equal = 0;
  stopping_at_exit([&] {
    const Py_hash_t hash = PyObject_Hash(a);
    if (hash != -1 && hash == PyObject_Hash(b)) return void(equal = PyObject_RichCompareBool(a, b, Py_EQ));
    PyErr_Clear();
  });
  if (equal < 0) throw nb::python_error();
  return equal != 0;
}

bool same_object(const nb::object& a, const nb::object& b) {
  if (a.is(b)) return true;
  if (!a.type().is(b.type()) || !is_hashable_and_equal(a.ptr(), b.ptr())) return false;
  return PyUnicode_CheckExact(a.ptr()) ||
         nb::cast<bool>(call_python(package_function("_equality", "interchangeable"), a, b));
}

bool is_foreign_array(PyObject* value) {
  static PyObject* const dlpack = PyUnicode_InternFromString("__dlpack__");
  if (PyBytes_Check(value) || PyUnicode_Check(value)) return false;
  // `hasattr` would make an exception for each other object, on every call.
  return PyObject_CheckBuffer(value) != 0 || _PyType_Lookup(Py_TYPE(value), dlpack) != nullptr;
}

bool is_named_tuple(nb::handle value) {
  return PyTuple_Check(value.ptr()) && !PyTuple_CheckExact(value.ptr()) && nb::hasattr(value, "_make");
}

/// In rising order of importance.
enum class Contents : std::uint8_t { no_tensor, tensors, cycle };

Contents contents_of(nb::handle value, int depth = 0) {
  if (is_tensor(value)) return Contents::tensors;
  if (depth == max_depth) return Contents::cycle;
  Contents found = Contents::no_tensor;
  const auto is_in_cycle = [&](nb::handle part) {
    found = std::max(found, contents_of(part, depth + 1));
    return found == Contents::cycle;
  };
  if (PyTuple_CheckExact(value.ptr()) || PyList_CheckExact(value.ptr()) || is_named_tuple(value)) {
    for (const nb::handle item : nb::tuple(value)) {
      if (is_in_cycle(item)) break;
    }
  } else if (PyDict_CheckExact(value.ptr())) {
    for (const auto [key, item] : nb::borrow<nb::dict>(value)) {
      if (is_in_cycle(item)) break;
    }
  } else if (is_plain_dataclass(value)) {
    const StaticAttributes statics(value);
    for (const auto [name, item] : attributes_of(value)) {
      if (!statics.contains(name) && is_in_cycle(item)) break;
    }
  }
  return found;
}

/// One that leads back to itself, as through a field for its parent, is an object like any other.
bool nests_as_dataclass(nb::handle value, bool needs_tensor) {
  if (!is_plain_dataclass(value)) return false;
  const Contents contents = contents_of(value);
  return contents == Contents::tensors || (contents == Contents::no_tensor && !needs_tensor);
}

std::optional<nb::typed<nb::dict, nb::str, nb::object>> nested_attributes(nb::handle value) {
  if (!nests_as_dataclass(value, false)) return std::nullopt;
  const StaticAttributes statics(value);
  nb::dict nested;
  for (const auto [name, item] : attributes_of(value)) {
    if (!statics.contains(name)) nested[name] = item;
  }
  return nested;
}

nb::object with_attributes(nb::handle instance, const nb::dict& changed) {
  nb::object result = blank_instance(instance.type());
  for (const auto [name, item] : attributes_of(instance)) set_attribute(result, name, changed.get(name, item));
  return result;
}

}  // namespace

void bind_trees(nb::module_& support) {
  using namespace nb::literals;
  support.def("nested_attributes", nested_attributes, "value"_a.none(), "None unless it is a dataclass that nests.");
  support.def("with_attributes", with_attributes, "instance"_a, "changed"_a, "A copy of a dataclass, but for these.");
}

Tree::Tree(nb::handle value, LeafRules rules) : rules_(rules) { add(value, 0); }

Tree::Tree(nb::handle args, nb::handle kwargs, LeafRules rules) : rules_(rules) {
  layout.words_.reserve(64);
  leaves.reserve(8);
  layout.words_.insert(layout.words_.end(), {tuple, 2});
  add(args, 0);
  if (kwargs.is_valid()) {
    add(kwargs, 0);
  } else {
    layout.words_.insert(layout.words_.end(), {dict, 0});
  }
  const auto placed = std::ranges::find_if_not(leaves, &Tensor::is_number);
  layout.device_ = placed != leaves.end() ? placed->device() : default_device();
}

void Tree::add_tensor(Tensor tensor, bool is_float, bool is_numpy) {
  is_float |= tensor.is_number() && tensor.is_traced();
  is_numpy |= is_float && NumpyFloats::may_include(tensor);
  has_float_leaves |= is_float;
  has_numpy_floats |= is_numpy;
  const Dims& shape = tensor.shape();
  layout.words_.push_back(tensor_leaf);
  layout.words_.push_back(shape.size() * rank_unit + static_cast<int>(tensor.dtype()) * 8 + is_numpy * 4 +
                          is_float * 2 + tensor.is_number());
  for (const std::int64_t size : shape) layout.words_.push_back(size);
  leaves.push_back(std::move(tensor));
}

void Tree::add_dataclass(nb::handle value, int depth) {
  const StaticAttributes statics(value);
  const nb::dict attributes = attributes_of(value);
  layout.words_.insert(layout.words_.end(), {dataclass, static_cast<std::int64_t>(attributes.size())});
  layout.objects_.push_back(nb::borrow(value.type()));
  for (const auto [name, item] : attributes) {
    layout.objects_.push_back(nb::borrow(name));
    if (statics.contains(name)) {
      layout.words_.insert(layout.words_.end(), {object, 0});
      layout.objects_.push_back(nb::borrow(item));
    } else {
      add(item, depth + 1);
    }
  }
}

void Tree::add(nb::handle value, int depth) {
  if (is_tensor(value)) return add_tensor(unwrap(value));
  PyObject* const raw = value.ptr();
  const auto node = [&](Kind kind, std::int64_t payload) {
    layout.words_.push_back(kind);
    layout.words_.push_back(payload);
  };
  if (value.is_none()) return node(none, 0);
  if (rules_.integer_tensors && PyLong_Check(raw)) return add_tensor(to_operand(value));
  if (PyBool_Check(raw)) return node(boolean, raw == Py_True);
  // A subclass, such as numpy.float64, has arithmetic of its own.
  if (!rules_.float_tensors && rules_.any_object && !PyFloat_CheckExact(raw) && !PyComplex_CheckExact(raw) &&
      is_float_or_complex(value)) {
    layout.objects_.push_back(nb::borrow(value));
    return node(object, 0);
  }
  if (PyFloat_Check(raw)) {
    has_floats = true;
    const double number = PyFloat_AS_DOUBLE(raw);
    return rules_.float_tensors ? add_tensor(number, true, !PyFloat_CheckExact(raw))
                                : node(real, std::bit_cast<std::int64_t>(number));
  }
  if (PyLong_CheckExact(raw)) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(raw, &overflow);
    if (overflow == 0) return node(integer, number);
  }
  if (PyComplex_Check(raw)) {
    has_floats = true;
    if (rules_.float_tensors) return add_tensor(to_operand(value), true, !PyComplex_CheckExact(raw));
    node(complex, std::bit_cast<std::int64_t>(PyComplex_RealAsDouble(raw)));
    return node(real, std::bit_cast<std::int64_t>(PyComplex_ImagAsDouble(raw)));
  }

  check(depth < max_depth, ErrorKind::value, "lists, tuples and dicts may nest at most ", max_depth, " deep");
  const bool named = is_named_tuple(value);
  if (PyTuple_CheckExact(raw) || PyList_CheckExact(raw) || named) {
    const auto items = nb::borrow<nb::tuple>(checked(PySequence_Tuple(raw)));
    node(named ? named_tuple : PyList_Check(raw) ? list : tuple, PyTuple_GET_SIZE(items.ptr()));
    if (named) layout.objects_.push_back(nb::borrow(value.type()));
    for (const nb::handle item : items) add(item, depth + 1);
  } else if (PyDict_CheckExact(raw)) {
    node(dict, PyDict_GET_SIZE(raw));
    for (const auto [key, item] : nb::borrow<nb::dict>(value)) {
      layout.objects_.push_back(nb::borrow(key));
      add(item, depth + 1);
    }
  } else if (is_foreign_array(raw)) {
    add_tensor(to_argument(value));
  } else if (nests_as_dataclass(value, rules_.any_object && !rules_.every_dataclass)) {
    add_dataclass(value, depth);
  } else {
    if (!rules_.any_object && !PyUnicode_Check(raw) && !PyLong_Check(raw) && !nb::isinstance<DType>(value)) {
      fail(ErrorKind::dtype, "a traced function must return tensors, numbers, strings or None, in lists, tuples, ",
           "dicts and dataclasses, got ", class_name(value));
    }
    node(object, 0);
    layout.objects_.push_back(nb::borrow(value));
  }
}

class Layout::Reader {
 public:
  explicit Reader(const Layout& layout) : word_(layout.words_.data()), object_(layout.objects_.data()) {}

  template <class NextLeaf>
  nb::object build(const NextLeaf& next_leaf) {
    const auto [kind, payload] = next();
    switch (kind) {
      case tensor_leaf: return next_leaf();
      case none: return nb::none();
      case boolean: return nb::bool_(payload != 0);
      case integer: return nb::int_(payload);
      case real: return nb::float_(std::bit_cast<double>(payload));
      case complex:
        return checked(PyComplex_FromDoubles(std::bit_cast<double>(payload), std::bit_cast<double>(next().second)));
      case object: return *object_++;
      case dict: {
        nb::dict items;
        for (std::int64_t i = 0; i < payload; ++i) {
          const nb::object& key = *object_++;
          items[key] = build(next_leaf);
        }
        return items;
      }
      case dataclass: {
        nb::object instance = blank_instance(*object_++);
        for (std::int64_t i = 0; i < payload; ++i) {
          const nb::object& name = *object_++;
          set_attribute(instance, name, build(next_leaf));
        }
        return instance;
      }
      case list:
      case tuple:
      case named_tuple: break;
    }
    const nb::handle type = kind == named_tuple ? nb::handle(*object_++) : nb::handle();
    nb::object items = checked(kind == list ? PyList_New(payload) : PyTuple_New(payload));
    for (std::int64_t i = 0; i < payload; ++i) {
      PySequence_Fast_ITEMS(items.ptr())[i] = build(next_leaf).release().ptr();
    }
    return type.is_valid() ? call_python(type.attr("_make"), items) : items;
  }

  void gather(nb::handle value, Tensors& leaves) {
    const auto [kind, count] = next();
    if (kind == tensor_leaf) leaves.push_back(to_operand(value));
    if (kind == complex) next();
    if (kind == object || kind == named_tuple) ++object_;
    if (kind < list) return;
    if (kind == dataclass) return gather_attributes(value, count, leaves);
    const bool alike = kind == dict ? PyDict_Check(value.ptr()) : is_list_or_tuple(value);
    if (!value.is_none() && !(alike && static_cast<std::int64_t>(nb::len(value)) == count)) {
      fail(ErrorKind::value, "gradients and tangents must nest as their values do: expected a ",
           kind == dict ? "dict" : "list or tuple", " of ", count, " items, got ", class_name(value),
           alike ? text(" of ", nb::len(value)) : "");
    }
    for (std::int64_t i = 0; i < count; ++i) {
      const nb::object key = kind == dict ? *object_++ : nb::int_(i);
      gather(value.is_none() ? nb::borrow(value) : nb::object(value[key]), leaves);
    }
  }

 private:
  void gather_attributes(nb::handle value, std::int64_t count, Tensors& leaves) {
    const nb::object& type = *object_++;
    if (!value.is_none() && !value.type().is(type)) {
      fail(ErrorKind::value, "gradients and tangents must nest as their values do: expected a ",
           nb::type_name(type).c_str(), ", got ", class_name(value));
    }
    for (std::int64_t i = 0; i < count; ++i) {
      const nb::object& name = *object_++;
      gather(value.is_none() ? nb::borrow(value) : nb::getattr(value, name), leaves);
    }
  }

  std::pair<Kind, std::int64_t> next() {
    const std::pair node(static_cast<Kind>(word_[0]), word_[1]);
    word_ += 2 + (node.first == tensor_leaf ? node.second / rank_unit : 0);
    return node;
  }

  const std::int64_t* word_;
  const nb::object* object_;
};

bool Layout::matches(const Layout& other) const {
  return words_ == other.words_ && device_ == other.device_ &&
         std::equal(objects_.begin(), objects_.end(), other.objects_.begin(), same_object);
}

nb::object Layout::rebuild(std::span<const Tensor> leaves, nb::object (*leaf)(Tensor)) const {
  const Tensor* next = leaves.data();
  return Reader(*this).build([&] {
    const Tensor& x = *next++;
    return x.defined() ? leaf(x) : nb::none();
  });
}

nb::object Layout::rebuild_around(std::span<const nb::object> leaves) const {
  const nb::object* next = leaves.data();
  return Reader(*this).build([&] { return *next++; });
}

Tensors Layout::gather(nb::handle value) const {
  Tensors leaves;
  Reader(*this).gather(value, leaves);
  return leaves;
}

}  // namespace onefold::python
