#include <algorithm>
#include <map>
#include <ostream>

#include "onefold/error.h"
#include "onefold/graph.h"

namespace onefold {
namespace {

/// With fewer, the listing is short enough to read.
constexpr std::size_t fewest_kernels_to_sum_up = 8;

std::string summary_of(std::span<const KernelReport> kernels) {
  std::map<std::string, int> counts;
  for (const KernelReport& kernel : kernels) ++counts[kernel.schedule + ", on " + kernel.path];
  std::vector<std::pair<std::string, int>> kinds(counts.begin(), counts.end());
  std::ranges::stable_sort(kinds, std::greater(), &std::pair<std::string, int>::second);
  std::string summary = text(kernels.size(), " kernels:\n");
  for (const auto& [kind, count] : kinds) summary += text("  ", count, ' ', kind, '\n');
  return summary + '\n';
}

}  // namespace

std::string Explanation::to_string() const {
  std::string result = kernels.size() >= fewest_kernels_to_sum_up ? summary_of(kernels) : "";
  if (!traced.empty()) result += text("traced:\n", traced, '\n');
  if (!primitives.empty()) result += text("primitives:\n", primitives, '\n');
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    result += text("kernel ", i + 1, " of ", kernels.size(), ": ", kernels[i].schedule, ", on ", kernels[i].path, '\n',
                   kernels[i].code);
  }
  return result;
}

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation) {
  return stream << explanation.to_string();
}

}  // namespace onefold
