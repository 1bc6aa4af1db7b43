#include "onefold/ops/fft.h"

#include <algorithm>
#include <cmath>

#include "onefold/ops/manipulation.h"
#include "ops/fourier/stages.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold::fft {

using namespace ops;

namespace {

constexpr std::int64_t longest = std::int64_t{1} << 31;  // so that the square of a position fits 64 bits
constexpr std::int64_t forward = -1, inverse = 1;

enum class Norm : std::uint8_t { backward, ortho, forward };
constexpr std::array<std::string_view, 3> norm_names{"backward", "ortho", "forward"};

void check_transform_length(std::int64_t length) {
  check(length >= 1 && length <= longest, ErrorKind::value, "the length of a transform must be in [1, 2^31], got ",
        length);
}

Tensor along_axis(const Tensor& x, int axis, const FourierProblem& problem);

Tensor axis_body(const Tensor& x, int axis, FourierKind kind, std::int64_t length, std::int64_t sign, double scale) {
  const FourierProblem problem{kind, length, sign, scale};
  const Dims& shape = x.shape();
  Dims lines{sizes_of(shape, 0, axis).product(), shape[axis], sizes_of(shape, axis + 1, shape.size()).product()};
  const Tensor terms = primitive::reshape(x, lines);
  const Tensor y = is_complex(x.dtype()) ? fourier_transform(real(terms), imag(terms), problem)
                                         : fourier_transform(terms, {}, problem);
  const Dims result = spliced(shape, axis, axis + 1, {problem.result_terms()});
  if (kind == FourierKind::to_real) return primitive::reshape(y, result);
  const auto part = [&](int which) { return primitive::reshape(narrowed(y, 3, which, 1), result); };
  return of_two<Primitive::complex>(part(0), part(1));
}

/// The adjoint is the transform of the other sign. In `to_real`, a term also stands for its partner.
Tensors axis_rule(const Tensor& gradient, const Tensor& /*output*/, const Tensor& x, int axis, FourierKind kind,
                  std::int64_t length, std::int64_t sign, double scale) {
  const Tensor g = working(gradient);
  if (kind == FourierKind::complex) return {along_axis(g, axis, {kind, length, -sign, scale})};
  const Dims column = spliced(Dims::filled(x.ndim() - axis, 1), 0, 1, {length / 2 + 1});
  const Tensor counts = primitive::reshape(convert(has_partner(length), real_dtype(g.dtype())) + 1, column);
  if (kind == FourierKind::to_real)
    return {along_axis(g, axis, {FourierKind::from_real, length, -sign, scale}) * counts};
  return {along_axis(g * (1 / counts), axis, {FourierKind::to_real, length, -sign, scale})};
}

/// `x` has the terms that the problem takes, in a dtype of 32 or 64 bits for each part.
Tensor along_axis(const Tensor& x, int axis, const FourierProblem& problem) {
  static const auto op = custom_vjp("fourier_along_axis", axis_body, axis_rule);
  return op(x, axis, problem.kind, problem.length, problem.sign, problem.scale);
}

/// Cut, or padded with zeros.
Tensor resized(const Tensor& x, int axis, std::int64_t terms) {
  if (terms <= x.shape(axis)) return narrowed(x, axis, 0, terms);
  const Dims missing = spliced(x.shape(), axis, axis + 1, {terms - x.shape(axis)});
  return primitive::concat(Tensors{x, stretched(convert(0, x.dtype()), missing)}, axis);
}

/// In the order given, since the last is that of the real transform.
Dims axes_to_transform(const Tensor& x, const std::optional<Dims>& lengths, const Axes& axes) {
  const int rank = x.ndim();
  axes.normalized(rank);  // which refuses an axis that is named twice
  Dims listed = axes.listed().value_or(axis_range(lengths ? std::max(rank - lengths->size(), 0) : 0, rank));
  for (std::int64_t& axis : listed) axis = normalize_axis(axis, rank);
  if (lengths) {
    check(lengths->size() == listed.size(), ErrorKind::value, "s must have a length for each axis, got ", *lengths,
          " for axes ", listed);
  }
  return listed;
}

Tensor transform_body(const Tensor& input, const std::optional<Dims>& lengths, const Axes& listed, Norm norm,
                      FourierKind last_kind, std::int64_t sign) {
  Tensor x = working(input);
  check(last_kind != FourierKind::from_real || !is_complex(x.dtype()), ErrorKind::dtype, "x must be real, got ",
        x.dtype(), ": take its real part, or the complex transform");
  const Dims axes = axes_to_transform(x, lengths, listed);
  check(last_kind == FourierKind::complex || !axes.empty(), ErrorKind::axis,
        "a real transform needs an axis, got none for shape ", x.shape());
  std::vector<FourierProblem> problems;
  for (int i = 0; i < axes.size(); ++i) {
    const FourierKind kind = i == axes.size() - 1 ? last_kind : FourierKind::complex;
    const std::int64_t size = x.shape()[axes[i]], whole = kind == FourierKind::to_real ? 2 * (size - 1) : size;
    const std::int64_t length = lengths && (*lengths)[i] != -1 ? (*lengths)[i] : whole;
    check_transform_length(length);
    const auto terms = static_cast<double>(length);
    const bool divides = (norm == Norm::backward) == (sign == inverse);
    problems.push_back({kind, length, sign, norm == Norm::ortho ? 1 / std::sqrt(terms) : divides ? 1 / terms : 1});
    if (problems.back().input_terms() < size) x = resized(x, static_cast<int>(axes[i]), problems.back().input_terms());
  }
  for (int turn = 0; turn < axes.size(); ++turn) {
    const int i = last_kind == FourierKind::to_real ? turn : axes.size() - 1 - turn, axis = static_cast<int>(axes[i]);
    x = along_axis(resized(x, axis, problems[i].input_terms()), axis, problems[i]);
  }
  return axes.empty() ? convert(x, complex_dtype(x.dtype())) : x;
}

/// One of the ten transforms.
class Transform {
 public:
  Transform(const char* name, FourierKind kind, std::int64_t sign)
      : name_(name), op_(name, [=](const Tensor& x, const std::optional<Dims>& lengths, const Axes& axes, Norm norm) {
          return transform_body(x, lengths, axes, norm, kind, sign);
        }) {}

