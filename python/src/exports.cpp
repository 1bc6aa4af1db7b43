// A tensor's memory for other libraries, through the buffer protocol and DLPack.

#include "arguments.h"
#include "dlpack.h"
#include "gil.h"
#include "onefold/cuda.h"
#include "onefold/interop.h"
#include "onefold/ops/creation.h"
#include "support.h"
#include "watched.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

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
  require_unwatched(unwrap(tensor), reader);
  if (!cuda_ordinal) require_host_memory(unwrap(tensor), reader, PyExc_BufferError);
  const int device_type = cuda_ordinal ? nb::device::cuda::value : nb::device::cpu::value;
  auto* const loan = new Loan(unwrap(tensor));
  const nb::capsule owner(loan, [](void* ended) noexcept { delete static_cast<Loan*>(ended); });
  const Tensor& x = loan->view();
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

void bind_exports(nb::class_<Tensor>& tensor) {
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
  tensor.def(
      "__array_ufunc__",
      [](nb::handle /*self*/, const nb::args& args, const nb::kwargs& kwargs) {
        return nb::borrow<nb::any>(apply_python(package_function("_numpy", "call_ufunc"), args, kwargs));
      },
      nb::sig("def __array_ufunc__(self, ufunc: typing.Any, method: str, /, *inputs: typing.Any, "
              "**kwargs: typing.Any) -> typing.Any"));
  tensor.def(
      "__array_function__",
      [](nb::handle /*self*/, nb::handle func, nb::handle types, nb::handle args, nb::handle kwargs) {
        return nb::borrow<nb::any>(call_python(package_function("_numpy", "call_function"), func, types, args, kwargs));
      },
      "func"_a, "types"_a, "args"_a, "kwargs"_a);
  tensor.def_static(
      "__torch_function__",
      [](const nb::args& args) {
        return nb::borrow<nb::any>(apply_python(package_function("_torch_updates", "call_method"), args));
      },
      nb::sig("def __torch_function__(*args: typing.Any) -> typing.Any"));
  // NumPy's masked arrays go by this, and so leave `array + tensor` to us.
  tensor.attr("__array_priority__") = 100;
}

}  // namespace onefold::python
