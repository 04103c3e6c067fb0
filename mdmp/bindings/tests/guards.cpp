// mdmp.hpp, on any number of ranks up to 8.
#include <array>
#include <mdmp.hpp>
#include <numeric>
#include <string>

#include "check.h"

static_assert(!std::is_copy_constructible_v<mdmp::Guard<std::vector<double>>>);

int main() {
    const mdmp::World world;
    const int rank = world.rank(), size = world.size(), left = (rank + size - 1) % size, right = (rank + 1) % size;

    // Every rank receives first, and the guard moves while its message is on its way.
    auto posted = world.recv(std::array<double, 30000>{}, left);
    auto inbox = std::move(posted);
    world.barrier();
    const auto sent = world.send(std::vector<double>(30000, rank + 0.5), right);
    CHECK(inbox[29999] == left + 0.5 && std::accumulate(inbox.begin(), inbox.end(), 0.0) == 30000 * (left + 0.5));

    std::vector<int> row{rank, -1, -1};
    {
        const auto halo = world.recv(mdmp::Span(&row[1], 1), right, 1);
        mdmp::Region region(world);
        region.recv(row[2], left, 2);
        region.send(row[0], left, 1);
        region.send(row[0], right, 2);
    }
    CHECK(row[1] == right && row[2] == left);

    CHECK(*world.allreduce(std::complex<double>(1, 2), MDMP_SUM) == std::complex<double>(size, 2 * size));
    CHECK(world.scan(1, MDMP_SUM).get() == rank + 1);
    const std::vector<int> all = world.allgather(10 * rank, std::vector<int>(static_cast<size_t>(size))).get();
    CHECK(all.back() == 10 * (size - 1) && *world.scatter(all, 0, 0) == 10 * rank);
    CHECK(world.split(rank % 2, 0).rank() == rank / 2);

    mdmp_grid grid{};
    grid.axes = 2;
    grid.shape[0] = grid.shape[1] = 8;
    grid.division = MDMP_SLABS;
    const mdmp::Layout rows(world, grid);
    grid.which = 1;
    const mdmp::Layout columns(world, grid);
    std::vector<double> u(rows.block.len);
    std::iota(u.begin(), u.end(), 8.0 * static_cast<double>(rows.block.start[0]));
    auto v = mdmp::Plan<double>::transpose(rows, columns).exchange(std::move(u), std::vector<double>(columns.block.len));
    CHECK(v[columns.offset(7, columns.block.start[1])] == static_cast<double>(56 + columns.block.start[1]));

    std::string error;
    try {
        grid.which = 2;
        const mdmp::Layout none(world, grid);
    } catch (const mdmp::Error &refusal) {
        error = refusal.what();
    }
    CHECK(error.find("guards.cpp:") != error.npos && error.find("no axis 2") != error.npos);
}
