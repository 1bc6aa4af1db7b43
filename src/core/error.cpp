#include "onefold/error.h"

#include <utility>

namespace onefold {

Error::Error(ErrorKind kind, std::string rule) : kind_(kind), rule_(std::move(rule)), message_(rule_) {}

void Error::blame(std::string_view operator_name) {
  // A device reports a failed check later, with its operator's name in the rule. That operator may be the one to wait.
  const std::string prefix = text(operator_name, ": ");
  message_ = rule_.starts_with(prefix) ? rule_ : prefix + rule_;
}

void Error::locate(std::string_view place) {
  const std::string suffix = text(" (at ", place, ')');
  if (place.empty() || rule_.ends_with(suffix)) return;
  rule_ += suffix;
  message_ += suffix;
}

}  // namespace onefold
