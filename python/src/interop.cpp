// Memory shared with other libraries, through the buffer protocol and DLPack.

#include <nanobind/ndarray.h>

#include <algorithm>
#include <bit>
#include <list>
#include <memory>

#include "arguments.h"
#include "onefold/cuda.h"
#include "onefold/ops/creation.h"

namespace onefold::python {
namespace {

using namespace nb::literals;
using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype dlpack_dtype(Code code, std::int64_t bytes) {
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * bytes), 1};
}

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  Code code = is_unsigned(dtype) ? Code::UInt : Code::Int;
  if (is_floating(dtype)) code = dtype == DType::bfloat16 ? Code::Bfloat : Code::Float;
  if (is_complex(dtype)) code = Code::Complex;
  return dlpack_dtype(dtype == DType::bool_ ? Code::Bool : code, size_of(dtype));
}

std::optional<DType> dtype_from(nb::dlpack::dtype foreign) {
  for (const DType dtype : all_dtypes) {
    if (dlpack_dtype(dtype) == foreign) return dtype;
  }
  return std::nullopt;
}

/// The dtype for a format of the `struct` module, without its byte order.
std::optional<DType> dtype_from(std::string_view format, std::int64_t bytes) {
  if (format == "Zf" || format == "Zd") return dtype_from(dlpack_dtype(Code::Complex, bytes));
  constexpr std::array<std::pair<std::string_view, Code>, 4> families{
      {{"?", Code::Bool}, {"bhilqn", Code::Int}, {"BHILQN", Code::UInt}, {"efd", Code::Float}}};
  for (const auto& [letters, code] : families) {
    if (format.size() == 1 && letters.find(format) != std::string_view::npos) {
      return dtype_from(dlpack_dtype(code, bytes));
    }
  }
  return std::nullopt;
}

class Buffer {
 public:
  explicit Buffer(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_RECORDS_RO) != 0) throw nb::python_error();
  }
  ~Buffer() { PyBuffer_Release(&view); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  Py_buffer view{};
};

Tensor native_copy(Py_buffer& view, const Dims& shape, DType dtype, bool swapped) {
  Tensor result = Tensor::allocate(shape, dtype);
  auto* bytes = static_cast<char*>(result.data());
  if (PyBuffer_ToContiguous(bytes, &view, view.len, 'C') != 0) throw nb::python_error();
  const int width = size_of(real_dtype(dtype));
  for (Py_ssize_t at = 0; swapped && at < view.len; at += width) std::reverse(bytes + at, bytes + at + width);
  return result;
}

/// What becomes of memory that cannot be shared.
enum class Copying { refused, writable, read_only };

Tensor from_buffer(nb::handle object, Copying copying, std::optional<DType> reinterpreted = {}) {
  const std::shared_ptr<Buffer> buffer(new Buffer(object), DeleteWithGil());
  Py_buffer& view = buffer->view;
  const std::string_view format = view.format != nullptr ? view.format : "B";
  const std::size_t letter = std::min(format.find_first_not_of("@=<>!"), format.size());
  const std::optional<DType> dtype = reinterpreted ? reinterpreted : dtype_from(format.substr(letter), view.itemsize);
  check(dtype.has_value(), ErrorKind::dtype, "a buffer must hold elements of one of Onefold's dtypes, ", "got format '",
        format, "'");

  // NumPy's date and time scalars offer their raw bytes.
  if (dtype == DType::uint8 && view.ndim == 1 && nb::getattr(object, "ndim", nb::none()).equal(nb::int_(0))) {
    fail(ErrorKind::dtype, "a scalar must be a bool, an integer, a float or a complex number, got ",
         class_name(object));
  }

  const char* foreign_orders = std::endian::native == std::endian::little ? ">!" : "<";
  const bool swapped = view.itemsize > 1 && format.find_first_of(foreign_orders) == 0;
  bool aligned = reinterpret_cast<std::uintptr_t>(view.buf) % size_of(real_dtype(*dtype)) == 0;
  Dims shape;
  std::optional<Dims> strides = view.strides != nullptr ? std::optional(Dims()) : std::nullopt;
  for (int axis = 0; axis < view.ndim; ++axis) {
    shape.push_back(view.shape[axis]);
    if (!strides) continue;
    strides->push_back(view.strides[axis] / view.itemsize);
    aligned &= view.strides[axis] % view.itemsize == 0;
  }
  if (aligned && !swapped) return Tensor::borrow(view.buf, shape, *dtype, {strides, view.readonly != 0, [buffer] {}});
  check(copying != Copying::refused, ErrorKind::value,
        "copy=False needs memory that is aligned and in native byte order, got ",
        swapped ? "the other byte order" : "misaligned elements");
  const Tensor copied = native_copy(view, shape, *dtype, swapped);
  return copying == Copying::read_only ? read_only_view(copied) : copied;
}

