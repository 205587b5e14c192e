#pragma once

#include "bench/gpu/timing.hpp"
#include "tests/cuda/device_array.cuh"

namespace bench {

struct Contender {
  std::string name;
  std::function<void()> call;
  bool pauses = false;
  Samples samples = {};
};

/// The contenders take turns, each on an idle GPU. Ratios are over the first.
inline void race(std::vector<Contender>& contenders) {
  for (int round = 0; round < 4; ++round) {
    for (Contender& contender : contenders) {
      on_gpu::must(cudaDeviceSynchronize());
      for (int call = 0; call < 3; ++call) contender.call();
      sample_for(std::chrono::milliseconds(25), contender.samples, contender.call, contender.pauses);
    }
  }
  for (Contender& contender : contenders)
    contender.samples.print(contender.name, contenders[0].samples.quantile(0.5));
}

}  // namespace bench
