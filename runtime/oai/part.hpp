#pragma once

#include <cstdint>

#include "runtime/oai/settings.hpp"
#include "runtime/oai/tally.hpp"
#include "runtime/oai/weights_watch.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

/// One model of a plugin, with its sessions. Any thread may call any member.
template <class Call>
class Part {
 public:
  Part() = default;
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;
  virtual ~Part() = default;

  virtual Outcome compute(const Call& call) noexcept = 0;
  /// The CUDA driver allocates at a thread's first call, so this makes that call.
  virtual void prepare_thread() noexcept = 0;
  virtual void add_to(Totals& totals) const = 0;
};

/// A model that hasn't been started.
template <class Call>
struct Candidate {
  const char* name;
  const char* fingerprint;
  int bits;
  const char* weights_file;  ///< Null unless it is swappable.
  WeightsWatch::Load load_weights;
  Part<Call>* (*start)(const Settings& settings);
};

/// `Model` has `name`, `fingerprint`, `weights_file`, `load_weights`, `CpuSession`, `has_gpu`, `GpuSession`
/// and, with a GPU, `GpuOptions`.
template <template <class> class Kind, class Model>
Candidate<typename Kind<Model>::Call> candidate() {
  using Call = typename Kind<Model>::Call;
  return {Model::name,
          Model::fingerprint,
          static_cast<int>(Kind<Model>::bits),
          Model::weights_file,
          Model::load_weights,
          [](const Settings& settings) -> Part<Call>* { return new Kind<Model>(settings); }};
}

template <class CpuPool, class GpuPool>
void add_pools(const CpuPool* cpu, const GpuPool* gpu, Totals& totals) {
  const std::uint64_t before = totals.served.latencies.count();
  if (gpu != nullptr) gpu->add_to(totals.served);
  totals.on_gpu += totals.served.latencies.count() - before;
  if (cpu != nullptr) cpu->add_to(totals.served);
}

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