Tensor from_array_buffer(nb::handle object, Copying copying) {
  try {
    return from_buffer(object, copying);
  } catch (const nb::python_error&) {
    // The buffer protocol has no format for the bfloat16 of ml_dtypes.
    const nb::object dtype = nb::getattr(object, "dtype", nb::none());
    if (!nb::getattr(dtype, "name", nb::none()).equal(nb::str("bfloat16"))) throw;
    return from_buffer(object.attr("view")(dtype.attr("byteorder") + nb::str("u2")), copying, DType::bfloat16);
  }
}

bool is_jax_array(nb::handle object) { return std::string_view(Py_TYPE(object.ptr())->tp_name).starts_with("jaxlib."); }

/// The memory of a JAX array, for as long as a tensor uses it. JAX never writes to its arrays, and neither may we. But
/// its capsules are from before DLPack 1.0 and cannot say so, and it takes no others. The GIL guards the list.
class JaxLoan {
 public:
  explicit JaxLoan(const nb::ndarray<nb::ro>& array)
      : entry_(loans().insert(loans().end(), Range{reinterpret_cast<std::uintptr_t>(array.data()), array.nbytes()})) {}
  ~JaxLoan() { loans().erase(entry_); }
  JaxLoan(const JaxLoan&) = delete;
  JaxLoan& operator=(const JaxLoan&) = delete;

  static bool holds(const Tensor& x) {
    const auto address = reinterpret_cast<std::uintptr_t>(x.data());
    return std::ranges::any_of(loans(), [&](const Range& loan) { return address - loan.start < loan.bytes; });
  }

 private:
  struct Range {
    std::uintptr_t start;
    std::size_t bytes;
  };

  /// Never destroyed, since a tensor may outlive any static.
  static std::list<Range>& loans() {
    static auto* const instance = new std::list<Range>;
    return *instance;
  }

  std::list<Range>::iterator entry_;
};

constexpr std::intptr_t dlpack_default_stream = 1;

/// The CUDA device that a producer says its memory is on, or else the CPU.
Device announced_device(nb::handle producer) {
  if (!nb::hasattr(producer, "__dlpack_device__")) return {};
  const nb::object place = producer.attr("__dlpack_device__")();
  return place[0].equal(nb::int_(nb::device::cuda::value)) ? Device(text("cuda:", nb::cast<int>(place[1]))) : Device();
}

