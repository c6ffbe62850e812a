#include "check/wire.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstring>
#include <vector>

#include "base/error.h"

namespace weft::cli::conformance {
namespace {

constexpr size_t kLongestText = 4096;
constexpr int kMomentMilliseconds = 20;
constexpr std::array kEndingSignals{SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM};

struct NoteHeader {
  Note::Kind kind;
  uint32_t length;
  double value;
};

volatile std::sig_atomic_t interrupted_by = 0;

// nohup keeps its meaning.
void handle_unless_ignored(void (*handler)(int)) {
  for (const int signal : kEndingSignals) {
    if (std::signal(signal, handler) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

}  // namespace

void Wire::send(const Note& note) const {
  const std::string text = note.text.substr(0, kLongestText);
  const NoteHeader header{note.kind, static_cast<uint32_t>(text.size()), note.value};
  const std::string bytes = std::string(reinterpret_cast<const char*>(&header), sizeof header) + text;
  if (::send(fd(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL) != std::ssize(bytes)) {
    shutdown(fd(), SHUT_RDWR);
  }
}

std::optional<Note> Wire::receive() {
  while (socket_) {
    if (NoteHeader header{}; inbox_.size() >= sizeof header) {
      std::memcpy(&header, inbox_.data(), sizeof header);
      if (header.length > kLongestText) break;
      if (inbox_.size() >= sizeof header + header.length) {
        Note note{header.kind, inbox_.substr(sizeof header, header.length), header.value};
        inbox_.erase(0, sizeof header + header.length);
        return note;
      }
    }
    std::array<char, kLongestText> bytes;
    const ssize_t count = recv(fd(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return std::nullopt;
    if (count <= 0) break;
    inbox_.append(bytes.data(), count);
  }
  socket_ = {};
  return std::nullopt;
}

void await_any(std::initializer_list<int> descriptors) {
  std::vector<pollfd> awaited;
  for (const int fd : descriptors) awaited.push_back({fd, POLLIN});
  poll(awaited.data(), awaited.size(), kMomentMilliseconds);
  if (interrupted_by != 0) fail(ncclSystemError, "interrupted");
}

Interruption::Interruption() {
  std::signal(SIGCHLD, SIG_DFL);  // Inherited as ignored, it would discard the workers' statuses.
  handle_unless_ignored([](int signal) { interrupted_by = signal; });
}

Interruption::~Interruption() {
  restore_signals();
  if (interrupted_by != 0) std::raise(interrupted_by);
}

void Interruption::restore_signals() { handle_unless_ignored(SIG_DFL); }

}  // namespace weft::cli::conformance
