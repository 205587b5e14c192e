#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "rmodel/ir/program.hpp"

// Wherever a model could run in several ways, the scheduler lists the legal ones and has a Chooser pick. So a
// decision can be shown, saved and searched, and no value of one can make a program wrong.

namespace onnx2cpp::codegen {

/// docs/tuning.md says what each decides.
enum class Knob : std::uint8_t {
  inlines,
  layout,
  fuses,
  tile_rows,
  in_place,
  winograd,
  row_lanes,
  terms,
  wide_panels,
  skips_zeros,
  packs,
  lookahead,
  lane_axis,
  groups,
  merges,
  threads,
  thread_rows,
  general,
  small_variant,
  lanes,
  parts,
  vector,
  strip,
  own_launch,
  recurrent,
  team,
  attends,
  bytes,
  halves,
  unrolls,
  band_rows,
  few_bits,
  recomputes,
  tf32_triples,
};

struct KnobInfo {
  std::string_view name;  ///< Saved schedules hold it, so it never changes its meaning.
  std::int64_t least = 0;
  std::int64_t most = 1;
};

/// In the order of Knob.
constexpr auto knobs = std::to_array<KnobInfo>({
    {"inlines"},
    {"layout", 0, 64},
    {"fuses"},
    {"tile_rows", 1, 1 << 30},
    {"in_place"},
    {"winograd"},
    {"row_lanes"},
    {"terms", 1, 4},
    {"wide_panels"},
    {"skips_zeros"},
    {"packs"},
    {"lookahead"},
    {"lane_axis", 0, 64},
    {"groups"},
    {"merges"},
    {"threads", 32, 1024},
    {"thread_rows"},
    {"general"},
    {"small_variant"},
    {"lanes", 1, 1024},
    {"parts", 1, 1024},
    {"vector", 1, 16},
    {"strip", 1, 16},
    {"own_launch"},
    {"recurrent"},
    {"team", 0, 1024},
    {"attends"},
    {"bytes"},
    {"halves"},
    {"unrolls"},
    {"band_rows", 0, 1 << 30},
    {"few_bits"},
    {"recomputes"},
    {"tf32_triples"},
});

struct Question {
  std::string device;  ///< "cpu", "cuda", or "any" for one that both share.
  std::string entry;
  std::string node;  ///< The user's text.
  std::string step;  ///< Among that node's: "product 0", "value 0" and so on.
  Knob knob{};
  int piece = 0;  ///< Among the step's loops.

  auto operator<=>(const Question&) const = default;
};

using Decisions = std::map<Question, std::int64_t>;

/// A question as it came up.
struct Offer {
  std::int64_t value;
  std::int64_t usual;
  std::vector<std::int64_t> legal;
  const ir::Buffer* result;  ///< Of the step that it is about.
};
using Offers = std::map<Question, Offer>;

/// Answers the questions of one entry point: as `wanted` says where that is legal, and else as usual.
class Chooser {
 public:
  /// It always answers as usual.
  Chooser() = default;
  Chooser(const Decisions& wanted, Offers& offers, const std::string& entry)
      : wanted_(&wanted), offers_(&offers), scope_{"any", entry} {}

  Chooser on(const char* device) const;
  /// If not, the work of listing what is legal may be spared.
  bool is_listening() const { return offers_ != nullptr; }
  /// Questions can be asked about the steps that the program has by now. Earlier ones keep their numbers.
  void number_steps(const ir::Program& program);

  std::int64_t choose(const ir::Buffer* result, Knob knob, std::int64_t usual,
                      std::vector<std::int64_t> others, int piece = 0) const;
  bool decide(const ir::Buffer* result, Knob knob, bool usual, int piece = 0) const {
    return choose(result, knob, usual ? 1 : 0, {0, 1}, piece) != 0;
  }

 private:
  const Decisions* wanted_ = nullptr;
  Offers* offers_ = nullptr;
  Question scope_;
  std::unordered_map<const ir::Buffer*, std::pair<std::string, std::string>> steps_;
  std::map<std::pair<std::string, std::string>, int> step_counts_;
};

/// What a kernel's decisions are filed under: its first product, which changes least, or else its first
/// stage.
const ir::Buffer* subject_of(const ir::Kernel& kernel);

/// `first`, and its doubles up to `last`.
std::vector<std::int64_t> doublings(std::int64_t first, std::int64_t last);

}  // namespace onnx2cpp::codegen
