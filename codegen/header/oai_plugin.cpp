#include "codegen/header/oai_plugin.hpp"

#include "codegen/header/c_interface.hpp"
#include "codegen/text/embedded.hpp"
#include "codegen/text/templates.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

void check_fits_gnb(const Compilation& compilation) {
  const int bits = compilation.bits_per_symbol;
  if (!compilation.has(Device::cpu))
    fail("--oai-demapper falls back on the CPU, so it can't go with --backend cuda");
  if (compilation.options.demapper == false) fail("--oai-demapper can't go with --no-demapper");
  if (bits == 0) fail("--oai-demapper: the model is no demapper; --demapper says why");
  if (bits != 4 && !compilation.options.bits) {
    fail("--oai-demapper: {0} outputs don't prove a modulation; add --bits {0}, or fewer if some are padding",
         bits);
  }
  if (bits != 2 && bits != 4 && bits != 6 && bits != 8) {
    fail("--oai-demapper: the gNB's uplink has 2, 4, 6 or 8 bits a symbol, not {}", bits);
  }
  if (bits == 2 && compilation.demap_inputs == 2) {
    fail("--oai-demapper: the gNB gives QPSK no magnitude to divide by, so a QPSK model needs 4 inputs");
  }
  // Any other mismatch stops the plugin's `init`, unless it is given a scale.
  if (const auto& mismatch = compilation.demap_mismatch; mismatch && !mismatch->cure.empty()) {
    fail("--oai-demapper: the model disagrees with the gNB's constellation: {}. It agrees {}",
         mismatch->reason, mismatch->cure);
  }
}

}  // namespace

std::string oai_plugin_source(const Compilation& compilation, const std::string& header_file) {
  check_fits_gnb(compilation);
  check_includable(header_file);
  RuntimePaster paster;
  paster.paste({"runtime/model.hpp"});  // Every header brings it.
  return fill_template("oai_demapper.cpp.in", {{"name", compilation.options.name},
                                               {"version", std::string(generator_version())},
                                               {"header", header_file},
                                               {"runtime", paster.paste({"runtime/oai/demapper.hpp"})},
                                               {"runtime_namespace", runtime_namespace()},
                                               {"has_cuda", compilation.has(Device::cuda) ? "1" : "0"}});
}

}  // namespace onnx2cpp::codegen