  Tensor operator()(const Tensor& x, const std::optional<Dims>& lengths, const Axes& axes, std::string_view norm,
                    Out out) const {
    const auto* const named = std::ranges::find(norm_names, norm);
    check(named != norm_names.end(), ErrorKind::value, name_, ": norm must be 'backward', 'ortho' or 'forward', got '",
          norm, "'");
    return op_(x, lengths, axes, static_cast<Norm>(named - norm_names.begin()), out);
  }

  Tensor operator()(const Tensor& x, std::optional<std::int64_t> n, std::int64_t axis, std::string_view norm,
                    Out out) const {
    if (n) blaming(name_, [&] { check_transform_length(*n); });
    return (*this)(x, n ? std::optional(Dims{*n}) : std::nullopt, Axes(axis), norm, out);
  }

 private:
  std::string_view name_;
  Composite<Tensor(Tensor, std::optional<Dims>, Axes, Norm)> op_;
};

template <bool OfReals>
Tensor frequencies(const Tensor& d, std::int64_t n, DType dtype) {
  check_transform_length(n);
  check(is_floating(dtype), ErrorKind::dtype, "dtype must be real floating-point, got ", dtype);
  promoted({d}, Domain::floating);  // which refuses a complex spacing
  check(d.ndim() == 0, ErrorKind::shape, "d must be a number or 0-D, got shape ", d.shape());
  const DType wide = wider_dtype(dtype).value_or(promote_types(dtype, DType::float32));
  const Tensor k = primitive::iota(OfReals ? n / 2 + 1 : n, counting_dtype(n));
  return convert(convert(OfReals ? k : where(k <= (n - 1) / 2, k, k - n), wide) / (convert(d, wide) * n), dtype);
}

template <int Direction>
Tensor shifted(const Tensor& x, const Axes& listed) {
  const Tensor whole = convert(x, Domain::any);
  const Dims axes = listed.normalized(whole.ndim());
  Dims shifts;
  for (const std::int64_t axis : axes) shifts.push_back(Direction * (whole.shape()[axis] / 2));
  return roll(whole, shifts, axes);
}

}  // namespace

Tensor fft(const Tensor& x, std::optional<std::int64_t> n, std::int64_t axis, std::string_view norm, Out out) {
  static const Transform op("fft", FourierKind::complex, forward);
  return op(x, n, axis, norm, out);
}