nb::object capsule_of(nb::handle producer, Device device) {
  const nb::dict options;
  if (!device.is_cpu()) {
    options["stream"] = std::max(reinterpret_cast<std::intptr_t>(cuda::current_stream(device)), dlpack_default_stream);
  }
  try {
    return producer.attr("__dlpack__")("max_version"_a = nb::make_tuple(nb::dlpack::major_version, 0), **options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    return producer.attr("__dlpack__")(**options);  // the protocol's way to meet a producer from before DLPack 1.0
  }
}

Tensor from_capsule(nb::handle capsule, Device device, bool is_from_jax) {
  nb::ndarray<> writable;
  nb::ndarray<nb::ro> array;
  if (nb::try_cast(capsule, writable, false)) {
    array = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(capsule, array, false)) {
    fail(ErrorKind::value, "__dlpack__ must return an unused DLPack capsule, got ", nb::repr(capsule).c_str());
  }
  const bool is_as_announced =
      device.is_cpu() ? array.device_type() == nb::device::cpu::value
                      : array.device_type() == nb::device::cuda::value && array.device_id() == cuda::ordinal(device);
  check(is_as_announced, ErrorKind::value,
        "the memory must be on the CPU, or on the CUDA device that __dlpack_device__ names, got DLPack device type ",
        array.device_type(), " and number ", array.device_id());
  const std::optional<DType> dtype = dtype_from(array.dtype());
  check(dtype.has_value(), ErrorKind::dtype, "the elements must be of one of Onefold's dtypes, ",
        "got DLPack type code ", int{array.dtype().code}, " with ", int{array.dtype().bits}, " bits");
  std::shared_ptr<JaxLoan> loan;
  if (is_from_jax) loan = std::shared_ptr<JaxLoan>(new JaxLoan(array), DeleteWithGil());
  const auto borrow = device.is_cpu() ? Tensor::borrow : cuda::take_over;
  return borrow(
      const_cast<void*>(array.data()), Dims(std::span(array.shape_ptr(), array.ndim())), *dtype,
      {Dims(std::span(array.stride_ptr(), array.ndim())), !writable.is_valid() || loan, [array, loan] {}, device});
}

Tensor from_dlpack(nb::handle producer) {
  if (!nb::hasattr(producer, "__dlpack__")) {
    fail(ErrorKind::dtype, "expected an object with __dlpack__, got ", class_name(producer));
  }
  check(!is_jax_array(producer) || !nb::cast<bool>(producer.attr("is_deleted")()), ErrorKind::state,
        "the JAX array has been deleted or donated");
  const Device device = announced_device(producer);
  return from_capsule(capsule_of(producer, device), device, is_jax_array(producer));
}

constexpr int dlpack_opencl = 4;
constexpr int dlpack_extension = 12;

nb::typed<nb::tuple, int, int> dlpack_device(const Tensor& x) {
  const std::string& name = x.device().name();
  const std::string kind = name.substr(0, name.find(':'));
  const int index = kind == name ? 0 : std::stoi(name.substr(kind.size() + 1));
  if (x.device().is_cpu()) return nb::make_tuple(nb::device::cpu::value, 0);
  if (kind == "cuda") return nb::make_tuple(nb::device::cuda::value, index);
  return nb::make_tuple(kind == "opencl" ? dlpack_opencl : dlpack_extension, index);
}

/// Reading a device's addresses as the host's would crash, or give nonsense.
void require_host_memory(const Tensor& x, const char* reader, PyObject* error_type) {
  if (x.device().is_cpu()) return;
  const std::string message =
      text(reader, ": the tensor must be on the CPU, got one on ", x.device(), ": copy it with to_device('cpu')");
  PyErr_SetString(error_type, message.c_str());
  throw nb::python_error();
}

/// An object that offers the memory of `tensor`, as `dtype`, through both protocols.
nb::object exported(nb::handle tensor, DType dtype, const char* reader, std::optional<int> cuda_ordinal = {}) {
  require_data(unwrap(tensor), reader);
  if (!cuda_ordinal) require_host_memory(unwrap(tensor), reader, PyExc_BufferError);
  const int device_type = cuda_ordinal ? nb::device::cuda::value : nb::device::cpu::value;
  // A view of its own keeps the memory alive, because a write under `grad` moves the tensor itself to new memory.
  const nb::object owner = wrap(stop_gradient(unwrap(tensor)));
  const Tensor& x = unwrap(owner);
  const std::vector<std::size_t> shape(x.shape().begin(), x.shape().end());
  const auto as = [&]<class... Flags>(Flags...) {
    return nb::cast(
        nb::ndarray<nb::array_api, Flags...>(x.data(), shape.size(), shape.data(), owner, x.strides().begin(),
                                             dlpack_dtype(dtype), device_type, cuda_ordinal.value_or(0)),
        nb::rv_policy::reference);
  };
  return x.is_read_only() ? as(nb::ro()) : as();
}

nb::object to_numpy(nb::handle self, nb::handle dtype, nb::handle copy) {
  require_host_memory(unwrap(self), "numpy.asarray", PyExc_TypeError);
  const DType own = unwrap(self).dtype();
  const bool has_format = own != DType::bfloat16;
  const nb::object asarray = nb::module_::import_("numpy").attr("asarray");
  nb::object array = asarray(exported(self, has_format ? own : DType::uint16, "numpy.asarray"));
  if (!has_format) {
    if (nb::module_::import_("importlib.util").attr("find_spec")("ml_dtypes").is_none()) {
      fail(ErrorKind::dtype, "numpy.asarray: NumPy has no bfloat16; install ml_dtypes, or use astype first");
    }
    array = array.attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  }
  return copy.is_none() ? asarray(array, dtype) : asarray(array, dtype, "copy"_a = copy);
}

/// Nothing if the consumer does the waiting itself.
std::optional<cuda::Stream> consumer_stream(nb::handle stream) {
  std::intptr_t number = dlpack_default_stream;
  if (!stream.is_none() && !nb::try_cast(stream, number, false)) {
    fail(ErrorKind::dtype, "__dlpack__: stream must be None or an int, got ", class_name(stream));
  }
  check(number > 0 || number == -1, ErrorKind::value,
        "__dlpack__: stream must be -1, 1 for the default stream, or a stream's handle, got ", number);
  return number == -1 ? std::nullopt : std::optional(reinterpret_cast<cuda::Stream>(number));
}

nb::object to_dlpack(const TensorObject& self, nb::handle stream, nb::handle max_version, nb::handle dl_device,
                     Argument<std::optional<bool>> copying) {
  const std::optional<bool> copies = convert(copying);
  const bool wants_host = dl_device.equal(nb::make_tuple(nb::device::cpu::value, 0));
  nb::object source = self;
  if (wants_host && copies != false && !unwrap(self).device().is_cpu()) {
    source = wrap(to_device(unwrap(self), Device()));
  } else if (copies == true) {
    source = wrap(copy(unwrap(self)));
  }
  const std::optional<int> cuda_ordinal = wants_host ? std::nullopt : cuda::ordinal(unwrap(source).device());
  const nb::object array = exported(source, unwrap(source).dtype(), "__dlpack__", cuda_ordinal);
  const bool drops_flags = max_version.is_none() || max_version[0] < nb::int_(1);
  if (const Tensor& x = unwrap(source); drops_flags && x.is_read_only() && x.size() > 0 && !JaxLoan::holds(x)) {
    throw nb::buffer_error("__dlpack__: a read-only tensor needs a consumer of DLPack 1.0 or later, or a copy");
  }
  if (cuda_ordinal) cuda::hand_over(unwrap(source), consumer_stream(stream));
  return array.attr("__dlpack__")("stream"_a = stream, "max_version"_a = max_version, "dl_device"_a = dl_device);
}

Tensor converted(nb::handle object, std::optional<DType> dtype, std::optional<bool> copy, Copying copying) {
  if (!is_array_like(object)) {
    fail(ErrorKind::dtype, "expected a tensor, a number, nested lists of them, or an array, got ", class_name(object));
  }
  if (is_tensor(object)) return asarray(unwrap(object), dtype, copy);
  if (PyObject_CheckBuffer(object.ptr()) != 0 && !is_jax_array(object)) {
    Tensor x = from_array_buffer(object, copying);
    // A NumPy scalar is copied as a Python number is, since its own memory is read-only.
    const bool may_be_scalar = x.ndim() == 0 && (copy != false || !default_device().is_cpu());
    if (may_be_scalar && is_numpy_scalar(object)) x = Tensor::copy_of(x.data(), {}, x.dtype());
    return asarray(x, dtype, copy);
  }
  if (nb::hasattr(object, "__dlpack__")) return asarray(from_dlpack(object), dtype, copy);
  check(copy != false, ErrorKind::value, "copy=False needs memory to share, got Python numbers");
  return from_lists(object, dtype);
}

/// `asarray`, with a device to put the result on.
Tensor placed_array(nb::handle object, std::optional<DType> dtype, std::optional<Device> device,
                    std::optional<bool> copy) {
  if (!device) return to_array(object, dtype, copy);
  const DeviceScope scope(*device);
  const Tensor x = is_tensor(object) && !unwrap(object).is_number() ? unwrap(object) : to_array(object, dtype, copy);
  if (x.device() == *device) return is_tensor(object) ? asarray(x, dtype, copy) : x;
  check(copy != false, ErrorKind::value, "copy=False cannot move data from ", x.device(), " to ", *device);
  return asarray(to_device(x, *device), dtype);
}

}  // namespace

