// Times the cases on a device, after checking each against the CPU, and prints Markdown. The peers' times are those
// that `python -m bench.gpu_peers` wrote to a file, which may be empty.

#include <dlfcn.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <span>
#include <sstream>

#include "cases.h"
#include "onefold/cuda.h"

namespace of = onefold;
using namespace bench;
using of::Tensor;
using of::Tensors;

namespace {

constexpr double mean_target = 1.2;
constexpr double bandwidth_target = 0.85;
constexpr double turn_microseconds = 20000;
constexpr int turns = 7;
constexpr double tolerance = 1e-4;

struct Size {
  explicit Size(const char* given) : name(given) {
    std::istringstream text(given);
    char times = 0;
    text >> rows >> times >> columns;
    of::check(!text.fail() && text.eof() && times == 'x' && rows > 0 && columns > 0 && columns % 128 == 0,
              of::ErrorKind::value, "a size must be ROWSxCOLUMNS, with a multiple of 128 columns, got ", given);
  }
  std::int64_t elements() const { return std::int64_t{rows} * columns; }

  std::string name;
  int rows = 0;
  int columns = 0;
};

struct PeerTimes {
  double eager;
  double inductor;
};

std::map<std::pair<std::string, std::string>, PeerTimes> read_peers(const char* path) {
  std::ifstream file(path);
  of::check(file.is_open(), of::ErrorKind::value, "cannot read ", path);
  std::map<std::pair<std::string, std::string>, PeerTimes> peers;
  std::string name;
  std::string size;
  for (PeerTimes times{}; file >> name >> size >> times.eager >> times.inductor;) peers[{name, size}] = times;
  return peers;
}

/// Per call. Calls are queued back to back, with one wait at the end of each turn.
double time_on(of::Device device, const std::function<void()>& work) {
  const auto turn = [&](int calls) {
    return microseconds([&] {
      for (int call = 0; call < calls; ++call) work();
      synchronize(device);
    });
  };
  turn(1);
  int calls = 1;
  while (turn(calls) < turn_microseconds) calls *= 2;
  std::vector<double> times(turns);
  for (double& time : times) time = turn(calls) / calls;
  return median(times);
}

template <class... Arguments>
void call_cuda(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  const int status = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...);
  of::check(status == 0, of::ErrorKind::state, name, " failed with status ", status);
}

/// Bytes read and written per microsecond, by Onefold's copy or by CUDA's own, whichever is faster.
double copy_bandwidth(of::Device device, std::int64_t elements) {
  const Tensor from = to_device(sample({elements}), device);
  const Tensor to = Tensor::allocate(from.shape(), from.dtype(), device);
  const std::size_t bytes = elements * sizeof(float);
  double time = time_on(device, [&] { copy(from); });
  if (const std::optional<int> ordinal = of::cuda::ordinal(device)) {
    int handle = 0;
    void* context = nullptr;
    call_cuda("cuDeviceGet", &handle, *ordinal);
    call_cuda("cuDevicePrimaryCtxRetain", &context, handle);
    call_cuda("cuCtxPushCurrent_v2", context);
    const of::cuda::Stream stream = of::cuda::current_stream(device);
    const auto by_driver = [&] { call_cuda("cuMemcpyDtoDAsync_v2", to.data(), from.data(), bytes, stream); };
    time = std::min(time, time_on(device, by_driver));
    call_cuda("cuCtxPopCurrent_v2", &context);
  }
  return 2.0 * bytes / time;
}

void check_results(const std::string& label, const Tensors& got, const Tensors& want) {
  for (std::size_t i = 0; i < want.size(); ++i) {
    const Tensor expected = astype(want[i], of::DType::float32);
    const Tensor error = abs(astype(to_device(got[i], {}), of::DType::float32) - expected);
    // Where terms cancel, rounding errors follow the typical size and not the element's own.
    of::check(all(error <= tolerance * (abs(expected) + mean(abs(expected)))).item<bool>(), of::ErrorKind::value, label,
              ": result ", i, " differs from the CPU's");
  }
}

double bytes_of(const Tensors& tensors) {
  double bytes = 0;
  for (const Tensor& x : tensors) bytes += x.size() * size_of(x.dtype());
  return bytes;
}

const char* verdict(bool met) { return met ? "met" : "MISSED"; }

void run(of::Device device, const char* peers_path, const std::vector<Size>& sizes) {
  const auto peers = read_peers(peers_path);
  const Size& largest = *std::ranges::max_element(sizes, {}, &Size::elements);
  const double bandwidth = copy_bandwidth(device, largest.elements());
  std::vector<double> speed_ups;
  std::vector<std::pair<double, std::string>> shares;
  std::puts("| Case | Size | Onefold, us | Eager, us | Inductor, us | Speed-up | Of copy bandwidth |");
  std::puts("|---|--:|--:|--:|--:|--:|--:|");
  for (const Size& size : sizes) {
    const std::vector<Case> on_cpu = cases(size.rows, size.columns);
    const std::vector<Case> on_device = (of::DeviceScope(device), cases(size.rows, size.columns));
    for (std::size_t i = 0; i < on_device.size(); ++i) {
      const Case& row = on_device[i];
      const Tensors results = row.run();
      check_results(row.name + ", " + size.name, results, on_cpu[i].run());
      const double time = time_on(device, row.run);
      std::printf("| %s | %s | %.1f |", row.name.c_str(), size.name.c_str(), time);
      if (const auto peer = peers.find({row.name, size.name}); peer != peers.end()) {
        speed_ups.push_back(std::min(peer->second.eager, peer->second.inductor) / time);
        std::printf(" %.1f | %.1f | %.2fx |", peer->second.eager, peer->second.inductor, speed_ups.back());
      } else {
        std::printf(" | | |");
      }
      if (&size == &largest) {
        shares.emplace_back((bytes_of(row.read) + bytes_of(results)) / time / bandwidth, row.name);
        std::printf(" %.0f%%", 100 * shares.back().first);
      }
      std::puts(" |");
      std::fflush(stdout);
    }
  }

  std::printf("\n- Copy bandwidth of %s at %s: %.2f GB/s\n", device.name().c_str(), largest.name.c_str(),
              bandwidth / 1e3);
  const auto [least_share, slowest] = std::ranges::min(shares);
  std::printf("- Lowest share of it: %.0f%% for %s (target %.0f%%: %s)\n", 100 * least_share, slowest.c_str(),
              100 * bandwidth_target, verdict(least_share >= bandwidth_target));
  if (speed_ups.empty()) {
    std::printf("- No peer was timed, so the target of %.1fx was not checked\n", mean_target);
    return;
  }
  double mean = 1;
  for (const double speed_up : speed_ups) mean *= std::pow(speed_up, 1.0 / speed_ups.size());
  std::printf("- Geometric mean of %zu rows over the faster peer: %.2fx (target %.1fx: %s)\n", speed_ups.size(), mean,
              mean_target, verdict(mean >= mean_target));
  std::puts("- Onefold is called from C++ and PyTorch from Python, which favours Onefold on the small sizes");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    of::check(argc > 3, of::ErrorKind::value, "usage: gpu_bench DEVICE PEERS_FILE ROWSxCOLUMNS...");
    run(of::Device(argv[1]), argv[2], std::vector<Size>(argv + 3, argv + argc));
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}
