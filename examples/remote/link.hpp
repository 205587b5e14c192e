// What the server and the client share: the messages, and owners of UCX's resources.
#pragma once

#include <arpa/inet.h>
#include <ucp/api/ucp.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace remote {

/// A slot of 273 resource blocks.
constexpr std::size_t most_symbols = std::size_t{273} * 12 * 14;
constexpr std::size_t most_eager_bytes = 8000;

enum class Status : std::uint32_t { done, malformed, other_model, too_large, failed };

/// Heads a request, whose data is the symbols and then the magnitudes, and its reply, whose data is the LLRs.
struct Header {
  char fingerprint[16];
  std::uint32_t symbols;
  float scale;
  Status status;
};

inline void require(ucs_status_t status, const char* action) {
  if (status != UCS_OK)
    throw std::runtime_error(std::string("UCX failed to ") + action + ": " + ucs_status_string(status));
}

inline unsigned long parse_number(const std::string& text, unsigned long most, const char* role) {
  const bool is_number =
      !text.empty() && text.size() < 10 && text.find_first_not_of("0123456789") == std::string::npos;
  if (is_number && std::stoul(text) <= most) return std::stoul(text);
  throw std::runtime_error(std::string(role) + " is a number up to " + std::to_string(most) + ", not '" +
                           text + "'");
}

/// From "PORT", which is on loopback, or from "IPV4:PORT".
inline sockaddr_in parse_address(const std::string& text) {
  const std::size_t colon = text.find(':');
  const std::string host = colon == std::string::npos ? "127.0.0.1" : text.substr(0, colon);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(parse_number(text.substr(colon + 1), UINT16_MAX, "a port"));
  if (inet_pton(AF_INET, host.c_str(), &address.sin_addr) != 1)
    throw std::runtime_error("'" + host + "' is no IPv4 address");
  return address;
}

/// An operation that is over, or goes on while its worker is polled.
class Operation {
 public:
  Operation() = default;
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation() { follow(nullptr); }

  void follow(ucs_status_ptr_t request) {
    if (UCS_PTR_IS_PTR(request_)) ucp_request_free(request_);
    request_ = request;
  }
  ucs_status_t status() const {
    return UCS_PTR_IS_PTR(request_) ? ucp_request_check_status(request_) : UCS_PTR_STATUS(request_);
  }
  bool is_over() const { return status() != UCS_INPROGRESS; }
  bool has_failed() const { return is_over() && status() != UCS_OK; }

 private:
  ucs_status_ptr_t request_ = nullptr;
};

/// What a worker's handler is given. The data is there already, or waits at the sender for a rendezvous.
struct Message {
  const void* header;
  std::size_t header_bytes;
  void* data;
  std::size_t bytes;
  const ucp_am_recv_param_t* details;
};

/// One thread's access to UCX, with memory that is registered once.
class Worker {
 public:
  Worker(const sockaddr_in& address, std::size_t words) : memory_(words) {
    // Without this, UCX avoids shared memory for connections that must notice a dead peer.
    setenv("UCX_MM_ERROR_HANDLING", "y", 0);
    // A restarted server takes its port back at once.
    setenv("UCX_CM_REUSEADDR", "y", 0);
    ucp_config_t* configuration = nullptr;
    require(ucp_config_read(nullptr, nullptr, &configuration), "read its configuration");
    const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> owner(configuration, ucp_config_release);
    // UCX's TCP transport would listen on every interface.
    if (ntohl(address.sin_addr.s_addr) >> 24 == 127) {
      require(ucp_config_modify(configuration, "NET_DEVICES", "lo"), "keep to loopback");
      require(ucp_config_modify(configuration, "SOCKADDR_TLS_PRIORITY", "tcp"), "keep to loopback");
    }
    ucp_params_t features{};
    features.field_mask = UCP_PARAM_FIELD_FEATURES;
    features.features = UCP_FEATURE_AM;
    ucp_context_h context = nullptr;
    require(ucp_init(&features, configuration, &context), "start");
    context_.reset(context);
    register_memory();
    const ucp_worker_params_t defaults{};
    ucp_worker_h worker = nullptr;
    require(ucp_worker_create(context, &defaults, &worker), "create a worker");
    worker_.reset(worker);
  }

  ucp_worker_h get() const { return worker_.get(); }
  std::int16_t* memory() { return memory_.data(); }
  void poll() const { ucp_worker_progress(get()); }

