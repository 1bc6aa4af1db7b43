#include "compiler/legalize/lower_complex.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/legalize/complex_arithmetic.h"
#include "graph/flow.h"

namespace onefold {
namespace {

/// What each definition became: null if it has no complex value, and otherwise a graph whose inputs and outputs 2i and
/// 2i + 1 are the parts of its own number i.
using Definitions = std::unordered_map<const Dag*, std::shared_ptr<const Dag>>;

/// No vendor is offered the result, whose arguments are not those that its name stands for.
std::shared_ptr<const Callee> redefined(Callee callee, std::shared_ptr<const Dag> definition, bool transparent) {
  callee.definition = std::move(definition);
  callee.transparent = transparent;
  callee.input_count = absent;
  return std::make_shared<const Callee>(std::move(callee));
}

/// Builds one graph without complex values.
class Lowering {
 public:
  explicit Lowering(Definitions& definitions) : definitions_(definitions) {}

  /// Null if `source` can stay as it is.
  static std::shared_ptr<const Dag> lowered(const Dag& source, Definitions& definitions) {
    bool changes = false;
    bool nests = false;
    for (const Node& node : source.nodes) {
      changes |= is_complex(node.type.dtype);
      nests |= node.kind == Node::Kind::composite;
    }
    if (!changes && !nests && !source.flow) return nullptr;  // most graphs, which are not worth an entry
    if (const auto known = definitions.find(&source); known != definitions.end()) return known->second;
    changes = changes || std::ranges::any_of(source.nodes, [&](const Node& node) {
                return node.kind == Node::Kind::composite && lowered(*node.callee->definition, definitions);
              });
    if (source.flow) {
      changes |=
          std::ranges::any_of(source.flow->bodies, [&](const auto& x) { return lowered(*x, definitions) != nullptr; });
    }
    return definitions[&source] = changes ? Lowering(definitions).rewrite(source) : nullptr;
  }

  /// The graph that reads the arguments of `call` from memory, makes the call, and writes its results.
  std::shared_ptr<const Dag> wrap(const std::shared_ptr<const Callee>& call, std::span<Layout> inputs,
                                  std::span<Layout> outputs, std::span<DType> output_dtypes) {
    std::vector<Parts> arguments(inputs.size());
    for (const Node& node : call->definition->nodes) {
      if (node.kind != Node::Kind::input) continue;
      const std::int64_t position = node.attributes[0];
      arguments[position] =
          is_complex(node.type.dtype) ? split(node.type, position, inputs[position]) : Parts{dag_.add(node)};
    }
    const std::vector<Parts> results = add_call(call, arguments);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const DType dtype = std::exchange(output_dtypes[i], real_dtype(output_dtypes[i]));
      dag_.outputs.push_back(is_complex(dtype) ? join(math_.cast(results[i], real_dtype(dtype)), outputs[i])
                                               : results[i].re);
    }
    return std::make_shared<const Dag>(std::move(dag_));
  }

 private:
  /// The fewest axes leave room for one more.
  static void show_parts(Layout& layout) {
    layout = layout.coalesced();
    for (std::int64_t& stride : layout.strides) stride *= 2;
    layout.shape.push_back(2);
    layout.strides.push_back(1);
  }

  int add_input(ValueType type, std::int64_t position) {
    type.dtype = real_dtype(type.dtype);
    return dag_.add({.kind = Node::Kind::input, .type = type, .attributes = {position}});
  }

  int reshaped(int x, const Dims& shape) { return math_.emit(Primitive::reshape, {x}, shape); }

  Parts split(const ValueType& type, std::int64_t position, Layout& layout) {
    show_parts(layout);
    const int both = add_input({type.dtype, layout.shape}, position);
    const auto part = [&](int which) {
      return reshaped(math_.narrowed(both, layout.shape.size() - 1, which, 1), type.shape);
    };
    return {part(0), part(1)};
  }

  int join(Parts x, Layout& layout) {
    show_parts(layout);
    Dims shape = layout.shape;
    shape.back() = 1;
    return math_.emit(Primitive::concat, {reshaped(x.re, shape), reshaped(math_.imag(x), shape)}, {shape.size() - 1});
  }

  std::shared_ptr<const Dag> rewrite(const Dag& source) {
    std::vector<Parts> values(source.nodes.size());
    const auto values_at = [&](const NodeList& nodes) {
      std::vector<Parts> found;
      found.reserve(nodes.size());
      for (const int node : nodes) found.push_back(node == absent ? Parts() : values[node]);
      return found;
    };
    // A composite's arguments and results are whole, so that it means the same compiled as called by itself.
    const auto whole_values_at = [&](const NodeList& nodes) {
      std::vector<Parts> found = values_at(nodes);
      for (std::size_t i = 0; i < nodes.size(); ++i) {
        if (nodes[i] != absent && is_complex(source.nodes[nodes[i]].type.dtype)) found[i].im = math_.imag(found[i]);
      }
      return found;
    };
    for (int id = 0; id < source.size(); ++id) {
      const Node& node = source.nodes[id];
      const int first = dag_.size();
      if (node.kind == Node::Kind::input) {
        const auto part = [&](int which) { return add_input(node.type, 2 * node.attributes[0] + which); };
        values[id] = {part(0), is_complex(node.type.dtype) ? part(1) : absent};
      } else if (node.kind == Node::Kind::composite) {
        std::ranges::copy(add_call(node.callee, whole_values_at(node.operands)), values.begin() + id);
      } else if (node.kind == Node::Kind::primitive) {
        values[id] = add_primitive(node, values_at(node.operands), source);
      }
      dag_.ascribe(first, node.site);
    }
    for (const auto [re, im] : whole_values_at(source.outputs)) {
      dag_.outputs.push_back(re);
      dag_.outputs.push_back(im);
    }
    if (source.flow) dag_.flow = flow_in_parts(*source.flow);
    return std::make_shared<const Dag>(std::move(dag_));
  }

