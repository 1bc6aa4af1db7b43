// A plug-in sees complex numbers only as their parts.

#include <complex>

#include "mock.h"

namespace onefold::testing {
namespace {

using ComplexParts = Strictly;

TEST_F(ComplexParts, ACompositeIsNotOfferedThem) {
  Mock& mock = Mock::make();
  int offers = 0;
  mock.composites["multiply"].supports = [&](const OnefoldCall& /*call*/) -> OnefoldReason {
    ++offers;
    return "it only counts the offers";
  };
  const Device device = mock.load();
  const auto square_of = [](const Tensor& x) { return x * x; };
  const Tensor z = to_device(asarray({std::complex(1.0F, 2.0F)}), device);
  EXPECT_EQ(square_of(z).item<std::complex<float>>(), std::complex(-3.0F, 4.0F));
  EXPECT_EQ(offers, 0);
  for (const SeenCall& call : mock.seen) {
    for (const SeenTensor& x : call.tensors) EXPECT_EQ(x.dtype, ONEFOLD_FLOAT32) << call.name;
  }
  square_of(real(z));
  EXPECT_GT(offers, 0);
}

}  // namespace
}  // namespace onefold::testing
