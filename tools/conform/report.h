#pragma once

#include <array>
#include <iosfwd>
#include <string>
#include <vector>

#include "run.h"

namespace onefold::conform {

struct Failure {
  Trial trial;
  Fault fault;
  std::string repeat;
};

std::ostream& operator<<(std::ostream& stream, const Failure& failure);

class Report {
 public:
  /// The trials of one operator come together.
  void count(const Trial& trial, Verdict verdict);
  void add(const Failure& failure) { failures_.push_back(failure); }

  bool is_empty() const { return rows_.empty(); }
  bool passed() const { return failures_.empty(); }

  void write_table(std::ostream& stream, Device device) const;
  void write_json(std::ostream& stream, Device device) const;

 private:
  struct Row {
    std::string name;
    std::array<int, 4> counts{};  ///< By `Verdict`.
  };

  std::vector<Row> rows_;
  Row total_{"total"};
  std::vector<Failure> failures_;
};

}  // namespace onefold::conform
