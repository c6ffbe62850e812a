#include "status/status.h"

#include <cstdlib>
#include <thread>

#include "output.h"
#include "status/print.h"

namespace weft::cli {

using namespace std::chrono_literals;

int show_status(const StatusOptions& options) {
  const Clock::time_point began = Clock::now();
  status::Answers answers = status::gather(options.pid, began + 1500ms);
  // A second look tells a call that is stuck from one that has only just begun, and slow ranks from silent.
  if (!status::is_conclusive(answers)) {
    std::this_thread::sleep_until(began + status::kStuckAfter + 400ms);
    answers = status::gather(options.pid, began + 3500ms);
  }
  for (const std::string& reason : answers.unasked) complain("{}", reason);
  const status::Picture picture = status::draw(answers);
  const status::Diagnosis diagnosis = status::diagnose(picture);
  const bool is_empty = picture.communicators.empty() && picture.silent.empty();
  if (options.json) {
    print_line("{}", status::as_json(picture, diagnosis));
  } else if (!is_empty) {
    print_line("{}", status::as_text(picture, diagnosis));
  }
  if (!is_empty) return EXIT_SUCCESS;
  complain(
      "{} has a communicator here. Run this as the job's user, on one of its machines and in its container",
      options.pid == 0 ? "no process of yours" : fmt::format("no process of yours with pid {}", options.pid));
  return EXIT_FAILURE;
}

}  // namespace weft::cli
