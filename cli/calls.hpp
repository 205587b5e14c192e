#pragma once

#include "cli/harness/plan.hpp"
#include "cli/process.hpp"
#include "cli/samples.hpp"

// Samples, as the harness takes them.
namespace onnx2cpp::cli {

harness::PlannedCall run_call(const Job& job, const Sample& sample);
/// The sample is a demap_sample. LLRs may be off by one.
harness::PlannedCall demap_call(const Job& job, const Sample& sample);

/// Whether these outputs pass for the sample's expected ones, as the harness would judge.
bool match(const Job& job, const Sample& sample, const std::vector<TensorData>& outputs);

/// Builds the job's library and a program for the plan, keeps them if asked to, and runs the program.
/// `results` receives the plan's calls, with what the model computed in the place of what was expected.
Outcome build_and_run(const Job& job, const std::string& program, harness::Plan plan,
                      harness::Plan* results = nullptr);

}  // namespace onnx2cpp::cli
