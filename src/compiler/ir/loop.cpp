#include "compiler/ir/loop.h"

namespace onefold {

BufferNames names_within(const Loop& loop) {
  return {.inputs = loop.form->operand_count() + loop.form->result_count(), .outputs = loop.form->result_count()};
}

std::string heading_of(const Loop& loop, const BufferNamer& name) {
  const auto list = [&](const std::vector<Argument>& arguments) {
    std::string names;
    for (const Argument& x : arguments)
      names += text(names.empty() ? "" : ", ", x.present ? text(name(x.buffer), x.layout.shape) : "none");
    return names;
  };
  return text("  ", list(loop.results), " = loop(", list(loop.operands), ") ", to_string(loop.form->tiling), '\n');
}

std::string listing(const Loop& loop, const BufferNamer& name) {
  std::string result = heading_of(loop, name) + to_string(*loop.filling, names_within(loop));
  for (std::size_t i = 0; i < loop.bodies.size(); ++i) {
    result += text("  for each of ", heading_of(loop.form->bodies[i]), ":\n",
                   to_string(loop.bodies[i]->saving, names_within(loop)),
                   to_string(loop.bodies[i]->work, names_within(loop)));
  }
  return result + "  end of the loop\n";
}

void for_each_buffer_of(const Loop& loop, const std::function<void(int, bool)>& visit) {
  for (const Argument& x : loop.operands) {
    if (x.present) visit(x.buffer, false);
  }
  for (std::size_t i = 0; i < loop.results.size(); ++i) {
    if (reads_result(loop, i)) visit(loop.results[i].buffer, false);
    visit(loop.results[i].buffer, true);
  }
}

}  // namespace onefold