int get_buffer(PyObject* self, Py_buffer* view, int flags) noexcept {
  view->obj = nullptr;
  try {
    if (PyObject_GetBuffer(exported(self, unwrap(self).dtype(), "buffer").ptr(), view, flags) != 0) return -1;
  } catch (...) {
    restore_exception();
    return -1;
  }
  for (const auto& [flag, order] :
       {std::pair(PyBUF_C_CONTIGUOUS, 'C'), {PyBUF_F_CONTIGUOUS, 'F'}, {PyBUF_ANY_CONTIGUOUS, 'A'}}) {
    if ((flags & flag) == flag && PyBuffer_IsContiguous(view, order) == 0) {
      PyBuffer_Release(view);
      PyErr_SetString(PyExc_BufferError, "buffer: the tensor is not contiguous in the order asked for");
      return -1;
    }
  }
  return 0;
}

bool is_array_like(nb::handle object) {
  return is_tensor(object) || is_float_or_complex(object) || PyLong_Check(object.ptr()) || is_list_or_tuple(object) ||
         PyRange_Check(object.ptr()) || PyObject_CheckBuffer(object.ptr()) != 0 || nb::hasattr(object, "__dlpack__");
}

Tensor to_array(nb::handle object, std::optional<DType> dtype, std::optional<bool> copy) {
  return converted(object, dtype, copy, copy == false ? Copying::refused : Copying::writable);
}

