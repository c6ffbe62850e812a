// What `weft check` cannot ask of the UCX plugin. UCX has threads, so it runs only in child processes.
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "networks/jobs.h"
#include "networks/rig.h"
#include "support/driver.h"
#include "support/process.h"

namespace weft::test::networks {
namespace {

using namespace std::chrono_literals;

Rig ucx_rig(const std::string& devices = "lo") {
  return {UCX_PLUGIN, {{"UCX_NET_DEVICES", devices.c_str()}}};
}

Job ucx_job(std::vector<Setting> settings) {
  settings.insert(settings.begin(), {"NCCL_NET", "UCX"});
  return {.route = Route::sockets, .settings = std::move(settings)};
}

bool is_done(const Rig& rig, void* request) {
  int done = 0;
  must(rig.net.test(request, &done, nullptr));
  return done != 0;
}

// The other end of a rig's connection, in a process that begins one long transfer and can be stopped or
// killed.
class Peer {
 public:
  // Before this process starts UCX.
  Peer(const std::string& devices, bool sends, size_t bytes) : sends_(sends) {
    if (pid_ != 0) return;
    alarm(200);
    Rig rig = ucx_rig(devices);
    meet(rig, sends);
    Bytes memory(bytes, 1);
    while (!board_->may_begin) std::this_thread::sleep_for(1ms);
    sends ? rig.send(rig.registered(rig.sender, memory))
          : rig.receive({rig.registered(rig.receiver, memory)});
    raise(SIGSTOP);
    while (true) pause();
  }
  Peer(const Peer&) = delete;
  ~Peer() {
    signal(SIGKILL);
    waitpid(pid_, nullptr, 0);
    munmap(board_, sizeof(Board));
  }

  // On return the peer has posted its request, and has stopped.
  void connect_and_stop(Rig& rig) const {
    meet(rig, !sends_);
    std::this_thread::sleep_for(100ms);  // For the last of UCX's own handshake.
    board_->may_begin = true;
    waitpid(pid_, nullptr, WUNTRACED);
  }
  void signal(int number) const { kill(pid_, number); }

 private:
  struct Board {
    decltype(Rig::handle) handle;
    std::atomic<bool> listens;
    std::atomic<bool> may_begin;
  };

  void meet(Rig& rig, bool sends) const {
    if (!sends) {
      must(rig.net.listen(rig.context, 0, board_->handle.data(), &rig.listener));
      board_->listens = true;
    }
    poll_until([&] {
      if (!sends) must(rig.net.accept(rig.listener, &rig.receiver, nullptr));
      if (sends && board_->listens)
        must(rig.net.connect(rig.context, 0, board_->handle.data(), &rig.sender, nullptr));
      return rig.sender != nullptr || rig.receiver != nullptr;
    });
  }

