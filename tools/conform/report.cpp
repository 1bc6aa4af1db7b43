#include "report.h"

#include <iomanip>
#include <numeric>

#include "onefold/settings.h"

namespace onefold::conform {
namespace {

constexpr std::array verdict_names{"native", "decomposed", "host", "wrong"};

const char* name_of(FaultKind kind) {
  switch (kind) {
    case FaultKind::value: return "value";
    case FaultKind::unwritten: return "unwritten";
    case FaultKind::overrun: return "overrun";
    case FaultKind::operand_changed: return "operand_changed";
    case FaultKind::zero_dim: return "zero_dim";
    case FaultKind::type: return "type";
    case FaultKind::error: return "error";
    case FaultKind::missed_error: return "missed_error";
  }
  return "";
}

std::string json_string(std::string_view words) {
  std::string result = "\"";
  for (const char c : words) {
    const bool is_plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
    result += is_plain ? std::string(1, c) : text("\\u", std::hex, std::setfill('0'), std::setw(4), +c);
  }
  return result + '"';
}

std::string json_counts(const std::array<int, 4>& counts) {
  std::string result = "{";
  for (std::size_t i = 0; i < counts.size(); ++i)
    result += text(i > 0 ? ", \"" : "\"", verdict_names[i], "\": ", counts[i]);
  return result + '}';
}

template <class Cells>
void write_line(std::ostream& stream, const std::string& name, const Cells& cells) {
  stream << std::left << std::setw(30) << name << std::right;
  for (const auto& cell : cells) stream << std::setw(12) << cell;
  stream << '\n';
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Failure& failure) {
  return stream << "WRONG " << failure.trial.entry->name << ' ' << failure.trial.dtype << ' '
                << failure.trial.situation.name << " (" << name_of(failure.fault.kind) << "): " << failure.fault.detail
                << "\n  " << failure.repeat << '\n';
}

void Report::count(const Trial& trial, Verdict verdict) {
  const std::string& name = trial.entry->short_name;
  if (rows_.empty() || rows_.back().name != name) rows_.push_back({name});
  ++rows_.back().counts[static_cast<int>(verdict)];
  ++total_.counts[static_cast<int>(verdict)];
}

void Report::write_table(std::ostream& stream, Device device) const {
  write_line(stream, "operator", verdict_names);
  for (const Row& row : rows_) write_line(stream, row.name, row.counts);
  write_line(stream, total_.name, total_.counts);
  stream << '\n'
         << device << (passed() ? " passed: " : " FAILED: ") << failures_.size() << " of "
         << std::reduce(total_.counts.begin(), total_.counts.end()) << " checks were wrong\n";
}

void Report::write_json(std::ostream& stream, Device device) const {
  stream << "{\n  \"device\": " << json_string(device.name()) << ",\n  \"version\": " << json_string(version())
         << ",\n  \"passed\": " << std::boolalpha << passed() << ",\n  \"total\": " << json_counts(total_.counts)
         << ",\n  \"operators\": {";
  const char* separator = "\n    ";
  for (const Row& row : rows_) {
    stream << std::exchange(separator, ",\n    ") << json_string(row.name) << ": " << json_counts(row.counts);
  }
  stream << "\n  },\n  \"failures\": [";
  separator = "\n    ";
  for (const auto& [trial, fault, repeat] : failures_) {
    stream << std::exchange(separator, ",\n    ") << "{\"operator\": " << json_string(trial.entry->name)
           << ", \"dtype\": " << json_string(name_of(trial.dtype))
           << ", \"case\": " << json_string(trial.situation.name) << ", \"kind\": " << json_string(name_of(fault.kind))
           << ", \"detail\": " << json_string(fault.detail) << ", \"repeat\": " << json_string(repeat) << '}';
  }
  stream << "\n  ]\n}\n";
}

}  // namespace onefold::conform
