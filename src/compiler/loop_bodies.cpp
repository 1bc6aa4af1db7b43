#include "compiler/loop_bodies.h"

#include "compiler/ir/loop.h"
#include "compiler/legalize/builder.h"
#include "compiler/pipeline.h"

namespace onefold {
namespace {

/// Compiles graphs that work on one tile's parts of a loop's arguments.
class TileCompiler {
 public:
  TileCompiler(const Loop& loop, const Dims& tile_shape, const Capabilities& capabilities)
      : loop_(loop), capabilities_(capabilities) {
    for (const std::vector<Argument>* arguments : {&loop.operands, &loop.results}) {
      for (const Argument& x : *arguments) {
        const TileAxes& axes = loop.form->input_axes(static_cast<int>(signature_.inputs.size()));
        signature_.inputs.push_back({part_shape(x.layout.shape, axes, tile_shape), x.layout.strides});
        if (arguments != &loop.results) continue;
        signature_.outputs.push_back(signature_.inputs.back());
        signature_.output_dtypes.push_back(x.dtype);
      }
    }
    signature_.facts.resize(signature_.inputs.size() + signature_.outputs.size());
  }

  StepList filling() const {
    Builder builder;
    NodeList outputs(loop_.results.size(), absent);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (const std::optional<Bits> fill = loop_.fills[i])
        outputs[i] = builder.constant(*fill, loop_.results[i].dtype, signature_.outputs[i].shape);
    }
    return compiled(builder.finish(outputs)).steps;
  }

  LoopBody body(const Dag& graph) const {
    const int results = loop_.form->result_count();
    Compilation work = compiled(graph);
    std::vector<std::int64_t> spare_bytes(results);
    Builder builder;
    NodeList saved(results, absent);
    for (int i = 0; i < results; ++i) {
      const int input = loop_.form->operand_count() + i;
      if (work.hazards.may_replace(input, input + results)) continue;
      const Layout& part = signature_.outputs[i];
      saved[i] = builder.input({loop_.results[i].dtype, part.shape}, input);
      spare_bytes[i] = (part.span().last + 1) * size_of(loop_.results[i].dtype);
    }
    return {std::move(work.steps), compiled(builder.finish(saved)).steps, std::move(spare_bytes)};
  }

 private:
  Compilation compiled(Dag graph) const { return compile_body(std::move(graph), signature_, capabilities_); }

  const Loop& loop_;
  const Capabilities& capabilities_;
  Signature signature_;
};

}  // namespace

void compile_bodies(Loop& loop, const Capabilities& capabilities) {
  loop.filling =
      std::make_shared<const StepList>(TileCompiler(loop, loop.form->tiling.extents, capabilities).filling());
  for (const TileLoop::Body& body : loop.form->bodies)
    loop.bodies.push_back(
        std::make_shared<const LoopBody>(TileCompiler(loop, body.kind.shape, capabilities).body(*body.graph)));
}

}  // namespace onefold
