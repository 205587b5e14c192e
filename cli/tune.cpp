#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>
#include <map>

#include "cli/search.hpp"
#include "cli/terminal.hpp"
#include "cli/timed_calls.hpp"
#include "rmodel/support/input_file.hpp"

namespace onnx2cpp::cli {
namespace {

using codegen::SavedSchedule;
using Seconds = std::chrono::duration<double>;

constexpr double default_budget_seconds = 120;
constexpr int search_turns = 40;
constexpr int final_turns = 150;
// Two builds of one schedule differ by about this much.
constexpr double least_gain = 1.015;
// For a round that another machine measures. They don't depend on this one, so that a later run repeats them.
constexpr std::size_t kept_variations = 22;
constexpr std::size_t kept_libraries = 8;

double total_of(const harness::Entrant& entrant) {
  double us = 0;
  for (const harness::Timing& timing : entrant.timings) us += timing.us;
  return entrant.fault.empty() ? us : INFINITY;
}

// Halves round otherwise in another tile.
std::vector<harness::PlannedCall> checked_calls(const Job& job) {
  std::vector<harness::PlannedCall> calls = timed_calls(job);
  if (!job.request.on_cuda || job.request.options.precision != Precision::fp16 ||
      job.request.absolute_tolerance)
    return calls;
  for (harness::PlannedCall& call : calls) {
    for (harness::Output& output : call.outputs) output.tolerance_of_largest = 5e-3;
  }
  return calls;
}

class Tuner {
 public:
  explicit Tuner(const Job& job) : job_(job), request_(job.request), calls_(checked_calls(job)) {}

  void run() {
    const SavedSchedule given = job_.generation.compilation().wanted;
    std::error_code error;
    if (!std::filesystem::exists(request_.output, error)) save(given);
    // What the other device has been given stays.
    SavedSchedule plain = given;
    std::erase_if(plain.decisions, [&](const auto& decision) {
      return decision.first.device == (request_.on_cuda ? "cuda" : "cpu");
    });
    best_ = base_ = usual_ = enter(plain);
    if (given.decisions != plain.decisions) base_ = enter(given);
    if (SavedSchedule sized = with_sizes(base_->schedule); sized.sizes != given.sizes)
      extras_.push_back(enter(sized));

    for (int round = 1; play_round(round); ++round) {
    }
    if (awaits_times_) return;
    if (!usual_us_) {
      save(given);
      return report("The budget ended before anything was timed, so the schedule is unchanged.");
    }
    if (best_ != usual_ && !is_remote_) race({usual_, best_}, final_turns, 0);
    save(best_->schedule);
    print_result(fmt::format("{:.2f} us by default, {:.2f} us with {} ({:.2f}x), after {}\n", *usual_us_,
                             best_us_, printable(request_.output), *usual_us_ / best_us_,
                             counted(candidates_.size(), "candidate")));
  }

 private:
  using Entrants = std::vector<const Candidate*>;

  const Candidate* enter(const SavedSchedule& schedule) {
    return &candidates_.emplace_back(contest_.enter(schedule));
  }

  SavedSchedule with_sizes(SavedSchedule schedule) const {
    const std::vector<std::string>& names = job_.generation.description().dimensions;
    for (std::size_t dim = 0; !request_.data.empty() && dim < names.size(); ++dim)
      schedule.sizes[names[dim]] = static_cast<std::int64_t>(calls_.front().dims[dim]);
    return schedule;
  }

  double seconds_left() const { return Seconds(deadline_ - Clock::now()).count(); }

  /// As many as leave time to build what they lead to. Several in a library share the runtime's compilation.
  std::size_t variation_count(std::size_t others) const {
    if (is_remote_) return kept_variations;
    const double share =
        seconds_per_layer_ == 0 ? 1 : std::clamp(seconds_left() / 4 / seconds_per_layer_, 1.0, 4.0);
    if (seconds_left() < 2.2 * seconds_per_layer_) return 0;
    const std::size_t count = static_cast<std::size_t>(share) * cores_;
    return count - std::min(others, count - 1);
  }

  /// False if it was the last.
  bool play_round(int round) {
    const Clock::time_point start = Clock::now();
    Entrants entrants{usual_};
    for (const Candidate* candidate : {best_, base_}) {
      if (std::ranges::count(entrants, candidate) == 0) entrants.push_back(candidate);
    }
    entrants.insert(entrants.end(), extras_.begin(), extras_.end());
    const std::size_t first_varied = entrants.size();
    const auto unbuilt = static_cast<std::size_t>(
        std::ranges::count_if(entrants, [&](const Candidate* entrant) { return !times_.contains(entrant); }));
    for (std::size_t count = variation_count(unbuilt); count > 0; --count) {
      const auto known = times_.find(base_);
      if (const auto varied = search_.vary(*base_, known != times_.end() ? &known->second : nullptr))
        entrants.push_back(enter(*varied));
    }
    const std::size_t fresh = unbuilt + entrants.size() - first_varied;
    const std::vector<harness::Entrant> results =
        fresh > 0 ? race(entrants, search_turns, round) : std::vector<harness::Entrant>();
    if (results.empty()) return false;
    seconds_per_layer_ = Seconds(Clock::now() - start).count() /
                         std::ceil(static_cast<double>(fresh) / static_cast<double>(cores_));
    extras_.clear();

    const harness::Entrant& base =
        results[static_cast<std::size_t>(std::ranges::find(entrants, base_) - entrants.begin())];
    for (std::size_t next = first_varied; next < entrants.size(); ++next) {
      if (base.fault.empty() && results[next].fault.empty())
        search_.learn(*base_, base.timings, *entrants[next], results[next].timings);
    }
    const std::optional<SavedSchedule> combined = search_.combine(*base_);
    const bool is_outdone =
        total_of(base) > least_gain * best_us_ &&
        (best_->schedule.sizes != base_->schedule.sizes || !combined || total_of(base) > 1.05 * best_us_);
    base_ = is_outdone ? best_ : combined ? enter(*combined) : base_;
    if (best_ != usual_) save(best_->schedule);
    report(fmt::format("{:4.0f} s: {}, {:.2f} us by default, best {:.2f} us",
                       Seconds(Clock::now() - start_).count(), counted(times_.size(), "candidate"),
                       *usual_us_, best_us_));
    return true;
  }

