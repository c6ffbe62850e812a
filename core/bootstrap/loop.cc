#include "bootstrap/loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <unordered_map>
#include <vector>

#include <weft/detail/per_process.hpp>
#include "base/error.h"
#include "base/thread.h"

namespace weft::bootstrap {

class Loop {
 public:
  // One life of the thread. The next may begin while this one is still being joined.
  struct Run {
    Fd events{epoll_create1(EPOLL_CLOEXEC)};
    Fd stop{eventfd(0, EFD_CLOEXEC)};
    std::thread thread;
  };

  static Loop& get() { return per_process<Loop>(); }

  Loop() {
    static thread_local Loop* forking = nullptr;
    [[maybe_unused]] static const int registered =
        pthread_atfork([] { (forking = &get())->mutex.lock(); }, [] { forking->mutex.unlock(); },
                       [] { forking->close_in_child(); });
  }

  void start() {
    auto fresh = std::make_unique<Run>();
    epoll_event stop_event{.events = EPOLLIN, .data = {.u64 = 0}};
    if (!fresh->events || !fresh->stop) fail_system("start the control thread");
    if (epoll_ctl(fresh->events.get(), EPOLL_CTL_ADD, fresh->stop.get(), &stop_event) != 0) {
      fail_system("start the control thread");
    }
    fresh->thread = start_thread("weft-control", [this, mine = fresh.get()] { serve(*mine); });
    run = std::move(fresh);
  }

  std::mutex mutex;
  std::unique_ptr<Run> run;
  std::vector<LoopClient*> clients;
  std::vector<std::unique_ptr<LoopClient>> released;
  std::unordered_map<uint64_t, WatchedSocket*>
      sockets;  // By an id that is never reused: events can be stale.
  uint64_t last_id = 0;

 private:
  void serve(const Run& mine) {
    constexpr int kTickMilliseconds = 100;
    std::array<epoll_event, 64> ready{};
    for (;;) {
      const int count = epoll_wait(mine.events.get(), ready.data(), ready.size(), kTickMilliseconds);
      const std::lock_guard lock(mutex);
      if (run.get() != &mine) return;
      for (int i = 0; i < count; ++i) {
        const uint64_t id = ready[i].data.u64;
        if (const auto found = sockets.find(id); found != sockets.end()) found->second->on_ready_();
      }
      const Clock::time_point now = Clock::now();
      for (LoopClient* client : clients) client->tick(now);
      std::erase_if(released, [](const auto& client) { return client->finished(); });
      if (clients.empty()) {
        run->thread.detach();
        run.reset();
        return;
      }
    }
  }

  void close_in_child() {
    for (const auto& [id, socket] : sockets) socket->socket_ = Fd();
    if (run) {
      run->events = Fd();
      run->stop = Fd();
    }
    mutex.unlock();
  }
};

ControlLock::ControlLock() : lock_(Loop::get().mutex) {}

ControlLock::~ControlLock() {
  Loop& loop = Loop::get();
  if (!loop.run || !loop.clients.empty()) return;
  const std::unique_ptr<Loop::Run> ending = std::move(loop.run);
  lock_.unlock();
  eventfd_write(ending->stop.get(), 1);
  ending->thread.join();
}

LoopClient::LoopClient() {
  Loop& loop = Loop::get();
  if (!loop.run) loop.start();
  loop.clients.push_back(this);
}

LoopClient::~LoopClient() { std::erase(Loop::get().clients, this); }

void LoopClient::release(std::unique_ptr<LoopClient> client) {
  Loop::get().released.push_back(std::move(client));
}

std::span<const std::unique_ptr<LoopClient>> LoopClient::released() { return Loop::get().released; }

WatchedSocket::WatchedSocket(Fd socket, Interest interest, std::function<void()> on_ready)
    : socket_(std::move(socket)), id_(++Loop::get().last_id), on_ready_(std::move(on_ready)) {
  watch(interest);
  Loop::get().sockets.emplace(id_, this);
}

void WatchedSocket::watch(Interest interest) {
  if (interest == interest_ || !is_open()) return;
  epoll_event event{.events = interest == Interest::read ? EPOLLIN : EPOLLIN | EPOLLOUT,
                    .data = {.u64 = id_}};
  const int change = interest == Interest::none    ? EPOLL_CTL_DEL
                     : interest_ == Interest::none ? EPOLL_CTL_ADD
                                                   : EPOLL_CTL_MOD;
  if (epoll_ctl(Loop::get().run->events.get(), change, fd(), &event) != 0 && change == EPOLL_CTL_ADD) {
    fail_system("watch a socket");
  }
  interest_ = interest;
}

void WatchedSocket::replace(Fd socket, Interest interest) {
  watch(Interest::none);
  socket_ = std::move(socket);
  watch(interest);
}

void WatchedSocket::close() {
  watch(Interest::none);
  Loop::get().sockets.erase(id_);
  socket_ = Fd();
}

}  // namespace weft::bootstrap
