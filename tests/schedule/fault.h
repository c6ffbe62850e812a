#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace weft::schedule::proof {

// What is wrong with a schedule. The checker adds where.
struct Fault : std::runtime_error {
  using runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw Fault(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace weft::schedule::proof
