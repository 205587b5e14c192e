// The program of `verify` and `bench`.

#include "cli/harness/comparison.hpp"
#include "cli/harness/files.hpp"
#include "cli/harness/invocation.hpp"

namespace onnx2cpp::harness {
namespace {

void print_verdict(const Output& output, const std::string& fault, const Comparison& result) {
  std::printf("  %s: ", output.name.c_str());
  if (!fault.empty()) {
    std::printf("MISMATCH: %s\n", fault.c_str());
    return;
  }
  if (result.mismatches == 0) {
    std::printf("matches in %zu values", result.elements);
  } else {
    std::printf("MISMATCH in %zu of %zu values, first at %zu: got %.9Lg, expected %.9Lg", result.mismatches,
                result.elements, result.first_mismatch, result.first_got, result.first_expected);
  }
  std::printf("; largest error %.3Lg, largest value %.3Lg\n", result.largest_error, result.largest_value);
}

bool verify(const Invocation& invocation, const PlannedCall& call, Task task) {
  if (task == Task::verify) std::printf("%s\n", call.label.c_str());
  bool all_match = true;
  for (std::size_t position = 0; position < call.outputs.size(); ++position) {
    const std::string fault = invocation.fault(position);
    const Comparison result =
        fault.empty() ? compare(call.outputs[position], invocation.data(position)) : Comparison{0, 1};
    all_match = all_match && result.mismatches == 0;
    if (task == Task::verify) {
      print_verdict(call.outputs[position], fault, result);
    } else {
      std::printf("%zu %Lg\n", result.mismatches,
                  result.largest_value > 0 ? result.largest_error / result.largest_value : 0);
    }
  }
  return all_match;
}

void bench(LoadedModel& model, const PlannedCall& call, Task task) {
  Invocation invocation(model, call);
  time_calls(invocation, 0.1, 2);
  const std::vector<double> times = time_calls(invocation, 1, 10);
  const double median = times[times.size() / 2];
  const double tail = times[times.size() * 99 / 100];
  if (task == Task::bench) {
    std::printf("%s\n  p50 %.3f us, p99 %.3f us, max %.3f us, over %zu calls\n", call.label.c_str(), median,
                tail, times.back(), times.size());
  } else {
    std::printf(R"(%s{%s "calls": %zu, "p50_us": %.3f, "p99_us": %.3f, "max_us": %.3f%s)",
                call.is_demap ? R"(, "demap": )" : "", call.label.c_str(), times.size(), median, tail,
                times.back(), call.is_demap ? "}" : "");
  }
}

int follow_plan(const char* more_options, const char* results_path) {
  const std::string folder = own_folder();
  const Plan plan = decode(read_file(folder + plan_file));
  const std::string options = options_for(plan, folder, plan.weights, more_options);
  LoadedModel model(folder + "lib" + plan.name + ".so", plan.name, plan.device, options);
  check_launch(model, options, plan.task);
  bool all_match = true;
  Plan results;
  for (const PlannedCall& call : plan.calls) {
    if (plan.task == Task::verify || plan.task == Task::trace) {
      Invocation invocation(model, call);
      invocation.run();
      all_match = verify(invocation, call, plan.task) && all_match;
      if (results_path != nullptr) results.calls.push_back(invocation.with_results());
    } else {
      bench(model, call, plan.task);
    }
  }
  if (plan.task == Task::bench_json) std::puts("}");
  if (results_path != nullptr) write_file(results_path, encode(results), "wbx");
  return all_match ? 0 : mismatch_status;
}

}  // namespace
}  // namespace onnx2cpp::harness

/// An optional argument holds further session options, such as "launch=resident". With a second, which is for
/// --dump, that new file receives a plan whose calls expect what the model computed.
int main(int count, char** arguments) {
  try {
    return onnx2cpp::harness::follow_plan(count > 1 ? arguments[1] : "", count > 2 ? arguments[2] : nullptr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return onnx2cpp::harness::failure_status;
  }
}
