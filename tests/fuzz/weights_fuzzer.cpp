// A --weights file, as a session reads it. The input is laid over a good file by exclusive or, and whatever
// is taken must hold that file's weights.
#include <cstdlib>
#include <numeric>

#include "runtime/weights_file.hpp"
#include "tests/fuzz/memory_file.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnx2cpp_runtime;
  static const MemoryFile file;
  struct {
    WeightsHead head{{}, "1.0", 7, 0, {}};
    unsigned char weights[256]{};
  } good;
  std::memcpy(good.head.mark, weights_mark, sizeof good.head.mark);
  std::iota(std::begin(good.weights), std::end(good.weights), 0);
  good.head.checksum = weights_checksum(&good.head, sizeof good.weights);
  const std::string written(reinterpret_cast<const char*>(&good), sizeof good);
  std::string given = written;
  given.resize(size);
  for (std::size_t next = 0; next < size; ++next) given[next] = static_cast<char>(given[next] ^ data[next]);
  try {
    const WeightsHead* head = read_weights(file.holding(given).c_str(), {"", "1.0", 7, sizeof good.weights});
    if (std::memcmp(weights_after(head), good.weights, sizeof good.weights) != 0) std::abort();
    free_weights(head);
  } catch (const Error&) {
    if (given == written) std::abort();
  }
  return 0;
}
