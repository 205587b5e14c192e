#pragma once

#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <string>
#include <utility>

#include "runtime/error.hpp"
#include "runtime/oai/tally.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

/// A page of Prometheus's text format, each of whose samples names the plugin.
class MetricsPage {
 public:
  explicit MetricsPage(const char* plugin) : plugin_(plugin) {}

  void begin(const char* name, const char* type, const char* help) {
    name_ = std::string("onnx2cpp_") + name;
    text_ += "# HELP " + name_ + " " + help + "\n# TYPE " + name_ + " " + type + "\n";
  }

  /// `labels` is like `,reason="size"`.
  template <class Number>
  void add(Number value, const std::string& labels = "") {
    char digits[32];
    text_ += name_ + "{plugin=\"" + plugin_ + "\"" + labels + "} ";
    text_.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr) += '\n';
  }

  static std::string label(const char* name, const std::string& value) {
    return std::string(",") + name + "=\"" + value + "\"";
  }

  void add_totals(const Totals& totals) {
    begin("calls_total", "counter", "Calls that the model has served.");
    add(totals.served_calls() - totals.on_gpu, label("device", "cpu"));
    add(totals.on_gpu, label("device", "gpu"));
    begin("fallbacks_total", "counter", "Calls that were left to the gNB's own code.");
    for (std::size_t reason = 1; reason < std::size(outcome_names); ++reason)
      add(totals.fallbacks[reason], label("reason", outcome_names[reason]));
    begin("missed_deadlines_total", "counter",
          "Calls that outlasted the deadline, or a slot if none is set.");
    add(totals.served.late_calls.get());
    const std::uint64_t llrs = totals.served.llrs.get();
    const std::uint64_t saturated = totals.served.saturated_llrs.get();
    begin("llrs_total", "counter", "LLRs that the model has given.");
    add(llrs);
    begin("saturated_llrs_total", "counter", "Those at the limit of an int8.");
    add(saturated);
    begin("saturated_llr_ratio", "gauge", "Their share since the start.");
    add(llrs == 0 ? 0 : static_cast<double>(saturated) / static_cast<double>(llrs));
  }

  void add_latencies(const Histogram& recent, double seconds_per_tick) {
    begin("latency_seconds", "gauge", "Of the calls of the last one to two minutes.");
    for (const auto& [name, share] : {std::pair{"0.5", 0.5}, {"0.99", 0.99}, {"0.999", 0.999}, {"1", 1.0}})
      add(seconds_per_tick * static_cast<double>(recent.percentile(share)), label("quantile", name));
  }

  /// As PLUGIN.prom, which a reader finds whole or not at all.
  void write_into(const std::string& folder) const {
    const std::string path = folder + "/" + plugin_ + ".prom";
    const std::string unfinished = path + "." + std::to_string(getpid());
    std::remove(unfinished.c_str());
    std::FILE* const file = std::fopen(unfinished.c_str(), "wxe");
    bool is_written = file != nullptr && std::fputs(text_.c_str(), file) >= 0;
    is_written = file != nullptr && std::fclose(file) == 0 && is_written;
    if (is_written && std::rename(unfinished.c_str(), path.c_str()) == 0) return;
    const std::string message = path + " can't be written: " + std::strerror(errno);
    std::remove(unfinished.c_str());
    fail(message.c_str());
  }

 private:
  const char* plugin_;
  std::string name_;
  std::string text_;
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
