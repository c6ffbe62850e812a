// The wording that the summary and the page share.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "report/findings.h"

namespace weft::cli::report {

std::string capitalized(std::string text);
std::string spell_count(uint64_t count);                      // 12,345
std::string count_of(uint64_t count, std::string_view noun);  // 2 calls

std::string spell_time(double nanoseconds);
std::string spell_bytes(uint64_t bytes);
std::string spell_sizes(const Cost& cost);
std::string spell_bandwidth(const Cost& cost);
std::string spell_share(double part, double whole);
std::string spell_rank_ranges(const std::vector<std::pair<int, int>>& ranges);

std::string name_of(const Communicator& communicator);
std::string name_of(const Job& job, uint32_t member);  // rank 2
std::string process_of(const Job& job, uint32_t member);

Statement state_verdict(const Findings& findings);
std::string state_agreement(const Findings& findings);
std::string state_other_job(const std::filesystem::path& file);
// The first few, and the count of the rest: one hang can leave a difference in every communicator.
std::vector<Statement> state_divergences(const Findings& findings, size_t most);

}  // namespace weft::cli::report
