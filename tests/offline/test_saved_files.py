"""Files as people keep them: compressed, renamed, and among other things."""

import gzip
import json
import lzma
import random
import subprocess

import pytest
from made_exports import Export, Process
from made_traces import make_trace


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


PACKERS = {".gz": gzip.compress, ".xz": lambda data: lzma.compress(data, preset=0), ".zst": zstd}


@pytest.fixture(params=PACKERS)
def suffix(request):
    return request.param


@pytest.fixture(scope="module")
def text():
    """Long enough, even packed, to take several reads."""
    noise = random.Random(1)
    trace = make_trace([6000] * 1000)
    for event in trace["traceEvents"]:
        event["args"]["noise"] = noise.randbytes(64).hex()
    return json.dumps(trace).encode()


def test_compression_changes_nothing(analyze, text, suffix, tmp_path):
    pack, folder = PACKERS[suffix], tmp_path / "mes données"
    folder.mkdir()
    (tmp_path / "plain").write_bytes(text)
    (tmp_path / "joined.txt").write_bytes(pack(text[:5000]) + pack(text[5000:]))
    (folder / f"Trace.JSON{suffix}").write_bytes(pack(text))
    (folder / "train.log").write_text("loss 0.5")
    (folder / "._Trace.JSON").write_bytes(b"\0\5\26\7")
    expected = analyze(tmp_path / "plain")
    assert analyze(tmp_path / "joined.txt") == analyze(folder) == expected
    (folder / "Trace.JSON").write_bytes(text)
    assert analyze(folder) == expected

    export = Export()
    Process(export).train(loader_us=6000)
    (tmp_path / "packed").write_bytes(pack(export.write(tmp_path / "export").read_bytes()))
    assert analyze(tmp_path / "packed") == analyze(tmp_path / "export")


def test_a_compressed_file_that_is_cut_off_is_partial(whyidle, analyze, text, suffix, tmp_path):
    packed, path = PACKERS[suffix](text), tmp_path / "cut"
    for size, steps in [(len(packed) // 2, range(300, 600)), (len(packed) - 2, [1000])]:
        path.write_bytes(packed[:size])
        report = analyze(path)
        assert [warning["code"] for warning in report["warnings"]] == ["cut_off"]
        assert len(report["devices"][0]["steps"]) in steps
    path.write_bytes(packed[:11])
    assert "cut off or damaged" in whyidle("analyze", path).stderr


def test_a_trailing_comma_and_deep_nesting_change_nothing(analyze, tmp_path):
    plain = json.dumps(make_trace([6000] * 4) | {"traceName": "a"})
    deep = '"args": {"shape": ' + "[" * 100_000 + "]" * 100_000 + "}"
    (tmp_path / "plain").write_text(plain)
    (tmp_path / "edited").write_text(plain[:-1].replace('"args": {}', deep, 1) + ",}")
    assert analyze(tmp_path / "edited") == analyze(tmp_path / "plain")
