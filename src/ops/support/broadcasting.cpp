#include "ops/support/broadcasting.h"

#include <algorithm>
#include <string>

#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

/// `shorter`, with as many trailing ones as make it start at `axis` of `longer`.
Dims aligned_shape(const Dims& shorter, const Dims& longer, std::int64_t axis) {
  const int rank = longer.size();
  check(shorter.size() < rank || axis == 0, ErrorKind::axis, "axis must be -1 or 0 for shapes of equal rank, got axis ",
        axis, " for shapes ", longer, " and ", shorter);
  check(axis >= 0 && axis < rank, ErrorKind::axis, "axis must be in [-1, ", rank, "), got ", axis);
  Dims shape = shorter;
  while (axis + shape.size() < rank) shape.push_back(1);
  while (axis + shape.size() > rank) {
    check(shape.back() == 1, ErrorKind::shape, "sizes beyond the last axis must be 1, got shape ", shorter, " at axis ",
          axis, " of shape ", longer);
    shape.erase(shape.size() - 1);
  }
  check(common_shape(shape, longer).has_value(), ErrorKind::shape, "sizes must be equal or 1 to broadcast, got shape ",
        shorter, " at axis ", axis, " of shape ", longer);
  return shape;
}

bool all_numbers(std::initializer_list<Tensor> operands) { return std::ranges::all_of(operands, &Tensor::is_number); }

}  // namespace

std::optional<Dims> common_shape(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return common_shape(b, a);
  Dims shape = a;
  for (int i = 0; i < b.size(); ++i) {
    std::int64_t& size = shape[a.size() - b.size() + i];
    if (size != b[i] && size != 1 && b[i] != 1) return std::nullopt;
    if (size == 1) size = b[i];
  }
  return shape;
}

Dims broadcast_shape(const Dims& a, const Dims& b) {
  const std::optional<Dims> shape = common_shape(a, b);
  if (!shape) fail(ErrorKind::shape, "sizes must be equal or 1 to broadcast, got shapes ", a, " and ", b);
  return *shape;
}

bool broadcasts_to(const Dims& from, const Dims& to) { return common_shape(from, to) == to; }

Tensor stretched(const Tensor& x, const Dims& shape) {
  if (x.shape() == shape) return x;
  check_sizes(shape);
  check(broadcasts_to(x.shape(), shape), ErrorKind::shape, "each size must be 1 or that of the target, got shape ",
        x.shape(), " for target ", shape);
  return primitive::broadcast(x, shape);
}

std::array<Tensor, 2> broadcast_pair(const Tensor& x1, const Tensor& x2, std::int64_t axis) {
  std::array pair{x1, x2};
  if (x1.shape() == x2.shape()) return pair;
  if (axis != -1) {
    const int shorter = x1.ndim() < x2.ndim() ? 0 : 1;
    const Dims aligned = aligned_shape(pair[shorter].shape(), pair[1 - shorter].shape(), axis);
    pair[shorter] = primitive::reshape(pair[shorter], aligned);
  }
  const Dims shape = broadcast_shape(pair[0].shape(), pair[1].shape());
  return {stretched(pair[0], shape), stretched(pair[1], shape)};
}

DType operand_dtype(std::initializer_list<Tensor> operands, Domain domain) {
  const DType dtype = promoted(operands, domain);
  const bool is_wide = is_inexact(dtype) && all_numbers(operands);
  return is_wide ? promote_types(dtype, DType::float64) : dtype;
}

Tensor number_if_all_are(std::initializer_list<Tensor> operands, const Tensor& result) {
  return all_numbers(operands) ? primitive::cast(result, result.dtype(), CastMode::number) : result;
}

Composite<Tensor(Tensor)> unary(std::string_view name, Domain domain, UnaryFormula formula) {
  return {std::string(name),
          [=](const Tensor& x) { return number_if_all_are({x}, formula(convert(x, operand_dtype({x}, domain)))); }};
}

Binary::Binary(std::string_view name, Domain domain, BinaryFormula formula)
    : name_(name),
      domain_(domain),
      composite_(std::string(name), [=](const Tensor& x1, const Tensor& x2, std::int64_t axis) {
        const DType dtype = operand_dtype({x1, x2}, domain);
        const auto [a, b] = broadcast_pair(convert(x1, dtype), convert(x2, dtype), axis);
        return number_if_all_are({x1, x2}, formula(a, b));
      }) {}

Tensor Binary::operator()(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) const {
  if (!is_integer_number(x1) && !is_integer_number(x2)) return composite_(x1, x2, axis, out);
  return blaming(name_, [&] {
    const DType dtype = operand_dtype({x1, x2}, domain_);
    return composite_(fitting(x1, dtype), fitting(x2, dtype), axis, out);
  });
}

}  // namespace onefold::ops
