#pragma once

#include <array>
#include <cstdint>

// The numbers behind the default decisions, where they don't follow from a Target. None bears on what is
// valid. Each line gives the cost or limit that its number stands for. They were set on the machines that
// target.cpp marks as measured, with the models of docs/performance.md and docs/gpu.md. `onnx2cpp tune` times
// alternatives.

namespace onnx2cpp::codegen::tuned {

using std::int64_t, std::size_t;

// Sizes that --size leaves open
constexpr double likely_extent = 4096;     // About a slot's symbols: large enough for throughput to decide.
constexpr double likely_gpu_extent = 256;  // The GPU's plans suffer more from a guess that is too large.
constexpr double likely_scatter_extent = 16;  // The positions beside a walk of unknown length may be few.

// Products
constexpr double fewest_product_columns = 4;  // Below it a plain reduction does as well, and stages nothing.
constexpr double deepest_narrow_product = 128;  // Two columns pay while the depth is too short for the lanes.
constexpr double least_window_overlap = 1.5;    // Windows that overlap less are as cheap to copy.
constexpr double fewest_transposed_channels = 8;   // Transposing then costs less than reading as many planes.
constexpr double most_weight_growth = 4;           // Of a folded matrix over the constants that make it,
constexpr double always_folded_weights = 1 << 22;  // unless it is this small.
constexpr double library_side = 512;  // OpenBLAS and cuBLAS draw level from this depth and width,
constexpr double library_rows = 64;   // and this many rows.

// Inlining and unrolling
constexpr size_t most_inlined_sites = 40;        // Keeps the analysis linear in a graph's size.
constexpr size_t largest_inlined_value = 400;    // In nodes; beyond, compilers slow down and registers spill.
constexpr int slow_operation_cost = 8;           // Of a division or a function, in additions.
constexpr double most_repeats = 1.1;             // Of real work: none, but for rounding at edges.
constexpr double most_cheap_repeats = 2.2;       // A store and a load cost about two cheap operations.
constexpr double most_searched_repeats = 10;     // Takes in a 3 x 3 window.
constexpr int64_t longest_unrolled_sum = 4;      // A loop's overhead exceeds so few terms.
constexpr int64_t largest_unrolled_window = 32;  // Takes in 5 x 5 filters.
constexpr int64_t longest_unrolled_line = 15;    // Of a larger filter; its weights still fit the registers.
constexpr size_t most_unrolled_nodes = 1000;     // Bounds the compiler's time.
constexpr int64_t fewest_stencil_loads = 6;      // From here on neighbouring outputs gain by sharing loads.
constexpr double least_reuse_for_copy = 2;   // Repays a transposed copy of an input; twice for few channels.
constexpr double largest_free_table = 1024;  // A reordered constant this small may exceed its source.

// Fusion
struct FusionLimits {
  double most_work_per_row;  // Iterations of one Reduce: a tile must leave work for other threads or blocks.
  double widest_row;         // Elements that one stage writes: about a second-level cache, or shared memory.
  size_t most_stages;        // Bounds the compiler's time.
};
constexpr FusionLimits cpu_fusion{65536, 32768, 48};
constexpr FusionLimits gpu_fusion{8192, 2048, 24};
constexpr size_t most_kernel_operations = 2048;  // A compiler's time grows faster than a function's length.
constexpr size_t furthest_move = 32;        // In steps; keeps the search for a partner or a source linear.
constexpr size_t longest_merged_body = 64;  // In steps; bounds the compiler's time.

// Memory
inline constexpr std::array most_slot_waste{8.0, 2.0};  // Neither gives the smaller arena for every model.
constexpr int64_t largest_inelastic_bytes = 64
                                            << 10;  // A bound this small is cheaper to reserve than to track.

// The CPU's tiles
constexpr double cache_share_of_tile = 0.75;      // Of the first level; weights pass through the rest.
constexpr double cache_share_of_weights = 0.875;  // Of the first level, in a loop over one row.
constexpr double cache_share_of_heavy_tile =
    1.5;  // Of the second level, where the weights overflow half of it.
constexpr int64_t element_work =
    3;  // Of a Map's element beside its operations, in multiply-adds of a product.
constexpr int64_t routine_work = 16;   // The same of an element that a routine reads.
constexpr double task_work = 1 << 15;  // In multiply-adds: hides the cost of handing a tile to a thread.
constexpr int64_t fewest_divided_rows = 16;      // Two threads then still have a whole block of rows each.
constexpr double narrowest_flattened_row = 256;  // In elements: hides the division that finds its place.
constexpr double most_branch_imbalance = 4;      // Beyond it the longer branch does better with all threads.
constexpr double cache_share_of_band = 0.5;      // Of the second level, for a sweep's widest tensor.
constexpr int64_t widest_swept_halo = 4096;      // In rows; bounds what is copied from band to band.
constexpr double fewest_bands = 4;               // A sweep of fewer finds its tensors in the caches anyway.
constexpr double fewest_group_repeats = 16;      // Repays a table that has a group's value for each channel.
constexpr int64_t most_tile_blocks = 4;          // Larger tiles gain nothing more on their weights.
constexpr int64_t largest_lone_tile = 144;  // In rows: half as many again, rather than a short second tile.
constexpr int64_t stencil_tile_blocks =
    8;  // A lone stencil keeps nothing in a tile, whose ends only cut lines.
constexpr int64_t largest_searched_tile = 1536;  // In rows; a whole number of blocks.
constexpr int64_t least_lane_tile = 64;  // Rows of a tile that are in the lanes: whole vectors on any target.
constexpr double view_sharing = 4;       // The rows of a view share most of their data.
constexpr int64_t streamed_caches = 4;   // A tensor of this many second-level caches is fetched ahead.

// The CPU's products
constexpr int64_t most_inlined_products = 300;  // Inlined, each takes a fifth of a second to compile.
constexpr int64_t widest_transposed_row = 16;   // Of a chain with rows in the lanes: one register block.
constexpr int64_t widest_lane_layer = 128;      // Its tiles stay in the first-level cache.
constexpr double fewest_lane_rows = 16;         // One vector of the widest kind.
constexpr double block_overhead = 2;            // Starting and storing a block of sums, in steps of depth.
constexpr double least_gain = 1.15;         // For a second method: smaller estimated gains aren't reliable.
constexpr int64_t fewest_narrow_steps = 3;  // Repays joining the lanes of a column.
constexpr size_t most_wide_panel_bytes =
    6 << 20;  // They gain nothing once weights come from beyond the caches.
constexpr int64_t fewest_skipping_columns = 128;    // Listing the terms costs about what 32 columns do,
constexpr int64_t fewest_skipping_terms = 64;       // and needs a depth to work on.
constexpr double fewest_packed_columns = 256;       // A wide matrix's rows lie in few sets of the caches,
constexpr double fewest_packed_terms = 128;         // which a deep strip of it overflows.
constexpr int64_t fewest_packing_rows = 16;         // Packing takes as long as a few rows do.
constexpr int64_t fewest_packed_nibbles = 1 << 14;  // Fewer weights are small as floats too. Bytes save half
constexpr int64_t fewest_packed_bytes = 1 << 18;  // as much, and wait until floats overflow the second level.
constexpr double fewest_patches = 16;  // Winograd's weights grow by up to 16 / 9, which fewer patches,
constexpr double most_weights_per_tap = 256 * 256;  // or larger filters, don't make up for.
constexpr int64_t longest_cut_filter = 64;  // In taps; a tile's transformed data still fit the second level.
constexpr double input_transform_cost = 3;  // Per point, in multiply-adds of a vector.
constexpr double output_transform_cost = 5;
constexpr size_t most_winograd_model_bytes = 128 << 20;  // Its weights come on top of the plain ones.

// The CPU's loop nests. Costs are in about half cycles.
constexpr double index_cost = 0.1;        // Index arithmetic mostly leaves the inner loop.
constexpr double insertion_cost = 2;      // Puts a scalar into its lane.
constexpr double vector_source_cost = 4;  // Of a ramp's comparison, or a widening load.
constexpr double division_cost = 5;
constexpr double extreme_cost = 4;  // Of a scalar min, max, rounding or half.
constexpr double library_call_cost = 30;
constexpr double vector_math_cost = 16;
constexpr double strided_lane_cost = 1.25;
constexpr double store_cost = 1.5;        // It fetches its cache line too, and writes it back.
constexpr double scalar_join_cost = 4;    // It waits for the one before it.
constexpr double horizontal_cost = 8;     // Joins the lanes of a vector.
constexpr double transposition_cost = 6;  // Of one vector, with its store.
constexpr int64_t group_size = 4;         // Outputs of a stencil at a time: their sums hide an FMA's latency.
constexpr int64_t most_grouped_loads = 64;    // More would spill the registers.
constexpr int64_t most_unrolled_loads = 32;   // At -O2 compilers leave even a loop of three moves rolled.
constexpr size_t most_unrolled_value = 32;    // In nodes; a longer value hides the loop's overhead.
constexpr size_t most_cpu_pieces = 64;        // Of a nest that is cut at seams; bounds the code's size.
constexpr size_t most_repeated_nodes = 600;   // A compiler takes about a second for as many.
constexpr int64_t most_byte_taps = 128;       // A filter of bytes is unrolled whole; this takes in 11 x 11.
constexpr int64_t most_byte_channels = 8192;  // It keeps a pixel of padding on the stack.
constexpr double least_byte_fill = 0.6;       // With less, float lanes that widen bytes are as fast.
constexpr double least_narrowing_fill = 0.8;  // And with less than this, those that read floats.

// The GPU's launches
constexpr int usual_threads = 256;    // Of a block: eight warps hide latency, and leave 255 registers each.
constexpr int wide_threads = 512;     // For wide rows or heavy weights; leaves 128 registers each.
constexpr int row_threads = 128;      // Where a thread takes a row: one warp for each scheduler.
constexpr int64_t small_work = 2048;  // What one block does in about the time of a launch.
constexpr int64_t most_searched_blocks = 8;  // One block can't do more blocks' work in the time of a launch.
constexpr size_t most_launch_steps = 24;     // The compiler's time grows faster than a kernel's length.
constexpr size_t long_region_stages = 8;     // Of a region that takes longer than a launch.
constexpr size_t most_passed_launches =
    3;  // A step that moves far forward keeps its results alive for longer.
constexpr int64_t heavy_tile_work =
    1 << 17;  // In multiply-adds; a second such block costs more than a late start.
constexpr size_t most_idle_launches =
    24;  // That are called off: as long as the host takes to read a condition,
constexpr size_t idle_launches_for_one = 6;      // and to make a launch outside a graph.
constexpr size_t most_recurrent_stages = 32;     // Bounds the compiler's time.
constexpr int64_t fewest_split_terms = 1 << 15;  // Of a reduction: repays a second launch.
constexpr int64_t long_reduction_terms = 1024;   // Keeps a whole block busy.
constexpr int64_t fewest_joined_channels = 32;   // A quarter of them still fills a sector of the cache.
constexpr int64_t few_elements = 1024;           // Of a reduction: leaves threads of the grid idle.
constexpr double fewest_warp_updates = 16;       // Of a scatter's walk: fills half a warp.
constexpr double fewest_row_columns = 8;         // Of a scatter: a quarter of a warp has work.
constexpr int64_t fewest_block_keys = 17;        // Of a selection; a thread is as quick with fewer.
constexpr double scatter_warps = 1024;           // For all of a scatter: eight on each multiprocessor.
constexpr double many_scatter_positions = 4096;  // Fill the GPU with a thread each.

// The GPU's chains
constexpr int64_t most_shared_bytes = 44
                                      << 10;    // With a row server's, within the 64 KB of every GPU's block.
constexpr int64_t most_local_bytes = 54 << 10;  // Without a row server; slices of a product need the rest.
constexpr int64_t most_chained_weights = 1 << 18;  // Each block reads them all.
constexpr int64_t most_lone_weights = 1 << 15;  // Beyond, the general kernel splits the columns among blocks.
constexpr int64_t fewest_shared_weights = 1 << 17;  // One block reads them in the time of three launches,
constexpr double most_sharing_rows = 512;           // and all blocks multiply so many rows by them.
constexpr int64_t many_product_rows = 256;          // Repay reading heavy weights into the tensor cores.
constexpr int64_t product_tile_rows = 32;           // Reads the weights seldom, and still gives many blocks.
constexpr int64_t small_tile_rows = 4;  // A block takes as long to multiply them as to load the weights.
constexpr int64_t fewest_varied_weights = 512;  // Of a chain that gains by smaller tiles for few rows.
constexpr int64_t most_small_tiles = 3;         // On each multiprocessor; with more, usual tiles are as fast.
constexpr int64_t fewest_image_rows = 16;       // In a batch of one; fewer may be the heads of one token.
constexpr int64_t longest_strip = 8;            // In rows, for a thread; a whole line may be twice that.
constexpr int64_t most_tile_lines = 4;          // Of 128 channels: two for each thread.
constexpr int64_t tile_elements = 1024;         // Of a chain without products: four for each thread.
constexpr int64_t heavy_cell_weights = 8192;    // A recurrent cell with more has work for `wide_threads`.
constexpr int64_t widest_thread_row = 64;       // Two such rows fit a thread's registers.
constexpr int64_t fewest_thread_rows = 64;      // Two warps.
constexpr int64_t most_row_instructions = 6000;  // Fit the instruction cache.
constexpr int64_t long_row_instructions =
    1536;                             // Take a thread as long as they take a tile, with its barriers.
constexpr int64_t sector_bytes = 32;  // The least that a load moves.
constexpr int64_t most_span_bytes = 16 << 10;       // Of the rows that a block brings near for a host's call,
constexpr int64_t most_span_tiles = 4;              // so that the bus and the work overlap.
constexpr int64_t most_unfetched_bytes = 64 << 10;  // Of an input that such a block reads over the bus.

constexpr int64_t deepest_unrolled_product =
    48;  // Of one that no chain takes: its loads are all in flight at once.
constexpr int64_t most_unrolled_product =
    1 << 16;  // In multiply-adds; the general kernel takes as long to start.
constexpr double fewest_half_elements = 1 << 15;  // Of a stored tensor; a smaller one takes no time to move.
constexpr int64_t narrowest_half_row = 16;        // Fills a sector of the cache.

// The GPU's float32 products on the tensor cores. Times are in a scheduler's cycles.
constexpr int64_t shallowest_tf32_product = 12;  // Splitting the operands outweighs fewer terms.
constexpr int64_t deepest_tf32_gemm = 16384;     // A chain of more steps would lose digits.
constexpr int64_t most_warp_rows = 32;           // Their sums take 16 registers.
constexpr int64_t tf32_step_cycles = 30;         // To load and split a panel's weights for 16 terms,
constexpr int64_t tf32_tile_cycles = 30;         // and to multiply 8 rows by them.
constexpr int64_t weight_trip_cycles = 400;      // For weights that weren't loaded ahead.
constexpr int64_t slice_meeting_cycles = 200;    // Through shared memory, with a barrier.

// The GPU's bands. Times and rates are in a multiprocessor's cycles.
constexpr size_t most_band_kernels = 6;        // Bounds the search; the halos of more outweigh a launch.
constexpr int64_t deepest_band_product = 256;  // In halves: a panel of it takes half of a thread's registers.
constexpr double launch_cycles = 1900;         // With the first loads and the last stores.
constexpr double tile_stage_cycles = 400;      // Its latencies and its barrier.
constexpr double band_stage_cycles = 750;      // Most of its code and weights come after the start.
constexpr double operation_rate = 100;         // Of a Map, without its index arithmetic.
constexpr double float_rate = 64;              // In multiply-adds,
constexpr double tensor_rate = 900;            // as is this.
constexpr double memory_rate = 16;             // In bytes to and from the second-level cache.
constexpr double tile_weight_traffic = 0.02;   // In bytes for each weight and row.
constexpr double least_band_gain = 1.05;
constexpr double least_gain_by_size = 1.15;  // Repays compiling the kernels both ways.

// The GPU's teams
constexpr int64_t largest_cluster = 8;             // Every GPU with clusters has this size.
constexpr int64_t most_team_registers = 72;        // For a thread's weights, of its 128.
constexpr int64_t fewest_team_weights = 40 << 10;  // One block reads fewer before a team has met.
constexpr int64_t fewest_held_weights = 1024;      // Holding fewer saves a tile no time.
constexpr int64_t most_repeated_weights =
    4096;                              // Each block multiplies them all sooner than it could exchange slices.
constexpr int64_t most_held_rows = 8;  // For each multiprocessor; more gain by tiles that read the weights.

// The GPU's attention
constexpr size_t most_attended_loads =
    10;  // For one element of a query, key or value: a rotation beside a cache.
constexpr int64_t most_attended_registers = 48;  // For the keys and values that a thread loads at once.
constexpr int64_t most_attended_keys = 4;        // More would mostly repeat the last of a short run.
constexpr int64_t fewest_tile_queries = 8;       // Fewer leave most of a tile empty.
constexpr int64_t most_row_chunks =
    8;  // Of 64 keys on each multiprocessor: a block for each query beats a tile's start.

// A GPU thread's work. Registers are shares of the 128 that two blocks on a multiprocessor leave it.
constexpr int64_t most_fragment_registers = 80;   // For weights that stay.
constexpr int64_t most_early_registers = 80;      // For one stage's loads, before it runs.
constexpr int64_t most_held_registers = 40;       // For those of later stages, beside float32 sums,
constexpr int64_t most_half_held_registers = 56;  // and beside the tensor cores'.
constexpr int64_t most_strip_registers = 72;      // For the loads that a stencil's rows share.
constexpr int64_t most_gathered_registers = 32;   // For loads that come before any branch.
constexpr int64_t most_leading_registers = 8;     // For loads a whole row ahead, which are held twice.
constexpr int64_t fewest_vector_items = 1 << 14;  // Over the grid: vectors must leave every thread an item.
constexpr size_t most_gpu_pieces = 6;             // Of a Concat: more would each leave most warps idle.
constexpr int64_t most_batched_terms = 8;         // Loads in flight that hide the memory's latency.
constexpr int64_t most_unrolled_rounds = 16;      // These four bound the compiler's time.
constexpr size_t most_vectorized_nodes = 400;
constexpr int64_t most_round_nodes = 1024;
constexpr int64_t most_batched_nodes = 200;

}  // namespace onnx2cpp::codegen::tuned
