// A module links to no runtime. It looks up its functions, so that it can use whichever copy the process
// has loaded, and can itself be loaded where there is none.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "gpu/module.h"

namespace weft::gpu::module {

struct Failure {
  Result result;
  std::string message;
};

// It is never closed.
class Library {
 public:
  // The loaded library whose file name begins with `stem`, or else the first of `fallbacks` that opens.
  Library(std::string_view stem, std::initializer_list<const char*> fallbacks) : path_(loaded_path(stem)) {
    if (!path_.empty()) handle_ = dlopen(path_.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    std::string first_error;
    for (const char* path : fallbacks) {
      if (handle_ != nullptr) return;
      path_ = path;
      handle_ = dlopen(path, RTLD_LAZY);
      if (handle_ == nullptr && first_error.empty()) first_error = dlerror();
    }
    if (handle_ == nullptr) throw Failure{Result::no_driver, first_error};
  }

  void* find(const char* name, bool is_optional) const {
    void* const address = dlsym(handle_, name);
    if (address == nullptr && !is_optional) {
      throw Failure{Result::no_driver, path_ + " has no " + name + ": build Weft for that version of it"};
    }
    return address;
  }

 private:
  static std::string loaded_path(std::string_view stem) {
    struct Search {
      std::string_view stem;
      const char* found = "";
    } search{stem};
    dl_iterate_phdr(
        [](dl_phdr_info* library, size_t /*size*/, void* context) {
          auto& state = *static_cast<Search*>(context);
          const std::string_view path = library->dlpi_name;
          if (!path.substr(path.rfind('/') + 1).starts_with(state.stem)) return 0;
          state.found = library->dlpi_name;
          return 1;
        },
        &search);
    return search.found;
  }

  std::string path_;
  void* handle_ = nullptr;
};

}  // namespace weft::gpu::module
