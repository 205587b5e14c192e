#include "parser/wire.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>
#include <google/protobuf/stubs/common.h>

#include <array>
#include <cstdint>

#include "rmodel/graph/limits.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::parser {
namespace {

using google::protobuf::io::CodedInputStream;

/// Names, attributes, tensors and the like. Each takes far more memory decoded than on the wire.
constexpr std::size_t max_items = 10'000'000;
/// A level of subgraphs is a graph, a node and an attribute; the innermost holds tensors and types.
constexpr int max_message_depth = 3 * limits::nesting + 32;

enum WireType : std::uint8_t { varint = 0, fixed64 = 1, length_delimited = 2, fixed32 = 5 };

enum class Message : std::uint8_t { model, function, graph, node, attribute, port, type, tensor_type, shape };

struct Nesting {
  Message outer;
  int field;
  Message inner;
};

constexpr std::array nestings{
    Nesting{Message::model, 7, Message::graph},      Nesting{Message::model, 25, Message::function},
    Nesting{Message::function, 7, Message::node},    Nesting{Message::function, 11, Message::attribute},
    Nesting{Message::graph, 1, Message::node},       Nesting{Message::node, 5, Message::attribute},
    Nesting{Message::attribute, 6, Message::graph},  Nesting{Message::attribute, 11, Message::graph},
    Nesting{Message::graph, 11, Message::port},      Nesting{Message::graph, 12, Message::port},
    Nesting{Message::graph, 13, Message::port},      Nesting{Message::port, 2, Message::type},
    Nesting{Message::type, 1, Message::tensor_type}, Nesting{Message::tensor_type, 2, Message::shape},
};

[[noreturn]] void fail_damaged() {
  fail("it is damaged, or it is not an ONNX model; download or export it again");
}

CodedInputStream stream_over(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

/// Calls visit(number, value) for each length-delimited field of one message.
template <class Visit>
void for_each_field(std::string_view bytes, bool is_whole_file, const Visit& visit) {
  CodedInputStream stream = stream_over(bytes);
  const auto rest = [&] { return bytes.substr(static_cast<std::size_t>(stream.CurrentPosition())); };
  while (!rest().empty()) {
    const std::uint32_t tag = stream.ReadTag();
    const std::uint32_t type = tag & 7;
    std::uint64_t value = 0;
    if (tag < 8 || (type != varint && type != fixed64 && type != length_delimited && type != fixed32)) {
      fail_damaged();
    }
    if ((type == varint || type == length_delimited) && !stream.ReadVarint64(&value)) {
      fail("it is cut off or damaged; download or export it again");
    }
    const std::uint64_t length = type == varint ? 0 : type == fixed64 ? 8 : type == fixed32 ? 4 : value;
    if (length > rest().size()) {
      if (!is_whole_file || bytes.front() != '\x08') fail_damaged();
      fail("it is cut off: at least {} more bytes should follow its {}; download or export it again",
           length - rest().size(), bytes.size());
    }
    if (type == length_delimited) visit(static_cast<int>(tag >> 3), rest().substr(0, length));
    stream.Skip(static_cast<int>(length));
  }
}

class Survey {
 public:
  void visit(std::string_view bytes, Message message, std::size_t graphs) {
    if (message == Message::graph && graphs++ > limits::nesting) {
      fail("subgraphs are nested deeper than the limit of {}", limits::nesting);
    }
    if (message == Message::node && ++nodes_ > limits::nodes) {
      fail("the model has more nodes than the limit of {}", limits::nodes);
    }
    for_each_field(bytes, message == Message::model, [&](int field, std::string_view value) {
      if (++items_ > max_items)
        fail("the model has more names, axes and attributes than the limit of {}", max_items);
      for (const Nesting& nesting : nestings) {
        if (nesting.outer == message && nesting.field == field) visit(value, nesting.inner, graphs);
      }
    });
  }

 private:
  std::size_t nodes_ = 0;
  std::size_t items_ = 0;
};

}  // namespace

void survey_model(std::string_view bytes) { Survey().visit(bytes, Message::model, 0); }

bool try_decode(std::string_view bytes, google::protobuf::MessageLite& message) {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  const google::protobuf::LogSilencer silence;  // Names that aren't UTF-8 are taken, but logged.
#endif
  CodedInputStream stream = stream_over(bytes);
  stream.SetRecursionLimit(max_message_depth);
  return message.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

void decode(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (!try_decode(bytes, message)) fail_damaged();
}

std::vector<std::string> field_values(const google::protobuf::MessageLite& message, int number) {
  std::vector<std::string> values;
  for_each_field(message.SerializeAsString(), false, [&](int field, std::string_view value) {
    if (field == number) values.emplace_back(value);
  });
  return values;
}

}  // namespace onnx2cpp::parser
