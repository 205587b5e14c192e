// Calls of the runtime's ByteFilter, and its tables.

#include <algorithm>

#include "codegen/cpu/kernel_code.hpp"
#include "codegen/text/text.hpp"
#include "runtime/cpu/filter_steps.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using layout::panel_width;

// The last panel moves back to end with the channels.
std::int64_t channel_at(const ByteFilter& filter, std::int64_t place) {
  return std::min(place - place % panel_width, filter.channels - panel_width) + place % panel_width;
}

template <class T, class Element>
TensorData in_panels(const ByteFilter& filter, DType type, const Element& element) {
  std::vector<T> values;
  for (std::int64_t place = 0; place < layout::whole_panels(filter.channels); ++place)
    values.push_back(element(channel_at(filter, place)));
  return TensorData::of(type, {std::ssize(values)}, values);
}

// Terms count down each column of the window.
std::int32_t weight_of(const ByteFilter& filter, std::int64_t term, std::int64_t channel) {
  const std::int64_t lines = std::ssize(filter.lines);
  const auto taps = static_cast<std::int64_t>(filter.taps);
  if (term < 0 || term >= lines * taps) return 0;
  return filter
      .weights[static_cast<std::size_t>((term % lines * taps + term / lines) * filter.channels + channel)];
}

TensorData weight_words(const ByteFilter& filter, int terms) {
  const int steps = layout::filter_steps(static_cast<int>(filter.lines.size() * filter.taps),
                                         static_cast<int>(filter.stride * std::ssize(filter.lines)), terms);
  const int bits = 32 / terms;
  std::vector<std::uint32_t> words;
  for (std::int64_t panel = 0; panel < filter.channels; panel += panel_width) {
    for (int next = 0; next < steps * terms * panel_width; ++next) {
      const int step = next / panel_width / terms;
      const int phase = next / panel_width % terms;
      std::uint32_t& word = words.emplace_back();
      for (int part = 0; part < terms; ++part) {
        const std::int32_t weight =
            weight_of(filter, step * terms + part - phase, channel_at(filter, panel + next % panel_width));
        word |= (static_cast<std::uint32_t>(weight) & ((1U << bits) - 1)) << part * bits;
      }
    }
  }
  return TensorData::of(DType::uint32, {std::ssize(words)}, words);
}

TensorData weight_sums(const ByteFilter& filter) {
  return in_panels<std::uint32_t>(filter, DType::uint32, [&](std::int64_t channel) {
    std::int32_t sum = 0;
    for (std::int64_t term = 0; term < std::ssize(filter.weights) / filter.channels; ++term)
      sum += weight_of(filter, term, channel);
    return static_cast<std::uint32_t>(sum);
  });
}

std::string finish_fields(KernelCode& code, const ByteFilter& filter) {
  if (!filter.requantization) return "";
  const auto table = [&](const TensorData& data, const char* form) {
    const TensorData panels = in_panels<float>(filter, DType::float32,
                                               [&](std::int64_t channel) { return data.at<float>(channel); });
    return code.weights_at(DType::float32, code.weights.add(panels.descended_from(data.lineage().then(form)),
                                                            filter.source->name + form));
  };
  const ByteFilter::Requantization& finish = *filter.requantization;
  const std::string scales = table(finish.scales, " scales");
  std::string fields = scales + ", " + table(finish.biases, " biases");
  for (const float number : {finish.divisor, finish.low, finish.high})
    fields += ", " + literal(constant(DType::float32, number));
  return fields;
}

std::string description_of(KernelCode& code, const ByteFilter& filter) {
  const std::string pairs = code.weights_of(weight_words(filter, 2), *filter.source, " pairs");
  const std::string quads = code.weights_of(weight_words(filter, 4), *filter.source, " quads");
  const std::string sums = code.weights_of(weight_sums(filter), *filter.source, " sums");
  return fmt::format(
      "ByteFilter<{}, {}, {}, {}, {}, {}>{{{}, {}, {}, {{{}}}}}", filter.lines.size(), filter.taps,
      filter.stride, filter.dilation, filter.channels,
      filter.requantization ? fmt::format("RequantizedSums<{}>", filter.requantization->offset) : "BareSums",
      pairs, quads, sums, finish_fields(code, filter));
}

}  // namespace

void write_byte_filter(KernelCode& code, const ByteFilter& filter) {
  code.need("byte_filter.hpp");
  write_lines(code, filter.pixels, filter.line, filter.width, [&] {
    std::vector<std::string> starts;
    std::vector<std::string> are_inside;
    for (const ByteFilter::Line& line : filter.lines) {
      starts.push_back(code.print(line.start));
      are_inside.push_back(code.print(line.is_inside));
    }
    code.line("const ImageLines<{}> lines{{{}, {{{}}}, {{{}}}, {}, {}, {}, {}}};", filter.lines.size(),
              filter.image, join(starts), join(are_inside), filter.pitch, filter.begin, filter.end,
              filter.zero_point);
    code.line("{}(lines, begin, end, {} + ({} + begin * {}));", description_of(code, filter), filter.output,
              filter.output_offset, filter.channels);
  });
}

}  // namespace onnx2cpp::codegen::cpu
