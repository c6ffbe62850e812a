#include "base/error.h"

#include <sys/resource.h>

#include <new>
#include <system_error>

#include <weft/detail/per_process.hpp>
#include "base/log.h"
#include "base/open_files.h"
#include "base/per_thread.h"

namespace weft {
namespace {

struct ProcessError {
  std::mutex mutex;
  std::string text;
};

struct ThreadError {
  std::string text;
  std::string handed_out;
};

// Made in advance, and never freed, since threads may fail during exit.
const Error& out_of_memory = *new Error(ncclSystemError, "out of memory");

}  // namespace

Error naming_file_limit(const Error& error) {
  const auto says = [text = std::string_view(error.what())](std::string_view words) {
    return text.find(words) != text.npos;
  };
  const auto means = [&](int number) { return says(std::generic_category().message(number)); };
  if (!means(EMFILE) || says("(the limit is ")) return error;
  if (means(ENFILE))
    return {error.code(), fmt::format("{} (the limit is the machine's fs.file-max)", error.what())};
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return {ncclSystemError,
          fmt::format("{} (the limit is {}: raise it with ulimit -n)", error.what(), limit.rlim_cur)};
}

void fail_system(std::string_view action, int error_number) {
  throw naming_file_limit(
      {ncclSystemError, fmt::format("cannot {}: {}", action, std::generic_category().message(error_number))});
}

Error current_error() try {
  try {
    throw;
  } catch (const Error& error) {
    return naming_file_limit(error);
  } catch (const std::bad_alloc&) {
    return out_of_memory;
  } catch (const std::system_error& error) {
    return naming_file_limit({ncclSystemError, error.what()});
  } catch (const std::exception& error) {
    return {ncclInternalError, error.what()};
  } catch (...) {
    return {ncclInternalError, "an exception of unknown type"};
  }
} catch (const std::bad_alloc&) {
  return out_of_memory;
}

ncclResult_t report(const Error& error) noexcept {
  try {
    per_thread<ThreadError>().text = error.what();
    log::write(log::Level::error, NCCL_ALL, error.what());
    auto& process = per_process<ProcessError>();
    const std::lock_guard lock(process.mutex);
    process.text = error.what();
  } catch (const std::exception&) {  // Without memory for the text, the code must still get out.
  }
  return error.code();
}

const char* last_error() noexcept {
  try {
    auto& [thread_error, handed_out] = per_thread<ThreadError>();
    auto& process = per_process<ProcessError>();
    const std::lock_guard lock(process.mutex);
    const std::string& text = thread_error.empty() ? process.text : thread_error;
    if (handed_out != text) handed_out = text;
    return handed_out.c_str();
  } catch (const std::exception&) {
    return "out of memory";
  }
}

}  // namespace weft
