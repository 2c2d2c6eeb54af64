"""Collects workloads, and runs their cases in one worker process, which a crash or a time-out only replaces."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from ..core.errors import AclrunError, UsageError, printable
from ..core.results import CaseResult, Status
from ..report.diagnoses import diagnosis
from ..suite.collection import Entry, Unreadable, collect, is_workload
from ..suite.session import Options, Session
from ..workers.supervisor import Supervisor, supervised
from ..workload.cases import Overrides


class Workloads:
    """The plugin, once it is asked for. Under xdist, each of its processes has one."""

    def __init__(self, config: pytest.Config) -> None:
        self._stack, self._is_under_xdist = ExitStack(), hasattr(config, "workerinput")
        config.add_cleanup(self._stack.close)
        try:
            given = {name: config.getoption(f"aclrun_{name}") for name in ("device", "target", "timeout")}
            self._options = Options(**given)
            Session([], self._options)
        except UsageError as error:
            raise pytest.UsageError(f"aclrun: {error}") from None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        is_hidden = file_path.name.startswith(".") and not parent.session.isinitpath(file_path)
        if not is_workload(file_path) or is_hidden:
            return None
        return WorkloadFile.from_parent(parent, path=file_path, workloads=self)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        """A skip's place is the workload, and not this file."""
        report = (yield).get_result()
        if isinstance(item, CaseItem) and isinstance(report.longrepr, tuple):
            report.longrepr = (str(item.path), 1, report.longrepr[2])

    @cached_property
    def _worker(self) -> Supervisor:
        return self._stack.enter_context(supervised(self._options.device, has_company=self._is_under_xdist))[0]

    def run(self, entry: Entry | Unreadable) -> CaseResult:
        session = Session([entry], self._options, self._worker if isinstance(entry, Entry) else None)
        with session.running() as results:
            return next(results)
        raise KeyboardInterrupt


class WorkloadFile(pytest.File):
    def __init__(self, *, workloads: Workloads, **others: Any) -> None:
        super().__init__(**others)
        self._workloads = workloads

    def collect(self) -> Iterator["CaseItem"]:
        for entry in collect([self.path], Overrides()):
            name = printable(self.path.stem + entry.id.removeprefix(entry.name))
            yield CaseItem.from_parent(self, name=name, entry=entry, workloads=self._workloads)


class CaseItem(pytest.Item):
    def __init__(self, *, entry: Entry | Unreadable, workloads: Workloads, **others: Any) -> None:
        super().__init__(**others)
        self._entry, self._workloads = entry, workloads
        self.extra_keyword_matches.update(entry.tags or ())

    def runtest(self) -> None:
        try:
            result = self._workloads.run(self._entry)
        except AclrunError as error:
            raise pytest.fail.Exception(f"aclrun: {error}", pytrace=False) from None
        for warning in result.warnings:
            self.warn(RuntimeWarning(printable(warning)))
        self.user_properties += [("time_ms", result.time_ms)] * (result.time_ms is not None)
        if result.status.is_bad:
            pytest.fail(diagnosis(result), pytrace=False)
        reason = printable(result.message or "")
        if result.status is Status.XFAILED:
            pytest.xfail(reason)
        if result.status is Status.SKIPPED:
            pytest.skip(reason)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
