// Usage: bad_requests PORT FINGERPRINT. Sends what no Demapper would, and prints the status of each reply.
#include <chrono>
#include <cstdio>
#include <optional>

#include "examples/remote/link.hpp"

namespace {

struct Replies {
  std::optional<remote::Header> last;

  void take(const remote::Message& message) { std::memcpy(&last.emplace(), message.header, sizeof *last); }
};

}  // namespace

int main(int, char** arguments) try {
  constexpr std::uint32_t too_many = remote::most_symbols + 1;
  const sockaddr_in server = remote::parse_address(arguments[1]);
  remote::Worker worker(server, std::size_t{4} * too_many);
  Replies replies;
  worker.deliver_to(replies);
  remote::Connection link;
  link.connect(worker, server);

  const auto ask = [&](const char* fingerprint, std::uint32_t symbols, std::size_t bytes) {
    remote::Header header{{}, symbols, 1, remote::Status::done};
    std::memcpy(header.fingerprint, fingerprint, sizeof header.fingerprint);
    replies.last.reset();
    link.sending.follow(worker.send(link.peer(), header, worker.memory(), bytes));
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (!(replies.last && link.is_quiet()) && std::chrono::steady_clock::now() < deadline) worker.poll();
    std::printf("%d ", replies.last ? static_cast<int>(replies.last->status) : -1);
  };
  ask(arguments[2], 100, 8);
  ask(arguments[2], 1, 100000);
  ask("0123456789abcdef", 1, 8);
  ask(arguments[2], too_many, std::size_t{8} * too_many);
  ask(arguments[2], UINT32_MAX, 8);
  ask(arguments[2], 1, 8);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
