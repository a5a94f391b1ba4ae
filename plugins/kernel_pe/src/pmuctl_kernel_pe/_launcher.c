/* Holds a command just before its exec, in a process that has next to no memory.
 *
 * Counters start at the exec, and the kernel tears the old address space down after that. A forked
 * Python would add milliseconds, and its size, to the command's figures. This uses no C library,
 * so it runs wherever it is copied, and the command's LD_* variables do not act on it.
 *
 * The core's _measure/launcher.py gives the arguments, all numbers in decimal:
 *
 *   HELD REPORT CLONE IGNORED_SIGNALS OPEN_FILES GROUPS [UID GID GROUP...] PROGRAMS PROGRAM... ARG...
 *
 * GROUPS is 0 to stay the same user, or else one more than the number of groups. Once set up, it
 * writes a `struct report` to REPORT and waits for a byte on HELD. If it fails, it writes another.
 */
#include <asm/unistd.h>

enum { CLONE_PARENT = 0x8000, SIGCHLD = 17, SIGNALS = 64, F_SETFD = 2, RLIMIT_NOFILE = 7 };
enum { ENOENT = 2, EINTR = 4, ENOEXEC = 8, MOST_GROUPS = 65536 };

struct report {
    long error, pid, user_seconds, user_microseconds, system_seconds, system_microseconds;
};

#if defined(__x86_64__) && !defined(__ILP32__)
__asm__(".text\n.globl _start\n_start: mov %rsp, %rdi\n and $-16, %rsp\n call start");

static long call(long number, long a, long b, long c, long d)
{
    register long r10 __asm__("r10") = d;

    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10) : "rcx", "r11", "memory");
    return number;
}
#elif defined(__aarch64__)
__asm__(".text\n.globl _start\n_start: mov x0, sp\n bl start");

static long call(long number, long a, long b, long c, long d)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;

    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
}
#else
#error "the launcher is written for x86-64 and arm64"
#endif

static unsigned long take_number(char ***next)
{
    unsigned long number = 0;

    for (const char *digit = *(*next)++; *digit; digit++)
        number = 10 * number + (*digit - '0');
    return number;
}

static void report(long descriptor, long error)
{
    long usage[18];
    struct report message;

    call(__NR_getrusage, 0, (long)usage, 0, 0);
    message.error = -error;
    message.pid = call(__NR_getpid, 0, 0, 0, 0);
    message.user_seconds = usage[0];
    message.user_microseconds = usage[1];
    message.system_seconds = usage[2];
    message.system_microseconds = usage[3];
    call(__NR_write, descriptor, (long)&message, sizeof message, 0);
}

static void set_signals(unsigned long ignored)
{
    for (long number = 1; number <= SIGNALS; number++) {
        long action[4] = {ignored >> (number - 1) & 1, 0, 0, 0}; /* SIG_IGN is 1, SIG_DFL 0 */

        call(__NR_rt_sigaction, number, (long)action, 0, SIGNALS / 8);
    }
}

static long set_open_files(unsigned long soft)
{
    unsigned long limits[2];
    long error = call(__NR_prlimit64, 0, RLIMIT_NOFILE, 0, (long)limits);

    limits[0] = soft;
    return error ?: call(__NR_prlimit64, 0, RLIMIT_NOFILE, (long)limits, 0);
}

static long become_user(char ***next, long count)
{
    static unsigned groups[MOST_GROUPS];
    long uid = take_number(next), gid = take_number(next);

    for (long at = 0; at < count; at++)
        groups[at % MOST_GROUPS] = take_number(next);
    return call(__NR_setgroups, count, (long)groups, 0, 0) ?: call(__NR_setgid, gid, 0, 0, 0)
        ?: call(__NR_setuid, uid, 0, 0, 0);
}

/* As execvp does, with a file that has no header going to the shell. */
static long exec_any(char **programs, long count, char **environment)
{
    char **arguments = programs + count, *name = arguments[0], *before = arguments[-1];
    long error = -ENOENT;

    for (long at = 0; at < count; at++) {
        char *program = programs[at];

        error = call(__NR_execve, (long)program, (long)arguments, (long)environment, 0);
        if (error == -ENOEXEC) {
            arguments[-1] = "sh";
            arguments[0] = program;
            error = call(__NR_execve, (long)"/bin/sh", (long)(arguments - 1), (long)environment, 0);
            arguments[-1] = before;
            arguments[0] = name;
        }
    }
    return error;
}

static long launch(char **next, char **environment)
{
    long held = take_number(&next), reports = take_number(&next), count, error, got;
    char go;

    /* A process keeps its peak memory across exec, so only a new one is rid of Python's. */
    if (take_number(&next) && call(__NR_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0) > 0)
        return 0;
    call(__NR_fcntl, held, F_SETFD, 1, 0);
    call(__NR_fcntl, reports, F_SETFD, 1, 0);
    set_signals(take_number(&next));
    error = set_open_files(take_number(&next));
    count = take_number(&next);
    if (!error && count)
        error = become_user(&next, count - 1);
    report(reports, error);
    if (error)
        return 126;
    do
        got = call(__NR_read, held, (long)&go, 1, 0);
    while (got == -EINTR);
    if (got == 1) { /* nothing comes if pmuctl gives up or dies */
        count = take_number(&next);
        report(reports, exec_any(next, count, environment));
    }
    return 126;
}

__attribute__((used)) static void start(long *stack)
{
    char **arguments = (char **)(stack + 1);

    call(__NR_exit_group, stack[0] < 9 ? 2 : launch(arguments + 1, arguments + stack[0] + 1), 0, 0, 0);
}
