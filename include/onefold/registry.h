// Every built-in operator, by name. The build makes this list from the declarations in onefold/ops/.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "onefold/tensor.h"

namespace onefold::registry {

/// An argument or a result. `std::monostate` stands for one that is absent.
using Value = std::variant<std::monostate, Tensor, Tensors, bool, std::int64_t, double, std::string, DType, Dims,
                           std::vector<double>, std::vector<Dims>>;

/// What a parameter or a result holds.
enum class Type : std::uint8_t {
  none,                  ///< The result of an operator that only writes in place.
  tensor,                ///< `Tensor`, which may be a host number.
  count,                 ///< A `Tensor` whose value decides a shape. A trace can read it only if it is a host number.
  tensors,               ///< `Tensors`.
  boolean,               ///< `bool`.
  integer,               ///< `std::int64_t`.
  real,                  ///< `double`.
  string,                ///< `std::string`.
  dtype,                 ///< `DType`.
  dims,                  ///< `Dims`: a shape, a list of axes, or a value for each axis.
  sizes,                 ///< `Dims` in which -1 keeps the size of an axis.
  reals,                 ///< `std::vector<double>`.
  dims_or_string,        ///< The padding of a convolution.
  real_or_string,        ///< The order of a matrix norm.
  integer_or_dims_pair,  ///< A count of axes, or a `std::vector<Dims>` with a list of axes for each of two tensors.
};

std::string_view name_of(Type type);

/// What an operator does with a tensor.
enum class Use : std::uint8_t {
  read,
  like,           ///< It takes only the shape, the dtype and the device.
  written,        ///< It writes in place.
  maybe_written,  ///< It writes in place or only reads, as other arguments say.
};

struct Parameter {
  std::string_view name;
  Type type;
  Use use;
  bool is_optional;          ///< It may be absent.
  bool is_keyword_only;      ///< Python takes it by name alone.
  Value (*default_value)();  ///< Null if it has no default.
};

/// An argument that is given by the name of its parameter.
struct Keyword {
  std::string_view name;
  Value value;
};

struct OperatorInfo {
  std::string_view name;    ///< As Python spells it: "relu", "linalg.solve".
  std::string_view family;  ///< The title of its header.
  std::string_view contract;
  std::span<const Parameter> parameters;  ///< All but `out`.
  Type result;                            ///< `tensor`, `tensors` or `none`.
  std::string_view result_name;           ///< What several results are called together, if anything: "TopK", "QR".
  bool has_out;
  bool creates;  ///< Its result goes to the default device, so Python lets a call name one.
  /// The operator itself. It needs a value for each parameter, of exactly that parameter's type.
  Value (*function)(const Value* const* arguments, Out out);

  /// Calls the operator. A parameter that gets no argument takes its default. A number serves for a tensor, and an
  /// integer for a real number or for `Dims`. An argument that is missing, unknown or of another type is an error.
  Value operator()(std::span<const Value> arguments, std::span<const Keyword> keywords = {}, Out out = {}) const;
  Value operator()(std::initializer_list<Value> arguments, std::initializer_list<Keyword> keywords = {},
                   Out out = {}) const {
    return (*this)(std::span(arguments), std::span(keywords), out);
  }

  /// "solve", for "linalg.solve".
  std::string_view short_name() const { return name.substr(name.find('.') + 1); }
};

/// Family by family, in the order of their declarations.
std::span<const OperatorInfo> operators();
/// Null if there is none of this name.
const OperatorInfo* find(std::string_view name);

}  // namespace onefold::registry
