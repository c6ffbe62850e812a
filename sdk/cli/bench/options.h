#pragma once

#include <optional>
#include <string>

namespace weft::cli {

// The flags of `weft bench`, as typed.
struct BenchOptions {
  std::string collective;
  std::optional<std::string> min_bytes;
  std::optional<std::string> max_bytes;
  std::optional<std::string> step_bytes;
  int step_factor = 2;
  int iterations = 20;
  int warmup_iterations = 5;
  int checks = 1;
  std::string type = "float";
  std::string op = "sum";
  int root = 0;
  std::optional<int> ranks;
  int threads = 1;
  int graph_replays = 0;
  bool registered = false;
  std::optional<std::string> json_path;
};

}  // namespace weft::cli
