// Usage: one_call THREADS INPUT_FILE... OUTPUT_BYTES...
// Runs model.hxx, which has no free dimension, and writes its outputs to standard output.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "model.hxx"

int main(int argc, char** argv) {
  std::vector<std::vector<char>> buffers;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (int next = 2; next < argc; ++next) {
    if (std::ifstream file{argv[next], std::ios::binary}) {
      inputs.push_back(
          buffers.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>())
              .data());
    } else {
      outputs.push_back(buffers.emplace_back(std::stoul(argv[next])).data());
    }
  }
  model::Options options;
  options.threads = std::stoi(argv[1]);
  model::Session(options).run_untyped(nullptr, inputs.data(), outputs.data());
  for (std::size_t next = inputs.size(); next < buffers.size(); ++next)
    std::fwrite(buffers[next].data(), 1, buffers[next].size(), stdout);
}
