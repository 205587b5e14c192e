// Usage: driver MODEL run|demap SCALE THREADS WEIGHTS [DIMENSION...]
// Makes one call of a generated header, which the command line includes and lists in MODELS.
//
// Standard input has the call's buffers in order, each as three 64-bit words (bytes, alignment, the index of
// an earlier buffer that it is, or its own) and then its bytes. Standard output gets every buffer's bytes
// after the call, and standard error the number of allocations, or the message of an Error, with exit
// status 3.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/allocations.h"

#if !defined(MODELS)
#include "model.hxx"
#define MODELS(X) X(model)
#endif

namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "expected that %s\n", what);
  std::exit(1);
}

struct Argument {
  std::uint64_t bytes, alignment, same_as;
  std::vector<unsigned char> contents;
};

std::vector<Argument> read_arguments() {
  std::vector<Argument> arguments;
  for (std::uint64_t head[3]; std::fread(head, sizeof head, 1, stdin) == 1;) {
    Argument argument{head[0], head[1], head[2], std::vector<unsigned char>(head[0])};
    require(head[0] == 0 || std::fread(argument.contents.data(), head[0], 1, stdin) == 1,
            "the input is whole");
    arguments.push_back(std::move(argument));
  }
  return arguments;
}

/// Each buffer lies among guard bytes, and ends `slack` elements before a page that can't be read.
class Placement {
 public:
  Placement(const std::vector<Argument>& arguments, std::size_t slack) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    for (const Argument& argument : arguments) {
      const std::size_t size = (argument.bytes / page + 2) * page;
      void* mapping = mmap(nullptr, size + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      require(mapping != MAP_FAILED && mprotect(mapping, size, PROT_READ | PROT_WRITE) == 0,
              "there is memory");
      auto* start = static_cast<unsigned char*>(mapping);
      std::fill_n(start, size, guard);
      unsigned char* data = start + size - slack * argument.alignment - argument.bytes;
      std::copy(argument.contents.begin(), argument.contents.end(), data);
      regions_.push_back({start, data, data + argument.bytes, start + size});
      pointers.push_back(regions_[argument.same_as].data);
    }
  }

  std::string checked_contents() const {
    const auto is_guard = [](unsigned char byte) { return byte == guard; };
    std::string contents;
    for (std::size_t index = 0; index < regions_.size(); ++index) {
      const Region& region = regions_[index];
      require(std::all_of(region.start, region.data, is_guard) &&
                  std::all_of(region.data_end, region.end, is_guard),
              "nothing is written outside a buffer");
      contents.append(static_cast<const char*>(pointers[index]), region.data_end - region.data);
    }
    return contents;
  }

  std::vector<void*> pointers;

 private:
  static constexpr unsigned char guard = 0xa5;
  struct Region {
    unsigned char *start, *data, *data_end, *end;
  };
  std::vector<Region> regions_;
};

struct Request {
  bool is_demap;
  float scale;
  int threads;
  const char* weights;
  std::vector<std::size_t> dimensions;
  std::vector<Argument> arguments;
};

template <class Session, std::size_t... index>
void reserve(Session& session, [[maybe_unused]] const std::size_t* dimensions,
             std::index_sequence<index...>) {
  session.reserve(dimensions[index]...);
}

template <class Session>
auto demap(Session& session, const Request& request, void* const* buffers, int)
    -> decltype(void(Session::bits_per_symbol)) {
  session.demap(request.dimensions[0], static_cast<const std::int16_t*>(buffers[0]),
                static_cast<const std::int16_t*>(buffers[1]), static_cast<std::int16_t*>(buffers[2]),
                request.scale);
}

template <class Session>
void demap(Session&, const Request&, void* const*, long) {
  require(false, "the model has demap");
}

template <class Session, class Options>
void call_twice(const Request& request, Placement (&placements)[2]) {
  Options options;
  options.threads = request.threads;
  if (*request.weights) options.weights = request.weights;
  Session made(options);
  reserve(made, request.dimensions.data(), std::make_index_sequence<Session::dimensions.size()>());
  Session session(std::move(made));
  const std::size_t before = allocation_count();
  for (Placement& placement : placements) {
    void* const* buffers = placement.pointers.data();
    if (request.is_demap) {
      demap(session, request, buffers, 0);
    } else {
      session.run_untyped(request.dimensions.data(), buffers, buffers + Session::inputs.size());
    }
  }
  std::fprintf(stderr, "%zu", allocation_count() - before);
  require(placements[0].checked_contents() == placements[1].checked_contents(),
          "equal inputs give equal bits");
  require(std::fegetround() == FE_TONEAREST, "the rounding mode stays");
}

template <class Session, class Options, class Error>
int serve(const Request& request) {
  Placement placements[2] = {{request.arguments, 0}, {request.arguments, 1}};
  int status = 0;
#if defined(__cpp_exceptions)
  try {
    call_twice<Session, Options>(request, placements);
  } catch (const Error& error) {
    std::fputs(error.what(), stderr);
    status = 3;
  }
#else
  call_twice<Session, Options>(request, placements);
#endif
  const std::string contents = placements[0].checked_contents();
  std::fwrite(contents.data(), 1, contents.size(), stdout);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc >= 6, "there are five arguments or more");
  Request request{std::strcmp(argv[2], "demap") == 0,
                  std::stof(argv[3]),
                  std::stoi(argv[4]),
                  argv[5],
                  {},
                  read_arguments()};
  for (int index = 6; index < argc; ++index) request.dimensions.push_back(std::stoull(argv[index]));
#define SERVE(name) \
  if (std::strcmp(argv[1], #name) == 0) return serve<name::Session, name::Options, name::Error>(request);
  MODELS(SERVE)
  require(false, "the model is one of MODELS");
}
