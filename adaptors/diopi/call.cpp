#include "call.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "conventions.h"
#include "host.h"
#include "onefold/operator.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/random.h"

// A call becomes the tensors and the attribute words of one operator, whose body runs the formula. The words are the
// mode, the function, the signature and the number of outputs, and then a record for each output and each parameter:
// a `Header`, and its integers.

namespace onefold::diopi {
namespace {

using Kind = Argument::Kind;

/// What the tensor of a parameter is made from.
enum class Source : std::uint32_t { given, key, zeros };

struct Header {
  std::uint32_t integer_count;
  std::uint32_t tensor_count : 30;
  Source source : 2;
};

constexpr std::size_t output_count_word = 3;
constexpr std::size_t most_arguments = 24;

thread_local char last_error[1024];

class Reader {
 public:
  Reader(std::span<const Tensor> inputs, Attributes records) : input_(inputs.data()), word_(records.data()) {}

  Value next(Source* source = nullptr) {
    const auto header = std::bit_cast<Header>(*word_++);
    if (source != nullptr) *source = header.source;
    return {{std::exchange(input_, input_ + header.tensor_count), header.tensor_count},
            {std::exchange(word_, word_ + header.integer_count), header.integer_count}};
  }

 private:
  const Tensor* input_;
  const Int* word_;
};

/// The results for the outputs that are given. A fused formula's are in their outputs' shapes.
Tensors evaluate(std::span<const Tensor> inputs, Attributes words) {
  const auto mode = static_cast<Mode>(words[0]);
  const auto function = reinterpret_cast<AnyFunction>(words[1]);
  const Signature& signature = *reinterpret_cast<const Signature*>(words[2]);
  Reader reader(inputs, words.subspan(output_count_word + 1));
  std::vector<Value> outputs(words[output_count_word]);
  for (Value& output : outputs) output = reader.next();
  const DType dtype = outputs.empty() ? DType::float32 : form_from(outputs[0].integers).dtype;
  const Tensor gradient = mode == Mode::backward ? reader.next().tensors[0] : Tensor();

  std::array<Value, most_arguments> values;
  std::array<Tensor, most_arguments> made;
  for (std::size_t i = 0, forms = 0; i < signature.wants.size(); ++i) {
    Source source{};
    const auto [tensors, integers] = values[i] = reader.next(&source);
    if (source == Source::key) made[i] = random::fold_in(random::key(tensors[0]), tensors[1]);
    if (source == Source::zeros) made[i] = zeros(Dims(integers), dtype);
    if (signature.wants[i] == Want::stored && tensors[0].defined()) made[i] = converted(tensors[0], dtype);
    if (signature.wants[i] == Want::form) values[i] = outputs.at(forms++);
    if (made[i].defined()) values[i].tensors = {&made[i], 1};
  }
  const auto forward = [&](const Tensors& primals) {
    values[0].tensors = primals;
    return signature.invoke(function, values.data())[0];
  };
  const Tensors results = mode == Mode::backward ? pulled_back(gradient, {values[0].tensors[0]}, forward)
                                                 : signature.invoke(function, values.data());
  check(results.size() == outputs.size(), ErrorKind::value, "there are ", results.size(), " results, but ",
        outputs.size(), " outputs");
  Tensors wanted;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Form form = form_from(outputs[i].integers);
    if (form.given) wanted.push_back(mode == Mode::eager ? results[i] : fitted(results[i], form.shape));
  }
  return wanted;
}

/// As in PyTorch, an unsigned dtype also takes the negatives of its values, which wrap.
void check_fits(const Tensor& number, DType dtype) {
  if (!is_integer(dtype) || (size_of(dtype) == 8 && !is_floating(number.dtype()))) return;
  const double limit = std::ldexp(1.0, 8 * size_of(dtype) - (is_unsigned(dtype) ? 0 : 1));
  const auto value = number.item<double>();
  check(value < limit && value >= -limit, ErrorKind::overflow, "the value must fit ", dtype, ", got ", value);
}

bool is_list(Kind kind) { return kind == Kind::inputs || kind == Kind::outputs || kind == Kind::in_outs; }

/// A call's lists. Each thread keeps them between calls, for their capacity.
struct Buffers {
  Tensors inputs;
  Tensors outputs;
  Integers words;
};

class Call {
 public:
  Call(Context context, Mode mode, Formula formula, std::span<const Argument> arguments)
      : session_(context), mode_(mode), writes_(formula.signature->writes) {
    exchange_buffers();
    words_.assign(
        {static_cast<Int>(mode), reinterpret_cast<Int>(formula.function), reinterpret_cast<Int>(formula.signature), 0});
    sort(arguments);
    check(!writes_ || mode == Mode::eager, ErrorKind::state, "a formula that writes its outputs needs DIOPI_EAGER");
    check(writes_ || !outputs_.empty() || words_[output_count_word] == 0, ErrorKind::value,
          "an output is needed, got null");
    if (mode == Mode::backward) pack(Want::tensor);
    for (const Want want : formula.signature->wants) pack(want);
  }

