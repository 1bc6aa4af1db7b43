#include "run.h"

#include <algorithm>
#include <cmath>

#include "floats.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/plugins.h"
#include "onefold/transforms.h"

namespace onefold::conform {
namespace {

bool is_varied(const Tensor& x) { return is_inexact(x.dtype()); }

/// The gradients of `function` by the floats among its `count` arguments. The weights follow those.
Function pulled_back(const Function& function, std::size_t count) {
  return [=](const Tensors& all) {
    const auto split = all.begin() + static_cast<std::ptrdiff_t>(count);
    Tensors varied;
    std::copy_if(all.begin(), split, std::back_inserter(varied), is_varied);
    const auto of_varied = [&](const Tensors& live) {
      Tensors arguments(all.begin(), split);
      auto next = live.begin();
      for (Tensor& argument : arguments) {
        if (is_varied(argument)) argument = *next++;
      }
      return function(arguments);
    };
    return vjp(of_varied, varied).pullback({split, all.end()});
  };
}

Tensor call(const Trial& trial, const Tensors& operands, Out out = {}) {
  return trial.entry->call({operands, trial.situation.shape, trial.dtype, out});
}

/// What is computed, from what, and the CPU's answer on row-major operands.
struct Problem {
  Function function;
  Tensors operands;
  Tensors wants;
  std::optional<ErrorKind> refusal;
};

std::optional<Problem> pose(const Trial& trial) {
  const Case& situation = trial.situation;
  Problem problem{[&trial](const Tensors& operands) { return Tensors{call(trial, operands)}; }, draw_operands(trial)};
  if (situation.operands == Layout::broadcast) {
    for (Tensor& x : problem.operands) x = fetch(Guarded(x.shape(), x.dtype(), Layout::broadcast, {}, {}, x).tensor());
  }
  try {
    problem.wants = problem.function(problem.operands);
  } catch (const Error& error) {
    if (situation.data != Data::refused) return std::nullopt;
    problem.refusal = error.kind();
    return error.kind() == ErrorKind::dtype ? std::nullopt : std::optional(problem);
  }
  const Tensor want = problem.wants[0];
  if (situation.data == Data::refused || (situation.order > 0 && !is_varied(want))) return std::nullopt;
  if (situation.destination == Destination::in_place &&
      (want.shape() != problem.operands[0].shape() || want.dtype() != problem.operands[0].dtype())) {
    return std::nullopt;
  }
  for (int order = 0; order < situation.order; ++order) {
    problem.function = pulled_back(problem.function, problem.operands.size());
    for (const Tensor& result : problem.wants) problem.operands.push_back(draw_weights(result));
    problem.wants = problem.function(problem.operands);
  }
  return problem;
}

Tensor magnitudes(const Tensor& x) { return abs(astype(x, promote_types(x.dtype(), DType::float64))); }

/// A broadcast operand's gradient sums n terms of either sign, in any order. Its partial sums reach about the root of
/// n, and are rounded at that size however small the result is.
double size_of_partial_sums(const Problem& problem, const Tensor& gradient) {
  std::int64_t terms = 0;
  for (const Tensor& operand : problem.operands) terms = std::max(terms, operand.size());
  return std::sqrt(static_cast<double>(terms) / std::max(static_cast<double>(gradient.size()), 1.0));
}

Tolerance tolerance_for(const Trial& trial, const Problem& problem, const Tensor& want) {
  const Accuracy& accuracy = trial.entry->accuracy;
  if (const int order = trial.situation.order; order > 0) {
    // Terms cancel in most gradients. Those of the second order pass through a first that was rounded to the dtype.
    const double ulps = std::max(accuracy.ulps, 8.0) * order;
    const double rounding = order > 1 && is_half(trial.dtype) ? format_of(trial.dtype).epsilon / FLT_EPSILON : 0;
    const double largest = largest_or_one(want);
    return {ulps, true, std::max(largest, size_of_partial_sums(problem, want)) + largest * rounding / ulps};
  }
  Tolerance tolerance{accuracy.ulps, accuracy.either_zero};
  if (!is_inexact(want.dtype())) return tolerance;
  // Complex arithmetic is several real steps, of which a device may fuse some.
  if (is_complex(trial.dtype) && accuracy.elementwise) tolerance = {std::max(accuracy.ulps, 4.0), true};
  if (accuracy.scale == ErrorScale::largest) tolerance.floor = largest_or_one(want);
  if (accuracy.scale == ErrorScale::terms) {
    Tensors sizes;
    for (const Tensor& operand : problem.operands) sizes.push_back(magnitudes(operand));
    tolerance.floor = magnitudes(call(trial, sizes));
  }
  return tolerance;
}

/// Whether the device has the operator as one piece.
bool is_native(const Problem& problem, const Tensors& operands, const Target& target) {
  constexpr std::array free{"constant", "reshape", "permute", "broadcast", "slice", "window", "stop_gradient"};
  std::optional<Graph> graph;
  try {
    graph = trace(problem.function, operands);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::trace) throw;
    return false;  // its shape depends on data, so it runs in several steps
  }
  const auto computes = [&](const std::string& name) { return std::ranges::count(free, name) == 0; };
  if (std::ranges::count_if(graph->decompose().operators(), computes) <= 1) return true;
  return target.is_plugin &&
         std::ranges::count(graph->explain(operands).kernels, plugin_path::composite, &KernelReport::path) > 0;
}

/// The operands and the result of one call on the device, each between guards.
class Stage {
 public:
  Stage(const Trial& trial, const Problem& problem, Device device) : trial_(trial), problem_(problem), device_(device) {
    const Case& situation = trial.situation;
    for (const Tensor& x : problem.operands) {
      if (!x.is_number()) inputs_.emplace_back(x.shape(), x.dtype(), situation.operands, device, operand_poison, x);
      operands_.push_back(x.is_number() ? x : inputs_.back().tensor());
    }
    if (problem.refusal || situation.order > 0 || !trial.entry->has_out) return;
    if (situation.destination == Destination::guarded) {
      out_.emplace(problem.wants[0].shape(), problem.wants[0].dtype(), situation.out, device, result_poison);
    } else if (situation.destination == Destination::in_place) {
      out_ = inputs_.front();
      inputs_.erase(inputs_.begin());
    }
  }

