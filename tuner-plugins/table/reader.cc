#include "reader.h"

#include <algorithm>

#include "cells.h"

namespace weft::table {
namespace {

constexpr size_t kMostRows = 10'000;

// In NCCL's order. Those from kPipeOps on may be left out, and so may those from kChannels on under a header.
enum Field { kFunc, kMin, kMax, kAlgo, kProto, kChannels, kNodes, kRanks, kPipeOps, kRegBuff, kNotes };

constexpr auto kFields = std::to_array<Names>({
    {"collective_type", "collective", "colltype", "coll"},
    {"min_bytes", "min", "min_size", "from"},
    {"max_bytes", "max", "max_size", "to"},
    {"algorithm", "algo", "schedule"},
    {"protocol", "proto"},
    {"channels", "nChannels"},
    {"nNodes", "nodes", "machines"},
    {"nRanks", "ranks"},
    {"numPipeOps", "pipeOps"},
    {"regBuff", "registered"},
    {"notes", "note", "comments", "comment"},
});

std::string quoted(std::string cell) {
  constexpr size_t kLongest = 40;
  if (cell.size() > kLongest) cell.replace(kLongest, std::string::npos, "...");
  std::replace_if(
      cell.begin(), cell.end(), [](unsigned char c) { return c < ' '; }, '?');
  return "'" + cell + "'";
}

bool is_filled(const std::string& cell) { return !cell.empty(); }

size_t first_filled(const Cells& cells) {
  return std::find_if(cells.begin(), cells.end(), is_filled) - cells.begin();
}

bool is_header(const Cells& cells) {
  const auto names_field = [](const std::string& cell) { return find_name(kFields, cell).has_value(); };
  return std::count_if(cells.begin(), cells.end(), names_field) >= 3;
}

// Generous, since a row with mistakes must not pass for a title.
bool is_row(const Cells& cells) {
  const bool is_wide = std::count_if(cells.begin(), cells.end(), is_filled) > kProto;
  return count_values(cells) >= (is_wide || find_name(kFuncs, cells[first_filled(cells)]) ? 2 : 4);
}

class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path) {}

  Table read(const std::vector<std::string>& lines) && {
    std::optional<size_t> first_title;
    for (const std::string& line : lines) {
      ++line_;
      cells_ = split(line);
      if (first_filled(cells_) == cells_.size()) continue;
      if (is_header(cells_)) {
        take_header();
      } else if (is_row(cells_)) {
        take_row();
      } else if (table_.rows.empty()) {
        first_title = first_title.value_or(line_);
      } else {
        table_.warnings.push_back({line_, quoted(line) + " is no row, and is ignored"});
      }
    }
    if (first_title && table_.rows.empty() && !header_) {
      line_ = *first_title;
      refuse(0, quoted(lines[line_ - 1]) + " is no row, and none follows; one looks like " +
                    "allreduce,0,64K,tree,ll,-1,-1,-1");
    }
    return std::move(table_);
  }

 private:
  using Columns = std::array<std::optional<size_t>, kNotes>;

  void take_header() {
    Columns columns;
    std::vector<size_t> unknown;
    for (size_t column = 0; column < cells_.size(); ++column) {
      const auto field = find_name(kFields, cells_[column]);
      if (!field && is_filled(cells_[column])) unknown.push_back(column);
      if (!field || field == kNotes) continue;
      if (columns[*field]) refuse(column, quoted(cells_[column]) + " is in the header twice");
      columns[*field] = column;
    }
    for (const size_t column : unknown) {
      const size_t field = column - first_filled(cells_);
      if (field < kPipeOps && !columns[field]) {
        columns[field] = column;  // Another name for what NCCL has in that place.
      } else {
        table_.warnings.push_back(
            {line_, "column " + quoted(cells_[column]) + " is unknown, and is ignored"});
      }
    }
    for (size_t field = 0; field < kChannels; ++field) {
      if (!columns[field]) refuse(cells_.size(), "the header has no " + std::string(kFields[field][0]));
    }
    // Where a header in NCCL's order ends early, a row may still have the other columns.
    for (size_t field = kChannels; field < kNotes && columns[field - 1] == first_filled(cells_) + field - 1;
         ++field) {
      const size_t next = *columns[field - 1] + 1;
      if (!columns[field] && (next >= cells_.size() || cells_[next].empty())) columns[field] = next;
    }
    header_ = columns;
    header_width_ = cells_.rend() - std::find_if(cells_.rbegin(), cells_.rend(), is_filled);
  }

