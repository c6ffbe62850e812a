#pragma once

#include "status/causes.h"

namespace weft::cli::status {

// The causes first, and then each communicator. Long lists are cut short.
std::string as_text(const Picture& picture, const Diagnosis& diagnosis);

// Everything.
std::string as_json(const Picture& picture, const Diagnosis& diagnosis);

}  // namespace weft::cli::status
