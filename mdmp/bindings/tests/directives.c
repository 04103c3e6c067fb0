/* mdmp_interface.h, on up to 8 ranks. It is C and C++ alike. */
#include <mdmp_interface.h>

#include "check.h"

enum { LONG = 50000 };

int main(void) {
    MDMP_COMM_INIT();
    const int mdmp_rank = MDMP_RANK, size = MDMP_GET_SIZE(), rank = mdmp_rank;
    static double field[LONG + 1];
    field[0] = field[LONG - 1] = rank;
    field[LONG] = -1;
    /* The send has read its buffer when it returns, the last rank has no peer, and the count is a capacity. */
    MDMP_SEND(field, LONG, rank, rank + 1, 0);
    field[0] = -2;
    MDMP_RECV(field, LONG + 1, rank, rank - 1, 0);
    CHECK(field[0] == (rank > 0 ? rank - 1 : -2) && field[LONG] == -1);
    MDMP_SEND(field, 1, MDMP_IGNORE, 0, 0);

    struct { char name[3]; long long id; } parcel = {"ab", rank};
    int most = rank, all[8] = {rank};
    MDMP_COMMREGION_BEGIN();
    MDMP_REGISTER_RECV(&parcel, 1, rank, (rank + 1) % size, 1);
    MDMP_REGISTER_SEND(&parcel, 1, rank, (rank + size - 1) % size, 1);
    MDMP_REGISTER_ALLREDUCE(&most, &most, 1, MDMP_MAX);
    parcel.name[0] = 'c';
    MDMP_COMMIT();
    CHECK(parcel.id == (rank + 1) % size && parcel.name[0] == 'c' && most == size - 1);
    MDMP_COMMREGION_END();

    MDMP_REDUCE(&rank, rank == size - 1 ? &most : (int *)NULL, 1, size - 1, MDMP_SUM);
    MDMP_BCAST(&most, 1, size - 1);
    CHECK(most == size * (size - 1) / 2);
    MDMP_GATHER(&rank, 1, rank == 0 ? all : (int *)NULL, 0);
    CHECK(rank > 0 || all[size - 1] == size - 1);
    all[rank] = 2 * rank;
    MDMP_ALLGATHER(all, 1, all);
    for (int other = 0; other < size; other++) CHECK(all[other] == 2 * other);
    MDMP_COMM_SYNC();
    MDMP_COMM_FINAL();
    return 0;
}
