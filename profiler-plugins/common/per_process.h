#pragma once

#include <weft/detail/per_process.hpp>