  ~Call() {
    inputs_.clear();
    outputs_.clear();
    exchange_buffers();
  }

  void run() {
    static const Operator fused("diopi", evaluate);
    if (mode_ == Mode::eager) {
      store(evaluate(inputs_, words_));
    } else if (!outputs_.empty()) {
      write(fused, inputs_, words_);
    }
    session_.finish();
    if (generator_ != nullptr) advance(generator_, random_state_);
  }

 private:
  void exchange_buffers() {
    thread_local Buffers buffers;
    Buffers& spare = buffers;
    inputs_.swap(spare.inputs);
    outputs_.swap(spare.outputs);
    words_.swap(spare.words);
  }

  /// An argument for the formula.
  struct Operand {
    const Argument* argument;
    Int length;  ///< Of a list.
  };

  void sort(std::span<const Argument> arguments) {
    const Argument* length = nullptr;
    for (const Argument& argument : arguments) {
      if (&argument == length) continue;
      const Kind kind = argument.kind;
      if (is_list(kind)) {
        for (length = &argument; length->kind != Kind::integer;) ++length;
        check(length->integer >= 0, ErrorKind::value, "a list's length must not be negative, got ", length->integer);
      }
      const Operand operand{&argument, is_list(kind) ? length->integer : 1};
      const bool is_output = kind == Kind::output || kind == Kind::outputs || kind == Kind::fresh;
      if (!writes_ && (is_output || kind == Kind::in_out || kind == Kind::in_outs)) {
        for (Int i = 0; i < operand.length; ++i) add_output(argument, i);
      }
      if (writes_ || !is_output) operands_[operand_count_++] = operand;
    }
  }

  /// A null list is one of absent tensors.
  static Input handle_of(const Argument& argument, Int position) {
    if (!is_list(argument.kind) || argument.pointer == nullptr) return static_cast<Input>(argument.pointer);
    Input handle = nullptr;
    const char* element = static_cast<const char*>(argument.pointer) + position * sizeof(Input);
    std::memcpy(static_cast<void*>(&handle), element, sizeof(Input));
    return handle;
  }

  void add_output(const Argument& argument, Int position) {
    ++words_[output_count_word];
    const Input handle = handle_of(argument, position);
    if (handle == nullptr) return begin(0);
    if (argument.kind == Kind::fresh) {
      fresh_.emplace_back(outputs_.size(), static_cast<Fresh>(const_cast<void*>(argument.pointer)));
      outputs_.emplace_back();
      return put_integers(std::array{Int{0}});
    }
    const Tensor& output = outputs_.emplace_back(session_.borrow(handle));
    const Dims& shape = output.shape();
    begin(0, 1 + shape.size());
    words_.push_back(static_cast<Int>(output.dtype()));
    for (const Int size : shape) words_.push_back(size);
  }

  void begin(std::size_t tensor_count, std::size_t integer_count = 0, Source source = Source::given) {
    words_.push_back(std::bit_cast<Int>(
        Header{static_cast<std::uint32_t>(integer_count), static_cast<std::uint32_t>(tensor_count), source}));
  }

  void put_integers(std::span<const Int> integers, std::size_t tensor_count = 0, Source source = Source::given) {
    begin(tensor_count, integers.size(), source);
    for (const Int integer : integers) words_.push_back(integer);
  }

  /// Frameworks pass some small inputs in the CPU's memory.
  Tensor tensor_of(Input handle, bool is_written = false) const {
    Tensor x = session_.borrow(handle);
    if (session_.device().is_cpu() || !x.defined() || !x.device().is_cpu()) return x;
    check(!is_written, ErrorKind::value, "this output must be on ", session_.device(), ", got one on the CPU");
    return to_device(x, session_.device());
  }

