// `relay PORT SERVER_PORT MICROSECONDS` passes TCP on loopback, and adds that to each round trip.
//
// Only what the server sends is held back. No client can tell that from half the delay each way,
// and it takes half as many timers. Bytes overlap in flight, as on a wire, so bandwidth is not cut.

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

typedef struct Chunk {
    struct Chunk *next;
    struct End *to;
    long long due;
    size_t size, sent;  // a size of 0 stands for the end of the stream
    char bytes[];
} Chunk;

typedef struct {
    Chunk *first, *last;
} Queue;

// Never freed, since a chunk in flight may point to one that has closed.
typedef struct End {
    int fd;  // -1 once closed
    unsigned watched;
    bool is_server, has_ended;
    struct End *other;
    Queue unsent;
} End;

static int poller;
static long long delay;
static Queue in_flight;  // in order of `due`, as every delay is the same

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void push(Queue *queue, Chunk *chunk) {
    chunk->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = chunk;
    queue->last = chunk;
}

static Chunk *pop(Queue *queue) {
    Chunk *chunk = queue->first;
    queue->first = chunk->next;
    return chunk;
}

static void watch(End *end) {
    unsigned wanted = (end->has_ended ? 0 : EPOLLIN) | (end->unsent.first ? EPOLLOUT : 0);
    if (end->fd < 0 || wanted == end->watched) return;
    int change = !wanted ? EPOLL_CTL_DEL : end->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (epoll_ctl(poller, change, end->fd, &(struct epoll_event){wanted, {end}})) err(1, "epoll");
    end->watched = wanted;
}

static void hang_up(End *end) {
    close(end->fd);
    end->fd = -1;
    while (end->unsent.first) free(pop(&end->unsent));
}

static void flush(End *end) {
    for (Chunk *chunk; (chunk = end->unsent.first);) {
        ssize_t count = send(end->fd, chunk->bytes + chunk->sent, chunk->size - chunk->sent,
                             MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0 && errno == EAGAIN) break;
        if (count <= 0) {
            hang_up(end);
            hang_up(end->other);
        } else if ((chunk->sent += count) == chunk->size) {
            free(pop(&end->unsent));
        }
    }
    watch(end);
}

static void deliver(Chunk *chunk) {
    End *end = chunk->to;
    push(&end->unsent, chunk);
    flush(end);
}

static void receive(End *end) {
    static char buffer[1 << 18];
    ssize_t count = recv(end->fd, buffer, sizeof buffer, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) {
        count = 0;
        end->has_ended = true;
        watch(end);
    }
    Chunk *chunk = malloc(sizeof *chunk + count);
    *chunk = (Chunk){.to = end->other, .due = now() + delay, .size = count};
    memcpy(chunk->bytes, buffer, count);
    if (end->is_server) push(&in_flight, chunk);
    else deliver(chunk);
}

static void admit(int listener, struct sockaddr_in *server) {
    End *ends = calloc(2, sizeof *ends);
    ends[0] = (End){.fd = accept(listener, NULL, NULL), .other = &ends[1]};
    ends[1] = (End){.fd = socket(AF_INET, SOCK_STREAM, 0), .other = &ends[0], .is_server = true};
    if (ends[0].fd < 0 || ends[1].fd < 0) err(1, "accept");
    bool refused = connect(ends[1].fd, (struct sockaddr *)server, sizeof *server);
    for (End *end = ends; end < ends + 2; end++) {
        setsockopt(end->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (refused) hang_up(end);
        watch(end);
    }
}

static struct sockaddr_in loopback(char *port) {
    return (struct sockaddr_in){AF_INET, htons(atoi(port)), {htonl(INADDR_LOOPBACK)}, {0}};
}

int main(int count, char **arguments) {
    if (count != 4) errx(2, "usage: relay PORT SERVER_PORT MICROSECONDS");
    struct sockaddr_in own = loopback(arguments[1]), server = loopback(arguments[2]);
    delay = atoll(arguments[3]) * 1000;
    poller = epoll_create1(0);
    End listener = {.fd = socket(AF_INET, SOCK_STREAM, 0)};
    End timer = {.fd = timerfd_create(CLOCK_MONOTONIC, 0)};
    setsockopt(listener.fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener.fd, (struct sockaddr *)&own, sizeof own) || listen(listener.fd, 1024))
        err(1, "port %s", arguments[1]);
    watch(&listener);
    watch(&timer);

    for (long long armed = 0;;) {
        struct epoll_event events[256];
        int ready = epoll_wait(poller, events, 256, -1);
        for (int n = 0; n < ready; n++) {
            End *end = events[n].data.ptr;
            if (end == &listener) admit(listener.fd, &server);
            if (end == &listener || end == &timer) continue;
            if (events[n].events != EPOLLIN) flush(end);
            if (events[n].events != EPOLLOUT && end->fd >= 0 && !end->has_ended) receive(end);
        }
        while (in_flight.first && in_flight.first->due <= now()) deliver(pop(&in_flight));
        long long due = in_flight.first ? in_flight.first->due : 0;  // 0 stops the timer
        struct itimerspec alarm = {.it_value = {due / 1000000000, due % 1000000000}};
        // Setting it also clears an expiry, so the timer is never read.
        if (due != armed) timerfd_settime(timer.fd, TFD_TIMER_ABSTIME, &alarm, NULL);
        armed = due;
    }
}