Tensor to_argument(nb::handle object) { return converted(object, {}, {}, Copying::read_only); }

Tensor read_only_view(const Tensor& x) {
  const auto borrow = cuda::ordinal(x.device()) ? cuda::take_over : Tensor::borrow;
  return borrow(x.data(), x.shape(), x.dtype(), {x.strides(), true, [x] {}, x.device()});
}

void bind_interop(nb::module_& module, nb::class_<Tensor>& tensor) {
  module.def(
      "asarray",
      [](nb::handle obj, Argument<std::optional<DType>> dtype, Argument<std::optional<Device>> device,
         Argument<std::optional<bool>> copy) -> TensorObject {
        Tensor result =
            blaming("asarray", [&] { return placed_array(obj, convert(dtype), convert(device), convert(copy)); });
        return is_tensor(obj) && &unwrap(obj).state() == &result.state() ? nb::borrow(obj) : wrap(std::move(result));
      },
      "obj"_a.none(), "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none(), "copy"_a = nb::none(),
      "A tensor from a number, nested lists, a tensor, a buffer or a DLPack producer.\n\n"
      "Python ints give int64, floats float32 and complex numbers complex64. Memory is shared where the dtype and\n"
      "layout allow it: copy=True always copies, and copy=False raises rather than copy. Without a device, tensors\n"
      "and arrays stay on theirs, and numbers and lists go to the default one.");
  module.def(
      "from_dlpack",
      [](nb::handle x, Argument<std::optional<Device>> device, Argument<std::optional<bool>> copy) {
        return to_python(blaming("from_dlpack", [&] {
          const nb::object tensor = is_tensor(x) ? nb::borrow(x) : wrap(from_dlpack(x));
          return placed_array(tensor, std::nullopt, convert(device), convert(copy));
        }));
      },
      "x"_a, nb::kw_only(), "device"_a = nb::none(), "copy"_a = nb::none(),
      "A tensor on the memory of an object that has __dlpack__.");
  nb::borrow<nb::module_>(module.attr("support"))
      .def(
          "from_capsule", [](nb::handle capsule) { return from_capsule(capsule, Device(), false); }, "capsule"_a,
          "from_dlpack of the CPU's memory, without the protocol's calls to Python.");

  tensor.def(
      "__array__",
      [](nb::pointer_and_handle<Tensor> self, nb::handle dtype, nb::handle copy) {
        return to_numpy(self.h, dtype, copy);
      },
      "dtype"_a = nb::none(), "copy"_a = nb::none(),
      nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) -> typing.Any"));
  tensor.def(
      "__dlpack__",
      [](nb::pointer_and_handle<Tensor> self, nb::handle stream, nb::handle max_version, nb::handle dl_device,
         Argument<std::optional<bool>> copy) {
        return to_dlpack(nb::borrow(self.h), stream, max_version, dl_device, copy);
      },
      nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(), "dl_device"_a = nb::none(),
      "copy"_a = nb::none());
  tensor.def("__dlpack_device__", dlpack_device);
  // Above NumPy's own, so that `array + tensor` is ours and keeps its gradient.
  tensor.attr("__array_priority__") = 100;
}

}  // namespace onefold::python
