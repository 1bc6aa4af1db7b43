#include "onefold/error.h"

#include <utility>

namespace onefold {

Error::Error(ErrorKind kind, std::string rule) : kind_(kind), rule_(std::move(rule)), message_(rule_) {}

void Error::blame(std::string_view operator_name) { message_ = text(operator_name, ": ", rule_); }

}  // namespace onefold
