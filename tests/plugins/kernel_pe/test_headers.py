"""Our copies of the kernel's, glibc's and libpfm4's layouts, against the system's headers.

It uses no fixture of this folder, so that the arm64 guest can run it alone.
"""

import ctypes
import re
import struct
import subprocess
from pathlib import Path

import pytest

from pmuctl_kernel_pe import _attr, _generic, _libpfm, _probes, _syscalls
from pmuctl_kernel_pe._attr import Attr
from pmuctl_kernel_pe._sample import group, opening, parse, ring

SOURCES = Path(__file__).parents[3] / "plugins/kernel_pe/src/pmuctl_kernel_pe"
KERNEL = "#include <linux/perf_event.h>\n#include <sys/syscall.h>"


@pytest.fixture
def output_of(tmp_path):
    def run(headers, body):
        common = "#include <stdio.h>\n#include <stddef.h>"
        source = f"#define _GNU_SOURCE\n{common}\n{headers}\nint main(void) {{ {body} }}"
        command = ["cc", "-w", "-I", SOURCES, "-xc", "-", "-o", tmp_path / "program"]
        try:
            built = subprocess.run(command, input=source, text=True, capture_output=True)
        except FileNotFoundError:
            pytest.skip("needs a C compiler")
        if lacking := re.search(r"(\S+\.h): No such file", built.stderr):
            pytest.skip(f"needs {lacking[1]}")
        assert built.returncode == 0, built.stderr
        return subprocess.run([tmp_path / "program"], capture_output=True, check=True).stdout

    return run


@pytest.fixture
def compare(output_of):
    """Takes our value for each C expression."""

    def run(headers, ours):
        body = "".join(f'printf("%lld ", (long long)({expression}));' for expression in ours)
        assert dict(zip(ours, map(int, output_of(headers, body).split()), strict=True)) == ours

    return run


FLAGS = {
    name.lower(): getattr(module, f"{prefix}{name}")
    for module, prefix, names in [
        (_attr, "", "DISABLED INHERIT PINNED EXCLUSIVE ENABLE_ON_EXEC AUX_OUTPUT EXCLUDE_USER"),
        (_attr, "", "EXCLUDE_KERNEL EXCLUDE_HV EXCLUDE_IDLE EXCLUDE_HOST EXCLUDE_GUEST"),
        (ring, "_", "WATERMARK MMAP_DATA SAMPLE_ID_ALL USE_CLOCKID"),
        (opening, "_", "COMM TASK"),
        (group, "_", "FREQ"),
    ]
    for name in names.split()
}
SETTINGS = {f".{name} = 1": bit for name, bit in FLAGS.items()}
SETTINGS |= {f".precise_ip = {level}": level << _attr.PRECISE_SHIFT for level in (1, 2, 3)}


def dumps(initialisers):
    dump = "{ struct perf_event_attr a = {%s}; fwrite(&a, sizeof a, 1, stdout); }"
    return "".join(dump % each for each in initialisers)


def flag_bytes(output):
    size = len(output) // len(SETTINGS)
    return [output[at + 40 : at + 48] for at in range(0, len(output), size)]


def test_the_attrs_fields(output_of):
    header = Path("/usr/include/linux/perf_event.h")
    text = header.read_text() if header.exists() else ""
    names = [name for name in Attr._fields if name != "flags" and re.search(rf"\b{name};", text)]
    values = {name: 0x01020300 + number for number, name in enumerate(names)}
    given = ", ".join(f".{name} = {value}" for name, value in values.items())
    theirs = output_of(KERNEL, dumps([f".size = 144, {given}"]))
    assert Attr(**values).pack() == theirs[:144].ljust(144, b"\0")
    assert len(names) >= 11


def test_the_attrs_flags(output_of):
    ours = [Attr(0, flags=bits).pack()[40:48] for bits in SETTINGS.values()]
    assert flag_bytes(output_of(KERNEL, dumps(SETTINGS))) == ours


def test_the_attrs_flags_on_a_big_endian_machine(output_of):
    if b"gcc" not in output_of("", '\n#ifndef __clang__\nputs("gcc");\n#endif\n'):
        pytest.skip("needs gcc")
    headers = f"#pragma scalar_storage_order big-endian\n{KERNEL}"
    ours = [_attr._mirror(bits).to_bytes(8, "big") for bits in SETTINGS.values()]
    assert flag_bytes(output_of(headers, dumps(SETTINGS))) == ours


