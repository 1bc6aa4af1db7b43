#include "onefold/registry.h"

#include <stdexcept>

#include "support.h"

namespace onefold::testing {
namespace {

using registry::Type;
using registry::Value;

const registry::OperatorInfo& named(std::string_view name) {
  const registry::OperatorInfo* info = registry::find(name);
  if (info == nullptr) throw std::out_of_range(std::string(name));
  return *info;
}

void expect_values(const Value& result, const std::vector<double>& want) {
  expect_near(std::get<Tensor>(result), want, 1e-6);
}

TEST(Registry, FindsEachOperatorByItsOwnName) {
  EXPECT_GT(registry::operators().size(), 250);
  for (const registry::OperatorInfo& info : registry::operators()) EXPECT_EQ(registry::find(info.name), &info);
  EXPECT_EQ(named("linalg.solve").short_name(), "solve");
  EXPECT_NE(&named("random.split"), &named("split"));
  EXPECT_EQ(registry::find("solve"), nullptr);
}

TEST(Registry, DescribesADeclaration) {
  const registry::OperatorInfo& info = named("sum");
  EXPECT_EQ(info.family, "Reductions");
  EXPECT_TRUE(info.contract.starts_with("The sum."));
  EXPECT_TRUE(info.has_out && info.result == Type::tensor);
  std::string described;
  for (const registry::Parameter& p : info.parameters) {
    described += text(p.is_keyword_only ? "*" : "", p.name, ':', name_of(p.type), p.is_optional ? "?" : "",
                      p.default_value != nullptr ? "= " : " ");
  }
  EXPECT_EQ(described, "x:tensor axis:dims?= *keepdims:boolean= *dtype:dtype?= ");
  EXPECT_EQ(std::get<Tensor>(named("leaky_relu").parameters[1].default_value()).item<double>(), 0.01);
  EXPECT_EQ(named("optim.sgd").parameters[0].use, registry::Use::written);
}

TEST(Registry, CallsWithDefaultsAndKeywords) {
  const Tensor x = asarray({1.0F, -2.0F, 3.0F, -4.0F}, {2, 2});
  expect_values(named("leaky_relu")({x}), {1, -0.02, 3, -0.04});
  expect_values(named("leaky_relu")({x, 0.5}), {1, -1, 3, -2});
  expect_values(named("sum")({x}), {-2});
  expect_values(named("sum")({x}, {{"axis", 0}}), {4, -6});
  expect_values(named("clip")({x, {}, 2}), {1, -2, 2, -4});
  expect_values(named("linalg.matrix_norm")({x}, {{"ord", 1}}), {6});
  expect_values(named("tensordot")({x, x, std::vector{Dims{0}, Dims{0}}}), {10, -14, -14, 20});
  expect_values(named("conv1d")({x, ones({1, 2, 3})}, {{"padding", "same"}}), {-2, -2});
}

TEST(Registry, GivesSeveralResultsOrWritesInPlace) {
  const Tensor x = asarray({1.0F, 5.0F, 3.0F});
  const Tensors best = std::get<Tensors>(named("topk")({x, 2}));
  expect_near(best.at(0), {5, 3});
  expect_near(best.at(1), {1, 2});
  named("negative")({x}, {}, into(x));
  EXPECT_TRUE(std::holds_alternative<std::monostate>(named("optim.sgd")({x, ones({3})}, {{"lr", 2}})));
  expect_near(x, {-3, -7, -5});
}

TEST(Registry, RefusesCallsThatDoNotFit) {
  const Tensor x = ones({2});
  const registry::OperatorInfo& softmax = named("softmax");
  expect_error(ErrorKind::value, {"softmax", "x is missing"}, [&] { softmax({}); });
  expect_error(ErrorKind::value, {"x must not be absent"}, [&] { softmax({Tensor()}); });
  expect_error(ErrorKind::value, {"at most 2", "got 3"}, [&] { softmax({x, 0, 0}); });
  expect_error(ErrorKind::value, {"no parameter dim"}, [&] { softmax({x}, {{"dim", 0}}); });
  expect_error(ErrorKind::value, {"axis is given twice"}, [&] { softmax({x, 0}, {{"axis", 0}}); });
  expect_error(ErrorKind::dtype, {"axis", "integer", "a real number"}, [&] { softmax({x, 0.5}); });
  expect_error(ErrorKind::value, {"flip", "no out"}, [&] { named("flip")({x}, {}, into(x)); });
}

}  // namespace
}  // namespace onefold::testing
