// A wall clock that tests can set, for LD_PRELOAD.
//
// PostgreSQL reads the clock in signal handlers, so a reading must not allocate, lock or open a
// file. The setting is therefore one word in a mapped file, which FAKE_CLOCK_FILE names: twice the
// microseconds to add to the true time, or twice the Unix microseconds of a frozen clock, plus one.
// A second word holds the seconds to add to the monotonic clock.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static int (*true_clock)(clockid_t, struct timespec *);
static _Atomic int64_t *setting;

// Another library's constructor can read the clock before this one has run.
__attribute__((constructor)) static void set_up(void)
{
    if (setting != NULL)
        return;
    const int file = open(getenv("FAKE_CLOCK_FILE"), O_RDONLY);
    true_clock = dlsym(RTLD_NEXT, "clock_gettime");
    setting = mmap(NULL, 2 * sizeof *setting, PROT_READ, MAP_SHARED, file, 0);
    if (setting == MAP_FAILED)
        abort();
    close(file);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    set_up();
    const int result = true_clock(clock, now);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
        const int64_t word = *setting;
        const int64_t base = word & 1 ? 0 : now->tv_sec * 1000000 + now->tv_nsec / 1000;
        const int64_t microseconds = base + (word >> 1);
        *now = (struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000};
    } else if (clock == CLOCK_MONOTONIC) {
        now->tv_sec += setting[1];
    }
    return result;
}

// No time passes for a timer either, so a frozen clock keeps a chunk of IDs from expiring.
int timer_settime(timer_t timer, int flags, const struct itimerspec *restrict value,
                  struct itimerspec *restrict old)
{
    int (*true_settime)(timer_t, int, const struct itimerspec *, struct itimerspec *) =
        dlsym(RTLD_NEXT, "timer_settime");
    return *setting & 1 ? 0 : true_settime(timer, flags, value, old);
}

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *result)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now); // the true one lags in the same way
    if (result != NULL)
        *result = now.tv_sec;
    return now.tv_sec;
}
