// Times what a call costs apart from its arithmetic: the first call of each kernel, its first on a new shape, and a
// cached call on one element. Each line of output is a time in microseconds, "us", and a label.
// `python -m bench` reads them.

#include <cstdio>
#include <cstdlib>

#include "cases.h"

using namespace bench;
using onefold::Tensor;

namespace {

void print(const std::string& label, double time) { std::printf("%10.3f us  %s\n", time, label.c_str()); }

/// No two of these share a kernel, so each call traces, fuses, generates code and runs.
void time_first_calls() {
  const Tensor x = sample({16, 256});
  const Tensor y = sample(x.shape());
  const std::vector<Case> calls = cases(x.shape(0), x.shape(1));

  // This one also pays for whatever the library sets up once.
  print("very first call of the process", microseconds([&] { subtract(x, y); }));
  std::vector<double> times;
  times.reserve(calls.size());
  for (const Case& call : calls) times.push_back(microseconds(call.run));
  for (std::size_t i = 0; i < calls.size(); ++i) print("first call of " + calls[i].name, times[i]);
  print("first call, median", median(times));
  print("first call, worst", std::ranges::max(times));
}

/// The kernels are known by now, so each call traces, fuses, finds its code and runs.
void time_new_shapes() {
  std::vector<double> times;
  for (const Case& call : cases(12, 384)) {
    times.push_back(microseconds(call.run));
    print("new shape of " + call.name, times.back());
  }
  print("new shape, median", median(times));
  print("new shape, worst", std::ranges::max(times));
}

/// Includes allocating and freeing the result.
void time_cached_call() {
  constexpr int calls = 20000;
  const Tensor x = sample({1});
  const Tensor y = sample({1});
  const auto batch = [&] {
    for (int call = 0; call < calls; ++call) add(x, y);
  };
  batch();
  std::vector<double> times(15);
  for (double& time : times) time = microseconds(batch) / calls;
  print("cached call on one element", median(times));
}

}  // namespace

int main() {
  try {
    time_first_calls();
    time_new_shapes();
    time_cached_call();
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}
