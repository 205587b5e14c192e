// A .npy or .pb file, as --const reads and converts it.
#include "codegen/model/conversion.hpp"
#include "parser/parser.hpp"
#include "tests/fuzz/memory_file.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnx2cpp;
  static const MemoryFile file;
  try {
    const TensorData tensor = read_tensor_file(file.holding({reinterpret_cast<const char*>(data), size}));
    codegen::convert_data(tensor,
                          dtype_from_onnx(static_cast<std::int64_t>(size % 27)).value_or(DType::float32));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
