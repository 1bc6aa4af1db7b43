#include "options.h"

#include <filesystem>
#include <set>

namespace onefold::conform {
namespace {

/// The names given to one filter.
class Filter {
 public:
  void add(const std::string& names) {
    std::istringstream stream(names + ',');
    for (std::string name; std::getline(stream, name, ',');) given_.insert(name);
  }

  bool admits(const std::string& name) {
    known_.insert(name);
    return given_.empty() || given_.contains(name);
  }

  /// For after `admits` has seen every name there is.
  void check_known(const char* what) const {
    for (const std::string& name : given_) {
      check(known_.contains(name), ErrorKind::value, "there is no ", what, " '", name, "'; --list shows the names");
    }
  }

 private:
  std::set<std::string> given_;
  std::set<std::string> known_;
};

bool has_folder(const std::string& word) { return word.find('/') != std::string::npos; }

std::string shell_word(const std::string& word) {
  constexpr const char* plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:";
  if (word.find_first_not_of(plain) == std::string::npos) return word;
  std::string result = "'";
  for (const char c : word) result += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return result + "'";
}

}  // namespace

const char* const usage = R"(usage: onefold-conform DEVICE_OR_PLUGIN [OPTIONS]

Checks a device against the CPU. Give a device's name (opencl, cuda:1), or the path of a plug-in.

  --operator NAMES  only these operators (exp, sum) or variants (sum:last)
  --dtype NAMES     only these dtypes
  --case NAMES      only these cases
  --json FILE       also write the results to FILE
  --list            print the operators, dtypes and cases
  --help            print this text

NAMES are separated by commas. The exit status is 0 if all is right, 1 if a result is wrong, and 2 if it could not run.
)";

Options parse_options(int argc, char** argv) {
  Options options;
  options.program = has_folder(argv[0]) ? std::filesystem::absolute(argv[0]).string() : argv[0];
  Filter operators, dtypes, situations;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    const auto value = [&] {
      check(++i < argc, ErrorKind::value, word, " needs a value");
      return std::string(argv[i]);
    };
    if (word == "--operator") {
      operators.add(value());
    } else if (word == "--dtype") {
      dtypes.add(value());
    } else if (word == "--case") {
      situations.add(value());
    } else if (word == "--json") {
      options.json = value();
    } else if (word == "--list") {
      options.list = true;
    } else if (word == "--help" || word == "-h") {
      options.help = true;
    } else {
      check(!word.starts_with('-'), ErrorKind::value, "there is no option '", word, "'; --help shows the options");
      check(options.target.empty(), ErrorKind::value, "one device is checked at a time, got '", options.target,
            "' and '", word, "'");
      options.target = word;
    }
  }
  check(options.help || options.list || !options.target.empty(), ErrorKind::value,
        "a device or a plug-in is needed; --help shows the usage");
  // No device's name has a dot.
  options.is_plugin = options.target.find_first_of("/.") != std::string::npos;
  if (options.is_plugin) options.target = std::filesystem::absolute(options.target).string();

  for (const Entry& entry : entries()) {
    const bool as_variant = operators.admits(entry.name);
    if (operators.admits(entry.short_name) || as_variant) options.entries.push_back(&entry);
  }
  for (const DType dtype : all_dtypes) {
    if (dtypes.admits(text(dtype))) options.dtypes.push_back(dtype);
  }
  for (const Case& situation : cases()) {
    if (situations.admits(text(situation.name))) options.cases.push_back(&situation);
  }
  operators.check_known("operator");
  dtypes.check_known("dtype");
  situations.check_known("case");
  return options;
}

std::string repeat_command(const Options& options, const Trial& trial) {
  return text(shell_word(options.program), ' ', shell_word(options.target), " --operator ",
              shell_word(trial.entry->name), " --dtype ", trial.dtype, " --case ", trial.situation.name);
}

}  // namespace onefold::conform
