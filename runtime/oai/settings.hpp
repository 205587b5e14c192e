#pragma once

#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <string>
#include <string_view>

#include "runtime/error.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

/// What a gNB's operator sets in the environment. An empty variable counts as unset.
struct Settings {
  enum class Device { automatic, cpu, cuda };
  enum class Launch { graph, stream, resident };

  float llr_scale = 0;  ///< 0: `demap` weights the LLRs for the decoder.
  Device device = Device::automatic;
  Launch launch = Launch::graph;
  float receiver_scale = 8;  ///< Keeps three bits of a true LLR's fraction, and saturates an int8 at 16.
  float deadline_us = 0;     ///< 0: none.
  std::string metrics_folder;
  std::string weights_folder;  ///< Empty: the plugin's own.

  /// Fails on a bad value, and names it.
  static Settings from_environment() {
    Settings settings;
    settings.llr_scale = positive_number("ONNX2CPP_LLR_SCALE", settings.llr_scale);
    settings.device = static_cast<Device>(choice("ONNX2CPP_DEVICE", {"auto", "cpu", "cuda"}));
    settings.launch = static_cast<Launch>(choice("ONNX2CPP_LAUNCH", {"graph", "stream", "resident"}));
    settings.receiver_scale = positive_number("ONNX2CPP_RECEIVER_SCALE", settings.receiver_scale);
    settings.deadline_us = positive_number("ONNX2CPP_DEADLINE_US", settings.deadline_us);
    settings.metrics_folder = value_of("ONNX2CPP_METRICS_DIR");
    settings.weights_folder = value_of("ONNX2CPP_WEIGHTS_DIR");
    return settings;
  }

  /// `Options` is a generated header's gpu::Options.
  template <class Options>
  Options gpu_options() const {
    Options options;
    using Mode = decltype(options.launch);
    options.launch = launch == Launch::graph    ? Mode::graph
                     : launch == Launch::stream ? Mode::stream
                                                : Mode::resident;
    options.staging_threads = 1;  // The gNB deals out its cores itself.
    return options;
  }

 private:
  static std::string_view value_of(const char* variable) {
    const char* value = std::getenv(variable);
    return value ? value : "";
  }

  [[noreturn]] static void refuse(const char* variable, const std::string& expected) {
    fail((variable + ("='" + std::string(value_of(variable))) + "' is not " + expected).c_str());
  }

  static float positive_number(const char* variable, float fallback) {
    const std::string_view text = value_of(variable);
    if (text.empty()) return fallback;
    // Neither `nan` nor `inf` reaches the comparison below, which -ffast-math could drop.
    const bool is_numeral = text.find_first_not_of("0123456789.eE+-") == std::string_view::npos;
    float number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (!is_numeral || error != std::errc() || end != text.data() + text.size() || number <= 0) {
      refuse(variable, "a positive number");
    }
    return number;
  }

  /// The value's place among `names`, of which the first is the default.
  static int choice(const char* variable, std::initializer_list<const char*> names) {
    const std::string_view text = value_of(variable);
    std::string expected = "one of";
    int place = 0;
    for (const char* name : names) {
      if (text.empty() || text == name) return place;
      expected += (place++ == 0 ? " " : ", ") + std::string(name);
    }
    refuse(variable, expected);
  }
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
