#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>

#include "onefold/plugins.h"
#include "options.h"
#include "report.h"

namespace onefold::conform {
namespace {

/// Written before each trial, as a signal handler may not build it.
std::string crash_note;

void note_crash(int signal) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, crash_note.data(), crash_note.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// On a terminal, one line that changes. Elsewhere, a line for each entry.
class Progress {
 public:
  explicit Progress(std::size_t total) : total_(total) {}

  void start(const Entry& entry) {
    ++done_;
    heading_ = text('[', done_, '/', total_, "] ", entry.name);
    if (!is_terminal_) std::cerr << heading_ + '\n';
  }

  void show(const Trial& trial) const {
    clear();
    if (is_terminal_) std::cerr << text(heading_, ' ', trial.dtype, ' ', trial.situation.name);
  }

  void clear() const {
    if (is_terminal_) std::cerr << "\r\033[K";
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  std::size_t total_;
  std::size_t done_ = 0;
  std::string heading_;
};

Report check_all(const Options& options, const Target& target) {
  Report report;
  Progress progress(options.entries.size());
  for (const Entry* entry : options.entries) {
    progress.start(*entry);
    for (const DType dtype : options.dtypes) {
      for (const Case* situation : options.cases) {
        const Trial trial{entry, dtype, *situation};
        if (!applies(trial)) continue;
        progress.show(trial);
        const std::string repeat = repeat_command(options, trial);
        crash_note = "\nonefold-conform: crashed in\n  " + repeat + '\n';
        const std::optional<Outcome> outcome = run(trial, target);
        if (outcome) report.count(trial, outcome->verdict);
        if (!outcome || !outcome->fault) continue;
        const Failure failure{trial, *outcome->fault, repeat};
        report.add(failure);
        progress.clear();
        std::cout << failure << std::flush;
      }
    }
  }
  crash_note.clear();
  progress.clear();
  return report;
}

void list_names(const Options& options) {
  for (const Entry* entry : options.entries) std::cout << "operator " << entry->name << '\n';
  for (const DType dtype : options.dtypes) std::cout << "dtype " << dtype << '\n';
  for (const Case* situation : options.cases) std::cout << "case " << situation->name << '\n';
}

void check_written(const std::ostream& file, const std::string& path) {
  check(file.good(), ErrorKind::value, "cannot write '", path, "': ", std::strerror(errno));
}

bool conforms(const Options& options) {
  const Target target{options.is_plugin ? load_plugin(options.target) : Device(options.target), options.is_plugin};
  // A bad path shows before the long run, and an earlier report lasts until there is a new one.
  if (options.json) check_written(std::ofstream(*options.json, std::ios::app), *options.json);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGABRT}) std::signal(signal, note_crash);

  const Report report = check_all(options, target);
  check(!report.is_empty(), ErrorKind::value, "nothing was checked: these operators have no such case in these dtypes");
  report.write_table(std::cout, target.device);
  if (options.json) {
    std::ofstream file(*options.json);
    report.write_json(file, target.device);
    file.close();
    check_written(file, *options.json);
  }
  return report.passed();
}

}  // namespace
}  // namespace onefold::conform

int main(int argc, char** argv) {
  using namespace onefold::conform;
  try {
    const Options options = parse_options(argc, argv);
    if (options.help) {
      std::cout << usage;
    } else if (options.list) {
      list_names(options);
    } else if (!conforms(options)) {
      return 1;
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "onefold-conform: " << error.what() << '\n';
    return 2;
  }
}
