#pragma once

#include <map>

#include "codegen/decisions/schedule_file.hpp"
#include "codegen/demap/calibration.hpp"
#include "codegen/options.hpp"
#include "codegen/schedule/schedule.hpp"
#include "codegen/state/state.hpp"
#include "codegen/target/target.hpp"

namespace onnx2cpp::codegen {

/// A member function of the sessions. Each device that the header holds has a schedule for it.
struct EntryPoint {
  std::string name;
  std::string comment;
  /// The message of a call whose scalar argument is 0, if that is refused.
  std::string zero_refusal{};
  std::map<Device, Schedule> schedules{};
};

/// All that a header is made from. It needs the ir::Context in which it was compiled.
struct Compilation {
  Options options;
  Target target;
  /// `run` before any pass, with the int16 glue: what the interpreter runs. Of a model with state, its first
  /// call.
  ir::Program reference;
  KeptState state;
  std::vector<EntryPoint> entries;                ///< `run` comes first.
  int bits_per_symbol = 0;                        ///< 0 where there is no `demap`.
  std::optional<demap::Mismatch> demap_mismatch;  ///< Where `demap` needs a scale.
  std::uint64_t custom_checksum = 0;              ///< Of the files behind `options.custom_ops`.
  SavedSchedule wanted;                           ///< What it was scheduled by.
  Offers offers;           ///< Where there were decisions to follow, or they were asked for.
  bool is_marked = false;  ///< As in DeviceText.

  bool has(Device device) const { return entries.front().schedules.contains(device); }
};

}  // namespace onnx2cpp::codegen
