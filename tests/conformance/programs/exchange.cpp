#include "exchange.hpp"

#include <fstream>

namespace conformance {
namespace {

std::size_t read_length(std::istream& file) {
  std::uint64_t length = 0;
  file.read(reinterpret_cast<char*>(&length), sizeof length);
  return length;
}

template <class T>
std::vector<T> read_list(std::istream& file) {
  std::vector<T> list(read_length(file));
  file.read(reinterpret_cast<char*>(list.data()), static_cast<std::streamsize>(list.size() * sizeof(T)));
  return list;
}

void write_length(std::ostream& file, std::uint64_t length) {
  file.write(reinterpret_cast<const char*>(&length), sizeof length);
}

template <class T>
void write_list(std::ostream& file, const std::vector<T>& list) {
  write_length(file, list.size());
  file.write(reinterpret_cast<const char*>(list.data()),
             static_cast<std::streamsize>(list.size() * sizeof(T)));
}

}  // namespace

std::vector<Call> read_calls(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  std::vector<Call> calls(read_length(file));
  for (Call& call : calls) {
    call.dims = read_list<std::int64_t>(file);
    call.inputs.resize(read_length(file));
    for (Bytes& input : call.inputs) input = read_list<std::byte>(file);
    call.output_bits = read_list<std::int64_t>(file);
    call.state_inputs = read_list<std::int64_t>(file);
  }
  return calls;
}

void write_replies(const std::string& path, const std::vector<Reply>& replies) {
  std::ofstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  write_length(file, replies.size());
  for (const Reply& reply : replies) {
    write_length(file, reply.outputs.size());
    for (const Output& output : reply.outputs) {
      write_list(file, output.shape);
      write_list(file, output.bytes);
    }
    write_list(file, reply.counts);
  }
  file.close();
}

}  // namespace conformance