  static std::span<const Int> integers_of(const Argument& sizes) {
    check(sizes.integer == 0 || (sizes.integer > 0 && sizes.pointer != nullptr), ErrorKind::value,
          "a list of sizes must have its values, got length ", sizes.integer, " at address ", sizes.pointer);
    return {static_cast<const Int*>(sizes.pointer), static_cast<std::size_t>(sizes.integer)};
  }

  static Tensor number_in(const Argument& argument) {
    if (argument.kind == Kind::scalar) return number_of(*static_cast<Scalar>(argument.pointer));
    if (argument.kind == Kind::absent) return {};
    return number_of(argument.kind == Kind::real ? ScalarValue{.type = TypeCode::float64, .real = argument.real}
                                                 : ScalarValue{.type = TypeCode::int64, .integer = argument.integer});
  }

  static double real_in(const Argument& argument) {
    check(argument.kind != Kind::absent, ErrorKind::value, "a scalar is needed, got null");
    if (argument.kind != Kind::scalar) return argument.kind == Kind::real ? argument.real : argument.integer;
    const ScalarValue& scalar = *static_cast<Scalar>(argument.pointer);
    if (scalar.type == TypeCode::float64) return scalar.real;
    return scalar.type == TypeCode::int64 ? scalar.integer : number_of(scalar).item<double>();
  }

  /// Frameworks pass True and False as int64. Only a bool operand with a bool output tells them from 1 and 0.
  bool is_truth(const Argument& argument) const {
    const auto starts_with_bools = [](const Tensors& list) {
      return !list.empty() && list[0].defined() && list[0].dtype() == DType::bool_;
    };
    if (argument.kind != Kind::scalar || !starts_with_bools(inputs_) || !starts_with_bools(outputs_)) return false;
    const ScalarValue& scalar = *static_cast<Scalar>(argument.pointer);
    return scalar.type == TypeCode::int64 && (scalar.integer == 0 || scalar.integer == 1);
  }

  void pack_tensor(Want want, const Argument& argument) {
    if (argument.kind == Kind::sizes) return put_integers(integers_of(argument), 0, Source::zeros);
    if (argument.kind == Kind::generator) {
      auto* const generator = static_cast<Generator>(const_cast<void*>(argument.pointer));
      random_state_ = state_of(generator);
      if (want == Want::last_key) {
        random_state_.offset -= offset_step;
      } else {
        generator_ = generator;
      }
      inputs_.emplace_back(static_cast<Int>(random_state_.seed));
      inputs_.emplace_back(static_cast<Int>(random_state_.offset));
      return begin(2, 0, Source::key);
    }
    begin(1);
    if (argument.kind == Kind::input || argument.kind == Kind::output || argument.kind == Kind::in_out) {
      return inputs_.push_back(tensor_of(handle_of(argument, 0), writes_ && argument.kind != Kind::input));
    }
    if (want == Want::tensor && is_truth(argument)) {
      return inputs_.push_back(number_of({.type = TypeCode::bool_, .integer = real_in(argument) != 0}));
    }
    const Tensor& number =
        inputs_.emplace_back(want == Want::factor && real_in(argument) == 1 ? Tensor() : number_in(argument));
    if (want == Want::stored && number.defined()) check_fits(number, outputs_.at(0).dtype());
    if (want == Want::rate) {
      check(real_in(argument) >= 0, ErrorKind::value, "a rate must be at least 0, got ", real_in(argument));
    }
  }

  void pack_name(const Argument& argument) {
    constexpr std::array<Name, 3> totals{"none", "mean", "sum"};
    Name name;
    if (argument.kind == Kind::total) {
      check(argument.integer >= 0 && argument.integer < std::ssize(totals), ErrorKind::value,
            "the reduction must be 0, 1 or 2, got ", argument.integer);
      name = totals[argument.integer];
    } else if (argument.pointer != nullptr) {
      name = static_cast<Text>(argument.pointer);
    }
    const std::size_t count = name.size() / sizeof(Int) + 1;  // with room for the terminator
    begin(0, count);
    words_.resize(words_.size() + count);
    std::ranges::copy(name, reinterpret_cast<char*>(&words_[words_.size() - count]));
  }

