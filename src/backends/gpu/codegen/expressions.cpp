#include "backends/gpu/codegen/expressions.h"

#include <array>
#include <stdexcept>

namespace onefold::gpu {
namespace {

std::string saturated(const std::string& x, DType from, DType to) {
  const int value_bits = 8 * size_of(to) - (is_unsigned(to) ? 0 : 1);
  const std::string limit = text("0x1p", value_bits, from == DType::float32 ? "f" : "");
  return text(x, " >= ", limit, " ? ", literal(identity_of(Reduction::min, to), to), " : ", x, " > ",
              is_unsigned(to) ? "0" : "-" + limit, " ? (", type_of(to), ')', x, " : ", x, " != ", x,
              " ? 0 : ", literal(identity_of(Reduction::max, to), to));
}

/// It wraps, by way of an unsigned type.
std::string integer_expression(Primitive primitive, DType dtype, const std::string& a, const std::string& b) {
  const std::string wrap = size_of(dtype) == 8 ? "(u64)" : "(u32)";
  const int bits = 8 * size_of(dtype);
  std::string negated = text("0 - ", wrap, a);
  const std::string by_minus_one = is_unsigned(dtype) ? "0" : b + " == -1";
  switch (primitive) {
    case Primitive::add: return text(wrap, a, " + ", wrap, b);
    case Primitive::sub: return text(wrap, a, " - ", wrap, b);
    case Primitive::mul: return text(wrap, a, " * ", wrap, b);
    case Primitive::div:
      return text(b, " == 0 ? 0 : ", by_minus_one, " ? ", negated, " : ", wrap, '(', a, " / ", b, ')');
    case Primitive::rem: return text(b, " == 0 ? 0 : ", by_minus_one, " ? 0 : ", a, " % ", b);
    case Primitive::neg: return negated;
    case Primitive::abs: return text(a, " > 0 ? ", wrap, a, " : ", negated);
    case Primitive::bit_and: return text(a, " & ", b);
    case Primitive::bit_or: return text(a, " | ", b);
    case Primitive::bit_xor: return text(a, " ^ ", b);
    case Primitive::shl: return text(wrap, b, " < ", bits, " ? ", wrap, a, " << ", b, " : 0");
    case Primitive::shr: return text(wrap, b, " < ", bits, " ? ", a, " >> ", b, " : ", a, " >> ", bits - 1, " >> 1");
    case Primitive::pow: return text("integer_power((u64)", a, ", (u", bits, ')', b, ')');
    default: throw std::logic_error(text("onefold: no expression for ", name_of(primitive), " on ", dtype));
  }
}

/// Both dialects overload the C library's names.
std::string floating_expression(Primitive primitive, std::span<const std::string> operands) {
  const auto infix = [&](char symbol) { return text(operands[0], ' ', symbol, ' ', operands[1]); };
  if (primitive == Primitive::add) return infix('+');
  if (primitive == Primitive::sub) return infix('-');
  if (primitive == Primitive::mul) return infix('*');
  if (primitive == Primitive::div) return infix('/');
  if (primitive == Primitive::neg) return "-" + operands[0];
  std::string call(primitive == Primitive::rem     ? "fmod"
                   : primitive == Primitive::abs   ? "fabs"
                   : primitive == Primitive::round ? "rint"
                                                   : name_of(primitive));
  for (const std::string& operand : operands) call += (&operand == operands.data() ? "(" : ", ") + operand;
  return call + ")";
}

std::string untyped_expression(Primitive primitive, DType operand, DType result,
                               std::span<const std::string> operands) {
  const std::string& a = operands[0];
  const std::string& b = operands.back();
  if (primitive == Primitive::cast) return cast(a, operand, result);
  if (primitive == Primitive::bitcast) {
    return from_bits(is_floating(operand) && !is_half(operand) ? text("bits_of_", type_of(operand), '(', a, ')') : a,
                     result);
  }
  if (primitive == Primitive::select) return text(a, " ? ", operands[1], " : ", b);
  if (is_comparison(primitive))
    return text(a, primitive == Primitive::eq ? " == " : primitive == Primitive::lt ? " < " : " <= ", b);
  if (primitive == Primitive::min || primitive == Primitive::max) {
    const std::string is_nan = is_floating(operand) ? text(" || ", a, " != ", a) : "";
    return text(a, primitive == Primitive::min ? " < " : " > ", b, is_nan, " ? ", a, " : ", b);
  }
  return is_floating(operand) ? floating_expression(primitive, operands) : integer_expression(primitive, operand, a, b);
}

}  // namespace

std::string type_of(DType dtype) {
  constexpr std::array<const char*, real_dtypes.size()> names{"u8",  "i8",  "i16", "i32", "i64", "u8", "u16",
                                                              "u32", "u64", "u16", "u16", "f32", "f64"};
  return names[static_cast<int>(dtype)];
}

std::string from_bits(const std::string& bits, DType dtype) {
  if (dtype == DType::float32) return text("as_f32((u32)", bits, ')');
  return dtype == DType::float64 ? text("as_f64(", bits, ')') : text('(', type_of(dtype), ')', bits);
}

std::string literal(Bits bits, DType dtype) { return from_bits(text(bits, "UL"), dtype); }

std::string cast(const std::string& x, DType from, DType to) {
  if (from == to) return x;
  if (is_half(from)) return cast(text("from_", from, '(', x, ')'), DType::float32, to);
  if (is_half(to)) {
    const bool is_exact = from == DType::float32 || size_of(from) < 4;
    const char* source = from == DType::float64 ? "f64" : is_unsigned(from) ? "u64" : "i64";
    return text("to_", to, '(', is_exact ? "(f32)" + x : text("odd_from_", source, '(', x, ')'), ')');
  }
  if (to == DType::bool_) return text("(u8)(", x, " != 0)");
  return text('(', type_of(to), ")(", is_floating(from) && is_integer(to) ? saturated(x, from, to) : x, ')');
}

std::string expression(Primitive primitive, DType operand, DType result, std::span<const std::string> operands) {
  return text('(', type_of(result), ")(", untyped_expression(primitive, operand, result, operands), ')');
}

}  // namespace onefold::gpu
