// Times what a call costs apart from its arithmetic: the first call of each kernel, and a cached call on one element.
// Each line of output is a time in microseconds, "us", and a label. `python -m bench` reads them.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "onefold/onefold.h"

namespace of = onefold;
using of::Tensor;
using of::Tensors;

namespace {

template <class Work>
double microseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void print(const std::string& label, double time) { std::printf("%10.3f us  %s\n", time, label.c_str()); }

/// Filled on the host, so that making it compiles nothing.
Tensor sample(const of::Dims& shape) {
  std::vector<float> values(shape.product());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = 2 + std::sin(static_cast<float>(i));
  return of::asarray(values, shape);
}

Tensor swiglu(const Tensor& a, const Tensor& b) { return silu(a) * b; }

Tensors adamw(Tensor weight, Tensor mean, Tensor mean_square, const Tensor& gradient, const Tensor& step) {
  mean += 0.1 * (gradient - mean);
  mean_square += 0.001 * (square(gradient) - mean_square);
  const Tensor scale = sqrt(mean_square / (1 - of::pow(0.999, step))) + 1e-8;
  weight -= 1e-4 * weight + 0.01 / (1 - of::pow(0.9, step)) * mean / scale;
  return {weight, mean, mean_square};
}

/// Compiles and runs the gradients of `function` by all of its arguments.
void run_gradients(const of::Function& function, const Tensors& primals, const Tensor& cotangent) {
  of::compile([&](const Tensors& at, const Tensor& given) { return of::vjp(function, at).pullback({given}); })(
      primals, cotangent);
}

/// No two of these share a kernel, so each call traces, fuses, generates code and runs.
void time_first_calls() {
  constexpr int rows = 16;
  constexpr int columns = 256;
  const Tensor x = sample({rows, columns});
  const Tensor y = sample({rows, columns});
  const Tensor weight = sample({columns});
  const Tensor bias = sample({columns});
  const Tensor per_row = sample({rows});
  const Tensor table = sample({rows, columns / 2});
  const Tensors state{sample(x.shape()), sample(x.shape()), sample(x.shape())};

  const auto diagonal = [](const Tensors& at) { return Tensors{diag(at[0])}; };
  const auto norm = [](const Tensors& at) { return Tensors{p_norm(at[0], 2.5)}; };
  const auto normalized = [](const Tensors& at) { return Tensors{layer_norm(at[0], at[1], at[2])}; };
  const std::vector<std::pair<std::string, std::function<void()>>> calls{
      {"divide", [&] { divide(x, weight); }},
      {"less", [&] { less(x, y); }},
      {"diag_grad", [&] { run_gradients(diagonal, {x}, per_row); }},
      {"norm2", [&] { p_norm(x, 2); }},
      {"norm2.5", [&] { p_norm(x, 2.5); }},
      {"norm2.5_grad", [&] { run_gradients(norm, {x}, per_row); }},
      {"rotary", [&] { rotary_embedding(x, table, table); }},
      {"rms_norm", [&] { rms_norm(x, weight, 1e-5); }},
      {"layer_norm", [&] { layer_norm(x, weight, bias); }},
      {"layer_norm_grad",
       [&] {
         run_gradients(normalized, {x, weight, bias}, y);
       }},
      {"softmax", [&] { softmax(x); }},
      {"swiglu", [&] { of::compile(swiglu)(x, y); }},
      {"column_sum", [&] { sum(x, 0); }},
      {"adamw", [&] { of::compile(adamw)(state[0], state[1], state[2], x, 10.0); }},
  };

  // This one also pays for whatever the library sets up once.
  print("very first call of the process", microseconds([&] { subtract(x, y); }));
  std::vector<double> times;
  times.reserve(calls.size());
  for (const auto& call : calls) times.push_back(microseconds(call.second));
  for (std::size_t i = 0; i < calls.size(); ++i) print("first call of " + calls[i].first, times[i]);
  print("first call, median", median(times));
  print("first call, worst", std::ranges::max(times));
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
    time_cached_call();
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}
