// A --weights file, as a session reads it. It must take the file that was written with its header, the
// bytes from 0 to 255, and no other.
#include <numeric>

#include "runtime/weights_file.hpp"
#include "tests/fuzz/memory_file.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnx2cpp_runtime;
  static const MemoryFile file;
  std::string written(256, '\0');
  std::iota(written.begin(), written.end(), '\0');
  const std::string_view given(reinterpret_cast<const char*>(data), size);
  std::atomic<const LoadedWeights*> loaded{nullptr};
  try {
    const unsigned char* weights = load_weights(loaded, file.holding(given).c_str(), written.size(),
                                                checksum(written.data(), written.size()));
    if (given != written || std::memcmp(weights, data, size) != 0) std::abort();
    // A session keeps both until the process ends.
    onnx2cpp_runtime::free_weights(const_cast<unsigned char*>(weights));
    std::free(const_cast<LoadedWeights*>(loaded.load()));
  } catch (const Error&) {
    if (given == written) std::abort();
  }
  return 0;
}
