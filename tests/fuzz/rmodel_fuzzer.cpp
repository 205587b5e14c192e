// From the bytes of an .rmodel file to a header.
#include "codegen/generate/generation.hpp"
#include "rmodel/graph/storage.hpp"

namespace {

/// The file with its length and checksum made right, as anyone who writes one on purpose would have them.
std::string resealed(std::string bytes) {
  constexpr std::size_t length_offset = 12;
  constexpr std::size_t graph_offset = 28;
  if (bytes.size() < graph_offset) return bytes;
  std::uint64_t seal[] = {bytes.size() - graph_offset, 0xcbf29ce484222325};
  for (const char byte : bytes.substr(graph_offset))
    seal[1] = (seal[1] ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  std::memcpy(&bytes[length_offset], seal, sizeof seal);
  return bytes;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnx2cpp;
  try {
    const RModel model = decode_rmodel(resealed({data, data + size}));
    codegen::Generation(model, {.name = "model"}).emit("model.hxx");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
