"""The Python package's reports, options and marks."""

import copy
import dataclasses
import importlib
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from checks import check_chrome_trace, load_chrome_trace

STORED_REPORT = Path(__file__).parents[1] / "data" / "report-1.json"


@pytest.fixture(scope="module")
def whyidle(build):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(build / "python")
        return importlib.import_module("whyidle")


@pytest.fixture(scope="module")
def capture(build, tmp_path_factory):
    folder, programs = tmp_path_factory.mktemp("demo"), build / "bin"
    run = [programs / "simgpu", programs / "whyidle", "run", "--output", folder, "--"]
    subprocess.run([*run, programs / "demo_training", "8", "30"], check=True, timeout=120)
    (path,) = folder.glob("*.whyidle")
    return path


@pytest.fixture(scope="module")
def report(whyidle, capture):
    return whyidle.load(capture)


@pytest.fixture
def load_json(whyidle, tmp_path):
    def load(data):
        (tmp_path / "edited.json").write_text(json.dumps(data))
        return whyidle.load(tmp_path / "edited.json")

    return load


def test_a_report_says_what_the_command_says(report, capture, build, tmp_path):
    def analyze(*flags):
        command = [build / "bin" / "whyidle", "analyze", capture, *flags]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert f"{report}\n" == analyze()
    assert report.to_dict() == json.loads(analyze("--json", "-"))
    report.write_chrome_trace(tmp_path / "trace.json")
    check_chrome_trace(load_chrome_trace(tmp_path / "trace.json"))


def test_typed_results_hold_the_json(report):
    data = report.to_dict()
    step = report.devices[0].steps[-1]
    fields = dataclasses.asdict(step)
    assert fields.pop("extra") | fields == data["devices"][0]["steps"][-1]
    assert report.findings[0].fix == data["findings"][0]["fix"]
    assert step.share("compute") + sum(map(step.share, step.gaps_ns)) == pytest.approx(1)
    assert pickle.loads(pickle.dumps(report)) == report
    with pytest.raises(dataclasses.FrozenInstanceError):
        step.wall_ns = 0


@pytest.mark.parametrize("reasons", [False, True])
def test_a_data_frame_has_a_row_for_each_step_that_adds_up(report, reasons):
    frame = report.to_pandas(reasons=reasons)
    assert list(frame.wall_ns) == [step.wall_ns for step in report.devices[0].steps]
    assert list(frame.loc[:, "compute_ns":].sum(axis=1)) == list(frame.wall_ns)
    assert ("data_loader.fetch_ns" if reasons else "data_loader_ns") in frame


def test_a_written_report_opens_again_unchanged(whyidle, report, capture, tmp_path):
    report.write_json(tmp_path / "report.json")
    for path in (tmp_path / "report.json", tmp_path):
        stored = whyidle.load(path)
        assert (stored, str(stored)) == (report, str(report))
    with pytest.raises(whyidle.Error, match="no timeline"):
        stored.write_chrome_trace(tmp_path / "trace.json")
    with pytest.raises(whyidle.Error, match="cannot be merged"):
        whyidle.load([capture, tmp_path / "report.json"])


def test_a_report_of_the_first_version_opens(whyidle):
    report = whyidle.load(STORED_REPORT)
    assert report.to_dict() == json.loads(STORED_REPORT.read_text())
    assert report.findings[0].text in str(report)
    assert "<svg" in report._repr_html_()


def test_a_report_of_a_later_version_keeps_what_is_new(report, load_json):
    data = json.loads(json.dumps(report.to_dict()).replace("data_loader.fetch", "data_loader.new"))
    data["devices"][0]["steps"][0]["novelty"] = 7
    later = load_json(data)
    assert later.devices[0].steps[0].extra["novelty"] == 7
    assert later.to_dict() == data
    assert str(later) == str(report)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text.replace('"steps"', '"stairs"'),
        lambda text: text.replace('"sites"', '"sights"'),
        lambda text: text.replace('"wall_ns":', '"wall_ns":-'),
        lambda text: text.replace('"compute_ns":', '"compute_ns":9'),
        lambda text: text.replace('"warmup":false', '"warmup":true'),
    ],
)
def test_a_damaged_report_is_refused_by_name(whyidle, tmp_path, damage):
    (tmp_path / "bad.json").write_text(damage(STORED_REPORT.read_text()))
    with pytest.raises(whyidle.Error, match=r"bad\.json is a damaged whyidle report: ") as raised:
        whyidle.load(tmp_path / "bad.json")
    assert raised.value.code == "bad_input"


