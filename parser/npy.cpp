#include "parser/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "rmodel/graph/limits.hpp"
#include "rmodel/graph/packing.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::parser {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DType>, 12> type_codes{{
    {"b1", DType::boolean},
    {"i1", DType::int8},
    {"i2", DType::int16},
    {"i4", DType::int32},
    {"i8", DType::int64},
    {"u1", DType::uint8},
    {"u2", DType::uint16},
    {"u4", DType::uint32},
    {"u8", DType::uint64},
    {"f2", DType::float16},
    {"f4", DType::float32},
    {"f8", DType::float64},
}};

[[noreturn]] void fail_header() { fail("its .npy header is cut off or damaged"); }

std::string_view take(std::string_view& text, std::size_t length) {
  if (length > text.size()) fail_header();
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(length);
  return taken;
}

void skip_any(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header is a Python dictionary. This gives it from the value of one key on.
std::string_view value_of(std::string_view header, std::string_view key) {
  take(header, header.find(key));
  take(header, key.size());
  skip_any(header, "'\": ");
  return header;
}

DType type_of(std::string_view description) {
  const std::string_view code = description.substr(0, description.find_first_of("'\""));
  for (const auto& [known, type] : type_codes) {
    if (!code.empty() && code.substr(1) == known) return type;
  }
  fail("its NumPy type '{}' isn't supported; save booleans, integers or real floats", code.substr(0, 16));
}

std::vector<std::int64_t> shape_of(std::string_view tuple) {
  if (take(tuple, 1) != "(") fail_header();
  std::vector<std::int64_t> shape;
  for (skip_any(tuple, " "); !tuple.starts_with(')'); skip_any(tuple, "L, ")) {
    if (shape.size() == limits::rank) fail("it has more axes than the limit of {}", limits::rank);
    const auto [end, error] =
        std::from_chars(tuple.data(), tuple.data() + tuple.size(), shape.emplace_back());
    if (error != std::errc{}) fail_header();
    take(tuple, static_cast<std::size_t>(end - tuple.data()));
  }
  return shape;
}

TensorData from_column_major(const TensorData& data) {
  const std::size_t width = byte_size(data.type());
  std::vector<std::byte> bytes(data.bytes().size());
  for (std::int64_t source = 0; source < data.size(); ++source) {
    std::int64_t target = 0;
    std::int64_t rest = source;
    for (const std::int64_t extent : data.shape()) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    std::copy_n(&data.bytes()[static_cast<std::size_t>(source) * width], width,
                &bytes[static_cast<std::size_t>(target) * width]);
  }
  return {data.type(), data.shape(), std::move(bytes)};
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(magic); }

TensorData read_npy(std::string_view bytes) {
  take(bytes, magic.size());
  const int version = static_cast<unsigned char>(take(bytes, 2).front());
  if (version < 1 || version > 3)
    fail("it is in version {} of the .npy format; 1 to 3 are supported", version);
  const std::string_view length_bytes = take(bytes, version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string_view header = take(bytes, length);

  const std::string_view description = value_of(header, "descr");
  const DType type = type_of(description);
  const auto payload = std::as_bytes(std::span(bytes));
  std::vector<std::byte> values(payload.begin(), payload.end());
  if (description.starts_with('>')) {
    const std::size_t width = byte_size(type);
    for (std::size_t at = 0; at + width <= values.size(); at += width) {
      std::reverse(values.data() + at, values.data() + at + width);
    }
  }
  const TensorData data = unpack(type, shape_of(value_of(header, "shape")), std::move(values));
  return value_of(header, "fortran_order").starts_with("True") ? from_column_major(data) : data;
}

std::string npy_of(const TensorData& data) {
  const auto* const entry =
      std::ranges::find(type_codes, data.type(), &std::pair<std::string_view, DType>::second);
  ensure(entry != type_codes.end(), "NumPy has the type");
  std::string shape;
  for (const std::int64_t extent : data.shape()) shape += fmt::format("{}, ", extent);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }} {}",
                                   byte_size(data.type()) == 1 ? '|' : '<', entry->first, shape, npy_mark);
  // The version, 1.0, and the header's length follow the magic. The data starts at a multiple of 64.
  header.append(63 - (magic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  std::string bytes(magic);
  bytes += {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return bytes.append(header).append(reinterpret_cast<const char*>(data.bytes().data()), data.bytes().size());
}

}  // namespace onnx2cpp::parser
