#include "codegen/header/weights_file.hpp"

#include <fmt/format.h>

#include "codegen/text/embedded.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/support/output_files.hpp"
#include "runtime/weights_file.hpp"

namespace onnx2cpp::codegen {
namespace {

using onnx2cpp_runtime::WeightsHead;

std::string generator_name() {
  const std::string& runtime = runtime_namespace();
  return fmt::format("{}+{}", generator_version(), runtime.substr(runtime.rfind('_') + 1));
}

}  // namespace

std::size_t weights_head_bytes() { return sizeof(WeightsHead); }

void seal_weights_file(std::span<std::byte> file, std::uint64_t layout, const Compilation& compilation) {
  auto* const head = new (file.data()) WeightsHead{.layout = layout};
  std::string_view(onnx2cpp_runtime::weights_mark).copy(head->mark, sizeof head->mark);
  generator_name().copy(head->generator, sizeof head->generator - 1);
  compilation.entries.back().zero_refusal.copy(head->no_weighting, sizeof head->no_weighting - 1);
  head->checksum = onnx2cpp_runtime::weights_checksum(head, file.size() - sizeof *head);
}

std::string weights_file_definition(const Options& options, std::uint64_t layout,
                                    const std::string& listing) {
  return fill_template(
      "weights_file.hxx.in",
      {{"listing", listing},
       {"file", string_literal(file_name_of(options.weights))},
       {"generator", string_literal(generator_name())},
       {"layout", fmt::format("{:#x}U", layout)},
       {"source", fill_template(options.swappable ? "weights_hub.hxx.in" : "weights_fixed.hxx.in", {})}});
}

}  // namespace onnx2cpp::codegen
