"""A directory of workloads as a regression suite: what goes wrong costs one case."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import psutil
import pytest

import aclrun
from aclrun.case import Outcome
from aclrun.report.schema import report_schema
from aclrun.suite.collection import collect
from aclrun.suite.job import Job
from aclrun.suite.selection import select
from aclrun.suite.session import Options, Session
from aclrun.suite.worker import run_job
from aclrun.workers.inside import Setup
from aclrun.workers.process import Crashed
from aclrun.workers.supervisor import Supervisor
from aclrun.workers.turns import Turns
from aclrun.workload.cases import Overrides
from tests.support.front_end import in_empty_folder, write  # noqa: F401
from tests.support.suites import (
    COMMAND,
    CRASHING,
    HANGING,
    INVALID,
    PASSING,
    WRONG,
    command,
    environment,
    eventually,
    finish,
    read_cases,
    start,
    statuses,
)

KNOWN = "expect: {known_failure: a driver's fault}\n"
MIXED = {
    "a_crashing.yaml": (CRASHING, "error", "error"),
    "b_passing.yaml": (PASSING, "passed", None),
    "c_hanging.yaml": (HANGING, "error", "error"),
    "d_wrong.yaml": (WRONG, "failed", "failure"),
    "e_invalid.yaml": (INVALID, "invalid", "error"),
    "f_unreadable.yaml": ("[", "invalid", "error"),
    "g_passing.yaml": (PASSING, "passed", None),
}
"""The text, the status, and the element in JUnit."""


def job_of(text, **changes):
    (entry,) = collect([write(text)], Overrides())
    return replace(Job(entry, True, 1, None, False, None, 1.2), **changes)


@pytest.mark.device
def test_each_kind_of_case_has_its_status_in_all_three_reports():
    for name, (text, _, _) in MIXED.items():
        write(text, name)
    status, output = command(*shlex.split(". --jobs 2 --timeout 10 --json r.json --junit r.xml --html r.html"))
    expected = {name: status for name, (_, status, _) in MIXED.items()}
    assert (status, list(statuses().items())) == (1, list(expected.items())), output
    jsonschema.validate(json.loads(Path("r.json").read_text()), report_schema())
    cases = read_cases()
    assert "crashed: Segmentation fault" in cases["a_crashing.yaml"]["message"]
    assert "timed out after 10 s" in cases["c_hanging.yaml"]["message"]
    assert cases["a_crashing.yaml"]["device"] == cases["b_passing.yaml"]["device"] is not None
    assert cases["e_invalid.yaml"]["message"].startswith("e_invalid.yaml:4:10: ")

    junit = ElementTree.parse("r.xml").getroot()
    elements = {
        test.get("name"): next((child.tag for child in test if child.tag != "system-out"), None)
        for test in junit.iter("testcase")
    }
    assert elements == {name: element for name, (_, _, element) in MIXED.items()}
    assert [junit.get(count) for count in ("tests", "failures", "errors")] == ["7", "1", "4"]

    rows = re.findall(r'<tbody data-status="(\w+)" data-words="(\S+)', Path("r.html").read_text())
    assert {name: status for status, name in rows} == expected

    closing = output.rpartition("\n\n")[2].splitlines()
    assert [line.strip() for line in closing[1::2]] == [c["repro"] for c in cases.values() if c["status"] != "passed"]
    assert closing[-1].startswith("2 passed, 1 failed, 2 invalid, 2 error on ")
    assert "\x1b" not in output


@pytest.mark.parametrize(("text", "timeout"), [(CRASHING, "200"), (HANGING, "0.5")], ids=["crash", "hang"])
@pytest.mark.device
def test_a_crash_or_a_hang_can_be_a_known_failure(text, timeout):
    write(text + KNOWN)
    assert command("w.yaml", "--timeout", timeout, "--json", "r.json")[0] == 0
    assert statuses() == {"w.yaml": "xfailed"}


@pytest.mark.device
def test_fail_fast_stops_at_the_first_bad_case():
    for name, text in {"a.yaml": PASSING, "b.yaml": WRONG, "c.yaml": HANGING}.items():
        write(text, name)
    status, output = command(".", "--fail-fast", "--jobs", "1", "--json", "r.json")
    assert (status, statuses()) == (1, {"a.yaml": "passed", "b.yaml": "failed"})
    assert "1 not run" in output


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
@pytest.mark.device
def test_an_interrupted_run_stops_its_workers_and_reports_what_ended(number, tmp_path):
    write(PASSING, "a.yaml")
    write(HANGING, "b.yaml")
    run = start(".", "--jobs", "1", "--json", "r.json", "--junit", "r.xml", "--html", "r.html", TMPDIR=tmp_path)
    assert run.stdout.readline().startswith("passed a.yaml")
    workers = psutil.Process(run.pid).children()
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if number == signal.SIGINT else os.kill)(run.pid, number)
    status, output = finish(run)
    assert workers
    eventually(lambda: all(map(has_ended, workers)))
    if number != signal.SIGKILL:
        assert (status, statuses()) == (130, {"a.yaml": "passed"})
        assert "interrupted: 1 passed, 1 not run" in output
        assert "a.yaml" in Path("r.xml").read_text()
        assert "Interrupted" in Path("r.html").read_text()
        assert not list(tmp_path.glob("aclrun-*"))


def test_ctrl_c_while_the_workers_start_is_an_interrupted_run(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Supervisor, "__init__", interrupt)
    session = Session(collect([write(PASSING)], Overrides()), Options())
    with session.running() as results:
        assert list(results) == []
    assert (session.report().interrupted, session.report().not_run) == (True, 1)


@pytest.mark.parametrize("words", ["run w.yaml", "fuzz --cases 50"])
@pytest.mark.device
def test_ctrl_c_as_a_worker_appears_gives_no_traceback(words):
    write(HANGING)
    run = start(*words.split())
    eventually(lambda: len(psutil.Process(run.pid).children()) > 2 * ("fuzz" in words))
    os.killpg(run.pid, signal.SIGINT)
    assert finish(run)[0] == 130


@pytest.mark.device
def test_damaged_tuning_records_are_a_bad_command():
    status, output = command(write(PASSING), ACLRUN_TUNING=write("{", "tuning.json"))
    assert (status, output.startswith("aclrun: cannot read the tuning records in tuning.json")) == (2, True), output


def test_a_crash_that_does_not_repeat_is_still_an_error(tmp_path, monkeypatch):
    answers = iter([Crashed("Aborted"), *[Outcome(aclrun.CaseResult(id="w.yaml", status="passed"))] * 2])

    def attempt(*_):
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    monkeypatch.setattr(Supervisor, "_attempt", attempt)
    result = run_job(Supervisor(Setup(None, tmp_path)), job_of(PASSING)).result
    assert (result.status, result.message) == (
        "error",
        "the worker process crashed: Aborted\nIt did not happen again in two more tries.",
    )


@pytest.mark.device
def test_timing_waits_for_other_work_and_the_wait_is_no_time_out(tmp_path):
    worker = Supervisor(Setup(None, tmp_path, has_neighbours=True))
    with ThreadPoolExecutor() as threads:
        try:
            assert run_job(worker, job_of(PASSING)).result.status == "passed"
            with Turns(tmp_path).working():
                waiting = threads.submit(run_job, worker, job_of(PASSING, timeout=2))
                assert not wait([waiting], timeout=2.5).done
            assert waiting.result().result.status == "passed"
        finally:
            worker.stop()


def test_no_work_overlaps_a_turn_alone(tmp_path):
    busy, overlaps = set(), []

    def serve(name):
        turns = Turns(tmp_path)
        for _ in range(200):
            with turns.working():
                busy.add(name)
                os.sched_yield()
                busy.remove(name)
                with turns.alone():
                    busy.add(name)
                    os.sched_yield()
                    overlaps.append(busy - {name})
                    busy.remove(name)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(serve, range(4)))
    assert overlaps == [set()] * 800


@pytest.mark.slow
def test_a_terminal_has_a_progress_bar():
    write("sweep: {M: [1, 2]}\n" + PASSING)
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "check", "w.yaml"], stdout=theirs, env=environment(TERM="xterm"), check=True)
    assert b"2/2" in os.read(ours, 2**16)
    os.close(ours)
    os.close(theirs)


@pytest.mark.device
def test_run_works_from_a_script_without_a_main_guard():
    write("tags: [a]\nsweep: {M: [1, 2, 3]}\n" + PASSING)
    script = "import aclrun\nprint('start')\nprint(aclrun.run('.', tags='a', keyword='M=2', json='r.json').exit_code)"
    done = subprocess.run([sys.executable, write(script, "script.py")], capture_output=True, text=True)
    assert (done.stdout, done.stderr, statuses()) == ("start\n0\n", "", {"w.yaml[M=2]": "passed"})


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ({"tags": ["fast"]}, "a b broken"),
        ({"tags": ["hub", "slow"]}, "b broken refused"),
        ({"tags": ["fast"], "excluded_tags": ["hub"]}, "a broken"),
        ({"keyword": "C.yaml[m=2"}, "c"),
    ],
)
def test_selection(choice, names):
    texts = {"a": "tags: [fast]\n", "b": "tags: [fast, hub]\n", "c": "sweep: {M: [1, 2]}\n", "broken": "[\n"}
    for name, text in (texts | {"refused": "tags: [slow]\nversion: 9\n"}).items():
        write(text + PASSING, f"{name}.yaml")
    assert [Path(entry.name).stem for entry in select(collect(["."], Overrides()), **choice)] == names.split()


def test_shards_part_the_cases_and_never_move_one():
    entries = collect([write(f"sweep: {{M: {list(range(60))}}}\n" + PASSING)], Overrides())
    shards = [[entry.swept["M"] for entry in select(entries, shard=f"{index}/3")] for index in (1, 2, 3)]
    assert sorted(value for shard in shards for value in shard) == list(range(60))
    assert [entry.swept["M"] for entry in select(entries[30:], shard="2/3")] == [m for m in shards[1] if m >= 30]
    # Machines with different releases must agree.
    assert shards[0][:5] == [1, 7, 8, 13, 20]


@pytest.mark.device
def test_selecting_nothing_is_not_a_pass():
    write(PASSING)
    assert command(".", "--tag", "absent") == (2, "nothing was run: 1 deselected\n")


@pytest.mark.parametrize(("growth", "processes"), [(-(2**40), 2), (2**40, 1)])
@pytest.mark.device
def test_a_process_is_replaced_once_it_has_grown(tmp_path, monkeypatch, growth, processes):
    monkeypatch.setattr("aclrun.workers.process._TASKS_TO_SETTLE", 2)
    monkeypatch.setattr("aclrun.workers.process._MOST_GROWTH", growth)
    worker, used = Supervisor(Setup(None, tmp_path, has_neighbours=False)), set()
    try:
        for _ in range(2):
            assert run_job(worker, job_of(PASSING)).result.status == "passed"
            used.add(worker._process)
    finally:
        worker.stop()
    assert len(used) == processes