  void pack(Want want) {
    static const Argument absent(Scalar{});
    if (want == Want::form || want == Want::out) return begin(0);
    const auto [given, length] = next_ < operand_count_ ? operands_[next_++] : Operand{&absent, 0};
    const Argument& argument = *given;
    switch (want) {
      case Want::tensor:
      case Want::stored:
      case Want::factor:
      case Want::last_key:
      case Want::rate: return pack_tensor(want, argument);
      case Want::tensors:
        for (Int i = 0; i < length; ++i) {
          inputs_.push_back(tensor_of(handle_of(argument, i), writes_ && argument.kind != Kind::inputs));
        }
        return begin(length);
      case Want::sparse: {
        const CompressedRows parts = compressed_rows_of(handle_of(argument, 0));
        for (const Input part : {parts.row_starts, parts.columns, parts.values}) inputs_.push_back(tensor_of(part));
        return put_integers({parts.shape.begin(), parts.shape.end()}, 3);
      }
      case Want::integer:
        check(argument.kind == Kind::integer, ErrorKind::value, "an integer is needed, got null");
        return put_integers({&argument.integer, 1});
      case Want::optional_integer: return put_integers({&argument.integer, argument.kind == Kind::absent ? 0U : 1U});
      case Want::optional_real:
        if (argument.kind == Kind::absent) return begin(0);
        [[fallthrough]];
      case Want::real: return put_integers(std::array{std::bit_cast<Int>(real_in(argument))});
      case Want::integers: return put_integers(integers_of(argument));
      case Want::name: return pack_name(argument);
      case Want::address:
        check(argument.pointer != nullptr, ErrorKind::value, "an address for the result is needed, got null");
        return put_integers(std::array{reinterpret_cast<Int>(argument.pointer)});
      case Want::unused:
      case Want::form:
      case Want::out: return begin(0);
    }
  }

  /// One plan writes all outputs, so that an error leaves them all as they were.
  void write(const Operator& op, std::span<const Tensor> inputs, Attributes attributes) {
    const auto is_elsewhere = [&](const Tensor& x) { return x.defined() && x.device() != session_.device(); };
    if (fresh_.empty() && (session_.device().is_cpu() || std::ranges::none_of(outputs_, is_elsewhere))) {
      return op.call(inputs, attributes, outputs_);
    }
    Tensors results = outputs_;
    for (Tensor& x : results) {
      if (is_elsewhere(x)) x = Tensor::allocate(x.shape(), x.dtype(), session_.device());
    }
    op.call(inputs, attributes, results);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (is_elsewhere(outputs_[i])) copy(to_device(results[i], Device()), into(outputs_[i]));
    }
    for (const auto& [position, place] : fresh_) {
      *place = reinterpret_cast<AllocatedTensor*>(session_.hand_over(results[position]));
    }
  }

  /// Results whose shapes depend on data cannot be made where they belong.
  void store(Tensors results) {
    static const Operator same("diopi_store",
                               [](std::span<const Tensor> in, Attributes) { return Tensors(in.begin(), in.end()); });
    if (results.empty()) return;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (outputs_[i].defined()) results[i] = fitted(results[i], outputs_[i].shape());
    }
    write(same, results, {});
  }

  Session session_;
  Mode mode_;
  bool writes_;
  std::array<Operand, most_arguments> operands_;
  std::size_t operand_count_ = 0;
  std::size_t next_ = 0;
  Tensors inputs_;
  Tensors outputs_;  ///< Those that are given. One that is still to be allocated is undefined.
  std::vector<std::pair<std::size_t, Fresh>> fresh_;
  Integers words_;
  Generator generator_ = nullptr;
  RandomState random_state_{};
};

Status failed(Status status, const char* name, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s: %s", name, message);
  return status;
}

}  // namespace

Form form_from(std::span<const Int> words) {
  if (words.empty()) return {};
  return {true, static_cast<DType>(words[0]), Dims(words.subspan(1))};
}

Status call(const char* name, Context context, Mode mode, Formula formula,
            std::initializer_list<Argument> arguments) noexcept {
  try {
    blaming(name, [&] { Call(context, mode, formula, arguments).run(); });
    return Status::success;
  } catch (const Error& error) {
    std::snprintf(last_error, sizeof last_error, "%s", error.what());
    return error.kind() == ErrorKind::dtype ? Status::unsupported_dtype : Status::error;
  } catch (const NotImplemented& refusal) {
    return failed(Status::not_implemented, name, refusal.what);
  } catch (const std::exception& error) {
    return failed(Status::error, name, error.what());
  } catch (...) {
    return failed(Status::error, name, "the host threw an exception");
  }
}

extern "C" Text diopiGetVendorName() { return "Onefold"; }
extern "C" Text diopiGetImplVersion() { return ONEFOLD_VERSION; }
extern "C" Text diopiGetLastErrorString() { return last_error; }

}  // namespace onefold::diopi
