// NCCL's tuner table, as a person or a spreadsheet has saved it.
#pragma once

#include <string>
#include <vector>

#include "row.h"

namespace weft::table {

struct Remark {
  size_t line;
  std::string text;
};

struct Table {
  std::vector<Row> rows;
  std::vector<Remark> warnings;
};

// Throws sdk::Error, which names the file, the line and the column.
Table read_table(const std::string& path, const std::vector<std::string>& lines);

}  // namespace weft::table
