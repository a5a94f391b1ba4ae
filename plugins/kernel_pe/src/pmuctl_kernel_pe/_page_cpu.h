/* The instructions that read a counter and the clock.
 *
 * Reading a counter that the CPU lacks or withholds is a fatal signal, and a thread can be moved to
 * another kind of core at any instruction. So the last look at the page's lock and the read form a
 * restartable sequence (rseq): if the kernel preempts the thread in between, it resumes it at the
 * abort label. `context` is where the thread announces such a sequence, or else a spare word.
 */
#ifndef PMUCTL_PAGE_CPU_H
#define PMUCTL_PAGE_CPU_H

#include <dlfcn.h>

#include "_page.h"

/* struct rseq_cs for a sequence from label 1 to label 2 that aborts to label 4. */
#define SEQUENCE_AT_LABEL_3                                                                        \
    ".pushsection .data.rel.ro, \"aw\"\n"                                                          \
    ".balign 32\n"                                                                                 \
    "3: .long 0, 0\n"                                                                              \
    ".quad 1f, 2f - 1f, 4f\n"                                                                      \
    ".popsection\n"

#if defined(__x86_64__) && defined(__LP64__)
#define CPU_HAS_REGISTERS 1

#ifndef RDPMC /* tests replace it, so that the sequence runs without a PMU */
#define RDPMC "rdpmc\n"
#endif

/* Intel's top-down registers. One holds fractions, and the kernel zeroes both behind the page. */
#define TOPDOWN_METRICS (1u << 29)
#define TOPDOWN_SLOTS (1u << 30 | 3)

static inline enum route cpu_counter(const volatile struct page *page, uint32_t seen,
                                     uint32_t counter, void *context, uint64_t *value)
{
    uint64_t low, high;
    uint32_t route = ROUTE_CHANGED;

    if (counter & TOPDOWN_METRICS || counter == TOPDOWN_SLOTS)
        return ROUTE_ODD_COUNTER;
    __asm__ volatile(SEQUENCE_AT_LABEL_3
                     "leaq 3b(%%rip), %%rax\n"
                     "movq %%rax, (%[announce])\n"
                     "1: cmpl %[seen], (%[lock])\n"
                     "jne 4f\n"
                     RDPMC
                     "2: movl %[done], %[route]\n"
                     "jmp 4f\n"
                     /* glibc's signature, as the operand of an undefined instruction */
                     ".byte 0x0f, 0xb9, 0x3d\n"
                     ".long 0x53053053\n"
                     "4: movq $0, (%[announce])\n"
                     : "=&a"(low), "=&d"(high), [route] "+&r"(route)
                     : "c"(counter), [seen] "r"(seen), [lock] "r"(&page->lock),
                       [announce] "r"(context), [done] "i"(ROUTE_REGISTER)
                     : "cc", "memory");
    *value = high << 32 | low;
    return route;
}

static inline uint64_t cpu_clock(void)
{
    uint64_t low, high;
    __asm__ volatile("rdtsc" : "=a"(low), "=d"(high) : : "memory");
    return high << 32 | low;
}

static inline char *thread_pointer(void)
{
    char *pointer;
    __asm__ volatile("movq %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

#elif defined(__AARCH64EL__) && defined(__LP64__)
#define CPU_HAS_REGISTERS 1

#define CYCLE_COUNTER 31
/* Bits of PMUSERENR_EL0, which is readable always. The page learns of a change only later. */
#define MAY_READ_CYCLES 4
#define MAY_READ_EVENTS 8

static inline enum route cpu_counter(const volatile struct page *page, uint32_t seen,
                                     uint32_t counter, void *context, uint64_t *value)
{
    uint64_t needed = counter == CYCLE_COUNTER ? MAY_READ_CYCLES : MAY_READ_EVENTS;
    uint64_t scratch, entry;
    uint32_t route = ROUTE_CHANGED;

    if (counter > CYCLE_COUNTER)
        return ROUTE_ODD_COUNTER;
    /* A register's name is part of the instruction, hence a table of 16 bytes for each. */
    __asm__ volatile(SEQUENCE_AT_LABEL_3
                     "adr %[entry], 5f\n"
                     "add %[entry], %[entry], %w[counter], uxtw #4\n"
                     "adrp %[scratch], 3b\n"
                     "add %[scratch], %[scratch], :lo12:3b\n"
                     "str %[scratch], [%[announce]]\n"
                     "1: ldr %w[scratch], [%[lock]]\n"
                     "cmp %w[scratch], %w[seen]\n"
                     "b.ne 4f\n"
                     "mrs %[scratch], pmuserenr_el0\n"
                     "tst %[scratch], %[needed]\n"
                     "b.eq 6f\n"
                     "br %[entry]\n"
                     "5:\n"
                     ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,"
                     "21,22,23,24,25,26,27,28,29,30\n"
                     "hint #36\n" /* bti j */
                     "mrs %[scratch], pmevcntr\\n\\()_el0\n"
                     "b 2f\n"
                     "nop\n"
                     ".endr\n"
                     "hint #36\n"
                     "mrs %[scratch], pmccntr_el0\n"
                     "2: mov %w[route], %[done]\n"
                     "b 4f\n"
                     "6: mov %w[route], %[denied]\n"
                     "b 4f\n"
                     ".inst 0xd428bc00\n" /* glibc's signature */
                     "4: str xzr, [%[announce]]\n"
                     : [scratch] "=&r"(scratch), [entry] "=&r"(entry), [route] "+&r"(route)
                     : [counter] "r"(counter), [seen] "r"(seen), [lock] "r"(&page->lock),
                       [needed] "r"(needed), [announce] "r"(context),
                       [done] "i"(ROUTE_REGISTER), [denied] "i"(ROUTE_DENIED)
                     : "cc", "memory");
    *value = scratch;
    return route;
}

static inline uint64_t cpu_clock(void)
{
    uint64_t clock;
    /* Without the barrier it may be read early, before the kernel wrote the page's times. */
    __asm__ volatile("isb\nmrs %0, cntvct_el0" : "=r"(clock) : : "memory");
    return clock;
}

static inline char *thread_pointer(void)
{
    return __builtin_thread_pointer();
}

#else
#define CPU_HAS_REGISTERS 0

static inline enum route cpu_counter(const volatile struct page *page, uint32_t seen,
                                     uint32_t counter, void *context, uint64_t *value)
{
    (void)page, (void)seen, (void)counter, (void)context, (void)value;
    return ROUTE_ODD_COUNTER;
}

static inline uint64_t cpu_clock(void)
{
    return 0;
}
#endif

/* Where the calling thread announces a restartable sequence, or NULL if it has no such place. */
static inline void *cpu_context(void)
{
#if CPU_HAS_REGISTERS
    /* glibc registers one for each thread since 2.35. Looked up late, so that older ones load us. */
    const ptrdiff_t *offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
    const unsigned *size = dlsym(RTLD_DEFAULT, "__rseq_size");

    if (offset && size && *size) {
        struct {
            int32_t cpu_id_start, cpu_id;
            uint64_t sequence;
        } *area = (void *)(thread_pointer() + *offset);
        if (area->cpu_id >= 0)
            return &area->sequence;
    }
#endif
    return NULL;
}

#endif
