#include "backends/plugin/adapt.h"

#include "core/allocator.h"

namespace onefold::plugin {
namespace {

/// Inputs and then outputs.
std::vector<Argument*> arguments_of(Request& request) {
  std::vector<Argument*> all;
  for (std::vector<Argument>* arguments : {&request.inputs, &request.outputs}) {
    for (Argument& x : *arguments) all.push_back(&x);
  }
  return all;
}

bool has_axis(OnefoldOp op) { return op >= ONEFOLD_OP_GATHER && op <= ONEFOLD_OP_ARGSORT; }

/// Whether the argument's bits are only moved, so that any dtype of their width will do.
bool is_moved(const Request& request, const Argument& x) {
  if (request.op == ONEFOLD_OP_GATHER) return &x != &request.inputs[1];
  if (request.op == ONEFOLD_OP_SCATTER_SET || request.op == ONEFOLD_OP_SELECT) return &x != request.inputs.data();
  return request.op == ONEFOLD_OP_COPY || request.op == ONEFOLD_OP_FILL;
}

void erase_axis(Layout& layout, int axis) {
  layout.shape.erase(axis);
  layout.strides.erase(axis);
}

/// Whether `axis` and the next can be walked as one.
bool can_merge(const Layout& layout, int axis) {
  return layout.shape[axis] == 1 || layout.shape[axis + 1] == 1 ||
         layout.strides[axis] == layout.strides[axis + 1] * layout.shape[axis + 1];
}

void merge(Layout& layout, int axis) {
  if (layout.shape[axis + 1] == 1) return erase_axis(layout, axis + 1);
  layout.shape[axis + 1] *= layout.shape[axis];
  erase_axis(layout, axis);
}

Layout transposed(Layout matrices) {
  for (Dims* dims : {&matrices.shape, &matrices.strides}) std::swap(dims->back(), (*dims)[dims->size() - 2]);
  return matrices;
}

/// Takes one axis off a primitive: by dropping one of size 1, merging two, or else looping over the outermost. Rows
/// that were contiguous stay so.
void lower_rank(OnDevice& action) {
  Request& request = action.request;
  std::vector<Argument*> tensors = arguments_of(request);
  std::erase_if(tensors, [](const Argument* x) { return x->is_number; });
  const Dims shape = request.outputs[0].layout.shape;
  const auto is_free = [&](int axis) {
    if (request.op == ONEFOLD_OP_MATMUL) return axis < shape.size() - 2;
    return axis < shape.size() && (!has_axis(request.op) || axis != request.attributes[0]);
  };
  const auto first = [&](const auto& holds) {
    int axis = 0;
    while (axis < shape.size() && !(is_free(axis) && holds(axis))) ++axis;
    return axis;
  };
  int axis = first([&](int i) {
    return is_free(i + 1) && std::ranges::all_of(tensors, [&](const Argument* x) { return can_merge(x->layout, i); });
  });
  if (axis < shape.size()) {
    for (Argument* x : tensors) merge(x->layout, axis);
  } else {
    axis = first([&](int i) { return shape[i] == 1; });
    if (axis == shape.size()) axis = first([](int /*axis*/) { return true; });
    action.loop.push_back(shape[axis]);
    auto strides = action.loop_strides.begin();
    for (const Argument* x : arguments_of(request)) strides++->push_back(x->is_number ? 0 : x->layout.strides[axis]);
    for (Argument* x : tensors) erase_axis(x->layout, axis);
  }
  if (has_axis(request.op) && axis < request.attributes[0]) --request.attributes[0];
}

class Adapter {
 public:
  explicit Adapter(const PluginDevice& device) : device_(device), limits_(device.limits()) {}

  Adapted take() { return std::move(adapted_); }

  void add(const Call& call) {
    if (!call.composite.empty()) {
      const Refusal refusal = try_on_device(call);
      check(!refusal, ErrorKind::state, "the plug-in ", device_.name(), " accepted ", call.composite,
            " and then declined it: ", refusal.value_or(""));
    } else if (call.primitive == Primitive::require) {
      const Check check{static_cast<Requirement>(call.attributes[0]), call.attributes[1], call.inputs[0].dtype,
                        call.blamed};
      adapted_.actions.emplace_back(Verification{check, call.inputs[0], call.inputs[1]});
      copy(call.inputs[0], call.outputs[0]);
    } else if (call.primitive == Primitive::reduce) {
      add_reduction(call);
    } else {
      add_primitive(call);
    }
  }

  /// Offers the call as it lies, and then in the forms that are easier to take. A refusal leaves nothing added.
  Refusal try_on_device(const Call& call) {
    Request request = request_for(call);
    if (Refusal refusal = fit_types(request)) return refusal;
    if (request.op == ONEFOLD_OP_COPY) return offer(request, false);
    if (limits_.contiguous_only == 0 && !offer(request, false)) return std::nullopt;
    if (request.op == ONEFOLD_OP_MATMUL) {
      Request flagged = request;
      for (const int side : {0, 1}) {
        Layout& layout = flagged.inputs[side].layout;
        if (layout.is_contiguous() || !transposed(layout).is_contiguous()) continue;
        layout = transposed(layout);
        flagged.attributes[side] = 1;
      }
      if (flagged.attributes != request.attributes && !offer(flagged, true)) return std::nullopt;
    }
    return offer(request, true);
  }

