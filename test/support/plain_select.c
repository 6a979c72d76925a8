// Loaded before libfaketime, to keep select() from it.
//
// libfaketime gives real time for as long as its own select() runs. Before PostgreSQL 16, the
// postmaster forks background processes from signal handlers that interrupt select(), and they
// would keep the real time for good.
#include <stddef.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

int select(int count, fd_set *reads, fd_set *writes, fd_set *errors, struct timeval *timeout)
{
    struct timespec limit = {0, 0};
    if (timeout != NULL)
        limit = (struct timespec){timeout->tv_sec, timeout->tv_usec * 1000};
    return syscall(SYS_pselect6, count, reads, writes, errors, timeout ? &limit : NULL, NULL);
}
