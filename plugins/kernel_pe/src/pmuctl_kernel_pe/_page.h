/* The arithmetic of an event's mapped page (see perf_event_open(2), "MMAP layout").
 *
 * It touches no hardware, so that tests can run it on a made-up page. The including file defines
 * the two cpu_ functions that are declared here.
 */
#ifndef PMUCTL_PAGE_H
#define PMUCTL_PAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The start of struct perf_event_mmap_page. Older kernel headers lack its last two fields. */
struct page {
    uint32_t version, compat_version;
    uint32_t lock;  /* odd while the kernel writes, and new after each write */
    uint32_t index; /* the counter's number plus 1, or 0 if there is none to read */
    uint64_t offset;
    uint64_t time_enabled, time_running;
    uint64_t capabilities;
    uint16_t pmc_width, time_shift;
    uint32_t time_mult;
    uint64_t time_offset, time_zero;
    uint32_t size, reserved;
    uint64_t time_cycles, time_mask;
};
_Static_assert(offsetof(struct page, time_mask) == 88, "the kernel's layout");

enum { CAP_RDPMC = 1 << 2, CAP_TIME = 1 << 3, CAP_TIME_SHORT = 1 << 5 };

struct reading {
    uint64_t count, enabled, running;
};

/* Which reads need the times. Left out, they are 0. */
enum times { TIMES_NEVER, TIMES_IF_MULTIPLEXED, TIMES_ALWAYS };

/* How a read went. `Route` in _direct_why.py has the same numbers. */
enum route {
    ROUTE_REGISTER,
    ROUTE_UNMAPPED,
    ROUTE_OTHER_THREAD,
    ROUTE_FORKED,
    ROUTE_DENIED,
    ROUTE_NO_INDEX,
    ROUTE_ODD_COUNTER,
    ROUTE_NO_CLOCK,
    ROUTE_CHANGED,
};

/* Reads a counter unless the page's lock has moved on from `seen`, which gives ROUTE_CHANGED. */
static inline enum route cpu_counter(const volatile struct page *page, uint32_t seen,
                                     uint32_t counter, void *context, uint64_t *value);
static inline uint64_t cpu_clock(void);

/* A debugger's single steps disturb every attempt. */
#define PAGE_ATTEMPTS 64

/* Unsigned throughout: the sum with the page's offset is meant modulo 2^64. */
static inline uint64_t sign_extend(uint64_t value, unsigned width)
{
    uint64_t sign = UINT64_C(1) << (width - 1);
    return ((value & (sign | (sign - 1))) ^ sign) - sign;
}

/* The nanoseconds since the kernel wrote the page's times. */
static inline uint64_t page_age(const volatile struct page *page, uint64_t capabilities)
{
    uint64_t clock = cpu_clock(), mult = page->time_mult;
    unsigned shift = page->time_shift & 63;

    if (capabilities & CAP_TIME_SHORT) {
        uint64_t start = page->time_cycles;
        clock = start + ((clock - start) & page->time_mask);
    }
    /* In two parts, because clock * mult overflows within seconds of booting. */
    uint64_t high = clock >> shift, low = clock - (high << shift);
    return page->time_offset + high * mult + (low * mult >> shift);
}

static inline enum route page_attempt(const volatile struct page *page, uint32_t seen,
                                      enum times times, void *context, struct reading *out)
{
    uint64_t capabilities = page->capabilities, raw;
    uint32_t index = page->index;
    unsigned width = page->pmc_width;

    if (!(capabilities & CAP_RDPMC))
        return ROUTE_DENIED;
    if (index == 0)
        return ROUTE_NO_INDEX;
    if (width == 0 || width > 64)
        return ROUTE_ODD_COUNTER;
    enum route route = cpu_counter(page, seen, index - 1, context, &raw);
    if (route != ROUTE_REGISTER)
        return route;
    *out = (struct reading){.count = page->offset + sign_extend(raw, width)};

    if (times == TIMES_NEVER)
        return ROUTE_REGISTER;
    uint64_t enabled = page->time_enabled, running = page->time_running;
    /* Both grow alike while the event is on a counter, so equal times are equal still. */
    if (times == TIMES_IF_MULTIPLEXED && enabled == running)
        return ROUTE_REGISTER;
    if (!(capabilities & CAP_TIME))
        return ROUTE_NO_CLOCK;
    uint64_t age = page_age(page, capabilities);
    out->enabled = enabled + age;
    out->running = running + age;
    return ROUTE_REGISTER;
}

/* Only the measured thread may call this. `out` is valid after ROUTE_REGISTER alone. */
static inline enum route page_read(const volatile struct page *page, enum times times,
                                   void *context, struct reading *out)
{
    for (int attempt = 0; attempt < PAGE_ATTEMPTS; attempt++) {
        uint32_t seen = __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
        if (seen & 1)
            continue;
        enum route route = page_attempt(page, seen, times, context, out);
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (page->lock == seen && route != ROUTE_CHANGED)
            return route;
    }
    return ROUTE_CHANGED;
}

/* count * enabled / running, rounded down. False if that takes more bits than there are. */
static inline bool scale_up(const struct reading *reading, uint64_t *scaled)
{
#ifdef __SIZEOF_INT128__
    unsigned __int128 wide = (unsigned __int128)reading->count * reading->enabled;
    wide /= reading->running;
    *scaled = (uint64_t)wide;
    return wide <= UINT64_MAX;
#else
    (void)reading, (void)scaled;
    return false;
#endif
}

#endif
