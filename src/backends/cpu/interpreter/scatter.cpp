#include "backends/cpu/interpreter/scatter.h"

namespace onefold {
namespace {

class ScatterStep final : public Executable {
 public:
  explicit ScatterStep(const Scatter& scatter) : scatter_(scatter) {}

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const auto add = [](auto& place, auto update) { place += update; };
    if (scatter_.mode == ScatterMode::add && scatter_.dtype == DType::float32) return apply<float>(buffers, add);
    if (scatter_.mode == ScatterMode::add && scatter_.dtype == DType::float64) return apply<double>(buffers, add);
    visit_width(scatter_.dtype, [&]<class T>(std::type_identity<T>) {
      if (scatter_.mode == ScatterMode::add) return apply<T>(buffers, add);
      apply<T>(buffers, [](T& place, T update) { place = update; });
    });
  }

  KernelReport report(const BufferNamer& name) const override { return report_of(scatter_, "portable", name); }

 private:
  template <class T, class Update>
  void apply(std::byte* const* buffers, const Update& update) const {
    Operand target = scatter_.target;
    const std::int64_t indexed_stride = std::exchange(target.layout.strides[scatter_.axis], 0);
    Dims rows = scatter_.index.layout.shape;
    const std::int64_t columns = std::exchange(rows.back(), 1);
    const std::int64_t index_stride = scatter_.index.layout.strides.back();
    const std::int64_t update_stride = scatter_.updates.layout.strides.back();
    const std::int64_t target_stride = target.layout.strides.back();
    Dims row = Dims::filled(rows.size(), 0);
    const auto start = [&]<class Element>(const Operand& x, Element /*type*/) {
      return reinterpret_cast<Element*>(buffers[x.buffer]) + x.layout.offset + dot(row, x.layout.strides);
    };
    do {
      const std::int64_t* indices = start(scatter_.index, std::int64_t());
      const T* updates = start(scatter_.updates, T());
      T* places = start(target, T());
      if (index_stride == 0 && update_stride == 1 && target_stride == 1) {
        places += *indices * indexed_stride;
#pragma omp simd
        for (std::int64_t i = 0; i < columns; ++i) update(places[i], updates[i]);
        continue;
      }
      for (std::int64_t i = 0; i < columns; ++i) {
        update(places[i * target_stride + indices[i * index_stride] * indexed_stride], updates[i * update_stride]);
      }
    } while (advance(row, rows));
  }

  Scatter scatter_;
};

}  // namespace

std::unique_ptr<Executable> compile_scatter(const Scatter& scatter) { return std::make_unique<ScatterStep>(scatter); }

}  // namespace onefold
