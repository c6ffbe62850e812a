#include "replay/workload.h"

#include <map>
#include <tuple>

#include "replay/words.h"

namespace weft::cli::recorded {

std::vector<Usage> workload(const Job& job) {
  std::map<std::tuple<std::string_view, int, size_t, int, int>, Usage> shapes;
  for (const Row& row : job.rows) {
    const Seat& seat = *row.communicator->first;
    if (row.kind != Row::Kind::collectives || seat.ranks == 1) continue;
    for (size_t position = 0; const Call* call = row.any_at(position); ++position) {
      if (call->count == 0 || call->type < 0) continue;
      const Usage usage{function_name(call->func),
                        seat.ranks,
                        seat.machines,
                        static_cast<ncclDataType_t>(call->type),
                        call->count,
                        call->buffer_bytes()};
      ++shapes.try_emplace({usage.collective, usage.ranks, usage.bytes, usage.machines, usage.type}, usage)
            .first->second.calls;
    }
  }
  std::vector<Usage> usages;
  usages.reserve(shapes.size());
  for (const auto& [shape, usage] : shapes) usages.push_back(usage);
  return usages;
}

}  // namespace weft::cli::recorded
