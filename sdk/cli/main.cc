// The command line. CLI11 is slow to compile, so it stays in this file.
#include <CLI/CLI.hpp>
#include <climits>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/log.h"
#include "bench/bench.h"
#include "bench/plan.h"
#include "check/check.h"
#include "config.h"
#include "info.h"
#include "new.h"
#include "output.h"
#include "replay/replay.h"
#include "report/report.h"
#include "run/launch.h"
#include "status/status.h"
#include "tune/tune.h"

namespace weft::cli {
namespace {

constexpr int kUsageError = 2;
constexpr int kMostLocalRanks = 4096;  // Stops a typing error from filling the process table.
constexpr int kMostThreads = 256;

CLI::Range at_least(int least) { return {least, INT_MAX}; }

// The index of `weft run`'s PROGRAM, or else the number of arguments. No parser may see what follows it.
size_t find_program(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || arguments[1] != "run") return arguments.size();
  for (size_t i = 2; i < arguments.size(); ++i) {
    if (arguments[i] == "--") return i + 1;
    if (!arguments[i].starts_with('-')) return i;
    if (arguments[i] == "-n" || arguments[i] == "--ranks") ++i;
  }
  return arguments.size();
}

CLI::App* add_run(CLI::App& app, LaunchOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Run a program as the ranks of a job on this machine");
  run->footer("The options are followed by PROGRAM [ARGS...]; ARGS reach the program untouched.");
  run->add_option("-n,--ranks", options.ranks, "How many ranks to start")
      ->required()
      ->check(CLI::Range(1, kMostLocalRanks).description(""));
  run->add_flag("--bind", options.bind, "Bind each rank to a physical core");
  run->add_flag("--keep-going", options.keep_going, "Let the other ranks go on when one fails");
  run->add_flag("--drop-in", options.drop_in, "Give the program Weft in place of NCCL's or RCCL's library");
  return run;
}

CLI::Option* add_text(CLI::App* command, const char* flags, const char* kind,
                      std::optional<std::string>& value, const char* help) {
  return command
      ->add_option_function<std::string>(
          flags, [&value](const auto& given) { value = given; }, help)
      ->type_name(kind);
}

CLI::Option* add_number(CLI::App* command, const char* flags, int least, int& value, const char* help) {
  return command->add_option(flags, value, help)
      ->capture_default_str()
      ->check(at_least(least).description(""));
}

// The flags that `bench` and `tune` share.
void add_sweep(CLI::App* command, BenchOptions& options) {
  command->footer("Under weft run, torchrun, mpirun or srun it joins that job; otherwise it starts its own.");
  add_text(command, "-b,--minbytes", "SIZE=8", options.min_bytes,
           "First size; K, M and G are powers of 1,024");
  add_text(command, "-e,--maxbytes", "SIZE=32M", options.max_bytes, "Last size");
  CLI::Option* factor =
      add_number(command, "-f,--stepfactor", 2, options.step_factor, "Factor from one size to the next");
  add_text(command, "-i,--stepbytes", "SIZE", options.step_bytes, "Bytes from one size to the next")
      ->excludes(factor);
  command
      ->add_option_function<int>(
          "--ranks", [&options](int ranks) { options.ranks = ranks; },
          "How many ranks to start; by default the usable cores or the GPUs, from 2 to 8")
      ->check(CLI::Range(1, kMostLocalRanks).description(""));
  command->add_flag("--registered", options.registered, "Use registered buffers from ncclMemAlloc");
}

CLI::App* add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* bench = app.add_subcommand("bench", "Time an operation and check its results");
  bench->add_option("COLLECTIVE", options.collective, collective_names())->required();
  add_sweep(bench, options);
  add_number(bench, "-n,--iters", 1, options.iterations, "Timed calls at each size");
  add_number(bench, "-w,--warmup_iters", 0, options.warmup_iterations, "Untimed calls before them");
  add_number(bench, "-c,--check", 0, options.checks, "Checked calls after them");
  bench->add_option("-d,--datatype", options.type, type_names() + " or all")->capture_default_str();
  bench->add_option("-o,--op", options.op, operator_names() + " or all")->capture_default_str();
  bench->add_option("-r,--root", options.root, "The root rank")->capture_default_str();
  bench
      ->add_option("-t,--nthreads", options.threads, "Ranks in each process, each with a thread and a stream")
      ->capture_default_str()
      ->check(CLI::Range(1, kMostThreads).description(""));
  add_number(bench, "-G,--cudagraph", 0, options.graph_replays,
             "Capture the timed calls, and replay them so many times");
  add_text(bench, "--json", "FILE", options.json_path, "Also write the results to this file");
  return bench;
}