  /// Finds the best of them. The first is the usual schedule. Empty if they couldn't be timed.
  std::vector<harness::Entrant> race(const Entrants& entrants, int turns, int round) {
    std::vector<std::size_t> numbers;
    for (const Candidate* entrant : entrants) numbers.push_back(entrant->number);
    const std::string identity = contest_.prepare(numbers, turns, is_remote_ ? kept_libraries : cores_);
    std::vector<harness::Entrant> results =
        is_remote_ ? times_from_elsewhere(identity, round) : times_from_here(round);
    if (results.empty()) return results;
    usual_us_ = best_us_ = total_of(results.front());
    best_ = usual_;
    for (std::size_t next = 0; next < results.size(); ++next) {
      const double us = total_of(results[next]);
      if (!results[next].fault.empty())
        report(fmt::format("candidate {} is left out: {}", numbers[next], results[next].fault));
      times_[entrants[next]] = results[next].timings;
      if (us >= best_us_ || us * least_gain > *usual_us_) continue;
      best_ = entrants[next];
      best_us_ = us;
    }
    return results;
  }

  std::vector<harness::Entrant> times_from_here(int round) {
    BuildFolder& folder = contest_.folder();
    // The final race builds nothing, and decides what is saved.
    const Clock::time_point deadline = round == 0 ? Clock::time_point::max() : deadline_;
    if (!folder.build("compiling candidates", deadline)) return {};
    if (round == 1 && !request_.keep.empty()) folder.copy_to(request_.keep, job_.source.source_files);
    folder.run_program("timing candidates", {}, deadline);
    if (Clock::now() >= deadline) return {};
    return harness::decode(folder.read(harness::times_file)).entrants;
  }

  /// The search follows from the times alone. So each run repeats it, with the times that the kept folders of
  /// earlier rounds have come back with, and leaves the folder for the next.
  std::vector<harness::Entrant> times_from_elsewhere(const std::string& identity, int round) {
    const std::string kept = round == 1 ? request_.keep : fmt::format("{}/round_{}", request_.keep, round);
    const std::string path = kept + "/" + harness::times_file;
    std::error_code error;
    if (std::filesystem::exists(path, error)) {
      harness::Plan times = concerning(path, [&] { return harness::decode(InputFile(path).contents()); });
      if (times.identity == identity) return std::move(times.entrants);
    }
    contest_.folder().copy_to(kept, job_.source.source_files);
    print_result(
        fmt::format("On the machine to tune for, run {0}/rebuild.sh and {0}/tune. Bring {1} back, and repeat "
                    "this command.\n",
                    printable(kept), printable(path)));
    awaits_times_ = true;
    return {};
  }

  void save(const SavedSchedule& schedule) const {
    write_files({{request_.output, schedule_text(schedule, job_.generation.model(), request_.options)}},
                job_.source.source_files);
  }

  void report(const std::string& line) const {
    if (!request_.quiet) print_message(line);
  }

  const Job& job_;
  const Request& request_;
  const Clock::time_point start_ = Clock::now();
  const Clock::time_point deadline_ =
      start_ + std::chrono::duration_cast<Clock::duration>(
                   Seconds(std::min(request_.budget_seconds.value_or(default_budget_seconds), 1e9)));
  const std::size_t cores_ = core_count();
  const bool is_remote_ = request_.is_elsewhere || (request_.on_cuda && !has_gpu() && !request_.keep.empty());
  std::vector<harness::PlannedCall> calls_;
  Contest contest_{job_, harness::Task::tune, calls_};
  Search search_;
  std::deque<Candidate> candidates_;
  std::map<const Candidate*, Timings> times_;
  const Candidate* usual_ = nullptr;
  const Candidate* best_ = nullptr;
  const Candidate* base_ = nullptr;  ///< What is varied next. It may not have been timed yet.
  Entrants extras_;
  std::optional<double> usual_us_;
  double best_us_ = 0;
  double seconds_per_layer_ = 0;  ///< For a candidate on each core.
  bool awaits_times_ = false;
};

}  // namespace

void tune(const Job& job) { Tuner(job).run(); }

}  // namespace onnx2cpp::cli
