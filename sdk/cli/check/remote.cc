#include "check/remote.h"

#include "bootstrap/socket.h"
#include "output.h"

namespace weft::cli::conformance {
namespace {

// The two sides must have the same rules.
constexpr const char* kGreeting = "weft check " WEFT_VERSION;

detail::SocketAddress parse(const std::string& address) {
  try {
    return detail::parse_address(address);
  } catch (const std::invalid_argument& error) {
    throw Error(ncclInvalidArgument, error.what());
  }
}

std::optional<std::string> await_greeting(Wire& wire, Clock::time_point deadline) {
  for (; Clock::now() < deadline; await_any({wire.fd()})) {
    if (const auto note = wire.receive()) return note->kind == Note::Kind::hello ? note->text : "";
    if (wire.fd() < 0) break;
  }
  return std::nullopt;
}

Wire await_referee(const std::string& address, Clock::duration patience) {
  const Fd listener = bootstrap::listen_tcp(parse(address));
  if (!listener) fail_system("listen at " + address, EADDRINUSE);
  complain("waiting at {} for weft check --connect",
           detail::SocketAddress::local_end_of(listener.get()).text());
  for (;; await_any({listener.get()})) {
    Wire wire(bootstrap::accept_from(listener.get()));
    wire.send({Note::Kind::hello, kGreeting});
    if (await_greeting(wire, Clock::now() + patience) == kGreeting) return wire;
  }
}

std::optional<Note> receive_from_afar(Wire& wire) {
  auto note = wire.receive();
  if (!note && wire.fd() < 0) fail(ncclRemoteError, "lost the connection to the other machine");
  return note;
}

}  // namespace

RemoteSide::RemoteSide(const std::string& address, Clock::duration patience) {
  const detail::SocketAddress listener = parse(address);
  for (const auto deadline = Clock::now() + patience; Clock::now() < deadline; await_any({})) {
    wire_ = Wire(bootstrap::dial_tcp(listener));
    const auto greeting = await_greeting(wire_, deadline);
    if (!greeting) continue;
    if (greeting != kGreeting) fail(ncclRemoteError, "what listens at {} is not {}", address, kGreeting);
    wire_.send({Note::Kind::hello, kGreeting});
    return;
  }
  fail(ncclRemoteError, "no weft check --listen answers at {}", address);
}

std::optional<Note> RemoteSide::receive() { return receive_from_afar(wire_); }

int lend_side(Side& local, const std::string& address, Clock::duration patience) {
  for (Wire referee = await_referee(address, patience);; await_any({referee.fd(), local.fd()})) {
    while (const auto note = receive_from_afar(referee)) {
      if (note->kind == Note::Kind::over) return static_cast<int>(note->value);
      local.send(*note);
    }
    while (const auto note = local.receive()) referee.send(*note);
  }
}

}  // namespace weft::cli::conformance
