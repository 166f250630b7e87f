// Preloaded into a server, makes each fsync and fdatasync last at least $SYNC_MICROSECONDS.
// The real call is still made, and its time counts towards that.

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long nanoseconds;

__attribute__((constructor)) static void configure(void) {
    nanoseconds = atol(getenv("SYNC_MICROSECONDS")) * 1000;
    prctl(PR_SET_TIMERSLACK, 1);  // by default, Linux may add 50 µs to each sleep
}

static int slowly(long call, int fd) {
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_nsec += nanoseconds;
    end.tv_sec += end.tv_nsec / 1000000000;
    end.tv_nsec %= 1000000000;
    int result = syscall(call, fd);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) {}
    return result;
}

int fsync(int fd) { return slowly(SYS_fsync, fd); }
int fdatasync(int fd) { return slowly(SYS_fdatasync, fd); }
