#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/transforms.h"
#include "runtime/profiler.h"
#include "transforms/batching.h"
#include "transforms/dispatch.h"
#include "transforms/nan_search.h"
#include "transforms/number_checks.h"
#include "transforms/replay.h"

namespace onefold {

Tensors vmap(const Function& function, const Tensors& arguments, const MappedAxes& in_axes) {
  Tensors mapped;
  Tensors items;
  const Device device = blaming("vmap", [&] {
    check(in_axes.size() == arguments.size(), ErrorKind::value, "there must be an axis, or none, for each of the ",
          arguments.size(), " arguments, got ", in_axes.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const std::optional<std::int64_t> axis = in_axes[i];
      if (!axis) continue;
      mapped.push_back(moveaxis(arguments[i], normalize_axis(*axis, arguments[i].ndim()), 0));
      check(mapped.back().shape(0) == mapped[0].shape(0), ErrorKind::shape, "the mapped axes must have one size, got ",
            mapped[0].shape(0), " and ", mapped.back().shape(0));
      items.push_back(item_of(mapped.back()));
    }
    check(!mapped.empty(), ErrorKind::value, "at least one tensor must be mapped");
    return device_of_call(mapped);
  });

  const std::pair<Dag, NumberChecks> traced = [&] {
    const bool may_show_lines = open_traces() > 0 || any_profile_is_recording || is_seeking_nans();
    TraceScope scope(items, device);
    if (may_show_lines) scope.trace().locate_calls();
    NumberCheckScope check_scope(NumberCheckScope::Arithmetic::inherited);
    Tensors given = arguments;
    auto stand_in = scope.trace().stand_ins().begin();
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (in_axes[i]) given[i] = *stand_in++;
    }
    Tensors results = function(given);
    check(scope.trace().written_arguments().empty(), ErrorKind::trace,
          "vmap: the function cannot write to its arguments");
    for (Tensor& result : results) result = asarray(result);
    return check_scope.finish(scope.trace(), std::move(results));
  }();
  const auto& [dag, checks] = traced;

  const DeviceScope scope(device);
  const std::int64_t size = mapped[0].shape(0);
  mapped.insert(mapped.end(), dag.captures.begin(), dag.captures.end());
  if (!checks.empty()) blaming("vmap", [&] { traced.second.run(mapped); });
  Tensors results = replay_batched(dag, mapped, size);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const int rank = dag.nodes[dag.outputs[i]].type.shape.size();
    if (results[i].ndim() == rank) results[i] = copy(with_batch(results[i], rank, size));
  }
  return results;
}

}  // namespace onefold
