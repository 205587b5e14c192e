#pragma once

#include <algorithm>
#include <chrono>

#include "demapper.hxx"
#include "link.hpp"

namespace remote {

/// `demap` on a server, or on this CPU whenever the server doesn't answer in time. For one thread.
/// UCX sees only buffers of our own, so a late reply can't touch the caller's.
class Demapper {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t bits_per_symbol = demapper::Session::bits_per_symbol;

  /// Waits up to `patience` for the server's first answer.
  Demapper(const sockaddr_in& server, Clock::duration timeout,
           Clock::duration patience = std::chrono::seconds(5))
      : server_(server), timeout_(timeout), worker_(server, most_symbols * (4 + bits_per_symbol)) {
    local_.reserve(most_symbols);
    std::memcpy(request_.fingerprint, demapper::fingerprint, sizeof request_.fingerprint);
    worker_.deliver_to(*this);
    if (is_ready()) exchange(0, 1, Clock::now() + patience);
  }

  /// Returns whether the server computed the LLRs.
  bool demap(std::size_t count, const std::int16_t* symbols, const std::int16_t* magnitudes,
             std::int16_t* llrs, float scale = 0) {
    const Clock::time_point deadline = Clock::now() + timeout_;
    if (count > most_symbols) {
      trouble_ = "the call is too large for the server";
    } else if (is_ready()) {
      std::copy_n(magnitudes, 2 * count, std::copy_n(symbols, 2 * count, worker_.memory()));
      if (exchange(count, scale, deadline)) {
        std::copy_n(received(), count * bits_per_symbol, llrs);
        return true;
      }
    }
    local_.demap(count, symbols, magnitudes, llrs, scale);
    return false;
  }

  /// Why the last call that stayed here did.
  const char* trouble() const { return trouble_; }

  void take(const Message& message) {
    if (!awaits_reply_) return;
    awaits_reply_ = false;
    Header reply{{}, 0, 0, Status::malformed};
    if (message.header_bytes == sizeof reply) std::memcpy(&reply, message.header, sizeof reply);
    const bool is_whole = message.bytes == request_.symbols * bits_per_symbol * sizeof(std::int16_t);
    status_ = reply.status == Status::done && !is_whole ? Status::malformed : reply.status;
    if (status_ == Status::done) link_.receiving.follow(worker_.fetch(message, received()));
  }

 private:
  static constexpr std::chrono::seconds retry_interval{1};

  std::int16_t* received() { return worker_.memory() + 4 * most_symbols; }
  bool is_busy() const { return awaits_reply_ || !link_.is_quiet(); }

  /// While an answer is overdue no call waits, and a lost server is tried again now and then.
  bool is_ready() {
    if (link_.peer() == nullptr || is_busy()) worker_.poll();
    if (link_.is_broken()) link_.close();
    if (link_.is_closed() && Clock::now() >= next_try_) {
      next_try_ = Clock::now() + retry_interval;
      awaits_reply_ = false;
      link_.connect(worker_, server_);
    }
    trouble_ = link_.peer() == nullptr ? "there is no connection" : "an earlier answer is overdue";
    return link_.peer() != nullptr && !is_busy();
  }

  bool exchange(std::size_t count, float scale, Clock::time_point deadline) {
    request_.symbols = static_cast<std::uint32_t>(count);
    request_.scale = scale;
    awaits_reply_ = true;
    link_.sending.follow(
        worker_.send(link_.peer(), request_, worker_.memory(), 4 * count * sizeof(std::int16_t)));
    while (is_busy() && !link_.is_broken() && Clock::now() < deadline) worker_.poll();
    trouble_ = link_.is_broken()                ? "there is no connection"
               : is_busy()                      ? "the server didn't answer in time"
               : status_ == Status::other_model ? "the server has another model"
               : status_ != Status::done        ? "the server couldn't serve the call"
                                                : "";
    return *trouble_ == '\0';
  }

  sockaddr_in server_;
  Clock::duration timeout_;
  Worker worker_;
  Header request_{};
  Connection link_;
  demapper::Session local_;
  Clock::time_point next_try_;
  bool awaits_reply_ = false;
  Status status_ = Status::done;
  const char* trouble_ = "";
};

}  // namespace remote
