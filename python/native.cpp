// The part of a call that must be fast. Whatever it doesn't take as it stands, the Python side converts or
// explains.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <set>
#include <utility>

#include "cli/harness/loaded_model.hpp"

namespace nb = nanobind;

namespace onnx2cpp::python {
namespace {

using harness::LoadedModel;
using Sizes = std::vector<std::size_t>;
using Addresses = std::vector<std::uintptr_t>;

/// A NumPy dtype and, for each axis, a fixed extent, or ~K for the free dimension (inputs) or count (outputs)
/// K.
using Port = std::pair<nb::object, std::vector<std::int64_t>>;

/// The memory of dense arrays, held in place.
class Views {
 public:
  explicit Views(std::size_t most) { views_.reserve(most); }
  ~Views() {
    for (Py_buffer& view : views_) PyBuffer_Release(&view);
  }
  Views(const Views&) = delete;
  Views& operator=(const Views&) = delete;

  /// Null unless the array is dense and aligned.
  const Py_buffer* add(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), &views_.emplace_back(), PyBUF_C_CONTIGUOUS) != 0) {
      PyErr_Clear();
      views_.pop_back();
      return nullptr;
    }
    const Py_buffer& view = views_.back();
    return reinterpret_cast<std::uintptr_t>(view.buf) % static_cast<std::size_t>(view.itemsize) == 0
               ? &view
               : nullptr;
  }

 private:
  std::vector<Py_buffer> views_;
};

/// A session, and the arguments of its call.
struct Slot {
  std::unique_ptr<LoadedModel> model;
  Sizes dims;
  Sizes shape;
  Sizes counts;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
};

/// Sessions of one library: as many as threads have called it at once. The GIL guards the idle ones.
class Sessions {
 public:
  Sessions(std::string path, std::string name, int device, std::string options, std::uint64_t seed)
      : path_(std::move(path)),
        name_(std::move(name)),
        device_(device),
        options_(std::move(options)),
        next_seed_(seed) {
    const Lease first(*this);
  }

  Sessions(const Sessions&) = delete;
  Sessions& operator=(const Sessions&) = delete;

  std::string describe() { return Lease(*this)->model->describe(); }

  void set_ports(std::vector<Port> inputs, std::set<std::size_t> optional_inputs, std::vector<Port> outputs,
                 std::size_t dims, std::size_t counts, std::vector<Sizes> factors) {
    factors_ = std::move(factors);
    inputs_ = std::move(inputs);
    optional_inputs_ = std::move(optional_inputs);
    outputs_ = std::move(outputs);
    dim_count_ = dims;
    count_count_ = counts;
  }

  /// None unless each array has the right dtype and shape and is dense, or is None for an optional input.
  nb::object try_run(const nb::tuple& arrays) {
    if (arrays.size() != inputs_.size()) return nb::none();
    const Lease slot(*this);
    Views views(inputs_.size() + outputs_.size());
    slot->dims.assign(dim_count_, unknown);
    slot->inputs.clear();
    for (std::size_t position = 0; position < inputs_.size(); ++position) {
      const nb::handle array = arrays[position];
      const auto& [dtype, axes] = inputs_[position];
      if (array.is_none() && optional_inputs_.contains(position)) {
        slot->inputs.push_back(nullptr);
        continue;
      }
      if (!array.type().is(ndarray_) || !array.attr(dtype_name_).is(dtype)) return nb::none();
      const Py_buffer* view = views.add(array);
      if (view == nullptr || !bind_dims(*view, axes, factors_[position], slot->dims)) return nb::none();
      slot->inputs.push_back(view->buf);
    }
    std::ranges::replace(slot->dims, unknown, std::size_t{0});
    nb::list results;
    slot->outputs.clear();
    for (const auto& [dtype, axes] : outputs_) {
      slot->shape.resize(axes.size());
      slot->model->output_shape(slot->outputs.size(), slot->dims.data(), slot->shape.data());
      const nb::object array = empty_(tuple_of(slot->shape), dtype);
      slot->outputs.push_back(views.add(array)->buf);
      results.append(array);
    }
    slot->counts.resize(count_count_);
    {
      const nb::gil_scoped_release release;
      slot->model->run(slot->dims.data(), slot->inputs.data(), slot->outputs.data(), slot->counts.data());
    }
    return count_count_ == 0 ? nb::object(results) : trimmed(results, slot->counts);
  }

