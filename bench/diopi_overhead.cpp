// Times calls on tiny tensors through libdiopi_impl.so, beside the same calls in C++ with the same outputs.

#include <cstdio>
#include <cstdlib>
#include <deque>

#include "cases.h"
#include "functions.h"
#include "host_objects.h"

using namespace bench;
using namespace onefold;
using namespace onefold::diopi;

namespace {

Output handle_of(const Tensor& x) {
  static std::deque<HostTensor> handles;
  return &handles.emplace_back(
      HostTensor{x.data(), {x.shape().begin(), x.ndim()}, {x.strides().begin(), x.ndim()}, TypeCode::float32});
}

InOut in_place(Output x) { return reinterpret_cast<InOut>(x); }

/// The two take turns, so that a change in the machine's speed meets both.
void compare(const char* name, const std::function<Status()>& through_diopi, const std::function<void()>& direct) {
  constexpr int calls = 20;
  check(through_diopi() == Status::success, ErrorKind::state, diopiGetLastErrorString());
  direct();
  const auto time_of = [](const auto& call) {
    const auto batch = [&] {
      for (int i = 0; i < calls; ++i) call();
    };
    return microseconds(batch) / calls;
  };
  std::vector<double> ours;
  std::vector<double> plain;
  for (int round = 0; round < 2001; ++round) {
    ours.push_back(time_of(through_diopi));
    plain.push_back(time_of(direct));
  }
  std::printf("%-24s %8.2f %8.2f %8.2f\n", name, median(ours), median(plain), median(ours) - median(plain));
}

void compare_all() {
  const Tensor x = sample({4, 4});
  const Tensor y = sample({4, 4});
  const Tensor out = sample({4, 4});
  const Tensor row = sample({4});
  const Tensor table = sample({4, 2});
  const Tensor state = zeros({4, 4});
  const Tensor squares = zeros({4, 4});
  HostTensor* const hx = handle_of(x);
  HostTensor* const hy = handle_of(y);
  HostTensor* const hout = handle_of(out);
  HostTensor* const hrow = handle_of(row);
  HostTensor* const htable = handle_of(table);
  HostTensor* const hstate = handle_of(state);
  HostTensor* const hsquares = handle_of(squares);
  const ScalarValue one{TypeCode::float64, {1.0}};
  const Int last = 1;
  HostContext host{};
  HostContext* const c = &host;

  std::printf("%-24s %8s %8s %8s\n", "us for each call", "DIOPI", "C++", "added");
  // clang-format off
  compare("diopiRelu", [&] { return diopiRelu(c, hout, hx); }, [&] { relu(x, into(out)); });
  compare("diopiAdd", [&] { return diopiAdd(c, hout, hx, hy, &one); }, [&] { add(x, y, -1, into(out)); });
  compare("diopiMulInpScalar", [&] { return diopiMulInpScalar(c, in_place(hout), &one); }, [&] { multiply(out, 1.0, -1, into(out)); });
  compare("diopiSum", [&] { return diopiSum(c, hrow, hx, {&last, 1}); }, [&] { sum(x, 1, false, {}, into(row)); });
  compare("diopiSoftmax", [&] { return diopiSoftmax(c, hout, hx, 1); }, [&] { softmax(x, 1, into(out)); });
  compare("diopiLinear", [&] { return diopiLinear(c, hout, hx, hy, hrow); }, [&] { linear(x, y, row, into(out)); });
  compare("diopiRotaryEmbedding", [&] { return diopiRotaryEmbedding(c, hout, hx, htable, htable, false, false); },
          [&] { rotary_embedding(x, table, table, false, false, {}, {}, into(out)); });
  compare("diopiLayerNorm", [&] { return diopiLayerNorm(c, hout, nullptr, nullptr, hx, hrow, hrow, {row.shape().begin(), 1}, 1e-5); },
          [&] { layer_norm(x, row, row, 1e-5, into(out)); });
  compare("diopiAdam", [&] { return diopiAdam(c, in_place(hout), hx, in_place(hstate), in_place(hsquares), nullptr, 1e-3F, 0.9F, 0.999F, 1e-8F, 0, 3, false); },
          [&] { optim::adam(out, x, state, squares, 3, 1e-3, 0.9, 0.999, 1e-8, 0.0); });
  // clang-format on

  // More tensors than the library remembers.
  Tensors many;
  std::vector<Output> handles(3000);
  for (Output& handle : handles) handle = handle_of(many.emplace_back(sample({4, 4})));
  std::size_t at = 0;
  const auto move_on = [&] { at = (at + 4) % many.size(); };
  compare(
      "diopiAdd, new addresses",
      [&] {
        move_on();
        return diopiAdd(c, handles[at], handles[at + 1], handles[at + 2], &one);
      },
      [&] {
        move_on();
        add(many[at + 1], many[at + 2], -1, into(many[at]));
      });
  for (const Tensor& tensor : many) abs(tensor, into(tensor));  // as Adam's squares are
  compare(
      "diopiAdam, new addresses",
      [&] {
        move_on();
        return diopiAdam(c, in_place(handles[at]), handles[at + 1], in_place(handles[at + 2]),
                         in_place(handles[at + 3]), nullptr, 1e-3F, 0.9F, 0.999F, 1e-8F, 0, 3, false);
      },
      [&] {
        move_on();
        optim::adam(many[at], many[at + 1], many[at + 2], many[at + 3], 3, 1e-3, 0.9, 0.999, 1e-8, 0.0);
      });
}

}  // namespace

int main() {
  try {
    compare_all();
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}
