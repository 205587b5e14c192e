#pragma once

#include "cli/request.hpp"
#include "codegen/generate/generation.hpp"

// Each command gets the model as it was read, compiled under the request's options.
namespace onnx2cpp::cli {

struct Job {
  const Request& request;
  const RModel& source;
  const codegen::Generation& generation;
};

void write_header(const Job& job);
void build_library(const Job& job);
void inspect(const Job& job);
void bench(const Job& job);
void profile(const Job& job);
void tune(const Job& job);
/// Throws Error on a mismatch, after printing it.
void verify(const Job& job);

}  // namespace onnx2cpp::cli
