// The `table` tuner: the first row of NCCL_TUNER_CONFIG_FILE that fits a call, and can run, decides it.
#include <atomic>
#include <cstdlib>
#include <utility>
#include <weft/detail/text_file.hpp>
#include <weft/sdk/tuner.hpp>

#include "cells.h"
#include "reader.h"
#include "review.h"

namespace weft::table {
namespace {

// Every communicator reads the file, and a process may have hundreds.
void warn_once(const std::vector<std::string>& warnings) {
  constexpr size_t kMostShown = 20;
  static std::atomic<size_t> given;
  size_t digest = 0;
  for (const std::string& text : warnings) digest = digest * 31 + std::hash<std::string>()(text);
  if (given.exchange(digest) == digest) return;
  for (size_t i = 0; i < std::min(warnings.size(), kMostShown); ++i) sdk::warn(warnings[i]);
  if (warnings.size() > kMostShown)
    sdk::warn("the tuner table has " + std::to_string(warnings.size() - kMostShown) + " more warnings");
}

class Tuner {
 public:
  explicit Tuner(const sdk::TunerJob& job) {
    const char* named = std::getenv("NCCL_TUNER_CONFIG_FILE");
    const bool is_named = named != nullptr && *named != '\0';
    path_ = is_named ? named : "nccl_tuner.conf";
    try {
      load(detail::read_lines(path_), job);
    } catch (const detail::Unreadable& error) {
      const std::string text = "cannot read tuner table " + path_ + ": " + error.what();
      if (is_named || !error.absent) throw sdk::Error(ncclInvalidUsage, text);
      warn_once({text + "; name one with NCCL_TUNER_CONFIG_FILE"});
    }
  }

  void adjust(const sdk::TunerCall& call, sdk::Costs& costs) {
    for (Entry& entry : entries_) {
      const Row& row = entry.row;
      if (!row.is_for(call)) continue;
      if (costs.prefer(row.algo, row.proto)) {
        if (row.channels > 0) costs.use_channels(row.channels);
        return;
      }
      if (!std::exchange(entry.was_passed_over, true)) {
        sdk::info(NCCL_TUNING, place(row.line) + "passed over, as " + choice_of(row) + " cannot run this " +
                                   name(call.func) + " of " + std::to_string(call.bytes) + " bytes");
      }
    }
  }

 private:
  struct Entry {
    Row row;
    bool was_passed_over = false;
  };

  void load(const std::vector<std::string>& lines, const sdk::TunerJob& job) {
    const Table table = read_table(path_, lines);
    std::vector<std::string> warnings;
    if (lines.empty()) warnings.push_back("tuner table " + path_ + " is empty");
    for (const std::vector<Remark>& remarks : {table.warnings, review(table.rows)}) {
      for (const Remark& remark : remarks) warnings.push_back(place(remark.line) + remark.text);
    }
    warn_once(warnings);
    for (const Row& row : table.rows) {
      if (row.is_for(job)) entries_.push_back({row});
    }
    sdk::info(NCCL_TUNING, path_ + ": " + std::to_string(entries_.size()) + " of " +
                               std::to_string(table.rows.size()) + " rows are for " +
                               std::to_string(job.ranks) + " ranks on " + std::to_string(job.machines) +
                               " machines");
  }

  std::string place(size_t line) const { return path_ + ":" + std::to_string(line) + ": "; }

  std::string path_;
  std::vector<Entry> entries_;
};

}  // namespace
}  // namespace weft::table

WEFT_EXPORT_TUNER(weft::table::Tuner, "table");
