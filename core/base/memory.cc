#include "base/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

namespace weft {
namespace {

std::byte* map(size_t bytes, int protection, int flags, int fd) {
  void* address = mmap(nullptr, bytes, protection, flags, fd, 0);
  if (const int reason = errno; address == MAP_FAILED)
    fail_system(fmt::format("map {} bytes", bytes), reason);
  return static_cast<std::byte*>(address);
}

}  // namespace

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

Fd Fd::duplicate() const {
  Fd copy(fcntl(fd_, F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_system("duplicate a descriptor");
  return copy;
}

Fd make_shareable_memory(const char* label, size_t bytes) {
  // Growing a file past this limit would raise SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    fail_system("size shared memory", EFBIG);
  }
  Fd memory(memfd_create(label, MFD_CLOEXEC));
  if (!memory) fail_system("create shared memory");
  if (ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0) fail_system("size shared memory");
  return memory;
}

Mapping::Mapping(size_t bytes)
    : data_(map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)), size_(bytes) {}

Mapping::Mapping(const Fd& shareable, size_t bytes, Access access) : size_(bytes) {
  // Touching a page past the end would raise SIGBUS.
  struct stat status {};
  if (fstat(shareable.get(), &status) != 0) fail_system("map shared memory");
  if (static_cast<size_t>(status.st_size) < bytes) fail_system("map shared memory", EINVAL);
  data_ =
      map(bytes, access == Access::read ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED, shareable.get());
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace weft
