// Runs the named cases in turn, from NAME.calls to NAME.replies. It stops at the first that fails, since a
// fault may have spoilt the process or the GPU's context.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <stdexcept>

#include "compiled_case.hpp"
#include "exchange.hpp"

namespace conformance {
namespace {

constexpr unsigned seconds_per_case = 300;
constexpr std::size_t most_rank = 64;
constexpr std::size_t unset_count = ~std::size_t{0};
constexpr std::byte unwritten{0xfb};

std::map<std::string, CompiledCase>& all_cases() {
  static std::map<std::string, CompiledCase> cases;
  return cases;
}

void require(bool holds, const char* complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

/// Ends at a page that can't be touched, so it is rarely aligned beyond its type and any overrun is a crash.
class FencedBuffer {
 public:
  explicit FencedBuffer(std::size_t size) : size_(size) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t open = (size / page + 2) * page;
    mapped_ = open + page;
    void* memory = mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED && mprotect(memory, open, PROT_READ | PROT_WRITE) == 0, "out of memory");
    start_ = static_cast<std::byte*>(memory);
    data_ = start_ + open - size;
    std::fill_n(start_, open, unwritten);
  }
  explicit FencedBuffer(const Bytes& bytes) : FencedBuffer(bytes.size()) {
    std::copy(bytes.begin(), bytes.end(), data_);
  }
  ~FencedBuffer() { munmap(start_, mapped_); }
  FencedBuffer(const FencedBuffer&) = delete;
  FencedBuffer& operator=(const FencedBuffer&) = delete;

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

  Bytes contents() const {
    require(std::count(start_, data_, unwritten) == data_ - start_, "the call wrote before a buffer's start");
    return {data_, data_ + size_};
  }

 private:
  std::size_t size_;
  std::size_t mapped_;
  std::byte* start_;
  std::byte* data_;
};

using Buffers = std::vector<std::shared_ptr<FencedBuffer>>;

bool is_state(const Call& call, std::size_t input) {
  return std::count(call.state_inputs.begin(), call.state_inputs.end(), static_cast<std::int64_t>(input)) !=
         0;
}

/// The buffer of a state stays as the last call left it.
void load_inputs(const Call& call, Buffers& inputs) {
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (!inputs[input]) inputs[input] = std::make_shared<FencedBuffer>(call.inputs[input]);
  }
}

std::vector<Output> shaped_outputs(const CompiledCase& entry, const std::vector<std::size_t>& dims) {
  std::vector<std::size_t> description(entry.output_count * (most_rank + 1));
  entry.describe_outputs(dims.data(), description.data());
  std::vector<Output> outputs(entry.output_count);
  const std::size_t* next = description.data();
  for (Output& output : outputs) {
    output.shape.assign(next + 1, next + 1 + *next);
    next += 1 + *next;
  }
  return outputs;
}

Buffers output_buffers(const Call& call, const std::vector<Output>& outputs, const Buffers& inputs) {
  Buffers buffers;
  for (const Output& output : outputs) {
    std::int64_t bits = call.output_bits[buffers.size()];
    for (const std::int64_t extent : output.shape) bits *= extent;
    const auto size = static_cast<std::size_t>((bits + 7) / 8);
    const std::int64_t state = call.state_inputs[buffers.size()];
    buffers.push_back(state < 0 ? std::make_shared<FencedBuffer>(size)
                                : inputs.at(static_cast<std::size_t>(state)));
    require(buffers.back()->size() == size, "a state changes its size");
  }
  return buffers;
}

std::vector<void*> pointers_to(const Buffers& buffers) {
  std::vector<void*> pointers;
  for (const auto& buffer : buffers) pointers.push_back(buffer->data());
  return pointers;
}

Reply run_call(const CompiledCase& entry, void* session, const Call& call, Buffers& inputs) {
  require(call.dims.size() == entry.dimension_count && call.inputs.size() == entry.input_count &&
              call.output_bits.size() == entry.output_count,
          "the header's signature isn't the model's");
  const std::vector<std::size_t> dims(call.dims.begin(), call.dims.end());
  load_inputs(call, inputs);
  Reply reply{shaped_outputs(entry, dims), {}};
  const Buffers outputs = output_buffers(call, reply.outputs, inputs);
  std::vector<std::size_t> counts(entry.output_count * most_rank, unset_count);

  entry.run(session, dims.data(), pointers_to(inputs).data(), pointers_to(outputs).data(), counts.data());

  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (is_state(call, input)) continue;
    require(inputs[input]->contents() == call.inputs[input], "the call changed an input");
    inputs[input].reset();
  }
  for (std::size_t output = 0; output < outputs.size(); ++output)
    reply.outputs[output].bytes = outputs[output]->contents();
  reply.counts.assign(counts.begin(), std::find(counts.begin(), counts.end(), unset_count));
  return reply;
}

void run_case(const std::string& name) {
  alarm(seconds_per_case);
  const CompiledCase& entry = all_cases().at(name);
  std::vector<Reply> replies;
  {
    const std::unique_ptr<void, void (*)(void*)> session(entry.create(), entry.destroy);
    Buffers inputs(entry.input_count);
    for (const Call& call : read_calls(name + ".calls"))
      replies.push_back(run_call(entry, session.get(), call, inputs));
  }
  write_replies(name + ".replies", replies);
}

}  // namespace

bool add_case(const CompiledCase& entry) { return all_cases().emplace(entry.name, entry).second; }

}  // namespace conformance

int main(int count, char** names) try {
  for (int position = 1; position < count; ++position) conformance::run_case(names[position]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