  void take_row() {
    if (table_.rows.size() == kMostRows) refuse(0, "a table may have " + std::to_string(kMostRows) + " rows");
    if (header_) {
      columns_ = *header_;
    } else {
      // A spreadsheet's table may begin in any column, but an empty cell before a size is a missing name.
      const size_t first = first_filled(cells_);
      const size_t margin =
          first > 0 && count_values({cells_[first]}) > 0 && !find_name(kFuncs, cells_[first]) ? first - 1
                                                                                              : first;
      for (size_t field = 0; field < kNotes; ++field) columns_[field] = margin + field;
    }
    const auto name_in = [](std::span<const Names> names) {
      return [names](std::string_view cell) { return read_name(names, cell); };
    };
    const Row row{.line = line_,
                  .func = static_cast<sdk::Func>(take(kFunc, name_in(kFuncs))),
                  .min_bytes = take(kMin, read_size),
                  .max_bytes = take(kMax, read_size_or_no_limit),
                  .algo = static_cast<sdk::Algo>(take(kAlgo, name_in(kAlgos))),
                  .proto = static_cast<sdk::Proto>(take(kProto, name_in(kProtos))),
                  .channels = take(kChannels, read_number_or_any),
                  .machines = take(kNodes, read_number_or_any),
                  .ranks = take(kRanks, read_number_or_any),
                  .pipelined_calls = take(kPipeOps, read_number_or_any),
                  .registered = take(kRegBuff, read_flag_or_any)};
    if (row.max_bytes < row.min_bytes) {
      refuse(*columns_[kMax], "the range runs backwards: max_bytes " + quoted(cells_[*columns_[kMax]]) +
                                  " is below min_bytes " + quoted(cells_[*columns_[kMin]]));
    }
    refuse_further_values();
    table_.rows.push_back(row);
  }

  // Notes may follow a row, but a number there means that the columns are not what they seem.
  void refuse_further_values() const {
    const size_t column =
        std::max(header_width_, std::max_element(columns_.begin(), columns_.end())->value() + 1);
    if (column >= cells_.size() || count_values({cells_[column]}) == 0) return;
    refuse(column, quoted(cells_[column]) +
                       (header_ ? " has no name in the header" : " follows regBuff, the last column"));
  }

  template <typename Read>
  std::invoke_result_t<Read, std::string_view> take(Field field, Read read_cell) const {
    const std::string name(kFields[field][0]);
    const std::optional<size_t> column = columns_[field];
    const bool is_there = column && *column < cells_.size();
    const bool is_due = column && field < kPipeOps && (!header_ || *column < header_width_);
    if (is_due && !is_there) refuse(*column, name + " is missing");
    const std::string cell = is_there ? cells_[*column] : "";
    try {
      return read_cell(cell);
    } catch (const BadCell& fault) {
      refuse(*column, name + " " + quoted(cell) + " " + fault.what());
    }
  }

  [[noreturn]] void refuse(size_t column, const std::string& text) const {
    throw sdk::Error(ncclInvalidUsage, path_ + ":" + std::to_string(line_) + ": column " +
                                           std::to_string(column + 1) + ": " + text);
  }

  const std::string& path_;
  Table table_;
  std::optional<Columns> header_;
  size_t header_width_ = 0;
  // Of the line at hand.
  size_t line_ = 0;
  Cells cells_;
  Columns columns_;
};

}  // namespace

Table read_table(const std::string& path, const std::vector<std::string>& lines) {
  return Reader(path).read(lines);
}

}  // namespace weft::table