  bool sends_;
  Board* board_ = static_cast<Board*>(
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pid_t pid_ = fork();
};

// Any access after the close is a crash.
void expect_closing_to_end_access(const std::string& devices, bool peer_sends, size_t bytes) {
  run_alone([&] {
    const Peer peer(devices, peer_sends, bytes);
    Rig rig = ucx_rig(devices);
    peer.connect_and_stop(rig);
    auto* pages = static_cast<unsigned char*>(
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    const Buffer buffer = rig.registered(peer_sends ? rig.receiver : rig.sender, {pages, bytes});
    void* const request = peer_sends ? rig.receive({buffer}) : rig.send(buffer);
    for (int i = 0; i < 20; ++i) ASSERT_FALSE(is_done(rig, request));
    must(rig.net.deregMr(peer_sends ? rig.receiver : rig.sender, buffer.registration));
    rig.close();  // While the peer is stopped.

    std::fill_n(pages, bytes, 0);
    peer.signal(SIGCONT);
    std::this_thread::sleep_for(100ms);
    EXPECT_TRUE(std::all_of(pages, pages + bytes, std::logical_not()));
    ASSERT_EQ(mprotect(pages, bytes, PROT_NONE), 0);
    rig.connect();
    rig.exchange(1000);
  });
}

void expect_a_death_to_be_reported(const std::string& devices) {
  for (const bool peer_sends : {false, true}) {
    run_alone([&] {
      const Peer peer(devices, peer_sends, 0);
      Rig rig = ucx_rig(devices);
      peer.connect_and_stop(rig);
      peer.signal(SIGKILL);
      const auto go_on = [&] {
        while (true) rig.wait(peer_sends ? rig.receive({{}}) : rig.send({}));
      };
      EXPECT_THAT(
          error_of(go_on),
          mentions("code 6", peer_sends ? "cannot receive from 127.0.0.1:" : "cannot send to 127.0.0.1:",
                   "the peer has closed, died or been cut off"));
    });
  }
}

TEST(Ucx, LeavesTheProgramsSignalsAlone) {
  run_alone([] {
    const auto handlers = [] {
      std::vector<void*> all;
      for (int number = 1; number < SIGSYS; ++number) {
        struct sigaction action {};
        sigaction(number, nullptr, &action);
        all.push_back(reinterpret_cast<void*>(action.sa_handler));
      }
      stack_t stack{};
      sigaltstack(nullptr, &stack);
      all.push_back(stack.ss_sp);
      return all;
    };
    signal(SIGHUP, [](int) {});
    const std::vector<void*> before = handlers();
    {
      Rig rig = ucx_rig();
      rig.connect();
      rig.exchange(100);
      EXPECT_EQ(handlers(), before);

      // If one of UCX's threads took it, the process would end.
      sigset_t wanted;
      sigemptyset(&wanted);
      sigaddset(&wanted, SIGUSR1);
      pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
      kill(getpid(), SIGUSR1);
      EXPECT_EQ(sigwaitinfo(&wanted, nullptr), SIGUSR1);
    }
    EXPECT_EQ(handlers(), before);
  });
}

TEST(Ucx, ClosesWithoutItsPeerAndEndsAllAccess) {
  for (const bool peer_sends : {false, true}) expect_closing_to_end_access("lo", peer_sends, 3 << 20);
  // Without a rendezvous, and more than the sockets hold.
  const ScopedSetting eager("UCX_RNDV_THRESH", "inf");
  for (const bool peer_sends : {false, true}) expect_closing_to_end_access("lo", peer_sends, 32 << 20);
}

TEST(Ucx, ReportsAPeersDeath) { expect_a_death_to_be_reported("lo"); }

TEST(Ucx, DeliversWhatWasSentBeforeAClose) {
  run_alone([] {
    Rig rig = ucx_rig();
    rig.connect();
    Bytes message = noise(500'000);
    Bytes room(message.size());
    rig.wait(rig.send({message}));
    must(rig.net.closeSend(std::exchange(rig.sender, nullptr)));
    std::this_thread::sleep_for(50ms);
    rig.wait(rig.receive({{room}}));
    EXPECT_TRUE(room == message);
  });
}

TEST(Ucx, ASenderStaysWithinAWindowOfItsReceiver) {
  run_alone([] {
    Rig rig = ucx_rig();
    rig.connect();
    Bytes message(1 << 20);
    Bytes room(message.size());
    for (int i = 0; i < 6; ++i) rig.wait(rig.send({message}));
    void* const held = rig.send({message});
    for (int i = 0; i < 1000; ++i) ASSERT_FALSE(is_done(rig, held));
    for (int i = 0; i < 2; ++i) rig.wait(rig.receive({{room}}));
    rig.wait(held);
  });
}

TEST(Ucx, AForkedChildIsRefusedAndHarmsNothing) {
  run_alone([] {
    Rig rig = ucx_rig();
    rig.connect();
    const pid_t child = fork();
    if (child == 0) {
      const std::string error =
          error_of([&] { must(rig.net.listen(rig.context, 0, rig.handle.data(), &rig.listener)); });
      _exit(error.find("forked while its parent used UCX") != error.npos ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    rig.exchange(100'000);
  });
}

TEST(Ucx, AListenerThatHasGoneIsNamedWithARemedy) {
  run_alone([] {
    const auto stale = [] {
      Rig gone = ucx_rig();
      must(gone.net.listen(gone.context, 0, gone.handle.data(), &gone.listener));
      return gone.handle;
    }();
    Rig rig = ucx_rig();
    rig.handle = stale;
    const auto connect = [&] {
      while (rig.sender == nullptr)
        must(rig.net.connect(rig.context, 0, rig.handle.data(), &rig.sender, nullptr));
    };
    EXPECT_THAT(error_of(connect),
                mentions("code 6", "cannot connect to 127.0.0.1:", "check that the peer runs"));
  });
}

TEST(Ucx, ACallerMayBeHalfWayInWhenItsListenerOrItsContextEnds) {
  run_alone([] {
    for (int round = 0; round < 20; ++round) {
      Rig rig = ucx_rig();
      must(rig.net.listen(rig.context, 0, rig.handle.data(), &rig.listener));
      for (int step = 0; step <= round / 2 && rig.sender == nullptr; ++step)
        must(rig.net.connect(rig.context, 0, rig.handle.data(), &rig.sender, nullptr));
      if (round % 2 == 0) continue;
      rig.connect();  // The first caller's token is no longer expected.
      rig.exchange(100);
    }
  });
}

TEST(UcxJobs, TakeItByNameAndRefuseBadSettings) {
  EXPECT_THAT(log_of(ucx_job({}), "INFO"), mentions("through UCX"));
  expect_failure(ucx_job({{"UCX_NET_DEVICES", "absent9"}}),
                 {"UCX_NET_DEVICES=absent9 matches no device", "seen: ", "lo"});
  expect_failure(ucx_job({{"UCX_TLS", "sm"}}), {"UCX_TLS=sm leaves out tcp"});
  expect_failure(ucx_job({{"UCX_RNDV_THRESH", "soon"}}), {"cannot read UCX's settings", "soon"});
}

TEST(OnRdmaUcx, ClosesWithoutItsPeerAndEndsAllAccess) {
  expect_closing_to_end_access(device() + ":1", false, 1 << 20);
}

TEST(OnRdmaUcx, ReportsAPeersDeath) { expect_a_death_to_be_reported(device() + ":1"); }

TEST(OnRdmaUcx, ALowLockedMemoryLimitIsNamedWithItsRemedy) {
  const std::string port = device() + ":1";
  Job job = ucx_job({{"UCX_NET_DEVICES", port.c_str()}});
  job.prepare = [](int /*rank*/) { limit_locked_memory(64); };
  expect_failure(job, {"64 KiB", "ulimit -l unlimited"});
}

TEST(InGuestUcx, EachPortIsADeviceAndCarriesTheData) {
  run_alone([] {
    Rig rig = ucx_rig("all");
    ncclNetProperties_v12_t second{};
    must(rig.net.getProperties(1, &second));
    EXPECT_STREQ(second.name, "rxe1:1");
    rig.connect(1, 0);
    for (const size_t size : {4000, 300'000}) {
      const size_t before = packets_sent("rxe1");
      rig.exchange(size);
      EXPECT_GE(packets_sent("rxe1"), before + size / 1024);
    }
  });
}

TEST(InGuestUcx, AnUnreachablePeerAndAPortThatIsDownAreNamedWithTheirRemedies) {
  const LoneDevice lone;
  Job apart = ucx_job({});
  apart.prepare = [](int rank) { setenv("UCX_NET_DEVICES", rank == 0 ? "rxe0:1" : "lone0:1", 1); };
  expect_failure(apart, {"cannot connect to ", "UCX_NET_DEVICES and UCX_TLS suit both ends"});

  LoneDevice::take_down();
  expect_failure(ucx_job({{"UCX_NET_DEVICES", "lone0:1"}}),
                 {"selects only lone0:1 (down)", "check its cable"});
}

}  // namespace
}  // namespace weft::test::networks
