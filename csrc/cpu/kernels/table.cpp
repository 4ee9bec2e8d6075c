// Compiled once for each instruction set, which RANKCORE_ISA names.
#include "cpu/kernels/column_sums.hpp"
#include "cpu/kernels/cube.hpp"
#include "cpu/kernels/gains.hpp"
#include "cpu/kernels/offsets.hpp"
#include "cpu/kernels/products.hpp"
#include "cpu/kernels/quadrature.hpp"
#include "cpu/kernels/subspace.hpp"

#define RANKCORE_JOIN(a, b) a##b
#define RANKCORE_TABLE(isa) RANKCORE_JOIN(kernels_, isa)

namespace rankcore {

extern const KernelTable RANKCORE_TABLE(RANKCORE_ISA) = {
    sum_columns,      profile_rows,       scan_pool,     add_offset_gram, project_offsets,
    find_coordinates, exchange_slot,      room_to_move,  forward_step,    exact_gains,
    screen_gains,     stage_tiles,        screen_staged, update_tallies,  add_excesses,
    points_in_excess, exact_similarities, rows_at_least, add_gram,        squared_lengths};

}  // namespace rankcore
