#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <string>
#include <thread>

#include "core/cache.h"
#include "core/recycler.h"
#include "core/small_function.h"

namespace onefold {
namespace {

TEST(SmallVector, KeepsItsValuesThroughGrowthCopiesAndMoves) {
  using Small = SmallVector<int, 3>;
  Small values;
  std::vector<int> expected;
  for (int i = 0; i < 12; ++i) {
    Small copy = values;
    Small moved = std::move(copy);
    values = {-1, -2, -3, -4};
    values = std::move(moved);
    ASSERT_EQ(std::vector<int>(values.begin(), values.end()), expected);
    values.insert(values.begin() + i / 2, {i});
    expected.insert(expected.begin() + i / 2, i);
  }
  values.resize(1);
  values.resize(3, 7);
  EXPECT_EQ(values, (Small{expected[0], 7, 7}));
}

TEST(HashIndex, TellsApartItemsWithOneHash) {
  constexpr int count = 100;
  const auto hash_of = [](int item) { return item % 2 == 0 ? ~std::uint64_t{0} : mixed(0, item); };
  HashIndex index;
  for (int item = 0; item < count; ++item) index.insert(hash_of(item), item);
  for (int item = 0; item < 2 * count; ++item) {
    EXPECT_EQ(index.find(hash_of(item), [&](int at) { return at == item; }), item < count ? item : HashIndex::none);
  }
}

TEST(BoundedCache, KeepsWhatIsUsedAndFreesTheRest) {
  constexpr int capacity = 8;
  BoundedCache<std::shared_ptr<int>> cache(capacity);
  const Key long_key(40, 5);
  const auto counted = std::make_shared<int>();
  cache.insert(long_key, std::make_shared<int>(-1));
  for (int i = 0; i < 100; ++i) {
    cache.insert({i}, counted);
    const auto* used = cache.find(long_key);
    ASSERT_TRUE(used != nullptr && **used == -1);
    ASSERT_LE(counted.use_count(), capacity);
  }
  EXPECT_EQ(cache.find({0}), nullptr);
  EXPECT_EQ(cache.find({99, 0}), nullptr);
  EXPECT_NE(cache.find({99}), nullptr);
}

TEST(SmallFunction, OwnsCapturesOfAnySize) {
  using Append = SmallFunction<std::string&, 8>;
  const auto shared = std::make_shared<char>('c');
  std::vector<Append> steps;
  steps.emplace_back([letter = 'a'](std::string& text) { text += letter; });
  steps.emplace_back([letters = std::array<char, 20>{'b'}](std::string& text) { text += letters[0]; });
  steps.emplace_back([shared](std::string& text) { text += *shared; });
  std::string text;
  for (const Append& step : steps) step(text);
  EXPECT_EQ(text, "abc");
  steps.clear();
  EXPECT_EQ(shared.use_count(), 1);
}

TEST(Recycler, TakesBackObjectsOnAnyThreadEvenAsItEnds) {
  using Object = std::array<int, 8>;
  std::vector<std::shared_ptr<Object>> objects(200);
  for (auto& object : objects) object = std::allocate_shared<Object>(Recycler<Object>());
  std::thread([&] {
    thread_local std::shared_ptr<Object> freed_last;
    freed_last = objects[0];
    objects.clear();
    for (int i = 0; i < 200; ++i) objects.push_back(std::allocate_shared<Object>(Recycler<Object>(), Object{i}));
  }).join();
  for (int i = 0; i < 200; ++i) EXPECT_EQ((*objects[i])[0], i);
}

}  // namespace
}  // namespace onefold
