#include "support/results.h"

#include <cctype>
#include <chrono>
#include <thread>

namespace weft::test {
namespace {

bool in_one_word(unsigned char left, unsigned char right) {
  return (std::isdigit(left) && std::isdigit(right)) || (std::isalpha(left) && std::islower(right));
}

bool has_word(const std::string& text, const std::string& word) {
  const std::string padded = " " + text + " ";
  for (size_t at = padded.find(word); at != std::string::npos; at = padded.find(word, at + 1)) {
    if (!in_one_word(padded[at - 1], word.front()) && !in_one_word(word.back(), padded[at + word.size()])) {
      return true;
    }
  }
  return false;
}

testing::AssertionResult unexpected(ncclResult_t result) {
  return testing::AssertionFailure() << "the result is " << result << ", " << ncclGetErrorString(result)
                                     << "; the last error is '" << ncclGetLastError(nullptr) << "'";
}

}  // namespace

testing::AssertionResult succeeded(ncclResult_t result) {
  return result == ncclSuccess ? testing::AssertionSuccess() : unexpected(result);
}

testing::AssertionResult failed(ncclResult_t result, ncclResult_t code,
                                const std::vector<std::string>& words) {
  if (result != code) return unexpected(result) << "; expected " << code << ", " << ncclGetErrorString(code);
  const std::string text = ncclGetLastError(nullptr);
  for (const std::string& word : words) {
    if (!has_word(text, word))
      return testing::AssertionFailure() << "'" << text << "' lacks '" << word << "'";
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult failed(ncclResult_t result) {
  return result == ncclSuccess || result == ncclInProgress ? unexpected(result) : testing::AssertionSuccess();
}

ncclResult_t state_of(ncclComm_t comm) {
  ncclResult_t state = ncclInternalError;
  EXPECT_OK(ncclCommGetAsyncError(comm, &state));
  return state;
}

ncclResult_t settle(ncclResult_t result, ncclComm_t comm) {
  while (result == ncclInProgress) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    if (const ncclResult_t polled = ncclCommGetAsyncError(comm, &result); polled != ncclSuccess)
      return polled;
  }
  return result;
}

}  // namespace weft::test
