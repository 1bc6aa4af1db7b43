#include "graph/blame.h"

#include "graph/call_site.h"

namespace onefold {

Blame Blame::of(const Node& node, std::string_view otherwise) {
  if (!node.callee) return {std::string(otherwise), {}};
  return {node.callee->name, source_place(node.callee->site.get())};
}

void Blame::lay_on(Error& error) const {
  if (!name.empty()) error.blame(name);
  error.locate(place);
}

}  // namespace onefold
