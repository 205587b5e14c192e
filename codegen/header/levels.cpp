#include "codegen/header/levels.hpp"

#include <algorithm>

#include "codegen/text/embedded.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

Level extended(Level level, const char* name, const char* features, const std::vector<std::string>& macros,
               const char* condition) {
  level.macros.insert(level.macros.end(), macros.begin(), macros.end());
  return {name, level.features + "," + features, level.macros,
          std::string("defined(__x86_64__) && ") + condition};
}

std::vector<Level> all_levels() {
  const Level avx2{
      "avx2",
      "avx2,fma,f16c,bmi,bmi2",
      {"__AVX__", "__AVX2__", "__FMA__", "__F16C__"},
      "defined(__x86_64__) && !defined(__AVX512F__) && !(defined(__AVX2__) && defined(__FMA__))"};
  const Level avx512 = extended(avx2, "avx512", "avx512f,avx512dq,avx512cd,avx512bw,avx512vl",
                                {"__AVX512F__", "__AVX512BW__"}, "!defined(__AVX512BW__)");
  return {extended(avx512, "avx512_vnni", "avx512vnni", {"__AVX512VNNI__"}, "!defined(__AVX512VNNI__)"),
          avx512,
          extended(avx2, "avx_vnni", "avxvnni", {"__AVXVNNI__"},
                   "!defined(__AVX512F__) && !defined(__AVXVNNI__) && __has_include(<avxvnniintrin.h>)"),
          avx2,
          {"dotprod",
           "+dotprod",
           {"__ARM_FEATURE_DOTPROD"},
           "defined(__aarch64__) && !defined(__ARM_FEATURE_DOTPROD)"}};
}

}  // namespace

std::vector<Level> levels_named(const std::vector<std::string>& names, const DeviceText& cpu) {
  std::vector<Level> levels = all_levels();
  for (const std::string& name : names) {
    if (std::ranges::count(levels, name, &Level::name) == 0)
      fail("--isa takes avx2, avx512, avx_vnni, avx512_vnni and dotprod; not '{}'", name);
  }
  // nvcc's pass for the GPU crashes on the pragmas.
  for (Level& level : levels) level.condition += " && !defined(__CUDA_ARCH__)";
  const auto is_named = [&](const std::string& name) { return std::ranges::count(names, name) != 0; };
  const bool has_bytes = cpu.runtime_headers.contains("runtime/cpu/byte_matmul.hpp") ||
                         cpu.runtime_headers.contains("runtime/cpu/byte_filter.hpp");
  std::erase_if(levels, [&](const Level& level) {
    const bool is_implied =
        (level.name == "avx_vnni" && is_named("avx2")) || (level.name == "avx512_vnni" && is_named("avx512"));
    return has_bytes ? !is_named(level.name) && !is_implied
                     : !is_named(level.name) || is_implied || level.name == "dotprod";
  });
  return levels;
}

std::string level_copies(const std::vector<Level>& levels, const std::string& kernels,
                         const DeviceText& cpu) {
  if (levels.empty()) return "";
  RuntimePaster paster(true);
  std::string runtime = paster.paste({"runtime/scalar.hpp"});
  runtime += paster.paste_for(cpu.runtime_headers, cpu.may_call_blas ? "runtime/cpu/blas.hpp" : "",
                              cpu.needs_blas ? "" : "ONNX2CPP_USE_CBLAS");
  std::string text;
  for (const Level& level : levels) {
    std::string own = runtime;
    for (const std::string& macro : level.macros)
      own = replaced(own, "defined(" + macro + ")", "1 /* " + macro + " */");
    text += fill_template("level.hxx.in", {{"name", level.name},
                                           {"condition", level.condition},
                                           {"features", level.features},
                                           {"clang_features", replaced(level.features, "+", "")},
                                           {"runtime", own},
                                           {"kernels", kernels}});
  }
  return text;
}

void write_dispatch(const std::vector<Level>& levels,
                    const std::function<std::string(const std::string&)>& for_level, Statements& out) {
  for (const Level& level : levels) {
    out.verbatim("#if " + level.condition);
    out.line("if (detail::processor::has(detail::processor::{})) return {};", level.name,
             for_level(level.name));
    out.verbatim("#endif");
  }
}

}  // namespace onnx2cpp::codegen
