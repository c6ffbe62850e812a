// How a test gets at the emulator: a GPU module that runs the real kernel on host threads.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "gpu/emulator/control.h"
#include "gpu/emulator/refusal.h"

namespace weft::test::emulator {

// Found from the running program, so that a build can be moved.
inline std::filesystem::path file() {
  for (auto folder = std::filesystem::read_symlink("/proc/self/exe"); folder.has_relative_path();) {
    folder = folder.parent_path();
    if (auto path = folder / "gpu/emulator/libweft-gpu-hip.so"; exists(path)) return path;
  }
  crash("the emulator is not built");
}

// Makes Weft take it for the HIP module, in this process and its children.
inline void select() {
  setenv("WEFT_PLUGIN_PATH", file().parent_path().c_str(), 1);
  setenv("WEFT_DEVICE", "hip", 1);
}

inline const void* symbol(const char* name) {
  void* library = dlopen(file().c_str(), RTLD_NOW);
  if (library == nullptr) crash(dlerror());
  return dlsym(library, name);
}

inline const gpu::Module& module() {
  static const void* const table = symbol(gpu::kModuleSymbol);
  return *static_cast<const gpu::Module*>(table);
}

inline const Control& control() {
  static const void* const table = symbol(kControlSymbol);
  return *static_cast<const Control*>(table);
}

}  // namespace weft::test::emulator