  Sizes output_shape(std::size_t output, const Sizes& dims) {
    Sizes shape(outputs_.at(output).second.size());
    Lease(*this)->model->output_shape(output, dims.data(), shape.data());
    return shape;
  }

  /// Queues a call on CUDA's default stream, and has `wait` wait for it.
  void run_on_device(const Sizes& dims, const Addresses& inputs, const Addresses& outputs,
                     const nb::callable& wait) {
    const Lease slot(*this);
    slot->inputs.clear();
    slot->outputs.clear();
    // NOLINTBEGIN(performance-no-int-to-ptr)
    for (const std::uintptr_t address : inputs)
      slot->inputs.push_back(reinterpret_cast<const void*>(address));
    for (const std::uintptr_t address : outputs) slot->outputs.push_back(reinterpret_cast<void*>(address));
    // NOLINTEND(performance-no-int-to-ptr)
    {
      const nb::gil_scoped_release release;
      slot->model->enqueue(nullptr, dims.data(), slot->inputs.data(), slot->outputs.data(), nullptr);
    }
    wait();
    slot->model->check();
  }

  /// From here on there is one session, since it keeps state.
  void keep_to_one() { is_single_ = true; }
  void reset() { Lease(*this)->model->reset(); }

  nb::object read_state(std::size_t position, std::size_t rank, nb::handle dtype) {
    const Lease slot(*this);
    Sizes shape(rank);
    slot->model->call("state_shape", position, shape.data());
    nb::object array = empty_(tuple_of(shape), dtype);
    slot->model->call("read_state", position, Views(1).add(array)->buf);
    return array;
  }

  /// The caller has checked the type and the rank.
  void write_state(std::size_t position, nb::handle array) {
    Views views(1);
    const Py_buffer* view = views.add(array);
    if (view == nullptr) throw nb::value_error("a state needs a dense array");
    const Sizes shape(view->shape, view->shape + view->ndim);
    Lease(*this)->model->call("write_state", position, shape.data(), static_cast<const void*>(view->buf));
  }

  /// Sessions that are made later read the file too, so it must stay as it is.
  void load_weights(const std::string& path) {
    for (LoadedModel* model : all_) model->call("prepare_weights", path.c_str());
    for (LoadedModel* model : all_) model->call("switch_weights");
    weights_option_ = "weights=" + path + ",";
  }

  /// The caller has checked the sizes.
  void demap(std::size_t count, nb::handle symbols, nb::handle magnitudes, nb::handle llrs, float scale) {
    Views views(3);
    const auto address_of = [&](nb::handle array) {
      const Py_buffer* view = views.add(array);
      if (view == nullptr) throw nb::value_error("demap needs dense arrays");
      return view->buf;
    };
    void* const addresses[] = {address_of(symbols), address_of(magnitudes), address_of(llrs)};
    const Lease slot(*this);
    const nb::gil_scoped_release release;
    slot->model->demap(count, addresses[0], addresses[1], addresses[2], scale);
  }

 private:
  static constexpr std::size_t unknown = SIZE_MAX;

  class Lease {
   public:
    explicit Lease(Sessions& owner) : owner_(owner) {
      if (owner.idle_.empty()) {
        if (owner.is_single_)
          throw harness::Failure(
              "another thread is using this model, which keeps state; compile one for each");
        slot_ = std::make_unique<Slot>();
        slot_->model =
            std::make_unique<LoadedModel>(owner.path_, owner.name_, owner.device_, owner.next_options());
        owner.all_.push_back(slot_->model.get());
      } else {
        slot_ = std::move(owner.idle_.back());
        owner.idle_.pop_back();
      }
    }
    ~Lease() { owner_.idle_.push_back(std::move(slot_)); }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    Slot* operator->() const { return slot_.get(); }

   private:
    Sessions& owner_;
    std::unique_ptr<Slot> slot_;
  };

  /// Sessions with one seed would give all threads the same random numbers.
  std::string next_options() {
    constexpr std::uint64_t far_from_any_users = 0xD1B54A32D192ED03;
    const std::uint64_t seed = std::exchange(next_seed_, next_seed_ + far_from_any_users);
    return options_ + (options_.empty() ? "" : ",") + weights_option_ + "seed=" + std::to_string(seed);
  }

