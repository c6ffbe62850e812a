#include "bench/plan.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <fstream>
#include <limits>
#include <string_view>

#include "base/error.h"
#include "base/param.h"

namespace weft::cli {
namespace {

constexpr size_t kDefaultMinBytes = 8;
constexpr size_t kDefaultMaxBytes = 32 << 20;
constexpr size_t kMostSizes = 1'000'000;

// "AllReduce", "all-reduce" and "all_reduce" are one name.
bool same_name(std::string a, std::string b) {
  for (std::string* name : {&a, &b}) std::erase_if(*name, [](char c) { return c == '_' || c == '-'; });
  return same_word(a, b);
}

template <typename Table>
std::string names_in(const Table& table) {
  std::string names;
  for (const auto& entry : table) names.append(names.empty() ? "" : ", ").append(entry.names[0]);
  return names;
}

template <typename Table>
const auto& look_up(const Table& table, const char* kind, const std::string& word) {
  for (const auto& entry : table) {
    for (const char* name : entry.names) {
      if (name != nullptr && same_name(name, word)) return entry;
    }
  }
  fail(ncclInvalidArgument, "unknown {} '{}'; choose from {}", kind, word, names_in(table));
}

template <typename Entry, size_t kSize>
std::vector<Entry> one_or_all(const std::array<Entry, kSize>& table, const char* kind,
                              const std::string& word) {
  if (same_word(word, "all")) return {table.begin(), table.end()};
  return {look_up(table, kind, word)};
}

size_t parse_size(const char* flag, const std::string& text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  std::string_view unit = end;
  const size_t prefix = std::string_view("KMGT").find(std::toupper(static_cast<unsigned char>(*end)));
  const bool scaled = prefix != std::string_view::npos;
  if (scaled) {
    value = std::ldexp(value, 10 * static_cast<int>(prefix + 1));
    unit.remove_prefix(1);
  }
  const bool known_unit = unit.empty() || same_word(unit, "B") || (scaled && same_word(unit, "iB"));
  if (error != std::errc{} || !known_unit || !(value >= 0)) {
    fail(ncclInvalidArgument, "{} '{}' is not a size, such as 512, 64K, 1.5M or 2G", flag, text);
  }
  if (value >= 0x1p60) fail(ncclInvalidArgument, "{} {} is beyond any machine's memory", flag, text);
  return static_cast<size_t>(value);
}

std::vector<size_t> list_sizes(const BenchOptions& options) {
  size_t least = options.min_bytes ? parse_size("-b", *options.min_bytes) : kDefaultMinBytes;
  const size_t most =
      options.max_bytes ? parse_size("-e", *options.max_bytes) : std::max(least, kDefaultMaxBytes);
  if (!options.min_bytes) least = std::min(least, most);
  if (least > most) {
    fail(ncclInvalidArgument, "the first size (-b, {} bytes) is above the last (-e, {} bytes)", least, most);
  }

  std::vector<size_t> sizes{least};
  if (options.step_bytes) {
    const size_t step = parse_size("-i", *options.step_bytes);
    if (step == 0) fail(ncclInvalidArgument, "-i must be at least 1 byte, not {}", *options.step_bytes);
    if ((most - least) / step >= kMostSizes) {
      fail(ncclInvalidArgument, "-i {} gives more than {} sizes", *options.step_bytes, kMostSizes);
    }
    while (sizes.back() + step <= most) sizes.push_back(sizes.back() + step);
  } else if (most > 0) {
    if (least == 0) sizes.push_back(1);
    while (sizes.back() <= most / options.step_factor) sizes.push_back(sizes.back() * options.step_factor);
  }
  return sizes;
}

}  // namespace

const Collective& collective_named(const std::string& word) {
  return look_up(collectives(), "collective", word);
}

// The kernel grants more than it has, and then kills whichever process it likes.
double available_memory() {
  double available = std::numeric_limits<double>::infinity();
  std::ifstream meminfo("/proc/meminfo");
  double value = 0;
  for (std::string word; meminfo >> word;) {
    if (word == "MemAvailable:" && meminfo >> value) available = value * 1024;
  }
  for (const char* container_limit :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (std::ifstream(container_limit) >> value) available = std::min(available, value);
  }
  return available;
}

Plan::Plan(const BenchOptions& flags, const std::optional<gpu::Device>& chosen_gpu, int job_ranks,
           std::optional<int> ranks_here)
    : options(flags),
      gpu(chosen_gpu),
      ranks(job_ranks),
      local_ranks(ranks_here),
      collective(collective_named(options.collective)),
      types(one_or_all(kTypes, "type", options.type)),
      operators(one_or_all(kOperators, "operator", options.op)),
      sizes_(list_sizes(options)) {
  if (!collective.reduces) operators.resize(1);
  if (!collective.moves_data) {
    types.resize(1);
    sizes_ = {0};
  }
  if (options.root < 0 || options.root >= ranks) {
    fail(ncclInvalidArgument, "root {} is not among the ranks 0 to {}", options.root, ranks - 1);
  }
  if (options.graph_replays > 0 && !gpu)
    fail(ncclInvalidArgument, "-G needs a GPU; set WEFT_DEVICE to hip or cuda");
  if (gpu) return;  // It refuses memory that it does not have.
  const int sharers = local_ranks.value_or(options.threads);
  const double needed = 2.0 * sharers * buffer_bytes();
  if (const double available = available_memory(); needed > available) {
    fail(ncclInvalidArgument,
         "two buffers of {} bytes for each of {} ranks need {:.1f} GiB of memory, and {:.1f} GiB is "
         "available; "
         "lower -e",
         buffer_bytes(), sharers, needed / 0x1p30, available / 0x1p30);
  }
}

size_t Plan::bytes(const Type& type, size_t count) const {
  return count * type.bytes() * (collective.block_per_rank ? ranks : 1);
}

size_t Plan::count_at(const Type& type, size_t size) const {
  return size == 0 ? 0 : std::max<size_t>(1, size / bytes(type, 1));
}

std::vector<size_t> Plan::counts(const Type& type) const {
  std::vector<size_t> counts;
  for (const size_t size : sizes_) {
    const size_t count = count_at(type, size);
    if (counts.empty() || count != counts.back()) counts.push_back(count);
  }
  return counts;
}

size_t Plan::buffer_bytes() const {
  size_t most = 1;
  for (const Type& type : types) most = std::max(most, bytes(type, count_at(type, sizes_.back())));
  return most;
}

std::string collective_names() { return names_in(collectives()); }
std::string type_names() { return names_in(kTypes); }
std::string operator_names() { return names_in(kOperators); }

}  // namespace weft::cli
