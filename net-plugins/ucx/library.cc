#include "library.h"

#include <dlfcn.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <utility>

namespace weft::ucx {
namespace {

// It has no destructor, since exit handlers may still use the plugin.
struct Captured {
  int depth;
  std::array<char, 1024> text;
};
thread_local Captured captured;

ucs_log_func_rc_t capture(const char* file, unsigned line, const char* /*function*/, ucs_log_level_t level,
                          const ucs_log_component_config_t* /*component*/, const char* format, va_list args) {
  if (captured.depth == 0 || level > UCS_LOG_LEVEL_WARN) return UCS_LOG_FUNC_RC_CONTINUE;
  std::array<char, 512> message;
  std::vsnprintf(message.data(), message.size(), format, args);
  sdk::info(NCCL_NET, message.data(), file, static_cast<int>(line));
  if (const size_t used = std::strlen(captured.text.data());
      !std::strstr(captured.text.data(), message.data()))
    std::snprintf(&captured.text[used], captured.text.size() - used, "%s%s", used > 0 ? "; " : "",
                  message.data());
  return UCS_LOG_FUNC_RC_STOP;
}

// What handles each signal, and the stack for it.
class SignalHandlers {
 public:
  SignalHandlers() {
    for (int signal = 1; signal < NSIG; ++signal) handlers_[signal] = handler_of(signal);
    sigaltstack(nullptr, &stack_);
  }

  // Through UCX's own function, or it would put back its record of the old handlers once more at exit. If the
  // program had loaded UCX already, nothing has changed.
  void take_back(decltype(&ucs_debug_disable_signal) give_up) const {
    for (int signal = 1; signal < NSIG; ++signal) {
      void* const handler = handler_of(signal);
      if (handler != handlers_[signal] && library_of(handler) == library_of(reinterpret_cast<void*>(give_up)))
        give_up(signal);
    }
    sigaltstack(&stack_, nullptr);
  }

 private:
  static void* handler_of(int signal) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    return reinterpret_cast<void*>(action.sa_handler);
  }

  static void* library_of(void* address) {
    Dl_info info{};
    return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
  }

  std::array<void*, NSIG> handlers_{};
  stack_t stack_{};
};

void* symbol_in(void* library, const char* name) {
  if (void* symbol = dlsym(library, name)) return symbol;
  throw Error(ncclSystemError, std::string("this UCX lacks ") + name + "; install UCX 1.13 or later");
}

}  // namespace

void Library::load() {
  static const Library library;
  instance_ = &library;
}

void* Library::open() {
  const SignalsBlocked blocked;
  const SignalHandlers programs;
  void* library = nullptr;
  for (const char* file : {"libucp.so.0", UCX_FOLDER "/libucp.so.0"}) {
    if (library == nullptr) library = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  }
  if (library == nullptr) {
    throw Error(ncclSystemError, std::string("cannot load UCX: ") + dlerror() +
                                     "; install it, or add its folder to LD_LIBRARY_PATH");
  }
  programs.take_back(
      reinterpret_cast<decltype(&ucs_debug_disable_signal)>(symbol_in(library, "ucs_debug_disable_signal")));

  // UCX keeps the pointer for good, so the plugin must stay mapped even if its host closes it.
  static std::once_flag once;
  std::call_once(once, [&] {
    if (Dl_info own{}; dladdr(reinterpret_cast<void*>(capture), &own) != 0)
      dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    reinterpret_cast<decltype(&ucs_log_push_handler)>(symbol_in(library, "ucs_log_push_handler"))(capture);
  });
  return library;
}

void* Library::find(const char* name) const { return symbol_in(handle_, name); }

LogCapture::LogCapture() {
  if (captured.depth++ == 0) captured.text[0] = '\0';
}

LogCapture::~LogCapture() { --captured.depth; }

std::string explain(ucs_status_t status) {
  const std::string said = captured.depth > 0 ? captured.text.data() : "";
  return ucp().status_text(status) + (said.empty() ? "" : " (UCX says: " + said + ")");
}

EventsPaused::EventsPaused() : event_(depth++ == 0 ? eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK) : -1) {
  const auto pause = [](int event, ucs_event_set_types_t /*kinds*/, void* self) {
    if (eventfd_t count = 0; eventfd_read(event, &count) != 0) return;
    static_cast<EventsPaused*>(self)->has_paused_.set_value();
    const std::lock_guard wait(static_cast<EventsPaused*>(self)->gate_);
  };
  const std::future<void> paused = has_paused_.get_future();
  if (event_ < 0) return;  // Paused already, or else going on unprotected is the lesser harm.
  if (ucp().add_event_handler(UCS_ASYNC_MODE_THREAD_SPINLOCK, event_, UCS_EVENT_SET_EVREAD, pause, this,
                              nullptr) == UCS_OK) {
    paused.wait_for(std::chrono::seconds(5));
  } else {
    close(std::exchange(event_, -1));
  }
}

EventsPaused::~EventsPaused() {
  --depth;
  if (event_ < 0) return;
  closed_.unlock();
  ucp().remove_event_handler(event_, /*sync=*/1);
  close(event_);
}

}  // namespace weft::ucx
