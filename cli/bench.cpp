// The two commands that print times.

#include "cli/calls.hpp"
#include "cli/contest.hpp"
#include "cli/terminal.hpp"
#include "cli/timed_calls.hpp"

namespace onnx2cpp::cli {

void bench(const Job& job) {
  print_result(
      build_and_run(job, "bench",
                    {job.request.json ? harness::Task::bench_json : harness::Task::bench, timed_calls(job)})
          .output);
}

void profile(const Job& job) {
  constexpr int turns = 12;
  Contest contest(job, job.request.json ? harness::Task::profile_json : harness::Task::profile,
                  timed_calls(job));
  const std::size_t only = contest.enter(job.generation.compilation().wanted).number;
  contest.prepare({only}, turns, 1);
  contest.folder().build("compiling " + job.generation.description().name);
  if (!job.request.keep.empty()) contest.folder().copy_to(job.request.keep, job.source.source_files);
  print_result(contest.folder().run_program("measuring").output);
}

}  // namespace onnx2cpp::cli
