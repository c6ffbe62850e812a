#include "host/one_sided.h"

#include "base/log.h"
#include "host/copy.h"

namespace weft::host {
namespace {

constexpr link::Lane kOneSidedLane = link::Lane::one_sided;

// What a link's header means on this lane.
struct Parcel {
  uint32_t window;  // 0 for a bare signal.
  uint32_t signals;
  uint64_t bytes;
  uint64_t offset;
};

// After so much, the other transfers get their turn, and a failure is noticed.
constexpr size_t kBytesInARow = 1 << 20;
constexpr int kMessagesInARow = 16;

bool is_about_a_window(bootstrap::Kind kind) {
  using enum bootstrap::Kind;
  return kind == window_wanted || kind == window_offer || kind == window_withdrawn;
}

void mark_ended(Transfer& transfer) {
  std::atomic_ref(transfer.course.ended).store(true, std::memory_order_release);
}

}  // namespace

OneSided::OneSided(link::Links& links, bootstrap::Mesh& mesh, const Failure& failure,
                   const Ledger::Options& options, Device* device)
    : links_(links),
      mesh_(mesh),
      failure_(failure),
      options_(options),
      device_(device),
      counts_(options.ranks) {}

bool OneSided::is_addressee_of(const bootstrap::Message& message) {
  using enum bootstrap::Kind;
  const bootstrap::Kind kind = message.kind();
  const bool names_a_lane = kind == link_wanted || kind == shm_offer || kind == shm_accept ||
                            kind == shm_confirm || kind == net_handle || kind == net_connecting;
  return names_a_lane ? message.copy().take<link::Lane>() == kOneSidedLane : is_about_a_window(kind);
}

void OneSided::on_message(int peer, bootstrap::Message& message) {
  if (is_about_a_window(message.kind())) {
    post(peer, std::move(message));
  } else {
    links_.on_message(peer, message);
    post(peer, bootstrap::Message(bootstrap::Kind::link_wanted));
  }
  start_agent();
}

void OneSided::on_departure(int peer, uint64_t signals) {
  post(peer, bootstrap::Message(bootstrap::Kind::goodbye, signals));
}

void OneSided::post(int peer, bootstrap::Message message) {
  mail_.push_back({peer, std::move(message)});
  has_mail_ = true;
  if (agent_) Doorbell::of_this_process().ring();
}

void OneSided::start_agent() {
  if (!agent_) agent_.emplace(std::chrono::microseconds(), [this] { return act_as_agent(); });
  has_agent_.store(true, std::memory_order_release);
}

void OneSided::rouse_agent() {
  if (!has_agent_.load(std::memory_order_acquire)) {
    const bootstrap::ControlLock lock;
    start_agent();
  }
  // On the host the caller does the work.
  if (device_ != nullptr) agent_->rouse();
}

// It keeps out of a caller's way, whose core it might otherwise take.
bool OneSided::act_as_agent() {
  const bool served = device_ != nullptr && device_->serve();
  return (!attended_.exchange(false, std::memory_order_relaxed) && advance(true)) || served;
}

void OneSided::withdraw(const Window& window) {
  advance(false);
  const std::lock_guard lock(mutex_);
  windows_.remove(window);
  for (const auto& [rank, peer] : peers_) {
    if (rank != options_.rank && !peer.left_after)
      tell(rank, bootstrap::Message(bootstrap::Kind::window_withdrawn, window.number));
  }
}

void OneSided::begin(Transfer& transfer) noexcept {
  transfer.course = {};
  const std::lock_guard lock(mutex_);
  try {
    Peer& peer = peers_[transfer.peer];
    transfer.course.signal = transfer.is_wait() ? peer.awaited += transfer.awaited : ++peer.begun;
    under_way_.push_back(&transfer);
  } catch (const std::exception&) {
    links_.fail_all(current_error());
    transfer.course.failed = true;
    mark_ended(transfer);
  }
}

void OneSided::run_to_end(std::span<Transfer> transfers, const std::function<void()>& meanwhile) {
  for (Transfer& transfer : transfers) transfer.via->begin(transfer);
  std::exception_ptr error;
  try {
    if (meanwhile) meanwhile();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  for (Waiter waiter(transfers.front().via->options_.spin);;) {
    bool progressed = false;
    bool unfinished = false;
    const OneSided* advanced = nullptr;
    for (Transfer& transfer : transfers) {
      if (transfer.has_ended()) continue;
      if (std::exchange(advanced, transfer.via) != transfer.via) {
        transfer.via->attended_.store(true, std::memory_order_relaxed);
        progressed |= transfer.via->advance(waiter.stage() == Waiter::Stage::sleeping);
      }
      unfinished |= !transfer.has_ended();
    }
    if (!unfinished) break;
    progressed ? waiter.restart() : waiter.pause(Waiter::Wake::polled);
  }
  if (error) std::rethrow_exception(error);
  for (const Transfer& transfer : transfers) {
    if (transfer.course.failed) throw Error(transfer.via->failure_.error());
  }
}

// Returns whether it got anywhere. A slow pass also reads the clock.
bool OneSided::advance(bool is_slow) noexcept {
  const std::lock_guard lock(mutex_);
  progressed_ = false;
  try {
    if (!failure_.raised()) {
      if (has_mail_.load(std::memory_order_acquire)) read_mail();
      advance_each(false, is_slow);  // First, since a peer may be waiting for them.
      for (auto& [rank, peer] : peers_) progressed_ |= receive(rank, peer);
      advance_each(true, is_slow);
    }
  } catch (const std::exception&) {
    links_.fail_all(current_error());
  }
  std::erase(under_way_, nullptr);
  if (failure_.raised()) end_all();
  return progressed_;
}

// Leaves a null pointer for each that has ended.
void OneSided::advance_each(bool waits, bool is_slow) {
  for (Transfer*& transfer : under_way_) {
    if (transfer == nullptr || transfer->is_wait() != waits) continue;
    const Peer& peer = peers_[transfer->peer];
    if (waits ? go_on_waiting(*transfer, peer) : go_on_sending(*transfer, peer)) {
      mark_ended(*std::exchange(transfer, nullptr));
      progressed_ = true;
    } else if (is_slow) {
      watch(*transfer);
    }
  }
}

void OneSided::end_all() noexcept {
  for (Transfer* transfer : under_way_) {
    transfer->course.failed = true;
    mark_ended(*transfer);
  }
  under_way_.clear();
}

void OneSided::read_mail() {
  std::vector<Letter> letters;
  {
    const bootstrap::ControlLock lock;
    letters.swap(mail_);
    has_mail_ = false;
  }
  progressed_ = true;
  for (auto& [rank, message] : letters) {
    using enum bootstrap::Kind;
    Peer& peer = peers_[rank];
    if (message.kind() == goodbye) {
      peer.left_after = message.take<uint64_t>();
    } else if (message.kind() == window_wanted) {
      offer(rank, message.take<uint32_t>());
    } else if (message.kind() != link_wanted) {
      accept(rank, message.take<uint32_t>(), message);
    }
  }
}

void OneSided::tell(int peer, bootstrap::Message message) {
  const bootstrap::ControlLock lock;
  mesh_.send(peer, std::move(message));
}

void OneSided::offer(int peer, uint32_t number) {
  using bootstrap::Kind, bootstrap::Message;
  const std::shared_ptr<Window> window = windows_.numbered(number);
  if (!window) return tell(peer, Message(Kind::window_withdrawn, number));
  const bootstrap::Roster& roster = mesh_.roster();
  if (!window->allocation || !options_.reads_in_place ||
      !may_share_memory(roster[options_.rank], roster[peer]))
    return tell(peer, Message(Kind::window_offer, number, size_t{0}));
  const Mapping& memory = window->allocation->memory;
  Message offer(Kind::window_offer, number, memory.size(),
                static_cast<size_t>(window->first - memory.data()));
  try {
    offer.descriptors().push_back(window->allocation->shareable.duplicate());
  } catch (const Error&) {  // The peer misses the descriptor, and takes the link.
  }
  tell(peer, std::move(offer));
}

// A put may be waiting for this, although its window has been deregistered here.
void OneSided::accept(int peer, uint32_t number, bootstrap::Message& offer) {
  std::shared_ptr<Window> window = windows_.numbered(number);
  for (const Transfer* transfer : under_way_) {
    if (transfer->window && transfer->window->number == number) window = transfer->window;
  }
  if (!window) return;
  Window::Target& target = window->targets[peer];
  if (offer.kind() == bootstrap::Kind::window_withdrawn) {
    target = {Window::Target::State::withdrawn};
    return;
  }
  if (target.state != Window::Target::State::asked) return;
  target.state = Window::Target::State::open;
  const auto bytes = offer.take<size_t>();
  if (bytes == 0) return;
  const auto offset = offer.take<size_t>();
  if (offset > bytes || window->sizes[peer] > bytes - offset)
    fail(ncclInternalError, "{} offers less memory than its window has", links_.describe(peer));
  try {
    target.memory = Mapping(offer.descriptor(0), bytes);
    target.first = target.memory.data() + offset;
  } catch (const Error& error) {
    log::info(NCCL_REG, "puts to {} will go through the link: {}", links_.describe(peer), error.what());
  }
}

// A net link breaks when its peer leaves, which is no fault.
bool OneSided::receive(int rank, Peer& peer) {
  link::Link* link = links_.existing(rank, kOneSidedLane);
  if (link == nullptr || peer.broken) return false;
  int messages = 0;
  while (messages < kMessagesInARow && peer.left_after != signals_from(rank)) {
    link::Incoming message;
    try {
      message = link->peek(0);
    } catch (const Error& error) {
      peer.broken = error;
    }
    if (message.header == nullptr) break;
    const bool was_awaited = signals_from(rank) < peer.awaited;
    deliver(rank, peer, message);
    link->consume();
    ++messages;
    if (was_awaited && signals_from(rank) == peer.awaited) break;  // Another look would hold up its waiter.
  }
  return messages > 0;
}

// A put that nobody waits for may arrive after its window has gone, so that fails only a wait for it.
void OneSided::deliver(int rank, Peer& peer, const link::Incoming& message) {
  const auto parcel = std::bit_cast<Parcel>(*message.header);
  const uint64_t signal = signals_from(rank) + 1;
  if (const auto window = parcel.window != 0 ? windows_.numbered(parcel.window) : nullptr) {
    if (parcel.bytes > options_.fabric.message_bytes || parcel.offset > window->bytes ||
        parcel.bytes > window->bytes - parcel.offset)
      fail(ncclInternalError, "a put from {} has been damaged", links_.describe(rank));
    copy(window->first + parcel.offset, message.data, parcel.bytes);
  } else if (parcel.window != 0 && !peer.first_void) {
    peer.first_void = signal;
    log::warn("a put from {} is dropped, as rank {} has deregistered its window", links_.describe(rank),
              options_.rank);
  }
  if (parcel.signals != 0) counts_[rank].received.store(signal, std::memory_order_release);
}

bool OneSided::go_on_waiting(const Transfer& transfer, const Peer& peer) {
  const uint64_t signal = transfer.course.signal;
  if (peer.first_void && *peer.first_void <= signal) {
    fail(ncclInvalidUsage, "rank {} waits for a put from {}, but has deregistered its window", options_.rank,
         links_.describe(transfer.peer));
  }
  if (signals_from(transfer.peer) >= signal) return true;
  if (peer.left_after && *peer.left_after < signal) {
    fail(ncclRemoteError, "{} has left communicator {} after {} signals to rank {}, which waits for {}",
         links_.describe(transfer.peer), options_.communicator, *peer.left_after, options_.rank, signal);
  }
  if (peer.broken) throw Error(*peer.broken);
  if (transfer.peer != options_.rank) links_.find(transfer.peer, kOneSidedLane);  // To hear of its end.
  return false;
}

bool OneSided::go_on_sending(Transfer& transfer, const Peer& peer) {
  Transfer::Course& course = transfer.course;
  Counts& counts = counts_[transfer.peer];
  if (transfer.peer == options_.rank) {
    if (counts.sent + 1 != course.signal) return false;
    if (transfer.bytes > 0) put_to_self(transfer);
    counts.received = counts.sent = course.signal;
    return true;
  }
  if (counts.sent >= course.signal)
    return peer.left_after || links_.existing(transfer.peer, kOneSidedLane)->settle();
  if (peer.left_after) {
    fail(ncclRemoteError, "{} has left communicator {} before a {} of rank {}",
         links_.describe(transfer.peer), options_.communicator, transfer.name(), options_.rank);
  }
  link::Link* link = links_.find(transfer.peer, kOneSidedLane);
  if (link == nullptr || counts.sent + 1 != course.signal) return false;
  if (transfer.bytes > 0) {
    const Window::Target* target = target_of(transfer);
    if (target == nullptr) return false;
    if (target->first != nullptr) {
      write(transfer, target->first);
      if (course.moved < transfer.bytes) return false;
    }
  }
  for (int messages = 0; messages < kMessagesInARow; ++messages) {
    const size_t bytes = std::min(transfer.bytes - course.moved, options_.fabric.message_bytes);
    std::byte* room = link->claim(bytes);
    if (room == nullptr) break;
    copy(room, transfer.source + course.moved, bytes);
    const Parcel parcel{transfer.window ? transfer.window->number : 0, course.moved + bytes == transfer.bytes,
                        bytes, transfer.offset + course.moved};
    const bool settled = link->post(std::bit_cast<link::Header>(parcel), bytes);
    course.moved += bytes;
    course.stalled_since = {};
    progressed_ = true;
    if (parcel.signals == 0) continue;
    counts.sent.store(course.signal, std::memory_order_release);
    return settled;
  }
  return false;
}

void OneSided::put_to_self(const Transfer& transfer) {
  std::byte* const to = transfer.window->first + transfer.offset;
  if (device_ != nullptr) return copy(to, transfer.source, transfer.bytes);
  std::memmove(to, transfer.source, transfer.bytes);
}

// Null until the peer has answered.
const Window::Target* OneSided::target_of(const Transfer& transfer) {
  using enum Window::Target::State;
  Window::Target& target = transfer.window->targets[transfer.peer];
  if (target.state == withdrawn) {
    fail(ncclInvalidUsage, "rank {} puts into a window that {} has deregistered", options_.rank,
         links_.describe(transfer.peer));
  }
  if (target.state == unknown) {
    target.state = asked;
    tell(transfer.peer, bootstrap::Message(bootstrap::Kind::window_wanted, transfer.window->number));
  }
  return target.state == open ? &target : nullptr;
}

void OneSided::write(Transfer& transfer, std::byte* window) {
  size_t& moved = transfer.course.moved;
  const size_t bytes = std::min(transfer.bytes - moved, kBytesInARow);
  if (bytes == 0) return;
  const Store store = transfer.bytes >= options_.streaming_bytes ? Store::streamed : Store::cached;
  host::copy(window + transfer.offset + moved, transfer.source + moved, bytes, store);
  if (store == Store::streamed) finish_streaming();
  moved += bytes;
  transfer.course.stalled_since = {};
  progressed_ = true;
}

void OneSided::copy(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 0 || to == from) return;
  device_ != nullptr ? device_->copy(to, from, bytes) : host::copy(to, from, bytes);
}

void OneSided::watch(Transfer& transfer) {
  Transfer::Course& course = transfer.course;
  if (!transfer.is_wait() && signals_to(transfer.peer) + 1 < course.signal) return;  // It is not its turn.
  if (link::Link* link = links_.existing(transfer.peer, kOneSidedLane)) link->ask_to_be_woken();
  const Clock::time_point now = Clock::now();
  if (course.stalled_since == Clock::time_point()) course.stalled_since = now;
  const auto exceeds = [&](std::chrono::seconds limit) {
    return limit.count() > 0 && now - course.stalled_since > limit;
  };
  const auto complaint = [&](std::chrono::seconds limit, const char* setting) {
    return fmt::format("rank {} of communicator {} waited {} s ({}) for {} in {}, at signal {}",
                       options_.rank, options_.communicator, limit.count(), setting,
                       links_.describe(transfer.peer), transfer.name(), course.signal);
  };
  if (exceeds(options_.timeout)) throw Error(ncclTimeout, complaint(options_.timeout, "WEFT_TIMEOUT"));
  if (exceeds(options_.warn_after) && !std::exchange(course.warned, true))
    log::warn("{}", complaint(options_.warn_after, "WEFT_WARN_AFTER"));
}

}  // namespace weft::host
