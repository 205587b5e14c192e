#include "trt_receiver.h"

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "receiver.hxx"
#include "tile.hpp"

namespace {

/// Every thread meets the same trouble in every slot, and printing would make it worse.
class Notice {
 public:
  void say_once(const char* text, const char* detail = "") {
    if (!is_said_.exchange(true)) std::fprintf(stderr, "onnx2cpp: receiver: %s%s\n", text, detail);
  }

 private:
  std::atomic<bool> is_said_{false};
};

Notice loaded, gpu_failure, refusal;

struct Pilots {
  float active_port;
  const std::int32_t* symbols;
  const std::int32_t* subcarriers;
};

constexpr std::size_t pilots_per_block = tiling::subcarriers_per_block / 2;

bool may_use_gpu() {
  const char* value = std::getenv("ONNX2CPP_DEVICE");
  const std::string device = value && *value ? value : "auto";
  if (device != "auto" && device != "cpu" && device != "cuda") {
    throw std::runtime_error("ONNX2CPP_DEVICE='" + device + "' is not one of auto, cpu, cuda");
  }
  return device != "cpu";
}

class Receiver {
 public:
  Receiver() {
    [[maybe_unused]] const bool wants_gpu = may_use_gpu();
    const char* device = "on the CPU, model ";
#if defined(__CUDACC__)
    try {
      if (wants_gpu) gpu_.emplace();
    } catch (const receiver::Error& error) {
      gpu_failure.say_once("the GPU can't be used: ", error.what());
    }
    if (gpu_) device = "on the GPU, model ";
#endif
    loaded.say_once(device, receiver::fingerprint);
  }

  void decode(const tiling::Allocation& allocation, const Pilots& pilots) {
    for (std::size_t first = 0; first < allocation.subcarriers; first += tiling::tile_subcarriers) {
      tile_.load(allocation, first);
      if (!run_on_gpu(pilots)) run(cpu_, pilots);
      tile_.store(allocation, first);
    }
  }

 private:
  template <class Session>
  void run(Session& session, const Pilots& pilots) {
    session.run(tile_.symbols, tile_.estimates, &pilots.active_port, pilots.symbols, pilots.subcarriers,
                tile_.llrs);
  }

#if defined(__CUDACC__)
  bool run_on_gpu(const Pilots& pilots) {
    try {
      if (gpu_) run(*gpu_, pilots);
    } catch (const receiver::Error& error) {
      gpu_failure.say_once("on the CPU from now on, because the GPU failed: ", error.what());
      gpu_.reset();
    }
    return gpu_.has_value();
  }

  std::optional<receiver::gpu::Session> gpu_;
#else
  static bool run_on_gpu(const Pilots&) { return false; }
#endif
  receiver::Session cpu_;
  tiling::Tile tile_{};
};

bool all_below(const std::int32_t* positions, std::size_t count, std::size_t end) {
  return std::all_of(positions, positions + count,
                     [=](std::int32_t position) { return static_cast<std::size_t>(position) < end; });
}

}  // namespace

struct TRTContext {
  std::thread::id maker = std::this_thread::get_id();
  std::unique_ptr<Receiver> receiver = std::make_unique<Receiver>();
};

namespace {

// Never destroyed: the gNB's workers may still be decoding while the process exits.
std::list<TRTContext>& contexts = *new std::list<TRTContext>;
std::mutex contexts_mutex;

}  // namespace

void trt_receiver_configure(const char* weight_file) {
  if (weight_file && *weight_file) {
    std::fprintf(stderr, "onnx2cpp: receiver: the model is compiled in, so %s is not used\n", weight_file);
  }
}

TRTContext* trt_receiver_init(int /*make_stream*/) {
  try {
    const std::lock_guard<std::mutex> lock(contexts_mutex);
    return &contexts.emplace_back();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "onnx2cpp: receiver can't start: %s\n", error.what());
    return nullptr;
  }
}

void trt_receiver_shutdown() {
  const std::lock_guard<std::mutex> lock(contexts_mutex);
  for (TRTContext& context : contexts) {
    if (context.maker == std::this_thread::get_id()) context.receiver.reset();
  }
}

void trt_receiver_decode(TRTContext* context, CUstream_st* /*stream*/, const int16_t* active_ports,
                         size_t num_tx, const int16_t* symbols, size_t num_subcarriers,
                         size_t num_ofdm_symbols, size_t num_antenna, float norm_scale, const int16_t* h,
                         size_t num_pilots, const int32_t* dmrs_ofdm_pos, size_t num_dmrs_symbols,
                         const int32_t* dmrs_subcarrier_pos, size_t num_pilots_per_prb, int16_t* outputs,
                         uint32_t num_bits_per_symbol) {
  using namespace tiling;
  const bool fits_model = num_tx == 1 && num_antenna == 1 && num_ofdm_symbols == ofdm_symbols &&
                          num_bits_per_symbol == bits && num_subcarriers % subcarriers_per_block == 0 &&
                          num_dmrs_symbols == dmrs_symbols &&
                          num_pilots == dmrs_symbols * num_subcarriers / 2 &&
                          num_pilots_per_prb == dmrs_symbols * pilots_per_block &&
                          all_below(dmrs_ofdm_pos, dmrs_symbols, ofdm_symbols) &&
                          all_below(dmrs_subcarrier_pos, pilots_per_block, subcarriers_per_block);
  try {
    if (!context) {
      refusal.say_once("LLRs are 0 on a thread without a context");
    } else if (!fits_model) {
      refusal.say_once(
          "LLRs are 0 unless there are 1 layer, 1 antenna, 16-QAM, and 13 symbols with 3 of type 1 DMRS");
    } else if (std::isfinite(norm_scale)) {
      if (!context->receiver) context->receiver = std::make_unique<Receiver>();
      return context->receiver->decode(
          {num_subcarriers, symbols, h, norm_scale, outputs},
          {static_cast<float>(*active_ports), dmrs_ofdm_pos, dmrs_subcarrier_pos});
    }
  } catch (const std::exception& error) {
    refusal.say_once("LLRs are 0 after an error: ", error.what());
  }
  std::fill_n(outputs, num_tx * num_subcarriers * num_ofdm_symbols * num_bits_per_symbol, 0);
}