def test_the_kernels_constants(compare):
    types = ["HARDWARE", "SOFTWARE", "TRACEPOINT", "HW_CACHE", "RAW", "BREAKPOINT"]
    records = ["LOST", "COMM", "EXIT", "THROTTLE", "UNTHROTTLE", "FORK", "SAMPLE", "LOST_SAMPLES"]
    fields = ["IP", "TID", "TIME", "READ", "STREAM_ID"]
    requests = ["ENABLE", "DISABLE", "SET_OUTPUT", "SET_FILTER"]
    ours = {f"PERF_TYPE_{n}": getattr(_generic, n.removeprefix("HW_")) for n in types}
    ours |= {f"PERF_RECORD_{name}": getattr(parse, f"_{name}") for name in records}
    ours |= {f"PERF_SAMPLE_{name}": getattr(parse, f"_{name}") for name in fields}
    ours |= {f"PERF_EVENT_IOC_{name}": getattr(_syscalls, f"_{name}") for name in requests}
    running = "PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_RUNNING"
    ours |= {
        running: parse.READ_FORMAT,
        f"{running} | PERF_FORMAT_TOTAL_TIME_ENABLED": _attr.GROUP_WITH_TIMES,
        "PERF_SAMPLE_REGS_INTR": _probes._SAMPLE_REGS_INTR,
        "PERF_PMU_TYPE_SHIFT": _generic.PMU_TYPE_SHIFT,
        "PERF_FLAG_PID_CGROUP": _syscalls._PID_CGROUP,
        "PERF_FLAG_FD_CLOEXEC": _syscalls._FD_CLOEXEC,
        "SYS_perf_event_open": _syscalls.call_number(_syscalls._MACHINE, struct.calcsize("P"), ""),
        "offsetof(struct perf_event_mmap_page, data_head)": ring._HEAD * 8,
        "offsetof(struct perf_event_mmap_page, data_tail)": ring._TAIL * 8,
        "sizeof(struct perf_event_header)": parse._HEADER.size,
        "offsetof(struct perf_event_header, size)": parse._HEADER.size - 2,
    }
    compare(KERNEL, ours)


def test_the_generic_events(compare):
    spelt = {"REF_CYCLES": "REF_CPU_CYCLES", "MINOR_FAULTS": "PAGE_FAULTS_MIN"}
    spelt["MAJOR_FAULTS"] = "PAGE_FAULTS_MAJ"
    ours = {}
    for prefix, type in ("HW", _generic.HARDWARE), ("SW", _generic.SOFTWARE):
        for event in _generic.events(type):
            name = event.name.upper().replace("-", "_")
            ours[f"PERF_COUNT_{prefix}_{spelt.get(name, name)}"] = event.config
    caches = {"L1D": "l1d", "L1I": "l1i", "LL": "LLC", "DTLB": "dTLB", "ITLB": "iTLB"}
    for theirs, name in (caches | {"BPU": "bpu", "NODE": "node"}).items():
        ours[f"PERF_COUNT_HW_CACHE_{theirs}"] = _generic.find_cache(name).config
    for theirs, name in {"READ": "load", "WRITE": "store", "PREFETCH": "prefetch"}.items():
        config = f"PERF_COUNT_HW_CACHE_OP_{theirs} << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16"
        ours[config] = _generic.find_cache(f"l1d-{name}-misses").config
    compare(KERNEL, ours)


def test_the_page(compare):
    theirs = "struct perf_event_mmap_page"
    names = "lock index offset time_enabled time_running capabilities pmc_width time_shift"
    same = {}
    for name in f"{names} time_mult time_offset time_cycles time_mask".split():
        same[f"offsetof(struct page, {name}) == offsetof({theirs}, {name})"] = 1
        same[f"sizeof ((struct page *)0)->{name} == sizeof (({theirs} *)0)->{name}"] = 1
    for name in "rdpmc", "time", "time_short":
        same[f"({theirs}){{.cap_user_{name} = 1}}.capabilities == CAP_{name.upper()}"] = 1
    compare(f'{KERNEL}\n#include "_page.h"', same)


