/* Preloaded into perf: every event opens, and has a count that depends only on what it counts. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST 65536
static uint64_t counts[MOST], formats[MOST];
static int leaders[MOST];

static uint64_t count_of(const struct perf_event_attr *attr)
{
    uint64_t levels = attr->exclude_user | attr->exclude_kernel << 1;
    uint64_t words[] = {attr->type, attr->config, attr->config1, attr->config2, levels}, mixed = 0;
    for (int at = 0; at < 5; at++) {
        mixed = (mixed + words[at] + 1) * 0x9E3779B97F4A7C15u;
        mixed ^= mixed >> 29;
    }
    return 100000000 + mixed % 900000000;
}

static int is_event(int descriptor)
{
    return descriptor >= 0 && descriptor < MOST && counts[descriptor];
}

long syscall(long number, ...)
{
    long given[6];
    va_list list;
    va_start(list, number);
    for (int at = 0; at < 6; at++)
        given[at] = va_arg(list, long);
    va_end(list);
    if (number != SYS_perf_event_open) {
        long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
        return real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
    }
    int descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0 && descriptor < MOST) {
        const struct perf_event_attr *attr = (const void *)given[0];
        counts[descriptor] = count_of(attr);
        formats[descriptor] = attr->read_format;
        leaders[descriptor] = (int)given[3] < 0 ? descriptor : (int)given[3];
    }
    return descriptor;
}

/* perf always asks for the times enabled and running and, in a group, for ids. */
ssize_t read(int descriptor, void *buffer, size_t size)
{
    if (!is_event(descriptor))
        return syscall(SYS_read, descriptor, buffer, size);
    uint64_t *words = buffer;
    int is_group = formats[descriptor] & PERF_FORMAT_GROUP;
    words[0] = is_group ? 0 : counts[descriptor];
    words[1] = words[2] = 1000000000;
    for (int member = 0; is_group && member < MOST; member++)
        if (counts[member] && leaders[member] == descriptor) {
            words[3 + 2 * words[0]] = counts[member];
            words[4 + 2 * words[0]++] = member;
        }
    return size;
}

int ioctl(int descriptor, unsigned long request, void *argument)
{
    if (is_event(descriptor) && request == PERF_EVENT_IOC_ID)
        *(uint64_t *)argument = descriptor;
    return is_event(descriptor) ? 0 : syscall(SYS_ioctl, descriptor, request, argument);
}

int close(int descriptor)
{
    if (is_event(descriptor))
        counts[descriptor] = 0;
    return syscall(SYS_close, descriptor);
}
