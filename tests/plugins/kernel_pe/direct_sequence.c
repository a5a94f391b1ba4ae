/* usage: direct_sequence guarded|bare
 *
 * Runs the x86-64 restartable sequence with, in place of rdpmc, a slow look at the page's lock,
 * while signals change that lock. A read that sees a new lock ran on stale facts, and could have
 * been a fatal one. Prints how many did; exits with 77 where there is no rseq.
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

#define RDPMC "pause\npause\nmovl (%[lock]), %%eax\nxorl %%edx, %%edx\n"
#include "_page_cpu.h"

static volatile struct page page;

static void rewrite(int signal)
{
    (void)signal;
    page.lock += 2;
}

int main(int count, char **arguments)
{
    uint64_t spare, value, stale = 0;
    void *context = count == 2 && !strcmp(arguments[1], "guarded") ? cpu_context() : &spare;

    if (!context)
        return 77;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = rewrite}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    uint64_t done = 0;
    for (uint32_t seen; (seen = page.lock) < 4000;) {
        if (cpu_counter(&page, seen, 0, context, &value) == ROUTE_REGISTER) {
            stale += value != seen;
            done++;
        }
    }
    bool refuses = cpu_counter(&page, 0, TOPDOWN_METRICS, context, &value) == ROUTE_ODD_COUNTER &&
                   cpu_counter(&page, 0, TOPDOWN_SLOTS, context, &value) == ROUTE_ODD_COUNTER;
    printf("%ju\n", (uintmax_t)stale);
    return !(done && refuses);
}