def test_the_restartable_sequence(compare):
    source = (SOURCES / "_page_cpu.h").read_text()
    signatures = re.findall(r'"\.(?:long|inst) (0x\w{8})\\n"', source)
    if _syscalls._MACHINE not in ("x86_64", "aarch64"):
        pytest.skip("needs x86-64 or arm64")
    area = "(struct rseq *)(thread_pointer() + __rseq_offset)"
    ours = {"RSEQ_SIG": int(signatures[_syscalls._MACHINE == "aarch64"], 16)}
    ours[f"!__rseq_size || cpu_context() == (void *)&({area})->rseq_cs"] = 1
    ours |= {"offsetof(struct rseq, cpu_id)": 4, "__alignof__(struct rseq_cs)": 32}
    for offset, name in (8, "start_ip"), (16, "post_commit_offset"), (24, "abort_ip"):
        ours[f"offsetof(struct rseq_cs, {name})"] = offset
    compare('#include <sys/rseq.h>\n#include "_page_cpu.h"', ours)


def test_libpfms_structs(compare):
    structs = {
        _libpfm._PmuInfo: "pfm_pmu_info_t",
        _libpfm._EventInfo: "pfm_event_info_t",
        _libpfm._AttrInfo: "pfm_event_attr_info_t",
        _libpfm._EncodeArg: "pfm_perf_encode_arg_t",
    }
    spelt = {"counters": "max_encoding", "default": "dfl_val64"}
    ours = {}
    for own, theirs in structs.items():
        ours[f"sizeof({theirs})"] = ctypes.sizeof(own)
        for name, *kind in own._fields_:
            if len(kind) == 1 and name not in ("flags", "pad", "reserved"):
                ours[f"offsetof({theirs}, {spelt.get(name, name)})"] = getattr(own, name).offset
    word = _libpfm._PmuInfo.is_present.offset
    for name in "is_present", "is_dfl":
        set_alone = f"(char *)&(pfm_pmu_info_t){{.{name} = 1}}"
        own = bytes(_libpfm._PmuInfo(**{name: 1}))
        ours[f"*(unsigned *)({set_alone} + {word})"] = struct.unpack_from("I", own, word)[0]
    ours |= {
        "PFM_ERR_UMASK": _libpfm.NEEDS_UNIT_MASK,
        "PFM_ERR_ATTR": _libpfm.UNKNOWN_UNIT_MASK,
        "PFM_OS_PERF_EVENT": _libpfm._PERF_EVENT_OS,
        "PFM_PMU_TYPE_CORE": _libpfm._CORE,
        "PFM_PMU_TYPE_UNCORE": _libpfm._UNCORE,
        "PFM_ATTR_UMASK": _libpfm._UNIT_MASK,
        "PFM_PLM0 | PFM_PLM3 | PFM_PLMH": _libpfm._ALL_LEVELS,
        f"PFM_PMU_MAX <= {_libpfm._MOST_MODELS}": 1,
    }
    compare("#include <perfmon/pfmlib_perf_event.h>", ours)


def test_libpfms_encoding_is_read_from_an_attr():
    attr = Attr(1, 2, flags=3, config1=4, config2=5)
    assert _libpfm._ENCODING.unpack_from(attr.pack()) == (1, 2, 3, 4, 5)


# From arch/*/kernel/syscalls and asm-generic/unistd.h of Linux 6.1.
@pytest.mark.parametrize(
    ("machine", "pointer_size", "triplet", "number", "set_filter"),
    [
        ("x86_64", 8, "x86_64-linux-gnu", 298, 0x40082406),
        ("x86_64", 4, "i386-linux-gnu", 336, 0x40042406),
        ("x86_64", 4, "x86_64-linux-gnux32", 0x4000012A, 0x40042406),
        ("aarch64", 8, "aarch64-linux-gnu", 241, 0x40082406),
        ("aarch64", 4, "arm-linux-gnueabihf", 364, 0x40042406),
        ("armv7l", 4, "arm-linux-gnueabihf", 364, 0x40042406),
        ("riscv64", 8, "riscv64-linux-gnu", 241, 0x40082406),
        ("ppc64le", 8, "powerpc64le-linux-gnu", 319, 0x80082406),
        ("s390x", 8, "s390x-linux-gnu", 331, 0x40082406),
        ("mips64", 8, "mips64el-linux-gnuabi64", 5292, 0x80082406),
        ("mips64", 4, "mips64el-linux-gnuabin32", 6296, 0x80042406),
        ("mips64", 4, "mipsel-linux-gnu", 4333, 0x80042406),
        ("sparc64", 8, "sparc64-linux-gnu", 327, 0x80082406),
    ],
)
def test_other_architectures(machine, pointer_size, triplet, number, set_filter):
    assert _syscalls.call_number(machine, pointer_size, triplet) == number
    assert _syscalls.ioctl_directions(machine)[1] | pointer_size << 16 | 0x2406 == set_filter
