#include "entries.h"

#include <algorithm>

#include "onefold/registry.h"

namespace onefold::conform {
namespace {

std::string shortest_name(const registry::OperatorInfo& info) {
  const auto namesakes =
      std::ranges::count(registry::operators(), info.short_name(), &registry::OperatorInfo::short_name);
  return std::string(namesakes == 1 ? info.short_name() : info.name);
}

Entry entry_of(const registry::Sample& sample, const std::string& name) {
  return {sample, name, sample.variant.empty() ? name : name + ':' + sample.variant};
}

}  // namespace

const std::vector<Entry>& entries() {
  static const std::vector<Entry> all = [] {
    std::vector<Entry> table;
    for (const registry::OperatorInfo& info : registry::operators()) {
      for (const registry::Sample& sample : registry::samples(info))
        table.push_back(entry_of(sample, shortest_name(info)));
    }
    std::vector<registry::Sample> unlisted = registry::unlisted_samples();
    std::ranges::stable_sort(unlisted, {}, &registry::Sample::operator_name);
    for (const registry::Sample& sample : unlisted) table.push_back(entry_of(sample, sample.operator_name));
    return table;
  }();
  return all;
}

}  // namespace onefold::conform