  /// Each body must number its inputs and outputs as the definition does, even if it has no complex value.
  std::shared_ptr<const Flow> flow_in_parts(Flow flow) const {
    flow.carry_count *= 2;
    flow.sliced_count *= 2;
    for (std::shared_ptr<const Dag>& body : flow.bodies) body = Lowering(definitions_).rewrite(*body);
    return std::make_shared<const Flow>(std::move(flow));
  }

  std::vector<Parts> add_call(std::shared_ptr<const Callee> callee, const std::vector<Parts>& arguments) {
    const std::shared_ptr<const Dag> in_parts = lowered(*callee->definition, definitions_);
    if (in_parts) callee = redefined(*callee, in_parts, callee->transparent);
    Node call{.kind = Node::Kind::composite, .callee = callee};
    for (const auto [re, im] : arguments) {
      call.operands.push_back(re);
      if (in_parts) call.operands.push_back(im);
    }
    const Dag& definition = *callee->definition;
    const int first = dag_.add_call(std::move(call));
    const int width = in_parts ? 2 : 1;
    std::vector<Parts> results(definition.outputs.size() / width);
    for (int i = 0; i < std::ssize(definition.outputs); ++i) {
      if (definition.outputs[i] == absent) continue;
      (i % width == 0 ? results[i / width].re : results[i / width].im) = first + i;
    }
    return results;
  }

  Parts add_primitive(const Node& node, const std::vector<Parts>& x, const Dag& source) {
    const auto is_pair = [&](int operand) { return is_complex(source.nodes[operand].type.dtype); };
    // The primitive on one part of each complex operand. An index or a condition serves both.
    const auto on_part = [&](bool imaginary) {
      Node real = node;
      for (std::size_t i = 0; i < x.size(); ++i) {
        real.operands[i] = imaginary && is_pair(node.operands[i]) ? math_.imag(x[i]) : x[i].re;
      }
      real.type.dtype = real_dtype(node.type.dtype);
      return dag_.add(std::move(real));
    };
    if (!is_complex(node.type.dtype) && std::ranges::none_of(node.operands, is_pair)) return {on_part(false)};
    if (node.is_view()) return {on_part(false), x[0].im == absent ? absent : on_part(true)};
    if (node.is(Primitive::reduce) && static_cast<Reduction>(node.attributes[0]) == Reduction::prod) {
      return math_.product_over(x[0], Attributes(node.attributes).subspan(1));
    }
    const int rank = node.type.shape.size();
    if (node.is(Primitive::scatter) && node.attributes[0] == rank - 1 && rank < max_rank) return scattered(node, x);
    switch (node.primitive) {
      case Primitive::real: return {x[0].re};
      case Primitive::imag: return {math_.imag(x[0])};
      case Primitive::complex: return {x[0].re, x[1].re};
      case Primitive::cast: return converted(x[0], node.type.dtype, static_cast<CastMode>(node.attributes[1]));
      case Primitive::add:
      case Primitive::sub: return math_.sum(node.primitive, x[0], x[1]);
      case Primitive::mul:
      case Primitive::matmul: return math_.product(node.primitive, x[0], x[1]);
      case Primitive::div: return math_.quotient(x[0], x[1]);
      case Primitive::eq: return {math_.emit(Primitive::bit_and, {on_part(false), on_part(true)})};
      default: return {on_part(false), on_part(true)};  // all others that take complex operands move or add them
    }
  }

  /// One scatter of adjacent pairs. Along the last axis, one for each part would fetch each index and each line twice.
  Parts scattered(Node scatter, const std::vector<Parts>& x) {
    const Dims shape = scatter.type.shape;
    const auto with_axis = [&](int part, std::int64_t length) {
      Dims longer = dag_.nodes[part].type.shape;
      longer.push_back(length);
      return longer;
    };
    const auto column = [&](int part) { return reshaped(part, with_axis(part, 1)); };
    const auto pairs = [&](Parts value) {
      return math_.emit(Primitive::concat, {column(value.re), column(math_.imag(value))}, {shape.size()});
    };
    scatter.operands = {pairs(x[0]), math_.emit(Primitive::broadcast, {column(x[1].re)}, with_axis(x[1].re, 2)),
                        pairs(x[2])};
    scatter.type = dag_.nodes[scatter.operands[0]].type;
    const int both = dag_.add(std::move(scatter));
    const auto part = [&](int which) { return reshaped(math_.narrowed(both, shape.size(), which, 1), shape); };
    return {part(0), part(1)};
  }

  Parts converted(Parts x, DType dtype, CastMode mode) {
    x = math_.cast(x, real_dtype(dtype));
    if (dtype == DType::bool_) return {math_.emit(Primitive::bit_or, {x.re, math_.imag(x)})};
    return {x.re, mode == CastMode::promotion ? x.im : math_.imag(x)};
  }

  Definitions& definitions_;
  Dag dag_;
  ComplexArithmetic math_{dag_};
};

}  // namespace

std::shared_ptr<const Callee> lower_complex(const std::shared_ptr<const Callee>& call, std::span<Layout> inputs,
                                            std::span<Layout> outputs, std::span<DType> output_dtypes) {
  Definitions definitions;
  if (!Lowering::lowered(*call->definition, definitions) && std::ranges::none_of(output_dtypes, is_complex))
    return call;
  return redefined(*call, Lowering(definitions).wrap(call, inputs, outputs, output_dtypes), true);
}

}  // namespace onefold
