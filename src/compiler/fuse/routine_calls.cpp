#include "compiler/fuse/routine_calls.h"

#include "compiler/fuse/fuser.h"

namespace onefold {
namespace {

class CallFuser final : public Fuser {
 public:
  using Fuser::Fuser;

 protected:
  void place(int id) override {
    const Node& node = dag_.nodes[id];
    if (node.kind != Node::Kind::composite) return Fuser::place(id);
    Call call = call_of(*node.callee);
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      if (!placements_.as_view(node.operands[i])) place(node.operands[i]);
      const auto [buffer, layout] = *placements_.as_view(node.operands[i]);
      call.inputs[i] = {call.inputs[i].dtype, layout, buffer};
    }
    placements_.set(id, memory_for(id));
    call.outputs[0].buffer = placements_[id]->buffer;
    add_step(std::move(call));
  }
};

}  // namespace

StepList fuse_around_calls(const Dag& dag, const Signature& signature, const Capabilities& capabilities) {
  return CallFuser(dag, signature, capabilities).run();
}

}  // namespace onefold
