#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cases.h"

namespace onefold::conform {

struct Options {
  std::string program;  ///< Like `target`, it is absolute if it is a path.
  std::string target;
  bool is_plugin = false;
  std::vector<const Entry*> entries;
  std::vector<DType> dtypes;
  std::vector<const Case*> cases;
  std::optional<std::string> json;
  bool list = false;
  bool help = false;
};

extern const char* const usage;

Options parse_options(int argc, char** argv);

/// A line for a POSIX shell that runs `trial` alone.
std::string repeat_command(const Options& options, const Trial& trial);

}  // namespace onefold::conform
