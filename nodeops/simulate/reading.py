"""From a file to a trace. The contents tell the format, not the name."""

import gzip
import io
import zlib
from pathlib import Path

from nodeops.errors import NodeopsError
from nodeops.simulate.sacct import COMMAND, is_header, read_sacct
from nodeops.simulate.swf import read_swf
from nodeops.simulate.trace import Trace

_GZIP = b"\x1f\x8b"
_LINES_BEFORE_A_HEADER = 100


def read_trace(path: Path) -> Trace:
    try:
        data = path.read_bytes()
        if data.startswith(_GZIP):
            data = gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise NodeopsError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if b"\0" in data[:1000]:
        raise NodeopsError(f"{path} is not UTF-8 text; save it as UTF-8, plain or gzipped")
    file = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace")
    lines = [(line, text) for line, raw in enumerate(file, 1) if (text := raw.strip(" \n")).strip()]
    is_sacct = any(is_header(text) for _, text in lines[:_LINES_BEFORE_A_HEADER] if text[0] not in ";#")
    trace = read_sacct(lines) if is_sacct else read_swf(lines)
    if not trace.jobs:
        raise NodeopsError(
            f"{path} has no usable job: {trace.why_empty()}\n"
            f"give the Standard Workload Format, or the output of `{COMMAND}`"
        )
    return trace
