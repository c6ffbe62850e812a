#pragma once

#include <vector>

#include "reader.h"

namespace weft::table {

// Finds the rows that no job and no call can use.
std::vector<Remark> review(const std::vector<Row>& rows);

}  // namespace weft::table
