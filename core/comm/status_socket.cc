#include "comm/status_socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include "comm/report.h"

namespace weft::comm {

using Interest = bootstrap::WatchedSocket::Interest;

class StatusSocket::Asker : public std::enable_shared_from_this<Asker> {
 public:
  Asker(Fd socket, const Ask& ask)
      : ask_(ask), socket_(std::move(socket), Interest::read, [this] { on_ready(); }) {}

  bool is_over(Clock::time_point now) const { return !socket_.is_open() || now > deadline_; }

 private:
  static constexpr size_t kMostUnsent = 32 << 20;

  // An asker says its id once, and then only listens.
  void on_ready() noexcept {
    uint64_t id = 0;
    const ssize_t received = recv(socket_.fd(), &id, sizeof id, 0);
    if (received < 0 && errno == EAGAIN) return flush();
    if (received != sizeof id || std::exchange(has_asked_, true)) return socket_.close();
    try {
      ask_(id, [weak = weak_from_this()](const std::string& report) {
        if (const auto self = weak.lock()) self->send(report);
      });
    } catch (const std::exception&) {
      socket_.close();
    }
  }

  void send(const std::string& report) {
    if (unsent_.size() > kMostUnsent) socket_.close();
    if (!socket_.is_open()) return;
    const ReportFrame frame{.bytes = static_cast<uint32_t>(report.size())};
    unsent_.append(reinterpret_cast<const char*>(&frame), sizeof frame).append(report);
    flush();
  }

  void flush() noexcept {
    const ssize_t sent = ::send(socket_.fd(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return socket_.close();
    unsent_.erase(0, std::max<ssize_t>(sent, 0));
    socket_.watch(unsent_.empty() ? Interest::read : Interest::read_write);
  }

  const Ask& ask_;
  Clock::time_point deadline_ = Clock::now() + std::chrono::seconds(5);
  bool has_asked_ = false;
  std::string unsent_;
  bootstrap::WatchedSocket socket_;
};

StatusSocket::StatusSocket(uint64_t process, Ask ask) : ask_(std::move(ask)) {
  Fd socket = bootstrap::listen_local(fmt::format("{}{}-{:016x}", kStatusSocketPrefix, getpid(), process));
  if (socket) listener_.emplace(std::move(socket), Interest::read, [this] { accept(); });
}

// One at a time, so that a throng cannot keep the control thread from its other work.
void StatusSocket::accept() noexcept {
  constexpr size_t kMostAskers = 4;
  try {
    Fd socket = bootstrap::accept_from(listener_->fd());
    ucred caller{};
    socklen_t size = sizeof caller;
    if (!socket || getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &caller, &size) != 0) return;
    if (caller.uid != geteuid()) return;
    if (askers_.size() == kMostAskers) askers_.pop_front();
    askers_.push_back(std::make_shared<Asker>(std::move(socket), ask_));
  } catch (const std::exception&) {  // Out of descriptors. The caller stays in the backlog, and ready.
    listener_->watch(Interest::none);
    deaf_until_ = Clock::now() + std::chrono::seconds(1);
  }
}

void StatusSocket::tick(Clock::time_point now) noexcept {
  askers_.remove_if([&](const auto& asker) { return asker->is_over(now); });
  try {
    if (listener_ && now >= deaf_until_) listener_->watch(Interest::read);
  } catch (const std::exception&) {  // The next tick tries again.
  }
}

}  // namespace weft::comm
