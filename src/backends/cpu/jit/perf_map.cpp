#include "backends/cpu/jit/perf_map.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <ios>

namespace onefold::jit {

std::string name_for(const Program& program) {
  std::vector<std::string> dtypes;
  std::vector<std::string> operations;
  for (const Instruction& x : program.code) {
    if (x.reads() || x.writes()) find_or_append(dtypes, std::string(name_of(x.dtype)));
    if (x.opcode == Opcode::compute) find_or_append(operations, std::string(name_of(x.primitive)));
    if (x.opcode == Opcode::gather) find_or_append(operations, std::string("gather"));
    if (x.opcode == Opcode::scan) find_or_append(operations, text("running_", name_of(x.reduction)));
    if (x.opcode == Opcode::reduce || x.opcode == Opcode::accumulate)
      find_or_append(operations, std::string(name_of(x.reduction)));
  }
  if (operations.empty()) operations.emplace_back("copy");
  std::string name = "onefold";
  for (const auto* words : {&dtypes, &operations}) {
    for (const std::string& word : *words) name += ' ' + word;
  }
  return name;
}

void add_to_perf_map(const void* code, std::size_t size, const std::string& name) {
  const std::string path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
  const std::string line = text(std::hex, reinterpret_cast<std::uintptr_t>(code), ' ', size, ' ', name, '\n');
  // Anyone may write to that folder, so a link there is not followed. Python appends to the same file.
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
  const bool is_written = file >= 0 && write(file, line.data(), line.size()) == std::ssize(line);
  const int cause = errno;
  if (file >= 0) close(file);
  check(is_written, ErrorKind::state, "ONEFOLD_PERF_MAP is set, but ", path,
        " cannot be written: ", std::strerror(cause));
}

}  // namespace onefold::jit
