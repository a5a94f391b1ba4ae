/* Takes the place of _page_cpu.h: the counters and the clock are words further down the page. */
#define PMUCTL_PAGE_CPU_H
#include "_page.h"

#define CPU_HAS_REGISTERS 1

struct made_up {
    struct page page;
    uint64_t clock, counters[4];
};

static const volatile struct made_up *latest;

static inline enum route cpu_counter(const volatile struct page *page, uint32_t seen,
                                     uint32_t counter, void *context, uint64_t *value)
{
    (void)seen, (void)context;
    latest = (const volatile struct made_up *)page;
    if (counter >= 4)
        return ROUTE_ODD_COUNTER;
    *value = latest->counters[counter];
    return ROUTE_REGISTER;
}

static inline uint64_t cpu_clock(void)
{
    return latest->clock;
}

static inline void *cpu_context(void)
{
    return NULL;
}
