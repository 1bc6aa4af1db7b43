// Where the time goes, kernel by kernel.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace onefold {

struct SourceLine {
  std::string file;  ///< Empty if it is not known.
  int line = 0;
};

/// One run of one kernel.
struct KernelRun {
  std::string operators;  ///< Those that it fuses, such as "linear + gelu".
  SourceLine source;
  std::string device;
  std::string schedule;  ///< As in `KernelReport`.
  int thread;            ///< The calling thread, numbered from 0.
  double start;          ///< In seconds since the profile began.
  double seconds;
  std::int64_t bytes;  ///< That it must read and write, and at most the whole of each operand.
  std::int64_t flops;  ///< A multiply-add counts as two, and any other floating-point operation as one.
};

/// The sum of the runs that have the same operators, source line and device.
struct ProfileRow {
  std::string operators;
  SourceLine source;
  std::string device;
  std::int64_t calls = 0;  ///< Of the operator, or of the compiled function that holds it.
  std::int64_t kernels = 0;
  double seconds = 0;
  std::int64_t bytes = 0;
  std::int64_t flops = 0;
};

/// Records every kernel that any thread runs on any device, from when it is made until it stops.
///
/// Meanwhile each call is planned once more, and a device is waited for around each kernel. The kernels are the same.
class Profile {
 public:
  Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  void stop();

  /// In the order in which they ended.
  std::vector<KernelRun> runs() const;
  /// The longest first.
  std::vector<ProfileRow> rows() const;
  /// The longest rows, as a table.
  std::string to_string(int most_rows = 30) const;
  /// JSON in the trace event format, which Perfetto and Chrome show as a timeline.
  std::string to_chrome_trace() const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

std::ostream& operator<<(std::ostream& stream, const Profile& profile);

struct CallSite;

/// While it lives, a profile ascribes this thread's calls to this line. So it does with calls that are being traced,
/// whenever their compiled function runs.
class SourceLineScope {
 public:
  explicit SourceLineScope(std::string file = __builtin_FILE(), int line = __builtin_LINE());
  /// For the library's own use. Null changes nothing.
  explicit SourceLineScope(std::shared_ptr<const CallSite> site);
  SourceLineScope(const SourceLineScope&) = delete;
  SourceLineScope& operator=(const SourceLineScope&) = delete;
  ~SourceLineScope();

 private:
  std::shared_ptr<const CallSite> site_;
  const std::shared_ptr<const CallSite>* outer_;
};

/// For a language binding: what finds the user's line outside any `SourceLineScope`. It may be null.
void set_source_locator(SourceLine (*locator)());

}  // namespace onefold
