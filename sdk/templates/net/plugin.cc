// A net plugin that carries messages between the processes of one machine, over Unix sockets.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>
#include <weft/sdk/net.hpp>

namespace {

namespace sdk = weft::sdk;

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

[[noreturn]] void fail(const char* action) {
  throw std::system_error(errno, std::generic_category(), action);
}

struct Socket {
  explicit Socket(int descriptor) : fd(descriptor) {
    if (fd < 0) fail("cannot open a socket");
  }
  Socket(Socket&& other) noexcept : fd(std::exchange(other.fd, -1)) {}
  ~Socket() {
    if (fd >= 0) close(fd);
  }

  int fd;
};

// Either end of a stream, on which each message travels behind its length.
class Connection : public sdk::NetConnection {
 public:
  enum Role { sender, receiver };

  Connection(Socket socket, Role role) : socket_(std::move(socket)), role_(role) {}

  void transfer(sdk::NetQueue& queue) override {
    while (!queue.empty()) {
      const sdk::NetMessage& message = queue[0];
      if (role_ == sender) length_ = message.size;
      if (!move(&length_, sizeof length_, length_moved_)) return;
      if (length_ > message.size) throw sdk::Error(ncclInvalidUsage, "a message is larger than its receive");
      if (!move(message.data, length_, data_moved_)) return;
      length_moved_ = data_moved_ = 0;
      queue.finish_oldest(length_);
    }
  }

 private:
  // Goes on from `moved`, and returns false if the rest must wait.
  bool move(void* data, size_t size, size_t& moved) const {
    while (moved < size) {
      char* const rest = static_cast<char*>(data) + moved;
      const ssize_t count = role_ == sender ? send(socket_.fd, rest, size - moved, MSG_NOSIGNAL)
                                            : recv(socket_.fd, rest, size - moved, 0);
      if (count < 0 && errno == EAGAIN) return false;
      if (count == 0 || (count < 0 && (errno == EPIPE || errno == ECONNRESET))) {
        throw sdk::Error(ncclRemoteError, "the peer has closed the connection");
      }
      if (count < 0) fail("cannot transfer");
      moved += count;
    }
    return true;
  }

  Socket socket_;
  Role role_;
  size_t length_ = 0;
  size_t length_moved_ = 0;
  size_t data_moved_ = 0;
};

class Listener : public sdk::NetListener {
 public:
  explicit Listener(Socket socket) : socket_(std::move(socket)) {}

  std::unique_ptr<sdk::NetConnection> accept() override {
    const int fd = accept4(socket_.fd, nullptr, nullptr, kSocketFlags);
    if (fd < 0 && errno == EAGAIN) return nullptr;
    Socket caller(fd);
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) fail("cannot identify a caller");
    if (peer.uid != geteuid()) return nullptr;  // Any user of the machine can call.
    return std::make_unique<Connection>(std::move(caller), Connection::receiver);
  }

 private:
  Socket socket_;
};

struct UnixSockets {
  struct Handle {
    sockaddr* address() { return reinterpret_cast<sockaddr*>(&name); }

    sockaddr_un name;
    socklen_t size;
  };

  static std::vector<sdk::NetDevice> devices() { return {{.name = "unix", .megabits_per_second = 10'000}}; }

  std::unique_ptr<sdk::NetListener> listen(const sdk::NetDevice& /*device*/, Handle& handle) {
    Socket socket(::socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
    handle.name.sun_family = AF_UNIX;
    handle.size = sizeof handle.name;
    // Given no name, bind picks a free one that leaves no file behind.
    if (bind(socket.fd, handle.address(), sizeof(sa_family_t)) != 0 || ::listen(socket.fd, SOMAXCONN) != 0 ||
        getsockname(socket.fd, handle.address(), &handle.size) != 0) {
      fail("cannot listen");
    }
    return std::make_unique<Listener>(std::move(socket));
  }

  std::unique_ptr<sdk::NetConnection> connect(const sdk::NetDevice& /*device*/, Handle& handle) {
    Socket socket(::socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
    if (::connect(socket.fd, handle.address(), handle.size) != 0) {
      if (errno == EAGAIN) return nullptr;  // The host will call again.
      fail("cannot connect to a peer, which must be on this machine");
    }
    return std::make_unique<Connection>(std::move(socket), Connection::sender);
  }
};

}  // namespace

WEFT_EXPORT_NET(UnixSockets, "@NAME@");
