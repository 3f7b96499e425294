"""Reads the files that users write, however their editors saved them."""

import codecs
from pathlib import Path
from typing import Any

import yaml

from schemas.errors import InputError
from schemas.text import quoted

DEEPEST_NESTING = 64
MOST_ALIASES = 100


def read_text(path: Path, most_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path") from None
    if len(data) > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes >> 20} MiB. Is it the right file?")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8") from None


class _LenientLoader(yaml.CSafeLoader):
    """Keeps the last of a repeated key, as kubectl does."""


class _Loader(_LenientLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a repeated key, of which PyYAML would silently keep the last."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{quoted(key.value)} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
        return super().construct_mapping(node, deep)


# To Kubernetes, a date and the words = and << are text, and kubectl can print them without quotes.
for _tag in ("timestamp", "value", "merge"):
    _LenientLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def read_yaml(path: Path, most_bytes: int = 2**20, *, repeated_keys: bool = False) -> list[Any]:
    """Return the documents of a YAML or JSON file, without the empty ones."""
    return parse_yaml(read_text(path, most_bytes), path, repeated_keys=repeated_keys)


def parse_yaml(text: str, path: Path, *, repeated_keys: bool = False) -> list[Any]:
    """As `read_yaml`, for text that has been read. Errors name `path`."""
    try:
        _check_size(text, path)
        documents = yaml.load_all(text, _LenientLoader if repeated_keys else _Loader)
        return [document for document in documents if document is not None]
    except yaml.MarkedYAMLError as error:
        # The scanner looks ahead, and can meet its own limit first.
        if "nesting depth" in str(error.problem):
            raise _too_deep(path) from None
        line = error.problem_mark.line if error.problem_mark else 0
        tabs = "\t" in "".join(text.splitlines()[line : line + 1])
        cure = "Indent with spaces, not tabs" if tabs else "Correct the YAML"
        raise InputError(f"{path}, line {line + 1}: {error.problem}. {cure}") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(
            f"{path} is not YAML: {' '.join(str(error).split())}. Save it as UTF-8 text"
        ) from None


def _too_deep(path: Path) -> InputError:
    return InputError(f"{path} is nested deeper than the limit of {DEEPEST_NESTING} levels")


def _check_size(text: str, path: Path) -> None:
    """Refuse, before anything is built, what would overflow the stack or expand without bound."""
    depth = aliases = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.AliasEvent):
            aliases += 1
        if depth > DEEPEST_NESTING:
            raise _too_deep(path)
        if aliases > MOST_ALIASES:
            raise InputError(f"{path} has more than the limit of {MOST_ALIASES} aliases. Write them out")
