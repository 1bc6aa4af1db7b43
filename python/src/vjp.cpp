#include "arguments.h"
#include "gil.h"
#include "onefold/ops/creation.h"
#include "onefold/transforms.h"
#include "tree.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

class Pullback {
 public:
  /// Floats among the primals become tensors on the device of `neighbour`, if that is a tensor.
  Pullback(const nb::callable& function, const nb::tuple& primals, nb::handle neighbour) {
    Tree inputs(primals, {.float_tensors = true});
    primals_ = std::move(inputs.layout);
    for (Tensor& leaf : inputs.leaves) {
      const DeviceScope scope(device_among({&neighbour, 1}));
      leaf = asarray(leaf);
    }
    const auto flat = [&](const Tensors& leaves) {
      Tree outputs(apply_python(function, primals_.rebuild(leaves)), {});
      outputs_ = std::move(outputs.layout);
      return std::move(outputs.leaves);
    };
    recorded_ = vjp(flat, inputs.leaves);
  }

  nb::object output() const { return outputs_.rebuild(recorded_.outputs); }

  nb::object operator()(nb::handle gradient) const {
    Tensors gradients = blaming("vjp", [&] { return outputs_.gather(gradient); });
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      Tensor& seed = gradients[i];
      const DeviceScope scope(device_beside(recorded_.outputs[i]));
      if (seed.defined() && seed.is_number()) seed = asarray(seed, recorded_.outputs[i].dtype());
    }
    return primals_.rebuild(recorded_.pullback(gradients));
  }

 private:
  Layout primals_;
  Layout outputs_;
  Vjp recorded_;
};

}  // namespace

void bind_vjp(nb::module_& tracing) {
  nb::class_<Pullback>(tracing, "Pullback", "Runs a function, and then maps gradients of its output to its primals.")
      .def(nb::init<const nb::callable&, const nb::tuple&, nb::handle>(), "fn"_a, "primals"_a, "neighbour"_a.none(),
           nb::sig("def __init__(self, fn: collections.abc.Callable[..., object], primals: tuple[object, ...], "
                   "neighbour: object) -> None"))
      .def("output", [](const Pullback& self) { return nb::borrow<nb::any>(self.output()); })
      .def(
          "__call__", [](const Pullback& self, nb::handle gradient) { return nb::borrow<nb::any>(self(gradient)); },
          "gradient"_a.none());
}

}  // namespace onefold::python
