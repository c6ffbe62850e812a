// The fuzzer's targets on seeded random inputs. ./dev fuzz goes further, guided by coverage.
#include "chaos/fuzz.h"

#include <random>

#include "chaos/network.h"
#include "chaos/process_tools.h"
#include "support/process.h"
#include "support/ranks.h"

namespace weft::test {
namespace {

void fuzz_on(Device device, uint32_t inputs) {
  become_root_of_a_namespace();
  const Shared<uint32_t> seed;
  launch({.ranks = 1, .device = device}, [&](Rank&) {
    fuzz::prepare();
    fuzz::try_input(std::array<uint8_t, 1>{7});
    const Resources warm = Resources::held();
    for (; *seed < inputs; ++*seed) {
      std::mt19937 random(*seed);
      std::vector<uint8_t> input(256);
      // Zeros do no harm, so with more of them a script gets further.
      for (uint8_t& byte : input) byte = &byte > input.data() && random() % 8 < *seed % 4 ? 0 : random();
      ASSERT_NO_THROW(fuzz::try_input(input));
    }
    EXPECT_TRUE(eventually([&] { return Resources::held().within(warm); }))
        << Resources::held() << ", up from " << warm;
  });
  EXPECT_EQ(*seed, inputs) << "that is the seed of the input at fault";
}

TEST(Fuzz, BreaksNoParserOnTheHost) { fuzz_on(Device::host, 300); }

TEST(Fuzz, BreaksNoParserOnEmulatedGpus) { fuzz_on(Device::emulated, 60); }

}  // namespace
}  // namespace weft::test
