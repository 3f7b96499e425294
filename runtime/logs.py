"""Logs, as one JSON object on each line."""

import logging
import re
import sys

import msgspec

from schemas.text import write_time

_CREDENTIALS = re.compile(r"(?<=://)(?:(?!://)[^\s\"])*@|(?<=password=)[^\s&\"]*")
_BUILT_IN = frozenset(logging.makeLogRecord({}).__dict__) | {"message", "taskName"}


def redact(text: str) -> str:
    """Remove the credentials from any URL in the text."""
    return _CREDENTIALS.sub("", text)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": write_time(record.created, micro=True),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in record.__dict__.items() if name not in _BUILT_IN},
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return redact(msgspec.json.encode(fields, enc_hook=str).decode())


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    # These report every retry, some with a traceback. `Health` reports each outage once.
    for name in ("nats", "kubernetes_asyncio", "redis"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # nats-py makes asyncio say this whenever a TLS connection ends.
    logging.getLogger("asyncio").addFilter(lambda record: "eof_received" not in str(record.msg))