  const Tensors& operands() const { return operands_; }

  Tensors perform() const {
    const DeviceScope scope(device_);
    for (const Tensor& want : problem_.wants) poison_next(want.size(), want.dtype(), device_);
    if (out_) call(trial_, operands_, into(out_->tensor()));
    Tensors results = out_ ? Tensors{out_->tensor()} : problem_.function(operands_);
    synchronize(device_);
    return results;
  }

  std::optional<Fault> stray_write() const {
    if (const auto place = out_ ? out_->first_change(true) : std::nullopt) {
      return Fault{FaultKind::overrun, text("it wrote at offset ", *place, ", outside the result of shape ",
                                            out_->tensor().shape(), " and strides ", out_->tensor().strides())};
    }
    for (const Guarded& input : inputs_) {
      if (const auto place = input.first_change(false)) {
        return Fault{FaultKind::operand_changed,
                     text("it wrote at offset ", *place, " of an operand of shape ", input.tensor().shape())};
      }
    }
    return std::nullopt;
  }

 private:
  const Trial& trial_;
  const Problem& problem_;
  Device device_;
  std::vector<Guarded> inputs_;
  Tensors operands_;
  std::optional<Guarded> out_;
};

std::optional<Fault> wrong_result(const Trial& trial, const Problem& problem, const Tensors& results, Device device) {
  if (problem.refusal) return Fault{FaultKind::missed_error, "it accepted a value that the CPU refuses"};
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Tensor &got = results[i], &want = problem.wants[i];
    if (got.shape() != want.shape() || got.dtype() != want.dtype() || got.device() != device) {
      return Fault{FaultKind::type, text("it gave ", got.dtype(), got.shape(), " on ", got.device(), " for ",
                                         want.dtype(), want.shape(), " on ", device)};
    }
    if (!trial.entry->accuracy.has_values) continue;
    if (std::optional<Fault> fault = compare(fetch(got), fetch(want), tolerance_for(trial, problem, want))) {
      if (trial.situation.order > 0) fault->detail = text("gradient ", i, ": ", fault->detail);
      return fault;
    }
  }
  return std::nullopt;
}

Outcome attempt(const Trial& trial, const Problem& problem, const Target& target) {
  try {
    const Stage stage(trial, problem, target.device);
    reset_host_fallbacks();
    std::optional<Fault> fault;
    try {
      fault = wrong_result(trial, problem, stage.perform(), target.device);
    } catch (const Error& error) {
      if (error.kind() != problem.refusal) throw;
    }
    if (const std::optional<Fault> stray = stage.stray_write()) fault = stray;
    if (fault) return {Verdict::wrong, fault};
    if (!host_fallbacks().empty()) return {Verdict::host};
    const DeviceScope scope(target.device);
    return {is_native(problem, stage.operands(), target) ? Verdict::native : Verdict::decomposed};
  } catch (const Error& error) {
    return {Verdict::wrong, Fault{FaultKind::error, error.what()}};
  }
}

}  // namespace

std::optional<Outcome> run(const Trial& trial, const Target& target) {
  const std::optional<Problem> problem = pose(trial);
  if (!problem) return std::nullopt;
  Outcome outcome = attempt(trial, *problem, target);
  if (outcome.fault && trial.situation.shape.empty()) {
    Trial ranked = trial;
    ranked.situation.shape = {1};
    if (const std::optional<Outcome> other = run(ranked, target); other && !other->fault) {
      outcome.fault = {FaultKind::zero_dim, "it is right at shape [1], but at shape [] " + outcome.fault->detail};
    }
  }
  return outcome;
}

}  // namespace onefold::conform
