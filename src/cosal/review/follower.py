"""The files of a run follow its review."""

import logging
import threading
from collections.abc import Iterable

from cosal.formats.exports import render
from cosal.runs.exporter import Exporter
from cosal.runs.folder import RunFolder
from cosal.runs.label_writing import write_companions

AT_ONCE = ("maps", "masks")  # These cost nothing to render. The other formats wait for `settle`.


class Follower:
    def __init__(self, folder: RunFolder, lock: threading.RLock) -> None:
        """Follow a folder that `lock` guards."""
        self._folder, self._lock, self.exporter = folder, lock, Exporter(folder)
        self._unsettled = set(folder.records)

    def follow(self, names: Iterable[str]) -> None:
        """Write what is quick for photos whose results may have changed. The caller holds the lock."""
        names = list(names)
        self._unsettled.update(names)
        for record, kinds in self.exporter.due(self._folder.records[name] for name in names):
            quick = [kind for kind in AT_ONCE if kind in kinds]
            self.exporter.write(record.name, render(self._folder.marked(record), quick, self.exporter.context))

    def settle(self) -> None:
        """Bring the rest of the folder up to date. Rendering may be slow, so edits go on meanwhile."""
        folder, exporter = self._folder, self.exporter
        with self._lock:
            names, self._unsettled = self._unsettled, set()
            if not names:
                return
            write_companions(folder.ledger, names)
            earlier = exporter.context
            exporter.assign_splits()
            if exporter.context is not earlier:  # The classes or the splits have changed.
                names = set(folder.records)
            due = exporter.due(folder.records[name] for name in names)
        for record, kinds in due:
            with self._lock:
                record, context = folder.records[record.name], exporter.context
                marked = folder.marked(record)
            renderings = exporter.render((marked, kinds))
            with self._lock:
                if folder.records[record.name].result is record.result and context is exporter.context:
                    exporter.write(record.name, renderings)
                    if photo := exporter.skipped(folder.records[record.name]):
                        logging.getLogger(__name__).warning("%s: %s", photo.path, photo.reason)
                else:
                    self._unsettled.add(record.name)
        with self._lock:
            exporter.publish()
            for file in exporter.locked:
                logging.getLogger(__name__).warning("%s: %s", file.path, file.reason)
