#pragma once

#include <optional>

#include "base/error.h"

namespace weft::api {

// For steps that must all be taken, whichever of them fail.
class FirstError {
 public:
  template <typename Step>
  void attempt(const Step& step) {
    try {
      step();
    } catch (const std::exception&) {
      if (!error_) error_ = current_error();
    }
  }

  void throw_if_any() const {
    if (error_) throw Error(*error_);
  }

 private:
  std::optional<Error> error_;
};

}  // namespace weft::api
