"""For `pmuctl doctor --verify`: what the present clients report, against the clock and sysfs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from time import sleep

from pmuctl import Check, Comparison, Missing, Trial, read_text
from pmuctl_drm._devices import Gpu
from pmuctl_drm._fdinfo import BUSY_KINDS, Client, Key
from pmuctl_drm._procfs import find_descriptors, process_ids, read_responsive_clients
from pmuctl_drm._usage import Usage

_STRETCHES, _STRETCH_SECONDS = 4, 0.15
#: A job's time may be added only at its end, so a stretch can hold more than its length.
_MOST_BUSY = 1.5
#: In bytes: what may be allocated and freed between two reads.
_CHURN = 64 << 20
_VRAM = Key("resident", "vram")

_ASLEEP = Missing("the GPU is suspended, and is left so")
_NO_CLIENT = Missing("no client that reports it was seen", "run this while a program uses the GPU")


def list_checks(trial: Trial) -> Iterator[Check]:
    survey = _Survey([pmu.state for pmu in trial.pmus])
    for pmu in trial.pmus:
        gpu: Gpu = pmu.state
        if gpu.offered():
            yield Check("busy time against the clock", partial(_busy, survey, gpu), pmu=pmu)
        if gpu.vram_size():
            yield Check("clients' VRAM against the device's", partial(_vram, survey, gpu), pmu=pmu)


class _Survey:
    """Reads every GPU at once, so that many take no longer than one."""

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self._gpus = gpus

    @cached_property
    def samples(self) -> list[tuple[int, list[Client], dict[Gpu, int | None]]]:
        """When each was taken, the clients, and each device's own count of VRAM in use."""
        host, samples = self._gpus[0].host, []
        found, _ = find_descriptors(str(host.proc), process_ids(str(host.proc)))
        for number in range(_STRETCHES + 1):
            if number:
                sleep(_STRETCH_SECONDS)
            asleep = [gpu for gpu in self._gpus if gpu.is_asleep()]
            unread = {node for gpu in asleep for node in (*gpu.nodes, "")}
            began = host.clock()
            clients = read_responsive_clients([each for each in found if each.node not in unread])
            used = {gpu: _vram_used(gpu) for gpu in self._gpus}
            samples.append(((began + host.clock()) // 2, clients, used))
            if not clients:
                break
        return samples


def _vram_used(gpu: Gpu) -> int | None:
    text = read_text(gpu.folder / "mem_info_vram_used") if gpu.folder else None
    return int(text) if text and text.isdecimal() else None


def _own(gpu: Gpu, clients: list[Client]) -> list[Client]:
    return [client for client in clients if gpu.owns(client) and client.number]


def _busy(survey: _Survey, gpu: Gpu) -> Comparison | Missing:
    if gpu.is_asleep():
        return _ASLEEP
    usage, totals = Usage(gpu), []
    at_first = {client.number for client in _own(gpu, survey.samples[0][1])}
    for now, clients, _ in survey.samples:
        usage.update([each for each in _own(gpu, clients) if each.number in at_first], now)
        totals.append((now, usage.busy.copy()))
    shares = {}
    for key in usage.busy:
        engines = usage.facts.get(Key("engine-capacity", key.subject))
        if whole := _per_nanosecond(usage, key) * (engines or gpu.known.most(key.subject)):
            shares[key] = [
                (after[key] - before[key]) / (max(end - start, 1) * whole)
                for (start, before), (end, after) in pairwise(totals)
            ]
    if not shares:
        has_counters = any(key.kind in BUSY_KINDS for key in usage.reported)
        return Missing("no client worked", _NO_CLIENT.remedy) if has_counters else _NO_CLIENT
    key, each = max(shares.items(), key=lambda item: (min(item[1]) > _MOST_BUSY, sum(item[1])))
    mean = sum(each) / len(each)
    if min(each) <= _MOST_BUSY < mean:
        return Missing("a long job's time was added all at once")
    note = f"of drm-{key.kind}-{key.subject}"
    return Comparison(100 * mean, 100 * min(mean, 1), "%", allowed=(0, 100 * _MOST_BUSY), note=note)


def _per_nanosecond(usage: Usage, key: Key) -> float:
    """What one busy engine gains; 0 if that is not known."""
    if key.kind == "engine":
        return 1
    clock = usage.clocks.get(Key("total-cycles", key.subject))
    return ((clock.rate if clock else usage.facts.get(Key("maxfreq", key.subject))) or 0) / 1e9


def _vram(survey: _Survey, gpu: Gpu) -> Comparison | Missing:
    if gpu.is_asleep():
        return _ASLEEP
    # A buffer that two clients share counts in both, so only one client's figure is bounded.
    largest = [
        max(sizes)
        for _, clients, _ in survey.samples
        if (sizes := [each.values[_VRAM] for each in _own(gpu, clients) if _VRAM in each.values])
    ]
    # The least over time, so that a buffer that is freed meanwhile does not count.
    size = min(largest, default=0)
    if not size:
        return _NO_CLIENT
    counts = [count for _, _, used in survey.samples if (count := used[gpu]) is not None]
    device = max(counts, default=gpu.vram_size())
    allowed = 0, device + _CHURN
    return Comparison(size, device, "B", allowed=allowed, note="of the largest client")
