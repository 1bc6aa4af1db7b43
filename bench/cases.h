// The cases of cases.py in C++, and how they are timed.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "onefold/onefold.h"

namespace bench {

struct Case {
  std::string name;
  std::function<onefold::Tensors()> run;
};

/// Filled by a plain loop, so that making it compiles nothing.
onefold::Tensor sample(const onefold::Dims& shape, float phase = 0);

/// `columns` is a multiple of 128. Nothing is traced until a case runs.
std::vector<Case> cases(std::int64_t rows, std::int64_t columns);

template <class Work>
double microseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace bench