  static bool bind_dims(const Py_buffer& view, const std::vector<std::int64_t>& axes, const Sizes& factors,
                        Sizes& dims) {
    if (static_cast<std::size_t>(view.ndim) != axes.size()) return false;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const auto extent = static_cast<std::size_t>(view.shape[axis]);
      auto fixed = static_cast<std::size_t>(axes[axis]);
      std::size_t& wanted = axes[axis] >= 0 ? fixed : dims[~fixed];
      if (wanted == unknown) wanted = factors[axis] == 1 ? extent : extent / factors[axis];
      if (wanted * factors[axis] != extent) return false;
    }
    return true;
  }

  static nb::object tuple_of(const Sizes& shape) {
    nb::object tuple = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(shape.size())));
    Py_ssize_t axis = 0;
    for (const std::size_t extent : shape) PyTuple_SetItem(tuple.ptr(), axis++, PyLong_FromSize_t(extent));
    return tuple;
  }

  /// Outputs are allocated at their bounds, and hold their data densely at the true sizes.
  nb::object trimmed(const nb::list& bounded, const Sizes& counts) const {
    nb::list results;
    for (const auto& [dtype, axes] : outputs_) {
      const nb::object array = bounded[results.size()];
      auto shape = nb::cast<Sizes>(array.attr("shape"));
      for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        if (axes[axis] < 0) shape[axis] = counts[static_cast<std::size_t>(~axes[axis])];
      }
      const std::size_t size =
          std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>());
      results.append(array.attr("ravel")()[nb::slice(size)].attr("reshape")(tuple_of(shape)));
    }
    return results;
  }

  std::string path_;
  std::string name_;
  int device_;
  std::string options_;
  std::string weights_option_;  ///< Overrides that of `options_`.
  bool is_single_ = false;
  std::uint64_t next_seed_;
  std::vector<Port> inputs_;
  std::vector<Sizes> factors_;  ///< By input and axis: how many times its dimension the extent is.
  std::set<std::size_t> optional_inputs_;
  std::vector<Port> outputs_;
  std::size_t dim_count_ = 0;
  std::size_t count_count_ = 0;
  std::vector<std::unique_ptr<Slot>> idle_;
  std::vector<LoadedModel*> all_;
  nb::object ndarray_ = nb::module_::import_("numpy").attr("ndarray");
  nb::object empty_ = nb::module_::import_("numpy").attr("empty");
  nb::object dtype_name_ = nb::steal(PyUnicode_InternFromString("dtype"));
};

/// A DLPack capsule's tensor, which lives as long as this does.
struct DeviceTensor {
  nb::ndarray<nb::ro> array;

  Sizes shape() const { return {array.shape_ptr(), array.shape_ptr() + array.ndim()}; }

  bool is_dense() const {
    std::size_t stride = 1;
    for (std::size_t axis = array.ndim(); axis-- > 0; stride *= array.shape(axis)) {
      if (array.shape(axis) > 1 && static_cast<std::size_t>(array.stride(axis)) != stride)
        return array.size() == 0;
    }
    return true;
  }
};

}  // namespace
}  // namespace onnx2cpp::python

NB_MODULE(_native, module) {
  using namespace onnx2cpp::python;
  nb::set_leak_warnings(false);  // Models often live in globals until the interpreter ends.
  const nb::exception<onnx2cpp::harness::Failure> error(module, "Error", PyExc_RuntimeError);
  nb::class_<Sessions>(module, "Sessions")
      .def(nb::init<std::string, std::string, int, std::string, std::uint64_t>())
      .def("describe", &Sessions::describe)
      .def("set_ports", &Sessions::set_ports)
      .def("try_run", &Sessions::try_run)
      .def("output_shape", &Sessions::output_shape)
      .def("run_on_device", &Sessions::run_on_device)
      .def("keep_to_one", &Sessions::keep_to_one)
      .def("reset", &Sessions::reset)
      .def("read_state", &Sessions::read_state)
      .def("write_state", &Sessions::write_state)
      .def("load_weights", &Sessions::load_weights)
      .def("demap", &Sessions::demap);
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def(nb::init<nb::ndarray<nb::ro>>())
      .def_prop_ro(
          "address",
          [](const DeviceTensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.array.data()); })
      .def_prop_ro("type",
                   [](const DeviceTensor& tensor) {
                     return std::pair<int, int>(tensor.array.dtype().code, tensor.array.dtype().bits);
                   })
      .def_prop_ro("shape", &DeviceTensor::shape)
      .def_prop_ro("is_dense", &DeviceTensor::is_dense);
}