Tensor ifft(const Tensor& x, std::optional<std::int64_t> n, std::int64_t axis, std::string_view norm, Out out) {
  static const Transform op("ifft", FourierKind::complex, inverse);
  return op(x, n, axis, norm, out);
}

Tensor rfft(const Tensor& x, std::optional<std::int64_t> n, std::int64_t axis, std::string_view norm, Out out) {
  static const Transform op("rfft", FourierKind::from_real, forward);
  return op(x, n, axis, norm, out);
}

Tensor irfft(const Tensor& x, std::optional<std::int64_t> n, std::int64_t axis, std::string_view norm, Out out) {
  static const Transform op("irfft", FourierKind::to_real, inverse);
  return op(x, n, axis, norm, out);
}

Tensor hfft(const Tensor& x, std::optional<std::int64_t> n, std::int64_t axis, std::string_view norm, Out out) {
  static const Transform op("hfft", FourierKind::to_real, forward);
  return op(x, n, axis, norm, out);
}

Tensor ihfft(const Tensor& x, std::optional<std::int64_t> n, std::int64_t axis, std::string_view norm, Out out) {
  static const Transform op("ihfft", FourierKind::from_real, inverse);
  return op(x, n, axis, norm, out);
}

Tensor fftn(const Tensor& x, const std::optional<Dims>& s, const Axes& axes, std::string_view norm, Out out) {
  static const Transform op("fftn", FourierKind::complex, forward);
  return op(x, s, axes, norm, out);
}

Tensor ifftn(const Tensor& x, const std::optional<Dims>& s, const Axes& axes, std::string_view norm, Out out) {
  static const Transform op("ifftn", FourierKind::complex, inverse);
  return op(x, s, axes, norm, out);
}

Tensor rfftn(const Tensor& x, const std::optional<Dims>& s, const Axes& axes, std::string_view norm, Out out) {
  static const Transform op("rfftn", FourierKind::from_real, forward);
  return op(x, s, axes, norm, out);
}

Tensor irfftn(const Tensor& x, const std::optional<Dims>& s, const Axes& axes, std::string_view norm, Out out) {
  static const Transform op("irfftn", FourierKind::to_real, inverse);
  return op(x, s, axes, norm, out);
}

Tensor fftfreq(std::int64_t n, const Tensor& d, std::optional<DType> dtype, Out out) {
  static const Composite op("fftfreq", frequencies<false>);
  return op(d, n, dtype.value_or(DType::float32), out);
}

Tensor rfftfreq(std::int64_t n, const Tensor& d, std::optional<DType> dtype, Out out) {
  static const Composite op("rfftfreq", frequencies<true>);
  return op(d, n, dtype.value_or(DType::float32), out);
}

Tensor fftshift(const Tensor& x, const Axes& axes, Out out) {
  static const Composite op("fftshift", shifted<1>);
  return op(x, axes, out);
}

Tensor ifftshift(const Tensor& x, const Axes& axes, Out out) {
  static const Composite op("ifftshift", shifted<-1>);
  return op(x, axes, out);
}

}  // namespace onefold::fft

namespace onefold::sampling {

/// Which terms an infinity turns into NaN depends on the algorithm.
static Tensor finite(const Tensor& x) { return where(isfinite(x), x, false); }

static const StatedSamples stated([](Sampler& sample) {
  for (const char* name : {"fft.fft", "fft.rfft", "fft.irfft"})
    sample(name, {small}, cancelling, {{"n", 12}}).prepared(finite);
  for (const char* name : {"fft.ifft", "fft.hfft", "fft.ihfft"})
    sample(name, {small}, cancelling, {{"n", 11}}).prepared(finite);
  for (const char* name : {"fft.fftn", "fft.ifftn", "fft.rfftn", "fft.irfftn"})
    sample(name, an_image<2>, cancelling, {{"s", {5, 4}}, {"norm", "ortho"}}).prepared(finite);
  for (const char* name : {"fft.fftfreq", "fft.rfftfreq"})
    sample(name, {}, rounded, {{"n", 37}, {"d", 0.3}, {"dtype", case_dtype}});
  for (const char* name : {"fft.fftshift", "fft.ifftshift"}) sample(name, {wide}, exact);
});

}  // namespace onefold::sampling
