#pragma once

#include <cstdint>
#include <exception>
#include <sstream>
#include <string>
#include <string_view>

namespace onefold {

enum class ErrorKind : std::uint8_t { value, shape, dtype, axis, index, zero_division, overflow, memory, trace, state };

/// A caller's mistake. `what()` reads "operator: rule, with the values received".
class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string rule);

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }

  /// Names the operator at fault, in place of any that was named before.
  void blame(std::string_view operator_name);

 private:
  ErrorKind kind_;
  std::string rule_;
  std::string message_;
};

/// Joins anything that can be streamed.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, text(parts...));
}

/// Throws unless `holds`. The message is built only on failure.
template <class... Parts>
void check(bool holds, ErrorKind kind, const Parts&... parts) {
  if (!holds) fail(kind, parts...);
}

/// Runs `work`, and blames its errors on `operator_name`. Composites do this by themselves.
template <class Work>
auto blaming(std::string_view operator_name, const Work& work) {
  try {
    return work();
  } catch (Error& error) {
    error.blame(operator_name);
    throw;
  }
}

}  // namespace onefold
