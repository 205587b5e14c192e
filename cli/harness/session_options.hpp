#pragma once

#include <initializer_list>
#include <string>

// A library lets an option have no effect, so that one string serves both devices. A measurement must not.
namespace onnx2cpp::harness {

/// The last value of a key in "key=value,...", up to any comma. Empty if it has none.
inline std::string value_of(const std::string& options, const std::string& key) {
  const std::size_t place = ("," + options).rfind("," + key + "=");
  if (place == std::string::npos) return "";
  const std::string rest = options.substr(place + key.size() + 1);
  return rest.substr(0, rest.find(','));
}

/// Why one of the options would have no effect. Empty if all have one.
inline std::string idle_option(const std::string& options, bool on_cuda) {
  const auto has = [&](const char* key) { return !value_of(options, key).empty(); };
  for (const char* key : {"threads", "cores"}) {
    if (on_cuda && has(key))
      return std::string("the session option '") + key + "' has no effect with --device cuda";
  }
  for (const char* key : {"launch", "memory", "device", "timeout_ms", "staging_threads"}) {
    if (!on_cuda && has(key)) return std::string("the session option '") + key + "' needs --device cuda";
  }
  return "";
}

}  // namespace onnx2cpp::harness
