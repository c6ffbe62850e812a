// Assertions about what an API call returned.
#pragma once

#include <gtest/gtest.h>
#include <nccl.h>

#include <string>
#include <vector>

namespace weft::test {

testing::AssertionResult succeeded(ncclResult_t result);

// Whether the result is `code` and ncclGetLastError holds each of `words`. A word does not count as part of a
// longer one: "op" is not in "loop", nor "1" in "16", but "Sum" is in "ncclSum".
testing::AssertionResult failed(ncclResult_t result, ncclResult_t code,
                                const std::vector<std::string>& words);

// Whether the result is an error of any kind.
testing::AssertionResult failed(ncclResult_t result);

// What ncclCommGetAsyncError gives.
ncclResult_t state_of(ncclComm_t comm);

// The outcome of a call on a non-blocking communicator, which is polled for as long as it is in progress.
ncclResult_t settle(ncclResult_t result, ncclComm_t comm);

}  // namespace weft::test

#define EXPECT_OK(call) EXPECT_TRUE(::weft::test::succeeded(call))
#define ASSERT_OK(call) ASSERT_TRUE(::weft::test::succeeded(call))
#define EXPECT_ERROR(call, code, ...) EXPECT_TRUE(::weft::test::failed(call, code, {__VA_ARGS__}))
