#pragma once

#include "codegen/cuda/stage_writer.hpp"

namespace onnx2cpp::codegen::cuda {

/// What tiles and bands have in common: stages, barriers, and loads that start ahead of their stages.
class ChainWriter {
 public:
  ChainWriter(DeviceFunction& function, const GpuKernel& plan) : code_(function), plan_(plan) {}
  virtual ~ChainWriter() = default;

 protected:
  using Arrays = std::vector<std::pair<const Fetch*, std::string>>;

  /// Of a stage, as texts.
  struct Rows {
    std::string first;
    std::string count;
  };

  virtual Rows rows_of(std::size_t stage) const = 0;
  /// Declares `round` and the indices that early loads use, and calls `bind_early`.
  virtual void for_each_round(const Piece& piece, const Code::Body& body) = 0;
  virtual void run(const Piece& piece, std::size_t stage) = 0;

  /// In the order of their stages.
  std::vector<const ir::Buffer*> locals() const;
  std::string element_type(const ir::Buffer* buffer) const;
  void write_phase(std::size_t phase);
  /// For those early loads that have none yet.
  Arrays declare_arrays(const Piece& piece, bool only_constants);
  void fill(const Piece& piece, const Arrays& arrays);
  void bind_early(const Piece& piece);

  DeviceFunction& code_;
  const GpuKernel& plan_;
  std::unordered_map<const Fetch*, std::string> arrays_;  ///< Of the early loads so far.

 private:
  bool is_local(const ir::Buffer* buffer) const { return plan_.locals.contains(buffer); }
  void start_loads(std::size_t stage);
  void write_loads(const Piece& piece, bool only_constants);
  void declare_float_product(const ir::MatMul& product, std::size_t stage);
  void declare_product(const ir::MatMul& product, std::size_t stage);
  void run_stage(std::size_t stage);
  std::string tile_of(const ir::Buffer* buffer, ir::Expr width, const Rows& rows);
};

}  // namespace onnx2cpp::codegen::cuda
