/* usage: direct_race WIDTH thread|signal
 *
 * A writer keeps rewriting a made-up page, from another thread or, as the kernel does, by
 * interrupting the reader. Each version splits a known count differently between the offset and the
 * register, so a mix of two versions gives a wrong count. Prints: reads, torn attempts, wrong reads.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

#include "_page.h"

#define STEP UINT64_C(0x123456789)
#define TORN_ENOUGH 500

static volatile struct page page = {.capabilities = CAP_RDPMC | CAP_TIME, .time_mult = 1};
static volatile uint64_t counters[4], now;
static unsigned width;
static uint64_t torn;

static inline enum route cpu_counter(const volatile struct page *mapped, uint32_t seen,
                                     uint32_t counter, void *context, uint64_t *value)
{
    (void)context;
    *value = counters[counter];
    torn += mapped->lock != seen; /* only counted: noticing it is page_read's job */
    return ROUTE_REGISTER;
}

static inline uint64_t cpu_clock(void)
{
    return now;
}

static void rewrite(int signal)
{
    static uint64_t version, noise = 1;
    (void)signal;
    version++;
    noise = noise * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    int64_t held = (int64_t)noise >> (64 - width); /* negative half the time */

    page.lock++;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    page.index = version % 4 + 1;
    page.offset = version * STEP - (uint64_t)held;
    counters[version % 4] = (uint64_t)held & UINT64_MAX >> (64 - width);
    now = noise;
    page.time_offset = 7 - noise;
    page.time_enabled = version * 3;
    page.time_running = version * 2;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    page.lock++;
}

static void *keep_rewriting(void *unused)
{
    for (unsigned turn = 0;; turn++) {
        rewrite(0);
        for (volatile unsigned pause = turn % 512; pause; pause--)
            ;
    }
    return unused;
}

int main(int count, char **arguments)
{
    uint64_t reads = 0, wrong = 0, latest = 0;
    pthread_t writer;

    if (count != 3)
        return 2;
    page.pmc_width = width = atoi(arguments[1]);
    rewrite(0);
    if (!strcmp(arguments[2], "thread")) {
        pthread_create(&writer, NULL, keep_rewriting, NULL);
    } else {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = rewrite}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    }
    for (time_t end = time(NULL) + 3; torn < TORN_ENOUGH && (time(NULL) < end || !torn);) {
        for (int turn = 0; turn < 10000; turn++) {
            struct reading got;
            if (page_read(&page, TIMES_ALWAYS, NULL, &got) != ROUTE_REGISTER)
                continue;
            uint64_t version = (got.running - 7) / 2;
            wrong += got.count != version * STEP || got.enabled != version * 3 + 7;
            wrong += version < latest;
            latest = version;
            reads++;
        }
    }
    printf("%ju %ju %ju\n", (uintmax_t)reads, (uintmax_t)torn, (uintmax_t)wrong);
    return 0;
}
