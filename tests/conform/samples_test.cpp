#include <gtest/gtest.h>

#include <set>

#include "onefold/onefold.h"
#include "onefold/registry.h"
#include "onefold/sample.h"

namespace onefold::registry {
namespace {

/// An operator's declaration and body, under a name for which no sample is stated.
OperatorInfo as_new(std::string_view name) {
  OperatorInfo info = *find(name);
  info.name = "novel";
  return info;
}

Tensor call(const Sample& sample, const Tensors& operands, Out out = {}) {
  return sample.call({operands, operands[0].shape(), operands[0].dtype(), out});
}

std::string refusal_of(const OperatorInfo& info) {
  try {
    samples(info);
  } catch (const Error& error) {
    return error.what();
  }
  return "no refusal";
}

TEST(Samples, EveryOperatorHasSomeAndTheirNamesDiffer) {
  for (const OperatorInfo& info : operators()) {
    std::vector<Sample> found;
    EXPECT_NO_THROW(found = samples(info));  // the error says what to write
    std::set<std::string> variants;
    for (const Sample& sample : found) {
      EXPECT_EQ(sample.operator_name, info.name);
      EXPECT_TRUE(variants.insert(sample.variant).second && sample.variant.empty() == (found.size() == 1))
          << info.name << ": name a lone sample as its operator, and each of several \"operator:variant\"";
    }
  }
}

TEST(Samples, TheDefaultPassesAnOperandForEachRequiredTensor) {
  const OperatorInfo info = as_new("subtract");
  const Sample sample = samples(info).at(0);
  const std::vector<Operand> operands = sample.operands({2, 3});
  ASSERT_EQ(operands.size(), 2U);
  EXPECT_EQ(operands[1].shape, (Dims{2, 3}));
  EXPECT_TRUE(sample.has_out);
  const Tensor out = zeros({2});
  call(sample, {asarray({5.0F, 1.0F}), asarray({2.0F, 4.0F})}, into(out));
  EXPECT_EQ(out.to_vector<float>(), (std::vector<float>{3, -3}));
}

TEST(Samples, TheDefaultKnowsWhatIsElementwise) {
  for (const char* name : {"tanhshrink", "leaky_relu", "hypot", "lerp", "bitwise_and"}) {
    EXPECT_TRUE(samples(as_new(name)).at(0).accuracy.elementwise) << name;
  }
  for (const char* name : {"softmax", "flip", "tril", "sort", "sum", "flatten", "unique_values"}) {
    EXPECT_FALSE(samples(as_new(name)).at(0).accuracy.elementwise) << name;
  }
}

TEST(Samples, TheDefaultJoinsSeveralResults) {
  const OperatorInfo info = as_new("unique_counts");
  const Sample sample = samples(info).at(0);
  EXPECT_FALSE(sample.has_out);
  EXPECT_EQ(call(sample, {asarray({7, 5, 7})}).to_vector<int>(), (std::vector{5, 7, 1, 2}));
}

TEST(Samples, WithoutADefaultTheErrorSaysWhatToWrite) {
  using testing::IsSubstring;
  const std::string message = refusal_of(as_new("tile"));
  EXPECT_PRED_FORMAT2(IsSubstring, "novel needs a sample, because 'repetitions' has no default", message);
  EXPECT_PRED_FORMAT2(IsSubstring, "src/ops/", message);
  EXPECT_PRED_FORMAT2(IsSubstring, "sample(\"novel\", ", message);
  EXPECT_PRED_FORMAT2(IsSubstring, "refuses the default operands (novel: the inner sizes",
                      refusal_of(as_new("matmul")));
}

TEST(Samples, AnArgumentMustNameAParameter) {
  OperatorInfo info = *find("relu");
  info.name = "leaky_relu";
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "its sample names 'negative_slope'", refusal_of(info));
}

TEST(Samples, AnOperatorThatWritesInPlaceGetsCopies) {
  const Tensors gradients{asarray({60.0F}), asarray({80.0F})};
  const Tensor clipped = call(samples(*find("optim.clip_grad_norm")).at(0), gradients);  // to a norm of 50
  EXPECT_NEAR(clipped.to_vector<float>().at(0), 30, 1e-4);
  EXPECT_NEAR(clipped.to_vector<float>().at(1), 40, 1e-4);
  EXPECT_EQ(gradients[0].item<float>(), 60);
}

}  // namespace
}  // namespace onefold::registry