CLI::App* add_tune(CLI::App& app, TuneOptions& options) {
  CLI::App* tune =
      app.add_subcommand("tune", "Find the fastest schedules here, and write them as a tuner table");
  tune->add_option("COLLECTIVE", options.collectives,
                   "Any of all_reduce, all_gather, reduce_scatter, broadcast and reduce; by default all");
  add_sweep(tune, options.sweep);
  tune->add_option("-d,--datatype", options.sweep.type, type_names())->capture_default_str();
  add_text(tune, "--recording", "PATH", options.recording, "Take the calls from a job's recordings")
      ->excludes("-b", "-e", "-f", "-i", "-d");
  add_number(tune, "--rounds", kLeastTuningRounds, options.rounds,
             "How often each choice is timed, at least");
  tune->add_option("--output", options.output, "The table to write")
      ->type_name("FILE")
      ->capture_default_str();
  return tune;
}

CLI::App* add_check(CLI::App& app, CheckOptions& options) {
  constexpr int kSecondsInADay = 86'400;
  CLI::App* check =
      app.add_subcommand("check", "Hold every table of a plugin library to the rules of its kind");
  check->footer(
      "Exit status: 0 if no rule fails, 1 if one that Weft needs does, 3 if only NCCL's contract is broken.");
  check->add_option("LIBRARY", options.library, "The plugin's file")->required();
  check->add_flag("--json", options.json, "Print the report as JSON");
  check->add_option("--table", options.tables, "Only this table, such as ncclNetPlugin_v12")
      ->type_name("SYMBOL")
      ->allow_extra_args(false);
  check->add_option("--rule", options.rules, "Only this rule and those that it needs")
      ->type_name("NAME")
      ->allow_extra_args(false);
  check->add_option("--timeout", options.timeout_seconds, "Seconds that one rule may take")
      ->capture_default_str()
      ->check(CLI::Range(1, kSecondsInADay).description(""));
  check->add_option("--connect", options.connect, "Run the second process on the machine that listens there")
      ->type_name("HOST:PORT");
  check->add_option("--listen", options.listen, "Serve as that machine")
      ->type_name("HOST:PORT")
      ->excludes("--connect", "--json", "--table", "--rule");
  return check;
}

CLI::App* add_report(CLI::App& app, ReportOptions& options) {
  CLI::App* report =
      app.add_subcommand("report", "Merge a job's traces and recordings, and name the rank that holds it up");
  report->footer("It prints a summary, and writes report.html and, for Perfetto, report.trace.json.");
  report->add_option("DIR", options.folder, "The job's WEFT_OUTPUT_DIR")->required();
  report->add_option("-o,--output", options.output, "Write to this folder instead")->type_name("DIR");
  return report;
}

CLI::App* add_new(CLI::App& app, std::string& kind, std::string& name) {
  CLI::App* command = app.add_subcommand("new", "Write a project with a working plugin and its test");
  command->add_option("KIND", kind, "net, tuner, profiler or env")->required();
  command->add_option("NAME", name, "Of the plugin, and of the folder to write")->required();
  return command;
}

