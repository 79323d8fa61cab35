"""Input far beyond a stated limit is refused in little memory."""

import gzip
import resource

import pytest

from support import tickpaper

GIGABYTE = 2**30


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTE, GIGABYTE))


def sparse(path):
    with path.open("wb") as file:
        file.truncate(8 * GIGABYTE)


@pytest.mark.parametrize(
    ("case", "limit"), [("config", "1 MiB"), ("line", "8 MiB"), ("model", "512 MiB"), ("symbols", "1000")]
)
def test_under_a_memory_cap(tmp_path, case, limit):
    config, arguments = tmp_path / "config.toml", ["check"]
    if case == "config":
        sparse(config)
    elif case == "model":
        sparse(tmp_path / "huge.onnx")
        config.write_text('[strategies.a]\nkind = "onnx"\nmodel = "huge.onnx"')
    elif case == "symbols":
        config.write_text(f"[feed]\nsymbols = {[f'C{number}USDT' for number in range(50_000)]}")
    else:
        config.write_text("")
        start = gzip.compress(b'1767225600000000000 {"topic":"')
        (tmp_path / "t.gz").write_bytes(start + gzip.compress(b"x" * 2**24) * 256)
        arguments = ["replay", "t.gz", "--state-dir", "state"]
    refused = tickpaper(*arguments, cwd=tmp_path, check=False, preexec_fn=cap_memory)
    assert (refused.returncode, limit in refused.stderr) == (2, True), refused.stderr
