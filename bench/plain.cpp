// Loops that show what the machine itself can do. plain.py calls them.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <numeric>

/// Copies as far as both buffers go, then reads the rest of `source`, which holds no zero, or fills that of `target`.
extern "C" int plain_traffic(const char* source, std::size_t read, char* target, std::size_t written, int threads) {
  const std::size_t reads = read / threads;
  const std::size_t writes = written / threads;
  const std::size_t copies = std::min(reads, writes);
  int zeros = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : zeros)
  for (int thread = 0; thread < threads; ++thread) {
    const char* from = source + thread * reads;
    char* to = target + thread * writes;
    std::memcpy(to, from, copies);
    std::memset(to + copies, 0, writes - copies);
    zeros += std::memchr(from + copies, 0, reads - copies) != nullptr ? 1 : 0;
  }
  return zeros;
}

/// Each thread does the same work, in enough independent chains to keep a core's arithmetic units busy.
extern "C" int plain_arithmetic(int threads) {
  float total = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : total)
  for (int thread = 0; thread < threads; ++thread) {
    std::array<float, 56> chains{};
    std::iota(chains.begin(), chains.end(), static_cast<float>(thread));
    for (int step = 0; step < 4'000'000; ++step) {
      for (float& value : chains) value = value * 0.5F + 1;
    }
    total += std::accumulate(chains.begin(), chains.end(), 0.0F);
  }
  return static_cast<int>(total);
}
