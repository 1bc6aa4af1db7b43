// Loading plug-ins, and plug-ins that go wrong.

#include "mock.h"

namespace onefold::testing {
namespace {

TEST(Loading, SeveralAtOnce) {
  Mock& first = Mock::make();
  Mock& second = Mock::make();
  const Tensor x = to_device(asarray({1.0F, 2.0F}), first.load());
  const Tensor y = to_device(-x, second.load());
  expect_near(abs(to_device(y * y, sample())), {1, 4});
  EXPECT_EQ(std::pair(first.count("neg"), first.count("mul")), std::pair(1, 0));
  EXPECT_EQ(std::pair(second.count("neg"), second.count("mul")), std::pair(0, 1));
  EXPECT_EQ(Device(first.name), x.device());
  EXPECT_EQ(sample(), Device("sample"));
  EXPECT_THROW(x + y, Error);
}

TEST(Loading, APluginMayHaveSeveralDevices) {
  Mock& mock = Mock::make();
  mock.table.device_count = 2;
  const Device first = mock.load();
  const Device second(mock.name + ":1");
  EXPECT_NE(first, second);
  expect_near(-to_device(asarray({1.0F}), second), {-1});
  expect_error(ErrorKind::value, {"no device 2"}, [&] { return Device(mock.name + ":2"); });
}

TEST(Loading, WhatIsNoPlugin) {
  expect_error(ErrorKind::state, {"load_plugin: cannot load no/such.so"}, [] { load_plugin("no/such.so"); });
  expect_error(ErrorKind::state, {"cannot load libm.so.6"}, [] { load_plugin("libm.so.6"); });
  expect_error(ErrorKind::state, {"no function onefold_plugin"}, [] { load_plugin(LIBRARY_PATH); });
}

TEST(Loading, ABadTableIsRefusedAndItsLibraryUnloaded) {
  const auto expect_refused = [](ErrorKind kind, const std::string& words, void (*spoil)(OnefoldPlugin&)) {
    Mock& mock = Mock::make();
    spoil(mock.table);
    expect_error(kind, {"load_plugin: ", words}, [&] { mock.load(); });
    EXPECT_FALSE(mock.is_mapped);
    EXPECT_THROW(Device(mock.name), Error);
  };
  expect_refused(ErrorKind::state, "version 2 of the plug-in interface, but this library takes version 1",
                 [](OnefoldPlugin& table) { table.version = 2; });
  expect_refused(ErrorKind::state, "must give the function download",
                 [](OnefoldPlugin& table) { table.download = nullptr; });
  expect_refused(ErrorKind::state, "must give the function supports",
                 [](OnefoldPlugin& table) { table.struct_size = offsetof(OnefoldPlugin, supports); });
  expect_refused(ErrorKind::state, "got 'a:b'", [](OnefoldPlugin& table) { table.name = "a:b"; });
  expect_refused(ErrorKind::value, "already named 'cpu'", [](OnefoldPlugin& table) { table.name = "cpu"; });
}

TEST(Loading, NothingIsReadBeyondAShortTable) {
  Mock& mock = Mock::make();
  mock.table.struct_size = offsetof(OnefoldPlugin, run);
  expect_near(-to_device(asarray({1.0F}), mock.load()), {-1});
  EXPECT_TRUE(mock.is_mapped);
  EXPECT_TRUE(mock.seen.empty());
}

TEST(Loading, ADeviceThatCannotOpenMayBeTriedAgain) {
  Mock& mock = Mock::make();
  mock.failing = "open";
  expect_error(ErrorKind::state, {mock.name, "cannot open device 0: the chip is on fire"}, [&] { mock.load(); });
  mock.failing = "";
  mock.limit = [](OnefoldLimits& limits) { limits.max_rank = 1; };
  expect_error(ErrorKind::state, {"max_rank", "got 0 and 1"}, [&] { return Device(mock.name); });
  mock.limit = [](OnefoldLimits& /*limits*/) {};
  expect_near(-to_device(asarray({1.0F}), Device(mock.name)), {-1});
}

std::vector<float> some_work(Device device) {
  return softmax(to_device(zeros({64, 4}), device), -1).to_vector<float>();
}

TEST(Failure, IsNamedAndLeaksNothing) {
  Mock& mock = Mock::make();
  const Device device = mock.load();
  for (const std::string what : {"upload", "exp", "synchronize", "download"}) {
    mock.failing = what;
    expect_error(ErrorKind::state,
                 {what == "exp" ? "softmax: " : "",
                  text("the plug-in ", mock.name, " failed in ", what, ": the chip is on fire")},
                 [&] { some_work(device); });
    release_cached_memory(device);
    EXPECT_TRUE(mock.blocks.empty()) << what;
  }
  mock.failing = "";
  EXPECT_EQ(some_work(device), std::vector(256, 0.25F));
}

TEST(Failure, OutOfMemoryAtEachAllocation) {
  Mock& mock = Mock::make();
  const Device device = mock.load();
  for (const std::size_t capacity : {0, 1024, 2048}) {
    mock.capacity = capacity;
    expect_error(ErrorKind::memory, {"cannot allocate", mock.name}, [&] { some_work(device); });
    release_cached_memory(device);
    EXPECT_TRUE(mock.blocks.empty()) << capacity;
  }
  mock.capacity = 8192;
  to_device(zeros({2048}), device);  // which leaves the cache holding all the memory
  EXPECT_EQ(some_work(device), std::vector(256, 0.25F));
}

}  // namespace
}  // namespace onefold::testing
