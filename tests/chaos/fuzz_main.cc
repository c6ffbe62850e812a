// The entry points for libFuzzer. See ./dev fuzz.
#include "chaos/fuzz.h"
#include "chaos/network.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  weft::test::become_root_of_a_namespace();
  weft::test::fuzz::prepare();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  weft::test::fuzz::try_input({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
