#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace google::protobuf {
class MessageLite;
}

// Protocol Buffers' wire format, for what the message classes can't tell.
namespace onnx2cpp::parser {

/// Throws Error if a serialized model is cut off, or is past a limit that decoding it would be too late for.
void survey_model(std::string_view bytes);

bool try_decode(std::string_view bytes, google::protobuf::MessageLite& message);
void decode(std::string_view bytes, google::protobuf::MessageLite& message);

/// The values of a string or message field, whether or not the installed ONNX is new enough to know it.
std::vector<std::string> field_values(const google::protobuf::MessageLite& message, int number);

}  // namespace onnx2cpp::parser