  /// `x`, or a copy of it that the device can read.
  Argument readable(Argument x, bool contiguous) {
    if (!x.is_number && (!contiguous || x.layout.is_contiguous())) return x;
    const Dims shape = x.layout.shape;
    if (!contiguous) x.layout = {};
    Argument memory = temporary(x.dtype, x.layout.shape);
    copy(x, memory);
    if (!contiguous) memory.layout = {shape, Dims::filled(shape.size(), 0), memory.layout.offset};
    return memory;
  }

 private:
  void add_primitive(const Call& call) {
    if (Refusal refusal = try_on_device(call)) adapted_.actions.emplace_back(OnHost{call, *std::move(refusal)});
  }

  void copy(const Argument& from, const Argument& to) { add_primitive({.inputs = {from}, .outputs = {to}}); }

  Argument temporary(DType dtype, const Dims& shape) {
    Argument memory{dtype, Layout::row_major(shape), workspace_buffer};
    memory.layout.offset = adapted_.workspace_bytes / size_of(dtype);
    adapted_.workspace_bytes += round_up(shape.product() * size_of(dtype), Allocation::alignment);
    return memory;
  }

  /// One axis at a time, after merging the reduced axes that lie together.
  void add_reduction(const Call& call) {
    Argument x = call.inputs[0];
    Argument result = call.outputs[0];
    const auto is_reduced = [&](int axis) { return result.layout.shape[axis] != x.layout.shape[axis]; };
    for (int axis = x.layout.shape.size() - 2; axis >= 0; --axis) {
      if (!is_reduced(axis) || !is_reduced(axis + 1) || !can_merge(x.layout, axis)) continue;
      merge(x.layout, axis);
      merge(result.layout, axis);
    }
    for (int axis = x.layout.shape.size() - 1; axis >= 0; --axis) {
      if (!is_reduced(axis)) continue;
      Dims shape = x.layout.shape;
      shape[axis] = 1;
      const Argument reduced = shape == result.layout.shape ? result : temporary(x.dtype, shape);
      add_primitive({Primitive::reduce, "", {call.attributes[0], axis}, {x}, {reduced}});
      x = reduced;
    }
  }

  /// A value is never narrowed. Where bits are only moved, another dtype of their width stands in.
  Refusal fit_types(Request& request) const {
    const bool is_composite = request.op == ONEFOLD_OP_COMPOSITE;
    for (Argument* x : arguments_of(request)) {
      if (!x->present || (is_composite && x->is_number)) continue;
      if (x->layout.shape.product() == 0) return "a tensor is empty";
      if (is_composite && x->layout.shape.size() > limits_.max_rank)
        return text("its rank is at most ", limits_.max_rank);
      if (device_.has(x->dtype)) continue;
      const auto* stand_in = std::ranges::find_if(real_dtypes, [&](DType other) {
        return is_integer(other) && size_of(other) == size_of(x->dtype) && device_.has(other);
      });
      if (!is_moved(request, *x) || stand_in == real_dtypes.end()) return text("it has no ", x->dtype);
      x->dtype = *stand_in;
    }
    return std::nullopt;
  }

  /// Adds the request and the copies around it, if the plug-in accepts it.
  Refusal offer(Request request, bool contiguous) {
    const auto actions_before = std::ssize(adapted_.actions);
    const std::int64_t bytes_before = adapted_.workspace_bytes;
    const bool takes_numbers = request.op == ONEFOLD_OP_FILL || request.op == ONEFOLD_OP_COMPOSITE;
    for (Argument& x : request.inputs) {
      if (x.is_number && takes_numbers) {
        x.layout = {};
      } else if (x.present) {
        x = readable(x, contiguous);
      }
    }
    const std::vector<Argument> destinations = request.outputs;
    for (Argument& x : request.outputs) {
      if (contiguous && !x.layout.is_contiguous()) x = temporary(x.dtype, x.layout.shape);
    }
    const std::vector<Argument> results = request.outputs;

    OnDevice action = within_ranks(std::move(request));
    if (Refusal refusal = device_.ask(action.request)) {
      adapted_.actions.erase(adapted_.actions.begin() + actions_before, adapted_.actions.end());
      adapted_.workspace_bytes = bytes_before;
      return refusal;
    }
    adapted_.actions.emplace_back(std::move(action));
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (contiguous && !destinations[i].layout.is_contiguous()) copy(results[i], destinations[i]);
    }
    return std::nullopt;
  }

  OnDevice within_ranks(Request request) const {
    OnDevice action{.request = std::move(request)};
    const std::vector<Argument*> arguments = arguments_of(action.request);
    action.loop_strides.resize(arguments.size());
    while (action.request.outputs[0].layout.shape.size() > limits_.max_rank) lower_rank(action);
    for (Argument* x : arguments) {
      Layout& layout = x->layout;
      if (layout.shape.size() < limits_.min_rank) layout = {{1}, {1}, layout.offset};
      if (layout.is_contiguous()) layout.strides = Layout::row_major(layout.shape).strides;
    }
    return action;
  }

  const PluginDevice& device_;
  const OnefoldLimits& limits_;
  Adapted adapted_;
};

}  // namespace

Adapted adapt(const PluginDevice& device, Call call, std::span<const BufferFacts> buffers) {
  Adapter adapter(device);
  for (Argument& x : call.inputs) {
    const bool is_wanted_on_host = x.is_number;
    x.is_number = x.present && (x.buffer == Access::no_buffer || buffers[x.buffer].on_host);
    if (!call.composite.empty() && x.is_number && !is_wanted_on_host) x = adapter.readable(x, true);
  }
  adapter.add(call);
  return adapter.take();
}

Refusal refusal_of(const PluginDevice& device, const Call& call) { return Adapter(device).try_on_device(call); }

}  // namespace onefold::plugin
