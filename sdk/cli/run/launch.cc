#include "run/launch.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sodium.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "base/memory.h"
#include "base/params.h"
#include "output.h"
#include "run/binding.h"
#include "run/drop_in.h"
#include "run/supervisor.h"

namespace weft::cli {
namespace {

constexpr int kCannotRun = 126;  // Both as in a shell.
constexpr int kNotFound = 127;

// A free loopback port. While it is held the kernel assigns it to nobody else, yet a rank can listen on it
// with SO_REUSEADDR.
class ReservedPort {
 public:
  ReservedPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const int on = 1;
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    if (!socket_ || setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), length) != 0 ||
        getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &length) != 0) {
      fail_system("reserve a port on 127.0.0.1");
    }
    number_ = ntohs(address.sin_port);
  }

  int number() const { return number_; }

 private:
  Fd socket_;
  int number_ = 0;
};

std::string random_secret() {
  if (sodium_init() < 0) fail(ncclSystemError, "cannot start libsodium");
  std::array<unsigned char, 32> bytes{};
  std::array<char, 2 * sizeof bytes + 1> text{};
  randombytes_buf(bytes.data(), bytes.size());
  return sodium_bin2hex(text.data(), text.size(), bytes.data(), bytes.size());
}

template <typename Value>
void export_variable(const char* name, const Value& value) {
  if (setenv(name, fmt::format("{}", value).c_str(), 1) != 0) fail_system("set the ranks' environment");
}

class Launcher {
 public:
  explicit Launcher(LaunchOptions options) : options_(std::move(options)) {
    if (options_.bind) cores_.emplace();
    if (options_.drop_in) select_drop_in();
    export_variable("WORLD_SIZE", options_.ranks);
    export_variable("LOCAL_WORLD_SIZE", options_.ranks);
    export_variable("MASTER_ADDR", "127.0.0.1");
    export_variable("MASTER_PORT", store_port_.number());
    export_variable(params::kCommId.name(), fmt::format("127.0.0.1:{}", rendezvous_port_.number()));
    export_variable(params::kJobSecret.name(), random_secret());
  }

  int run() {
    try {
      for (int rank = 0; rank < options_.ranks; ++rank) {
        if (!start(rank)) break;
      }
    } catch (const Error& error) {
      complain("{}", error.what());
      supervisor_.end_job(EXIT_FAILURE);
    }
    return supervisor_.wait();
  }

 private:
  // Returns once the program is running, or else false: then the child has said why, and the job is ending.
  bool start(int rank) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) fail_system(fmt::format("start rank {}", rank));
    const Fd reader(ends[0]);
    Fd writer(ends[1]);
    const pid_t pid = fork();
    if (pid < 0) fail_system(fmt::format("start rank {}", rank));
    if (pid == 0) {
      const int status = become(rank);
      _exit(write(writer.get(), &status, sizeof status) < 0 ? EXIT_FAILURE : status);
    }
    supervisor_.watch(pid, rank);
    writer = {};
    int status = 0;
    if (read(reader.get(), &status, sizeof status) > 0) supervisor_.end_job(status);
    return status == 0;
  }

  // Runs in the child. It returns only on failure, with the exit status.
  int become(int rank) noexcept {
    try {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != pid_) return EXIT_FAILURE;  // The launcher died before the line above.
      export_variable("RANK", rank);
      export_variable("LOCAL_RANK", rank);
      if (cores_) cores_->bind(rank, options_.ranks);
      if (rank != 0 && dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0) {
        fail_system("read from /dev/null");
      }
      std::vector<char*> arguments(options_.command.size() + 1);
      for (size_t i = 0; i < options_.command.size(); ++i) arguments[i] = options_.command[i].data();
      pthread_sigmask(SIG_SETMASK, &supervisor_.original_mask(), nullptr);
      execvp(options_.command.front().c_str(), arguments.data());
      const int cause = errno;
      complain("cannot run '{}': {}", options_.command.front(), std::strerror(cause));
      return cause == ENOENT ? kNotFound : kCannotRun;
    } catch (const std::exception& error) {
      complain("rank {}: {}", rank, error.what());
      return EXIT_FAILURE;
    }
  }

  LaunchOptions options_;
  pid_t pid_ = getpid();
  std::optional<Cores> cores_;
  ReservedPort store_port_;  // For PyTorch's store.
  ReservedPort rendezvous_port_;
  Supervisor supervisor_{options_.keep_going};
};

}  // namespace

int launch(LaunchOptions options) { return Launcher(std::move(options)).run(); }

}  // namespace weft::cli