  /// `poll` calls `receiver.take(message)`. Data that it does not fetch is dropped.
  template <class Receiver>
  void deliver_to(Receiver& receiver) {
    ucp_am_handler_param_t handler{};
    handler.field_mask =
        UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.arg = &receiver;
    handler.cb = [](void* self, const void* header, std::size_t header_bytes, void* data, std::size_t bytes,
                    const ucp_am_recv_param_t* details) {
      static_cast<Receiver*>(self)->take({header, header_bytes, data, bytes, details});
      return UCS_OK;
    };
    require(ucp_worker_set_am_recv_handler(get(), &handler), "set a handler");
  }

  /// The header, and the data in `memory()`, must stay as they are until the operation is over.
  ucs_status_ptr_t send(ucp_ep_h peer, const Header& header, const void* data, std::size_t bytes) const {
    ucp_request_param_t options = registered();
    options.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    options.flags =
        UCP_AM_SEND_FLAG_REPLY | (bytes <= most_eager_bytes ? UCP_AM_SEND_FLAG_EAGER : UCP_AM_SEND_FLAG_RNDV);
    return ucp_am_send_nbx(peer, 0, &header, sizeof header, data, bytes, &options);
  }

  /// Brings a message's data to a place in `memory()`. Call it inside the handler.
  ucs_status_ptr_t fetch(const Message& message, void* place) const {
    if ((message.details->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) {
      if (message.bytes != 0) std::memcpy(place, message.data, message.bytes);
      return nullptr;
    }
    const ucp_request_param_t options = registered();
    return ucp_am_recv_data_nbx(get(), message.data, place, message.bytes, &options);
  }

 private:
  struct Unmap {
    ucp_context_h context;
    void operator()(ucp_mem_h memory) const { ucp_mem_unmap(context, memory); }
  };

  void register_memory() {
    ucp_mem_map_params_t range{};
    range.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    range.address = memory_.data();
    range.length = memory_.size() * sizeof(std::int16_t);
    ucp_mem_h registration = nullptr;
    require(ucp_mem_map(context_.get(), &range, &registration), "register memory");
    registration_ = {registration, Unmap{context_.get()}};
  }

  ucp_request_param_t registered() const {
    ucp_request_param_t options{};
    options.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH;
    options.memh = registration_.get();
    return options;
  }

  std::vector<std::int16_t> memory_;
  std::unique_ptr<ucp_context, void (*)(ucp_context_h)> context_{nullptr, ucp_cleanup};
  std::unique_ptr<ucp_mem, Unmap> registration_{nullptr, Unmap{nullptr}};
  std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> worker_{nullptr, ucp_worker_destroy};
};

/// An endpoint with one message at most on its way in each direction. It can be opened again once closed.
class Connection {
 public:
  Operation sending;
  Operation receiving;

  Connection() = default;
  ~Connection() { close(); }

  void connect(const Worker& worker, const sockaddr_in& server) {
    ucp_ep_params_t options{};
    options.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR;
    options.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
    options.sockaddr = {reinterpret_cast<const sockaddr*>(&server), sizeof server};
    open(worker, options);
  }

  void accept(const Worker& worker, ucp_conn_request_h request) {
    ucp_ep_params_t options{};
    options.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
    options.conn_request = request;
    open(worker, options);
  }

  ucp_ep_h peer() const { return peer_; }
  bool is_broken() const {
    return peer_ != nullptr && (is_lost_ || sending.has_failed() || receiving.has_failed());
  }
  bool is_quiet() const { return sending.is_over() && receiving.is_over(); }
  /// UCX no longer touches its buffers.
  bool is_closed() const { return peer_ == nullptr && closing_.is_over() && is_quiet(); }

  /// Waits for nothing, and cancels what is on its way.
  void close() {
    if (peer_ == nullptr) return;
    ucp_request_param_t options{};
    options.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    options.flags = UCP_EP_CLOSE_FLAG_FORCE;
    closing_.follow(ucp_ep_close_nbx(peer_, &options));
    peer_ = nullptr;
  }

 private:
  void open(const Worker& worker, ucp_ep_params_t options) {
    options.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    options.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    options.err_handler = {
        [](void* self, ucp_ep_h, ucs_status_t) { static_cast<Connection*>(self)->is_lost_ = true; }, this};
    is_lost_ = false;
    sending.follow(nullptr);
    receiving.follow(nullptr);
    if (ucp_ep_create(worker.get(), &options, &peer_) != UCS_OK) peer_ = nullptr;
  }

  ucp_ep_h peer_ = nullptr;
  bool is_lost_ = false;
  Operation closing_;
};

}  // namespace remote
