#pragma once

#include "graph/dag.h"

// Inside a composite, a value whose type says half may be held as float32. These say where it is.
namespace onefold {

/// Whether the primitive does more than move bits, and so takes its half operands as float32.
inline bool computes(const Node& node) {
  if (node.is(Primitive::scatter)) return static_cast<ScatterMode>(node.attributes[1]) == ScatterMode::add;
  return node.primitive >= Primitive::reduce && !node.is(Primitive::bitcast);
}

/// Whether a cast inside `depth` composites, of a value that is held as `held`, leaves out its rounding to a half type.
/// Directly inside the outermost composite, a tensor's promotion is the meaning of the operator that the user called.
/// A number is not rounded there either: it may lie beyond the half type's range where the result does not.
inline bool stops_at_float32(const Dag& dag, const Node& cast, DType held, int depth) {
  return static_cast<CastMode>(cast.attributes[1]) == CastMode::promotion && is_half(cast.type.dtype) &&
         held != cast.type.dtype && (depth > 1 || dag.nodes[cast.operands[0]].type.number);
}

}  // namespace onefold
