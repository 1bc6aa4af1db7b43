#pragma once

#include "graph/dag.h"

// Inside a composite, a value whose type says half may be computed as float32. These say where it is.
namespace onefold {

/// Whether the primitive does more than move bits, and so takes its half operands as float32.
inline bool computes(const Node& node) {
  if (node.is(Primitive::scatter)) return static_cast<ScatterMode>(node.attributes[1]) == ScatterMode::add;
  return has_trait(node.primitive, primitive_table::computes);
}

/// Whether a cast inside `depth` composites, of a value that is computed as `actual`, leaves out its rounding to a half
/// type. Directly inside the outermost composite, a tensor's promotion is the meaning of the operator that the user
/// called. A number is not rounded there either: it may lie beyond the half type's range where the result does not.
inline bool stops_at_float32(const Dag& dag, const Node& cast, DType actual, int depth) {
  return static_cast<CastMode>(cast.attributes[1]) == CastMode::promotion && is_half(cast.type.dtype) &&
         actual != cast.type.dtype && (depth > 1 || dag.nodes[cast.operands[0]].type.number);
}

}  // namespace onefold
