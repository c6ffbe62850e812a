// Rules that plugins of every kind are held to.
#pragma once

#include <functional>

#include "check/trial.h"

namespace weft::cli::conformance {

// Always the same, so that a plugin that writes a file for each communicator leaves few.
inline constexpr uint64_t kCommunicatorId = 0x7765'6674;

// Fails if a close or a finalize has failed, which the adapters only log.
void require_clean_teardown();

// Fails if descriptors, threads or memory keep growing while `cycle` is repeated.
void require_no_leak(Trial& trial, const std::function<void()>& cycle);

// Runs `work` on several threads at once, with the numbers from 0.
inline constexpr int kThreads = 4;
void on_threads(Trial& trial, const std::function<void(int)>& work);

// Collectives through the library, with the plugin named in its variable.
Rule job_rule(std::string_view needs);

}  // namespace weft::cli::conformance
