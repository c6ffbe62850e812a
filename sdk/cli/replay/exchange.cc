#include "replay/exchange.h"

#include <algorithm>

#include "bench/handles.h"

namespace weft::cli::recorded {
namespace {

// So far apart in the series are the blocks that one rank sends to two others.
constexpr size_t kBlockStride = 127;

const Call& model_of(const Act& act, Role role) {
  const Call* own = act.parts[role.part].call;
  return own != nullptr ? *own : *act.row->any_at(act.position);
}

// What one rank of an AlltoAllv sends to another, by the word of either.
uint64_t bytes_between(const Act& act, size_t from, size_t to) {
  const Call* out = act.parts[from].call;
  if (out != nullptr && out->counts != nullptr) return out->bytes_of(out->counts[to]);
  const Call* in = act.parts[to].call;
  return in != nullptr && in->counts != nullptr ? in->bytes_of(in->counts[act.parts.size() + from]) : 0;
}

const Collective& collective_for(weftFunc_t func) {
  static constexpr std::string_view kNames[] = {"broadcast",  "reduce",   "all_gather", "reduce_scatter",
                                                "all_reduce", "alltoall", "alltoallv",  "gather",
                                                "scatter",    "barrier"};
  return *std::find_if(collectives().begin(), collectives().end(),
                       [&](const Collective& one) { return one.names[0] == kNames[func]; });
}

}  // namespace

uint64_t buffer_bytes(const Script& script, Role role) {
  const Act& act = script.acts[role.act];
  if (!act.moves_data()) return 0;
  if (act.func != weftFuncAlltoAllv) return model_of(act, role).buffer_bytes();
  uint64_t sent = 0;
  uint64_t received = 0;
  for (size_t peer = 0; peer < act.parts.size(); ++peer) {
    sent = std::min(sent + bytes_between(act, role.part, peer), kBeyondAnyMemory);
    received = std::min(received + bytes_between(act, peer, role.part), kBeyondAnyMemory);
  }
  return std::max(sent, received);
}

const Series& SeriesStore::of_reduction(const Type& type, ncclRedOp_t op, int rank, int ranks) {
  return reductions_.try_emplace({type.id, op, rank, ranks}, type, op, rank, ranks).first->second;
}

// Ranks may call the same bytes by different types, so only a reduction is checked as elements. The act's
// number is the round, which makes an earlier call's data wrong.
Exchange::Exchange(const Script& script, Role role, ncclComm_t comm, const Workspace& space, size_t offset,
                   SeriesStore& store)
    : act_(script.acts[role.act]),
      model_(model_of(act_, role)),
      role_(role),
      space_(space),
      series_(&store.of_bytes()),
      call_{{act_.parts[role.part].rank, act_.communicator->ranks(), std::max(model_.peer, 0), model_.count},
            &layout_,
            nullptr,
            nullptr,
            model_.type >= 0 ? static_cast<ncclDataType_t>(model_.type) : ncclUint8,
            model_.reduces() && model_.op >= 0 ? static_cast<ncclRedOp_t>(model_.op) : ncclSum,
            comm,
            space.stream()},
      input_(space.input() + offset),
      output_(space.output() + offset) {
  spoil(space, {output_, buffer_bytes(script, role)});
  if (act_.func == weftFuncSend) {
    lay_out_transfer();
  } else if (act_.func == weftFuncAlltoAllv) {
    lay_out_uneven();
  } else {
    lay_out_collective(store);
  }
  series_->write_input(space, {input_, layout_.input_count * series_->type().bytes()}, call_.rank, role.act);
  call_.input = input_;
  call_.output = output_;
  if (call_.op != kPreMulSum) return;
  uint64_t factor = premultiplier(series_->type(), call_.rank);
  check(ncclRedOpCreatePreMulSum(&call_.op, &factor, call_.type, ncclScalarHostImmediate, comm));
}

Exchange::~Exchange() {
  if (call_.op >= ncclNumOps) ncclRedOpDestroy(call_.op, call_.comm);
}

void Exchange::lay_out_collective(SeriesStore& store) {
  collective_ = &collective_for(act_.func);
  Shape shape = call_;
  if (collective_->reduces) {
    series_ = &store.of_reduction(kTypes[call_.type], call_.op, call_.rank, call_.ranks);
  } else {
    shape.count = model_.bytes_of(model_.count);
  }
  if (!collective_->rooted) shape.root = 0;
  layout_ = collective_->layout(shape);
  if (!model_.in_place || !collective_->has_in_place) return;
  const size_t width = series_->type().bytes();
  input_ = output_ + layout_.input_in_place * width;
  output_ += layout_.output_in_place * width;
}

void Exchange::lay_out_transfer() {
  const size_t bytes = model_.bytes_of(model_.count);
  if (role_.part == 0) {
    layout_.input_count = bytes;
  } else {
    layout_.output = {{0, bytes, act_.parts[0].rank, 0}};
  }
}

void Exchange::lay_out_uneven() {
  const Call* own = act_.parts[role_.part].call;
  if (own == nullptr || own->counts == nullptr) call_.type = ncclUint8;
  const size_t width = kTypes[call_.type].bytes();
  size_t ends[2] = {};
  for (int peer = 0; peer < call_.ranks; ++peer) {
    const size_t bytes[2] = {bytes_between(act_, call_.rank, peer), bytes_between(act_, peer, call_.rank)};
    series_->write_input(space_, {input_ + ends[0], bytes[0]}, call_.rank, role_.act + peer * kBlockStride);
    layout_.output.push_back({ends[1], bytes[1], peer, call_.rank * kBlockStride});
    for (const int side : {0, 1}) {
      counts_[side].push_back(bytes[side] / width);
      places_[side].push_back(ends[side] / width);
      ends[side] += bytes[side];
    }
  }
}

ncclResult_t Exchange::issue() const {
  if (collective_ != nullptr) return collective_->call(call_);
  if (act_.func == weftFuncAlltoAllv) {
    return ncclAlltoAllv(input_, counts_[0].data(), places_[0].data(), output_, counts_[1].data(),
                         places_[1].data(), call_.type, call_.comm, call_.stream);
  }
  const int peer = act_.parts[1 - role_.part].rank;
  return role_.part == 0 ? ncclSend(input_, call_.count, call_.type, peer, call_.comm, call_.stream)
                         : ncclRecv(output_, call_.count, call_.type, peer, call_.comm, call_.stream);
}

bool Exchange::is_right() const { return series_->count_wrong(space_, output_, layout_, role_.act) == 0; }

}  // namespace weft::cli::recorded
