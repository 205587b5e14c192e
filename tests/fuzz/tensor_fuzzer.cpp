// A .npy or .pb file, as --const reads and converts it.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "codegen/generate/conversion.hpp"
#include "parser/parser.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnx2cpp;
  static const int file = memfd_create("tensor", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size)) std::abort();
  try {
    const TensorData tensor = read_tensor_file("/proc/self/fd/" + std::to_string(file));
    codegen::convert_data(tensor,
                          dtype_from_onnx(static_cast<std::int64_t>(size % 27)).value_or(DType::float32));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
