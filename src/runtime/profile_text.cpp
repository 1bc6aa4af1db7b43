// A profile as a table, and as a trace.

#include <algorithm>
#include <array>
#include <filesystem>
#include <iomanip>
#include <locale>
#include <span>
#include <sstream>

#include "onefold/error.h"
#include "onefold/profile.h"

namespace onefold {
namespace {

std::string fixed(double value, int decimals) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  stream << std::fixed << std::setprecision(decimals) << value;
  return stream.str();
}

/// In billions a second. Blank where nothing was counted.
std::string rate(std::int64_t count, double seconds) {
  return count > 0 && seconds > 0 ? fixed(static_cast<double>(count) / seconds / 1e9, 1) : "";
}

std::string place(std::string_view file, int line) {
  return file.empty() ? "" : std::string(file) + ':' + std::to_string(line);
}

/// Cut after a whole name.
std::string shortened(const std::string& operators) {
  constexpr std::size_t widest = 48;
  const std::size_t cut = operators.size() > widest ? operators.rfind(" + ", widest) : std::string::npos;
  return cut == std::string::npos ? operators : operators.substr(0, cut) + " + ...";
}

std::string json_string(std::string_view characters) {
  std::ostringstream quoted;
  quoted << '"' << std::hex << std::setfill('0');
  for (const char character : characters) {
    if (character == '"' || character == '\\' || static_cast<unsigned char>(character) < ' ') {
      quoted << "\\u" << std::setw(4) << static_cast<int>(character);
    } else {
      quoted << character;
    }
  }
  quoted << '"';
  return quoted.str();
}

}  // namespace

std::string Profile::to_string(int most_rows) const {
  const std::vector<ProfileRow> all = rows();
  if (all.empty()) return "no kernel ran\n";
  double total = 0;
  std::int64_t kernels = 0;
  for (const ProfileRow& row : all) {
    total += row.seconds;
    kernels += row.kernels;
  }
  constexpr std::size_t columns = 9;
  constexpr std::size_t first_number = 2;
  using Line = std::array<std::string, columns>;
  std::vector<Line> lines{{"operators", "device", "calls", "kernels", "ms", "share", "GB/s", "GFLOP/s", "source"}};
  const auto shown = std::clamp<std::ptrdiff_t>(most_rows, 0, std::ssize(all));
  for (const ProfileRow& row : std::span(all).first(shown)) {
    lines.push_back({shortened(row.operators), row.device, std::to_string(row.calls), std::to_string(row.kernels),
                     fixed(row.seconds * 1e3, 3), total > 0 ? fixed(100 * row.seconds / total, 1) + '%' : "",
                     rate(row.bytes, row.seconds), rate(row.flops, row.seconds),
                     place(std::filesystem::path(row.source.file).filename().string(), row.source.line)});
  }
  const auto left_out = std::ssize(all) - shown;
  lines.push_back({left_out > 0 ? text("total, with ", left_out, " more") : "total", "", "", std::to_string(kernels),
                   fixed(total * 1e3, 3)});

  std::array<std::size_t, columns> widths{};
  for (const Line& line : lines) {
    for (std::size_t i = 0; i < columns; ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string table;
  for (const Line& line : lines) {
    for (std::size_t i = 0; i < columns; ++i) {
      const std::string padding(widths[i] - line[i].size(), ' ');
      table += (i >= first_number && i + 1 < columns ? padding + line[i] : line[i] + padding) + "  ";
    }
    table.erase(table.find_last_not_of(' ') + 1) += '\n';
  }
  return table;
}

std::string Profile::to_chrome_trace() const {
  std::string events;
  for (const KernelRun& run : runs()) {
    events += text(events.empty() ? "\n" : ",\n", R"({"ph":"X","pid":0,"tid":)", std::to_string(run.thread),
                   R"(,"name":)", json_string(run.operators), R"(,"cat":)", json_string(run.device), R"(,"ts":)",
                   fixed(run.start * 1e6, 3), R"(,"dur":)", fixed(run.seconds * 1e6, 3), R"(,"args":{"schedule":)",
                   json_string(run.schedule), R"(,"source":)", json_string(place(run.source.file, run.source.line)),
                   R"(,"bytes":)", std::to_string(run.bytes), R"(,"flops":)", std::to_string(run.flops), "}}");
  }
  return R"({"traceEvents":[)" + events + "\n]}\n";
}

std::ostream& operator<<(std::ostream& stream, const Profile& profile) { return stream << profile.to_string(); }

}  // namespace onefold
