#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <sstream>
#include <string>
#include <string_view>

namespace onefold {

enum class ErrorKind : std::uint8_t {
  value,
  shape,
  dtype,
  axis,
  index,
  zero_division,
  overflow,
  memory,
  trace,
  state,
  nan
};

/// A caller's mistake. `what()` reads "operator: rule, with the values received".
class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string rule);

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }

  /// Names the operator at fault, in place of any that was named before.
  void blame(std::string_view operator_name);
  /// Ends the message with the place of the call at fault, as "file:line". An empty one changes nothing.
  void locate(std::string_view place);

 private:
  ErrorKind kind_;
  std::string rule_;
  std::string message_;
};

namespace detail {

/// Something to stream, with its type erased, so that all messages share the code that joins their parts.
class Streamed {
 public:
  template <class T>
  explicit Streamed(const T& value) : value_(reinterpret_cast<const void*>(&value)), write_(write_value<T>) {}
  template <std::size_t size>
  explicit Streamed(const char (&letters)[size])  // NOLINT(modernize-avoid-c-arrays): a literal
      : value_(letters), write_(write_letters) {}

  void write_to(std::ostream& stream) const { write_(stream, value_); }

 private:
  template <class T>
  static void write_value(std::ostream& stream, const void* value) {
    // `T` may be a function, such as `std::hex`, to which no const pointer converts.
    stream << *reinterpret_cast<const T*>(const_cast<void*>(value));
  }
  static void write_letters(std::ostream& stream, const void* letters) { stream << static_cast<const char*>(letters); }

  const void* value_;
  void (*write_)(std::ostream&, const void*);
};

[[gnu::noinline]] inline std::string joined(std::initializer_list<Streamed> parts) {
  std::ostringstream stream;
  for (const Streamed& part : parts) part.write_to(stream);
  return stream.str();
}

[[noreturn, gnu::cold, gnu::noinline]] inline void raise(ErrorKind kind, std::initializer_list<Streamed> parts) {
  throw Error(kind, joined(parts));
}

}  // namespace detail

/// Joins anything that can be streamed.
template <class... Parts>
std::string text(const Parts&... parts) {
  return detail::joined({detail::Streamed(parts)...});
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  detail::raise(kind, {detail::Streamed(parts)...});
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
