#include "codegen/target/target.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "codegen/text/text.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

constexpr std::array cpus{
    CpuTarget{"avx2", true, 8, 32 << 10, 512 << 10},    // Zen 2 and Zen 3
    CpuTarget{"avx512", false, 16, 48 << 10, 1 << 20},  // Zen 5; Ice Lake and its successors have no less
    CpuTarget{"neon", false, 4, 64 << 10, 256 << 10},   // Orin's Cortex-A78AE
};

constexpr std::array gpus{
    GpuTarget{"hopper", true, 132, 228 << 10, true, ""},     // H100 SXM and H200
    GpuTarget{"a100", false, 108, 164 << 10, false, ""},     //
    GpuTarget{"orin", false, 16, 164 << 10, false, "neon"},  // Jetson AGX Orin 64 GB
    GpuTarget{"thor", false, 20, 228 << 10, true, "neon"},   // Jetson AGX Thor
    GpuTarget{"spark", false, 48, 100 << 10, true, "neon"},  // DGX Spark's GB10
};

template <class Machine, std::size_t Count>
bool take(const std::array<Machine, Count>& machines, std::string_view name, std::optional<Machine>& chosen) {
  const auto found = std::ranges::find(machines, name, &Machine::name);
  if (found == machines.end()) return false;
  if (chosen && chosen->name != name)
    fail("--target takes one CPU and one GPU, not both {} and {}", chosen->name, name);
  chosen = *found;
  return true;
}

}  // namespace

Target target_named(const std::vector<std::string>& names) {
  std::optional<CpuTarget> cpu;
  std::optional<GpuTarget> gpu;
  for (const std::string& given : names) {
    const std::string name = lower_case(given);
    if (take(cpus, name, cpu) || take(gpus, name == "h100" || name == "h200" ? "hopper" : name, gpu))
      continue;
    std::vector<std::string> known;
    const auto list = [&](const auto& machine) { known.emplace_back(machine.name); };
    std::ranges::for_each(cpus, list);
    std::ranges::for_each(gpus, list);
    fail("there is no --target '{}'; there are {}, h100 and h200", given, join(known));
  }
  if (gpu && !cpu) take(cpus, gpu->host, cpu);
  return {cpu.value_or(cpus.front()), gpu.value_or(gpus.front())};
}

std::string describe(const Target& target, Device device) {
  const auto source = [](bool is_measured) { return is_measured ? "" : "; read, not measured"; };
  const auto& [cpu, gpu] = target;
  if (device == Device::cpu) {
    return fmt::format("{}: {} lanes, caches of {} and {} KB{}", cpu.name, cpu.lanes,
                       cpu.first_level_bytes >> 10, cpu.second_level_bytes >> 10, source(cpu.is_measured));
  }
  return fmt::format("{}: {} multiprocessors with {} KB of shared memory, {} clusters{}", gpu.name,
                     gpu.multiprocessors, gpu.shared_bytes >> 10, gpu.has_clusters ? "with" : "no",
                     source(gpu.is_measured));
}

}  // namespace onnx2cpp::codegen
