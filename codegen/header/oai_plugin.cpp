#include "codegen/header/oai_plugin.hpp"

#include "codegen/header/c_interface.hpp"
#include "codegen/text/embedded.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/support/fail.hpp"
#include "rmodel/support/output_files.hpp"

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
  // Any other mismatch stops the plugin's `init`, unless it is given a scale.
  if (const auto& mismatch = compilation.demap_mismatch; mismatch && !mismatch->cure.empty()) {
    fail("--oai-demapper: the model disagrees with the gNB's constellation: {}. It agrees {}",
         mismatch->reason, mismatch->cure);
  }
}

std::string plugin_source(const Compilation& compilation, const std::string& kind, const std::string& traits,
                          const std::string& header_file) {
  check_includable(header_file);
  const Options& options = compilation.options;
  RuntimePaster paster;
  paster.paste({"runtime/model.hpp"});  // Every header brings it.
  std::map<std::string, std::string> holes{{"name", options.name},
                                           {"version", std::string(generator_version())},
                                           {"header", header_file},
                                           {"runtime", paster.paste({"runtime/oai/" + kind + ".hpp"})},
                                           {"runtime_namespace", runtime_namespace()},
                                           {"has_cuda", compilation.has(Device::cuda) ? "1" : "0"},
                                           {"is_swappable", options.swappable ? "1" : "0"},
                                           {"weights_file", string_literal(file_name_of(options.weights))},
                                           {"traits", traits}};
  holes["model"] = fill_template("oai_model.cpp.in", holes);
  return fill_template("oai_" + kind + ".cpp.in", holes);
}

}  // namespace

std::string demapper_source(const Compilation& compilation, const std::string& header_file) {
  check_fits_gnb(compilation);
  return plugin_source(compilation, "demapper", "", header_file);
}

std::string receiver_source(const Compilation& compilation, const onnx2cpp_runtime::ReceiverForm& form,
                            const std::string& header_file) {
  const std::string traits =
      fmt::format("static constexpr ::{}::ReceiverForm form{{{}, {}, {}, {}, {}, {}, {}}};",
                  runtime_namespace(), form.antennas, form.layers, form.symbols, form.dmrs_symbols, form.bits,
                  form.first_symbol, form.tile_blocks);
  return plugin_source(compilation, "receiver", traits, header_file);
}

std::string receiver_adapter(const std::string& name) {
  return fill_template("oai_adapter.c.in",
                       {{"name", name},
                        {"version", std::string(generator_version())},
                        {"allocation", RuntimePaster().paste({"runtime/oai/allocation.hpp"})}});
}

}  // namespace onnx2cpp::codegen
