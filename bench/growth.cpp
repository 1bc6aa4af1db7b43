// usage: growth GRAPH STEPS
// Prints the seconds and the peak bytes of the first call of a compiled function. `python -m bench` reads them.

#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <stdexcept>

#include "cases.h"

namespace of = onefold;
using of::Tensor;
using of::Tensors;

namespace {

Tensor chain(Tensor x, int steps) {
  for (int step = 0; step < steps; ++step) x = tanh(x * x + 0.5) - x;
  return x;
}

Tensor layers(Tensor x, int steps) {
  for (int step = 0; step < steps; ++step) x = x + softmax(x - mean(x, -1, true));
  return x;
}

Tensor gradient(const Tensor& x, int steps) {
  return of::vjp([=](const Tensors& at) { return Tensors{layers(at[0], steps)}; }, {x}).pullback({x})[0];
}

double bytes_of(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return 1024 * std::stod(line.substr(field.size()));
  }
  throw std::runtime_error("/proc/self/status has no " + field);
}

void measure(const std::string& name, int steps) {
  const std::map<std::string, std::function<Tensor(const Tensor&, int)>> graphs{
      {"chain", chain}, {"layers", layers}, {"gradient", gradient}};
  const Tensor x = bench::sample({4, 64});
  const auto first_call = [&](int count) {
    const auto compiled = of::compile([&](const Tensor& at) { return graphs.at(name)(at, count); });
    return bench::microseconds([&] { compiled(x); });
  };
  // The few kernels that a graph repeats cost the same at any size, and would make the growth look small.
  first_call(64);
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // resets the peak
  const double before = bytes_of("VmRSS:");
  const double microseconds = first_call(steps);
  std::printf("%g %.0f\n", microseconds * 1e-6, bytes_of("VmHWM:") - before);
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count != 3) throw std::invalid_argument("usage: growth chain|layers|gradient STEPS");
    measure(arguments[1], std::stoi(arguments[2]));
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}
