"""What the commands that read recordings share."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import closing

from pmuctl._api.errors import NotCountedError
from pmuctl._cli.progress import Progress
from pmuctl._cli.stat.request import load_metrics_files
from pmuctl._measure.tick import Tick
from pmuctl._record.reader import Recording
from pmuctl._record.replay import Additions, RunEnd, RunStart, replay


class Replay:
    """A recording's runs, with the options' metrics and rules. Afterwards, `notice` is set."""

    def __init__(self, recording: Recording, options: argparse.Namespace, *, bar: bool) -> None:
        self._recording = recording
        self._bar = bar
        defined = load_metrics_files(options.metrics_file)
        metrics = options.metrics or [formula.name for formula in defined]
        self._additions = Additions(metrics, getattr(options, "rules", ()), defined)
        #: What to tell the user if the recording is not whole.
        self.notice: str | None = None

    def __iter__(self) -> Iterator[RunStart | Tick | RunEnd]:
        recording = self._recording
        ticks = whole_runs = runs = 0
        with closing(Progress(recording.progress, wanted=self._bar)) as progress:
            for item in replay(recording, self._additions):
                if isinstance(item, Tick):
                    ticks += 1
                    progress.update()
                elif isinstance(item, RunEnd):
                    whole_runs += item.end is not None
                    progress.close()
                else:
                    runs += 1
                yield item
        if not ticks:
            raise NotCountedError(f"{recording.path} ends before its first whole tick")
        if recording.cut or whole_runs < max(runs, recording.header.repeat):
            how = "its last line is cut off" if recording.cut else "it was not finished"
            self.notice = f"{recording.path} is incomplete: {how}; it has {ticks} whole ticks"
