// The verifier takes the IR of each pass, and rejects each kind of broken IR in the name of the pass that broke it.

#include "compiler/ir/verify.h"

#include <gtest/gtest.h>

#include "compiler/pipeline.h"
#include "compiler/schedule/schedule.h"

namespace onefold {
namespace {

int add_node(Dag& dag, Primitive primitive, const NodeList& operands, const AttributeList& attributes = {}) {
  return dag.add({.primitive = primitive,
                  .type = dag.type_of(primitive, operands, attributes),
                  .operands = operands,
                  .attributes = attributes});
}

int add_input(Dag& dag, const Dims& shape, int position) {
  return dag.add({.kind = Node::Kind::input, .type = {DType::float32, shape}, .attributes = {position}});
}

std::shared_ptr<const Callee> callee_of(const std::string& name, Dag dag) {
  return std::make_shared<const Callee>(
      Callee{.name = name, .definition = std::make_shared<const Dag>(std::move(dag))});
}

/// e / sum(e) along the rows, where e = exp(a @ b). That is two steps. Its buffers are a, b,
/// the result and the product.
Compilation softmax_of_product() {
  const Dims shape{512, 256};
  Dag dag;
  const int product = add_node(dag, Primitive::matmul, {add_input(dag, {512, 64}, 0), add_input(dag, {64, 256}, 1)});
  const int e = add_node(dag, Primitive::exp, {product});
  const int sum = add_node(dag, Primitive::reduce, {e}, {static_cast<int>(Reduction::sum), 1});
  dag.outputs = {add_node(dag, Primitive::div, {e, add_node(dag, Primitive::broadcast, {sum}, shape)})};
  return {.call = callee_of("f", std::move(dag)),
          .capabilities = {.float32_matmul = true},
          .signature = {{Layout::row_major({512, 64}), Layout::row_major({64, 256})},
                        {Layout::row_major(shape)},
                        {DType::float32},
                        {{}, {}, {shape.product() * 4}}}};
}

std::string fault_of(const std::function<void()>& verify) {
  try {
    verify();
  } catch (const InvalidIr& fault) {
    return fault.what();
  }
  return "no fault";
}

/// Runs the pipeline up to and with `last`, and then `spoil` as one more pass.
std::string fault_after(std::string_view last, void (*spoil)(Compilation&), bool verifies = true) {
  std::vector<Pass> passes(pipeline().begin(), std::ranges::find(pipeline(), last, &Pass::name) + 1);
  passes.push_back({"spoil", passes.back().result, [](const Compilation& /*c*/) { return true; }, spoil});
  Compilation compilation = softmax_of_product();
  return fault_of([&] { run_passes(compilation, passes, {.verifies = verifies}); });
}

void expect_in(const std::string& fault, std::string_view words) {
  EXPECT_NE(fault.find(words), std::string::npos) << "wanted '" << words << "' in: " << fault;
}

struct Fault {
  std::string_view words;
  void (*spoil)(Compilation&);
};

void expect_faults(std::string_view last, std::initializer_list<Fault> faults) {
  for (const auto& [words, spoil] : faults) {
    const std::string fault = fault_after(last, spoil);
    expect_in(fault, "invalid after spoil: ");
    expect_in(fault, words);
  }
}

Node& node(Compilation& c, Primitive primitive) {
  return *std::ranges::find_if(c.graph.nodes, [&](const Node& x) { return x.is(primitive); });
}

Matmul& product(Compilation& c) { return std::get<Matmul>(c.steps.steps[0]); }
Kernel& kernel(Compilation& c) { return std::get<Kernel>(c.steps.steps[1]); }

Instruction& first(std::vector<Instruction>& code, Opcode opcode) {
  return *std::ranges::find(code, opcode, &Instruction::opcode);
}

Instruction& first(Compilation& c, Opcode opcode) { return first(kernel(c).code, opcode); }
Access& access(Compilation& c, Opcode opcode) { return kernel(c).accesses[first(c, opcode).slot]; }

TEST(Verify, TakesTheIrOfEachPass) {
  for (const Pass& pass : pipeline()) {
    if (!pass.applies(softmax_of_product())) continue;
    EXPECT_EQ(fault_after(pass.name, [](Compilation& /*c*/) {}), "no fault") << pass.name;
  }
}

TEST(Verify, DoesNotRunUnlessAsked) {
  EXPECT_EQ(fault_after(
                "fuse", [](Compilation& c) { c.steps.steps.clear(); }, false),
            "no fault");
}

TEST(Verify, RejectsBrokenCalls) {
  Dag inner;
  inner.outputs = {add_node(inner, Primitive::neg, {add_input(inner, {3}, 0)})};
  const auto fault_of_call = [](const Dag& definition, const Dims& shape, bool is_given) {
    Dag outer;
    const int x = add_input(outer, shape, 0);
    outer.outputs = {outer.add_call({.kind = Node::Kind::composite,
                                     .operands = {is_given ? x : absent},
                                     .callee = callee_of("inner", definition)})};
    Compilation compilation{.call = callee_of("outer", std::move(outer))};
    return fault_of([&] { run_passes(compilation, {}, {.verifies = true}); });
  };
  EXPECT_EQ(fault_of_call(inner, {3}, true), "no fault");
  expect_in(fault_of_call(inner, {4}, true), "after trace: %1: an argument is float32[4], but must be float32[3]");
  expect_in(fault_of_call(inner, {3}, false), "argument 0 is missing");
  inner.nodes[1].type.dtype = DType::int8;
  expect_in(fault_of_call(inner, {3}, true), "%1: in inner: %1: its type is int8[3]");
}

TEST(Verify, RejectsBrokenGraphs) {
  expect_faults(
      "legalize",
      {
          {"not defined before it", [](Compilation& c) { node(c, Primitive::exp).operands = {c.graph.size() - 1}; }},
          {"not defined before it", [](Compilation& c) { node(c, Primitive::exp).operands = {absent}; }},
          {"no node is %99", [](Compilation& c) { c.graph.outputs = {99}; }},
          {"its type is float64", [](Compilation& c) { node(c, Primitive::exp).type.dtype = DType::float64; }},
          {"but must be float32[512, 1]", [](Compilation& c) { node(c, Primitive::reduce).type.shape = {512}; }},
          {"div cannot take 1 operands", [](Compilation& c) { node(c, Primitive::div).operands.resize(1); }},
          {"reduce cannot take 0 attributes", [](Compilation& c) { node(c, Primitive::reduce).attributes.clear(); }},
          {"axis 2 is out of range", [](Compilation& c) { node(c, Primitive::reduce).attributes[1] = 2; }},
          {"shl is not defined for float32",
           [](Compilation& c) { node(c, Primitive::div).primitive = Primitive::shl; }},
          {"no input 5", [](Compilation& c) { c.graph.nodes[0].attributes = {5}; }},
          {"output 0 is float32[512, 64]", [](Compilation& c) { c.graph.outputs = {0}; }},
          {"still complex",
           [](Compilation& c) {
             const int x = c.graph.outputs[0];
             c.graph.outputs = {add_node(c.graph, Primitive::real, {add_node(c.graph, Primitive::complex, {x, x})})};
           }},
          {"computes in a half type",
           [](Compilation& c) {
             const int half =
                 add_node(c.graph, Primitive::cast, c.graph.outputs, {static_cast<int>(DType::float16), 0});
             c.graph.outputs = {add_node(c.graph, Primitive::neg, {half})};
           }},
      });
}

TEST(Verify, RejectsBrokenKernels) {
  expect_faults(
      "remove_dead_stores",
      {
          {"step 1: v1: it uses v1, which is not", [](Compilation& c) { first(c, Opcode::compute).operands[0] = 1; }},
          {"which has no value",
           [](Compilation& c) {
             const auto store = static_cast<int>(kernel(c).code.size()) - 1;
             kernel(c).add(store_of(DType::float32, store), Access(access(c, Opcode::store)));
           }},
          {"its dtype is float64", [](Compilation& c) { first(c, Opcode::compute).dtype = DType::float64; }},
          {"its dtype is int32", [](Compilation& c) { first(c, Opcode::reduce).dtype = DType::int32; }},
          {"its dtype is int32", [](Compilation& c) { first(c, Opcode::store).dtype = DType::int32; }},
          {"not elementwise", [](Compilation& c) { first(c, Opcode::compute).primitive = Primitive::scan; }},
          {"it has 0 operands, but takes 1", [](Compilation& c) { first(c, Opcode::store).operands[0] = absent; }},
          {"or reduces too",
           [](Compilation& c) {
             kernel(c).add({.opcode = Opcode::scan, .operands = {0, absent, absent}});
           }},
          {"no access 9", [](Compilation& c) { first(c, Opcode::load).slot = 9; }},
          {"a stride for each axis", [](Compilation& c) { access(c, Opcode::load).strides = {1}; }},
          {"several values to one place", [](Compilation& c) { access(c, Opcode::store).strides[1] = 0; }},
          {"its domain is", [](Compilation& c) { kernel(c).extents[0] = 0; }},
      });
}

TEST(Verify, RejectsBrokenSteps) {
  expect_faults(
      "remove_dead_stores",
      {
          {"bytes [4, 524292) of tmp0, which has [0, 524288)",
           [](Compilation& c) { ++access(c, Opcode::load).offset; }},
          {"bytes [-4, 524284) of out0", [](Compilation& c) { --access(c, Opcode::store).offset; }},
          {"of in1", [](Compilation& c) { ++product(c).b.layout.offset; }},
          {"no buffer 9", [](Compilation& c) { access(c, Opcode::load).buffer = 9; }},
          {"takes in0 as float64", [](Compilation& c) { product(c).dtype = DType::float64; }},
          {"its result has shape", [](Compilation& c) { product(c).b.layout.shape[1] = 128; }},
          {"neither row-major nor column-major",
           [](Compilation& c) {
             product(c).a.layout.strides = {0, 0};
           }},
          {"writes to in0", [](Compilation& c) { access(c, Opcode::store).buffer = 0; }},
          {"step 0: it reads tmp0 before", [](Compilation& c) { std::swap(c.steps.steps[0], c.steps.steps[1]); }},
          {"step 1: it reads tmp0 before",
           [](Compilation& c) { product(c).a.layout.shape[0] = product(c).result.layout.shape[0] = 511; }},
          {"out0 is not all written", [](Compilation& c) { c.steps.steps.pop_back(); }},
          {"out0 is not all written", [](Compilation& c) { --kernel(c).extents[0]; }},
          {"takes no such call", [](Compilation& c) { c.steps.steps.emplace_back(Call{}); }},
      });
}

TEST(Verify, RejectsBrokenContractions) {
  const auto fault_with = [](void (*spoil)(Contraction&)) {
    Compilation c = softmax_of_product();
    c.capabilities.contractions = true;
    run_passes(c, {pipeline().begin(), std::ranges::find(pipeline(), "group_in_stripes", &Pass::name)});
    spoil(std::get<Contraction>(c.steps.steps[0]));
    return fault_of([&] { verify_steps(c.steps, c.graph, c.signature, c.capabilities, c.names()); });
  };
  EXPECT_EQ(fault_with([](Contraction& /*x*/) {}), "no fault");
  expect_in(fault_with([](Contraction& x) { ++x.loaders[0].accesses[0].offset; }), "of in0");
  expect_in(fault_with([](Contraction& x) { --x.loaders[1].extents[0]; }), "share one domain");
  expect_in(fault_with([](Contraction& x) { x.loaders[0].accesses[1].buffer = 3; }), "only to the tile");
  expect_in(fault_with([](Contraction& x) { x.loaders[0].code.pop_back(); }), "use the tile once");
  expect_in(fault_with([](Contraction& x) { x.dtype = DType::float64; }), "in the wrong way");
  expect_in(fault_with([](Contraction& x) { x.epilogue.accesses[1].strides.back() = 1; }), "along a summed axis");
}

TEST(Verify, RejectsBrokenLaunches) {
  Compilation compilation = softmax_of_product();
  run_passes(compilation);
  const auto fault_with = [&](void (*spoil)(Launch&)) {
    Schedule scheduled = schedule(kernel(compilation), {});
    spoil(scheduled.launches.at(0));
    return fault_of([&] {
      verify_program(scheduled.launches[0]);
      verify_launches(scheduled.launches, kernel(compilation), scheduled.workspace_bytes);
    });
  };
  EXPECT_EQ(fault_with([](Launch& /*x*/) {}), "no fault");
  expect_in(fault_with([](Launch& x) { x.program.code.back().operands[0] = 0; }), "v0 cannot be had in this block");
  expect_in(fault_with([](Launch& x) { x.program.blocks[1].level = Program::Level::row; }), "not in a pass");
  expect_in(fault_with([](Launch& x) { x.program.blocks.pop_back(); }), "is in no block");
  expect_in(fault_with([](Launch& x) { x.program.code[0].opcode = Opcode::parameter; }), "no parameter 0");
  expect_in(fault_with([](Launch& x) { ++x.extents[0]; }), "the kernel's part of a buffer");
  expect_in(fault_with([](Launch& x) { x.scratch_bytes /= 2; }), "its own memory");
}

}  // namespace
}  // namespace onefold
