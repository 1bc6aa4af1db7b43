#include "backends/gpu/opencl/program_source.h"

#include <string_view>
#include <vector>

#include "onefold/error.h"

namespace onefold::opencl {
namespace {

/// The kernel's own name, and those of the types that come before it.
std::vector<std::string_view> names_at_file_scope(std::string_view code) {
  std::vector<std::string_view> names{gpu::kernel_name};
  const std::string_view head = code.substr(0, code.find("KERNEL("));
  int depth = 0;
  for (std::size_t i = 0; i < head.size(); ++i) {
    depth += (head[i] == '{') - (head[i] == '}');
    if (head[i] != ';' || depth > 0) continue;
    const std::size_t start = head.rfind(' ', i) + 1;
    names.push_back(head.substr(start, i - start));
  }
  return names;
}

}  // namespace

std::string joined_source(std::span<const gpu::Source> sources) {
  // OpenCL C has no namespaces, so macros give each kernel's names a number.
  std::string joined;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::vector<std::string_view> names = names_at_file_scope(sources[i].code);
    for (const std::string_view name : names) joined += text("#define ", name, ' ', name, '_', i, '\n');
    joined += sources[i].code + "#undef FIXED\n";
    for (const std::string_view name : names) joined += text("#undef ", name, '\n');
  }
  return joined;
}

std::string numbered_kernel_name(std::size_t number) { return text(gpu::kernel_name, '_', number); }

}  // namespace onefold::opencl
