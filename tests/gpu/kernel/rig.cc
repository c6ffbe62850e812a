#include "gpu/kernel/rig.h"

#include <gtest/gtest.h>

#include <atomic>
#include <bit>
#include <thread>

#include "base/element.h"
#include "gpu/emulator/emulator.h"

namespace weft::gpu::test {
namespace {

const Module& chosen_module() {
  const char* const setting = std::getenv("TEST_DEVICE");
  const std::string device = setting != nullptr ? setting : "";
  if (device != "hip" && device != "cuda") return weft::test::emulator::module();
  const auto programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  void* library = dlopen((programs / ("../../../lib/weft/libweft-gpu-" + device + ".so")).c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return *static_cast<const Module*>(dlsym(library, kModuleSymbol));
}

void check(Result result) {
  if (result != Result::success) throw std::runtime_error(chosen_module().last_error());
}

}  // namespace

Rig::Rig(const Wiring& wiring) : module_(chosen_module()), wiring_(wiring) {
  check(module_.prepare(0, &device_));
  for (Stream& stream : streams_) check(module_.create_stream(0, &stream));
  const size_t ends = end_of_link(ranks(), 0, 0);
  statuses_ = make<Status>(ranks(), Memory::pinned);
  ranks_ = make<Rank>(ranks());
  mailboxes_ = make<Mailbox>(ends * wiring.channels, Memory::pinned);
  slots_ = make<std::byte>(ends * slot_offset(wiring.slot_bytes, wiring.channels, 0), Memory::shared);
  for (size_t i = 0; i < ends * wiring.channels; ++i) mailboxes_[i].consumed = wiring.first_message;
  for (int rank = 0; rank < ranks(); ++rank) wire(rank);
}

Rig::~Rig() {
  for (int rank = 0; rank < ranks(); ++rank) abort(rank);
  for (Stream stream : streams_) {
    EXPECT_EQ(module_.synchronize(0, stream), Result::success);
    EXPECT_EQ(module_.destroy_stream(0, stream), Result::success);
  }
  for (const auto& [memory, kind] : allocations_)
    EXPECT_EQ(module_.release(0, kind, memory), Result::success);
}

size_t Rig::end_of_link(int rank, int peer, int lane) const {
  return rank * 2 * ranks() + link_index(lane, peer);
}

void Rig::wire(int rank) {
  const size_t link_bytes = slot_offset(wiring_.slot_bytes, wiring_.channels, 0);
  std::vector<Link> links(2 * ranks());
  for (int peer = 0; peer < ranks(); ++peer) {
    if (peer == rank) continue;
    for (const int lane : {0, 1}) {
      links[link_index(lane, peer)] = {.own = &mailbox(rank, peer, lane),
                                       .peers = &mailbox(peer, rank, lane),
                                       .own_slots = slots_ + end_of_link(rank, peer, lane) * link_bytes,
                                       .peers_slots = slots_ + end_of_link(peer, rank, lane) * link_bytes,
                                       .accepted_regions = wiring_.slots_only ? 0 : uint64_t{1} << kRegion,
                                       .slots_only = wiring_.slots_only};
    }
  }
  const std::vector<Counters> counters(
      links.size() * wiring_.channels,
      {wiring_.first_message, wiring_.first_message, 0, wiring_.first_call, wiring_.first_call});
  Rank state{.rank = rank,
             .ranks = ranks(),
             .channels = wiring_.channels,
             .slot_bytes = wiring_.slot_bytes,
             .timeout_ticks = static_cast<uint64_t>(wiring_.timeout_seconds * device_.ticks_per_second),
             .status = &statuses_[rank],
             .links = make<Link>(links.size()),
             .counters = make<Counters>(counters.size()),
             .scratch = make<std::byte>(wiring_.channels * schedule::kScratchSlices * wiring_.slot_bytes)};
  std::ranges::fill(state.collectives, wiring_.first_call);
  copy(state.links, links.data(), links.size() * sizeof(Link));
  copy(state.counters, counters.data(), counters.size() * sizeof(Counters));
  copy(&ranks_[rank], &state, sizeof state);
}

void* Rig::allocate(size_t bytes, Memory kind) {
  void* memory = nullptr;
  check(module_.allocate(0, kind, std::max<size_t>(bytes, 1), &memory));
  return allocations_.emplace_back(memory, kind).first;
}

void Rig::copy(void* to, const void* from, size_t bytes) const {
  if (bytes > 0) check(module_.copy(0, to, from, bytes));
}

std::byte* Rig::upload(const Bytes& bytes, size_t offset) {
  std::byte* const buffer = make<std::byte>(offset + bytes.size()) + offset;
  copy(buffer, bytes.data(), bytes.size());
  return buffer;
}

Bytes Rig::download(const std::byte* from, size_t bytes) const {
  Bytes result(bytes);
  copy(result.data(), from, bytes);
  return result;
}

Work Rig::work(int rank, schedule::Shape shape, ncclDataType_t type) {
  const size_t element = schedule::reduces(shape.collective) ? kElementTypes[type].bytes : 1;
  shape.ranks = ranks();
  shape.channels = wiring_.channels;
  shape.slice = wiring_.slot_bytes / element;
  shape.grain = 16 / element;
  return {.shape = shape,
          .rank = &ranks_[rank],
          .bytes = shape.count * element,
          .type = static_cast<uint8_t>(type)};
}

void Rig::launch(const std::vector<Strand>& strands, int stream, uint32_t teams) {
  std::vector<Work> works(strands.size());
  for (size_t s = 0; s < strands.size(); ++s) {
    works[s] = strands[s].front();
    for (size_t i = 1, last = s; i < strands[s].size(); ++i) {
      last = works[last].next = works.size();
      works.push_back(strands[s][i]);
    }
  }
  Launch all{.strands = static_cast<uint32_t>(strands.size()),
             .channels = static_cast<uint32_t>(wiring_.channels),
             .teams = teams != 0 ? teams : static_cast<uint32_t>(strands.size())};
  std::copy_n(works.begin(), std::min<size_t>(works.size(), kInlineWorks), all.works);
  if (works.size() > kInlineWorks) {
    Work* const more = make<Work>(works.size() - kInlineWorks, Memory::pinned);
    std::copy(works.begin() + kInlineWorks, works.end(), more);
    all.more = more;
  }
  check(module_.launch(0, streams_[stream], &all));
}

void Rig::wait(int stream) { check(module_.synchronize(0, streams_[stream])); }

void Rig::run(const std::vector<Strand>& strands, uint32_t teams) {
  launch(strands, 0, teams);
  wait();
  for (int rank = 0; rank < ranks(); ++rank) EXPECT_EQ(status(rank).fault, Fault::none) << "on rank " << rank;
}

void Rig::abort(int rank) { std::atomic_ref(status(rank).abort) = 1; }

Mailbox& Rig::mailbox(int owner, int writer, int lane) {
  return mailboxes_[end_of_link(owner, writer, lane) * wiring_.channels];
}

Header Rig::await(int receiver, int sender, uint64_t message, int lane) {
  std::array<uint32_t, kHeaderLines> words{};
  for (size_t i = 0; i < kHeaderLines; ++i) {
    const std::atomic_ref line(mailbox(receiver, sender, lane).cells[message % kDepth].header[i]);
    while (flag_in(line) != flag_of(message)) std::this_thread::yield();
    words[i] = data_in(line);
  }
  return std::bit_cast<Header>(words);
}

}  // namespace weft::gpu::test
