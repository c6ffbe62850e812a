#include <nlohmann/json.hpp>

#include "status/print.h"

namespace weft::cli::status {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kJsonFormat = 1;  // Raise it when a field goes away or changes its meaning.

std::string id_of(const Communicator& communicator) { return fmt::format("{:016x}", communicator.id); }

Json array_of(const auto& items, const auto& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json json_of_call(uint64_t sequence, const link::CallId& call) {
  Json json{{"sequence", sequence}};
  const auto values = host::fields_of(call);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].empty()) continue;
    const bool is_number = values[i].find_first_not_of("0123456789") == std::string::npos;
    json[host::kFieldNames[i]] = is_number ? Json(std::stoull(values[i])) : Json(values[i]);
  }
  return json;
}

Json json_of_pending(const comm::Strand& strand) {
  using Kind = comm::Strand::Kind;
  Json json = strand.call == link::CallId() ? Json{{"sequence", strand.completed}}
                                            : json_of_call(strand.completed, strand.call);
  if (strand.kind != Kind::collectives) {
    json["collective"] = strand.kind == Kind::sends ? "Send" : "Recv";
    json["peer"] = strand.peer;
  }
  json["begun"] = strand.is_in_a_call();
  json["seconds"] = strand.waited_ms / 1000.0;
  return json;
}

Json json_of_rank(int number, const Rank& rank) {
  const comm::RankReport none;
  const comm::RankReport& report = rank.report != nullptr ? *rank.report : none;
  const bool is_known = rank.process.id != 0;
  return {{"rank", number},
          {"state", kStateNames[static_cast<size_t>(rank.state)]},
          {"host", is_known ? Json(rank.process.host) : Json()},
          {"pid", is_known ? Json(rank.process.pid) : Json()},
          {"device", report.device >= 0 ? Json(report.device) : Json()},
          {"error", report.failure.empty() ? Json() : Json(report.failure)},
          {"pending", array_of(rank.pending, json_of_pending)},
          {"recent", array_of(report.calls,
                              [](const auto& entry) { return json_of_call(entry.sequence, entry.call); })}};
}

Json json_of_mismatch(const Mismatch& mismatch) {
  Json fields = Json::object();
  for (const Mismatch::Field& field : mismatch.fields) {
    for (const auto& [value, ranks] : field.ranks_by_value) fields[field.name][value] = ranks;
  }
  return {{"sequence", mismatch.sequence}, {"point_to_point", mismatch.is_transfer}, {"fields", fields}};
}

Json json_of_communicator(const Communicator& communicator) {
  Json ranks = Json::array();
  for (const Rank& rank : communicator.ranks) ranks.push_back(json_of_rank(ranks.size(), rank));
  return {{"id", id_of(communicator)},
          {"name", communicator.name},
          {"groups", group_alike(communicator)},
          {"mismatch", communicator.mismatch ? json_of_mismatch(*communicator.mismatch) : Json()},
          {"ranks", std::move(ranks)}};
}

Json json_of_wait(const Wait& wait) {
  return {{"communicator", id_of(*wait.communicator)},
          {"ranks", wait.ranks},
          {"call", json_of_pending(wait.strand)},
          {"waits_for", wait.late}};
}

Json json_of_cause(const Cause& cause) {
  return {{"kind", Cause::kKindNames[static_cast<size_t>(cause.kind)]},
          {"summary", cause.summary},
          {"communicator", id_of(*cause.communicator)},
          {"ranks", cause.ranks},
          {"waits", cause.waits},
          {"cycle_length", cause.cycle_length}};
}

}  // namespace

std::string as_json(const Picture& picture, const Diagnosis& diagnosis) {
  const auto json_of_process = [](const SilentProcess& process) {
    return Json{{"pid", process.pid}, {"stopped", process.is_stopped}};
  };
  const Json all{{"format_version", kJsonFormat},
                 {"causes", array_of(diagnosis.causes, json_of_cause)},
                 {"waits", array_of(diagnosis.waits, json_of_wait)},
                 {"communicators", array_of(picture.communicators, json_of_communicator)},
                 {"silent_processes", array_of(picture.silent, json_of_process)}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace weft::cli::status
