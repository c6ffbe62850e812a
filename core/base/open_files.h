#pragma once

#include "base/error.h"

namespace weft {

// If the text says that descriptors ran out, adds the limit. It goes by the text, since the loader and
// plugins give no errno.
Error naming_file_limit(const Error& error);

}  // namespace weft