def test_any_file_name_works(whyidle, report, capture, tmp_path):
    path = tmp_path / os.fsdecode(b"\xff.whyidle")
    with pytest.raises(whyidle.Error, match="No such file"):
        whyidle.load(path)
    shutil.copy(capture, path)
    assert whyidle.load([path]) == report


@pytest.mark.parametrize("path", ["", "a\0b"])
def test_what_is_no_file_name_is_refused(whyidle, report, path):
    for use in (whyidle.load, report.write_json, report.write_chrome_trace):
        with pytest.raises(whyidle.Error, match="not a file name"):
            use(path)


def test_loading_lets_other_threads_run(build, capture, tmp_path):
    """If load() kept the GIL while it waits for the pipe, nothing would ever be written to it."""
    code = """
import os, pathlib, sys, threading, whyidle
os.mkfifo("pipe")
def feed():
    pathlib.Path("pipe").write_bytes(pathlib.Path(sys.argv[1]).read_bytes())
threading.Timer(0.2, feed).start()
assert whyidle.load("pipe").devices
"""
    environment = os.environ | {"PYTHONPATH": str(build / "python")}
    command = [sys.executable, "-c", code, capture]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=60)


def test_the_typed_options_are_the_librarys(whyidle):
    native = importlib.import_module("whyidle._native")
    assert set(whyidle.Options.__annotations__) == set(native.Options.names())


def test_the_stub_is_the_native_modules(whyidle):
    native = importlib.import_module("whyidle._native")
    stub = (Path(whyidle.__file__).parent / "_native.pyi").read_text()
    declared = re.findall(r"^(?:class |def )?(\w+)[(:]", stub, re.MULTILINE)
    assert set(declared) == {name for name in dir(native) if not name.startswith("_")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outptu": "x"}, "no option 'outptu'.*output"),
        ({"max_capture_mib": -1}, "max.capture.mib.*whole number"),
        ({"phase": "lunch=x"}, "data_loader"),
        ({"output": {}}, "output: expected .* not dict"),
        ({"on_step": 3}, "on_step: expected a function"),
    ],
)
def test_a_wrong_option_is_refused_at_once(whyidle, options, message):
    with pytest.raises(whyidle.Error, match=message):
        whyidle.profile(**options)


def test_a_mark_that_would_do_nothing_says_so(whyidle):
    with pytest.warns(RuntimeWarning, match="without `with`"):
        whyidle.step()
    with pytest.raises(whyidle.Error, match="generator"):
        whyidle.step()(lambda: (yield))
    with pytest.raises(whyidle.Error, match="not int"):
        whyidle.scope(3)


def test_a_wrapped_loader_behaves_as_its_iterable(whyidle):
    batches = whyidle.loader([1, 2, 2])
    assert (len(batches), batches.count(2)) == (3, 2)
    assert list(batches) == list(batches) == list(copy.deepcopy(batches)) == [1, 2, 2]

    stream = whyidle.loader(1 // n for n in (1, 0))
    assert not hasattr(stream, "__len__")
    assert next(stream) == 1
    with pytest.raises(ZeroDivisionError):
        list(stream)


def chart_bars(html):
    (svg,) = re.findall("<svg.*?</svg>", html, re.DOTALL)
    return ElementTree.fromstring(svg).findall("{*}g")


def test_the_chart_draws_each_step_to_scale(report):
    steps = report.devices[0].steps
    bars = chart_bars(report._repr_html_())
    assert len(bars) == len(steps)
    heights = [float(part.get("height")) for part in bars[-1].findall("{*}rect")]
    assert heights[0] / sum(heights) == pytest.approx(steps[-1].share("compute"), abs=0.01)


def test_many_steps_share_bars(report, load_json):
    data = report.to_dict()
    last = data["devices"][0]["steps"][-1]
    data["devices"][0]["steps"] = [last | {"index": index} for index in range(5000)]
    html = load_json(data)._repr_html_()
    assert len(chart_bars(html)) == 100
    assert "mean of steps 4950 to 4999" in html


def test_users_text_stays_text(report, load_json):
    text = "<img src=x>&"
    data = report.to_dict()
    data["verdict"]["text"] = data["devices"][0]["name"] = text
    data["findings"][0] |= {"text": text, "fix": text, "location": text}
    data["warnings"] = [{"code": text, "count": 1, "text": text}]
    html = load_json(data)._repr_html_()
    assert "<img" not in html
    assert html.count("&lt;img src=x&gt;&amp;") == 5
