// Usage: server [ADDRESS:]PORT
// Serves `demap`: on the GPU if nvcc compiled this file, and else on the CPU. Port 0 picks a free one.
#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>

#include "demapper.hxx"
#include "link.hpp"

namespace remote {
namespace {

#if defined(__CUDACC__)
using Session = demapper::gpu::Session;
#else
using Session = demapper::Session;
#endif

constexpr std::size_t most_clients = 16;
constexpr std::size_t words_per_client = most_symbols * (4 + Session::bits_per_symbol);

class Server {
 public:
  explicit Server(const sockaddr_in& address) : worker_(address, most_clients * words_per_client) {
    session_.reserve(most_symbols);
    for (std::size_t position = 0; position < most_clients; ++position) {
      clients_[position].inputs = worker_.memory() + position * words_per_client;
      clients_[position].llrs = clients_[position].inputs + 4 * most_symbols;
    }
    worker_.deliver_to(*this);
    listen(address);
  }

  int port() const {
    ucp_listener_attr_t attributes{};
    attributes.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
    require(ucp_listener_query(listener_.get(), &attributes), "find its port");
    return ntohs(reinterpret_cast<const sockaddr_in&>(attributes.sockaddr).sin_port);
  }

  /// Never waits for a client, so one that stalls or dies delays no other.
  void poll() {
    worker_.poll();
    for (Client& client : clients_) {
      if (client.link.is_broken()) client.link.close();
      if (client.has_request && client.link.peer() != nullptr && client.link.is_quiet()) answer(client);
    }
  }

  void take(const Message& message) {
    if ((message.details->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) == 0) return;
    Client* client =
        find([&](const Client& other) { return other.link.peer() == message.details->reply_ep; });
    if (client == nullptr || client->has_request) return;
    client->request = judged(message);
    client->has_request = true;
    if (client->request.status == Status::done)
      client->link.receiving.follow(worker_.fetch(message, client->inputs));
  }

 private:
  struct Client {
    Connection link;
    std::int16_t* inputs = nullptr;
    std::int16_t* llrs = nullptr;
    Header request{};
    Header reply{};
    bool has_request = false;
  };

  static Header judged(const Message& message) {
    Header header{{}, 0, 0, Status::malformed};
    if (message.header_bytes != sizeof header) return header;
    std::memcpy(&header, message.header, sizeof header);
    header.status = Status::done;
    if (message.bytes != sizeof(std::int16_t) * 4 * header.symbols) header.status = Status::malformed;
    if (header.symbols > most_symbols) header.status = Status::too_large;
    if (std::memcmp(header.fingerprint, demapper::fingerprint, sizeof header.fingerprint) != 0)
      header.status = Status::other_model;
    return header;
  }

  template <class Test>
  Client* find(Test test) {
    Client* found = std::find_if(clients_.begin(), clients_.end(), test);
    return found == clients_.end() ? nullptr : found;
  }

  void listen(const sockaddr_in& address) {
    ucp_listener_params_t options{};
    options.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    options.sockaddr = {reinterpret_cast<const sockaddr*>(&address), sizeof address};
    options.conn_handler = {
        [](ucp_conn_request_h request, void* self) { static_cast<Server*>(self)->admit(request); }, this};
    ucp_listener_h listener = nullptr;
    require(ucp_listener_create(worker_.get(), &options, &listener), "listen");
    listener_.reset(listener);
  }

  void admit(ucp_conn_request_h request) {
    if (Client* client = find([](const Client& other) { return other.link.is_closed(); })) {
      client->has_request = false;
      client->link.accept(worker_, request);
    } else {
      ucp_listener_reject(listener_.get(), request);
    }
  }

  void answer(Client& client) {
    Header& reply = client.reply = client.request;
    const std::size_t count = reply.symbols;
    try {
      if (reply.status == Status::done)
        session_.demap(count, client.inputs, client.inputs + 2 * count, client.llrs, reply.scale);
    } catch (const demapper::Error& error) {
      std::fprintf(stderr, "%s\n", error.what());
      reply.status = Status::failed;
    }
    const std::size_t llrs = reply.status == Status::done ? count * Session::bits_per_symbol : 0;
    client.has_request = false;
    client.link.sending.follow(
        worker_.send(client.link.peer(), reply, client.llrs, llrs * sizeof(std::int16_t)));
  }

  Worker worker_;
  Session session_;
#if defined(__CUDACC__)
  demapper::gpu::Registration pinned_ =
      session_.register_buffer(worker_.memory(), most_clients* words_per_client * sizeof(std::int16_t));
#endif
  std::array<Client, most_clients> clients_;
  std::unique_ptr<ucp_listener, void (*)(ucp_listener_h)> listener_{nullptr, ucp_listener_destroy};
};

volatile std::sig_atomic_t must_stop = 0;

}  // namespace
}  // namespace remote

int main(int count, char** arguments) try {
  if (count != 2) throw std::runtime_error("usage: server [ADDRESS:]PORT");
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { remote::must_stop = 1; });
  remote::Server server(remote::parse_address(arguments[1]));
  std::printf("listening on port %d\n", server.port());
  std::fflush(stdout);
  while (remote::must_stop == 0) server.poll();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