CLI::App* add_config(CLI::App& app, ConfigOptions& options) {
  CLI::App* config = app.add_subcommand("config", "Show each setting's value and where it comes from");
  CLI::Option* json = config->add_flag("--json", options.json, "Print JSON, with defaults and help");
  config->add_flag("--markdown", options.markdown, "Print the reference table")->excludes(json);
  return config;
}

CLI::App* add_status(CLI::App& app, StatusOptions& options) {
  CLI::App* status =
      app.add_subcommand("status", "Show what your running jobs wait for, and who holds them up");
  status->add_option("PID", options.pid, "Only the job of this process")->check(at_least(1).description(""));
  status->add_flag("--json", options.json, "Print JSON");
  return status;
}

CLI::App* add_replay(CLI::App& app, ReplayOptions& options) {
  CLI::App* replay = app.add_subcommand("replay", "Make a recorded job's calls again, and compare the times");
  replay->footer("Under weft run, torchrun, mpirun or srun it joins that job; otherwise it starts its own.");
  replay->add_option("RECORDING", options.paths, "The record profiler's folder, or its files")->required();
  return replay;
}

int execute(int argc, char** argv) {
  const std::vector<std::string> arguments(argv, argv + argc);
  const size_t program = find_program(arguments);
  LaunchOptions launch_options{.command = {arguments.begin() + program, arguments.end()}};
  BenchOptions bench_options;
  TuneOptions tune_options;
  CheckOptions check_options;
  ReportOptions report_options;
  std::string new_kind;
  std::string new_name;
  ConfigOptions config_options;
  StatusOptions status_options;
  ReplayOptions replay_options;

  CLI::App app("Weft: collective communication with the NCCL API", "weft");
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  app.require_subcommand(0, 1);
  const CLI::App* run_command = add_run(app, launch_options);
  const CLI::App* bench_command = add_bench(app, bench_options);
  const CLI::App* tune_command = add_tune(app, tune_options);
  const CLI::App* status_command = add_status(app, status_options);
  const CLI::App* replay_command = add_replay(app, replay_options);
  const CLI::App* report_command = add_report(app, report_options);
  const CLI::App* check_command = add_check(app, check_options);
  const CLI::App* new_command = add_new(app, new_kind, new_name);
  const CLI::App* config_command = add_config(app, config_options);
  const CLI::App* info_command = app.add_subcommand("info", "Show the processor target, devices and plugins");
  try {
    app.parse(static_cast<int>(program), argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    fail(ncclInvalidArgument, "{} (see --help)", error.what());
  }

  if (run_command->parsed()) {
    if (launch_options.command.empty()) fail(ncclInvalidArgument, "run needs a PROGRAM after its options");
    return launch(std::move(launch_options));
  }
  if (bench_command->parsed()) return bench(bench_options, arguments);
  if (tune_command->parsed()) return tune(tune_options, arguments);
  if (status_command->parsed()) return show_status(status_options);
  if (replay_command->parsed()) return replay(replay_options, arguments);
  if (report_command->parsed()) return make_report(report_options);
  if (check_command->parsed()) return check_library(check_options);
  if (new_command->parsed()) {
    write_plugin_project(new_kind, new_name);
    return EXIT_SUCCESS;
  }
  if (config_command->parsed()) {
    print_config(config_options);
    return EXIT_SUCCESS;
  }
  if (info_command->parsed()) {
    print_info();
    return EXIT_SUCCESS;
  }
  std::fputs(app.help().c_str(), stderr);
  return kUsageError;
}

}  // namespace
}  // namespace weft::cli

int main(int argc, char** argv) {
  weft::log::avoid_standard_output();
  try {
    return weft::cli::execute(argc, argv);
  } catch (...) {
    const weft::Error error = weft::current_error();
    std::fprintf(stderr, "weft: %s\n", error.what());
    return error.code() == ncclInvalidArgument ? weft::cli::kUsageError : EXIT_FAILURE;
  }
}
