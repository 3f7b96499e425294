"""Gathers the settings: a flag, then an ALLOT_* variable, then the file of --config."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from runtime.files import read_yaml
from runtime.settings import Settings
from runtime.vendor_files import read_vendor_settings
from schemas.errors import InputError
from schemas.text import comma_list, quoted
from schemas.vendors import vendors_of

FILE_FORMAT = 1

# Kubernetes sets these in every pod, for each Service whose name begins with "allot".
_SERVICE_LINK = re.compile(r"_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT(_[0-9]+_.+)?)$")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Setting:
    name: str
    description: str
    default: Any
    annotation: Any
    shape: inspect.Type

    @property
    def variable(self) -> str:
        return f"ALLOT_{self.name.upper()}"

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def is_list(self) -> bool:
        return isinstance(self.shape, inspect.VarTupleType)

    @property
    def choices(self) -> tuple[Any, ...]:
        return self.shape.values if isinstance(self.shape, inspect.LiteralType) else ()

    def read(self, value: Any, source: str) -> Any:
        try:
            if self.name == "vendors":
                return read_vendor_settings(self._from_text(value), source)
            return msgspec.convert(self._from_text(value), self.annotation, strict=False)
        except msgspec.DecodeError as error:
            cure = f"Use one of {', '.join(self.choices)}" if self.choices else f"{error}. {self.description}"
            # A URL may hold a password, and a collection may be huge.
            shown = (
                "not usable"
                if self.name.endswith(("_url", "_password")) or isinstance(value, list | dict)
                else quoted(value)
            )
            raise InputError(f"{source} is {shown}. {cure.rstrip('.')}") from None

    def _from_text(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = value.strip()
        if self.choices:
            return text.lower()
        if isinstance(self.shape, inspect.BoolType):
            return _TRUTH.get(text.lower(), text)
        if self.is_list:
            return msgspec.json.decode(text) if text.startswith("[") else comma_list(text)
        return text


def _describe(field: msgspec.structs.FieldInfo) -> Setting:
    info = inspect.type_info(field.type)
    assert isinstance(info, inspect.Metadata) and info.extra_json_schema
    return Setting(field.name, info.extra_json_schema["description"], field.default, field.type, info.type)


SETTINGS = {field.name: _describe(field) for field in msgspec.structs.fields(Settings)}


def load_settings(
    flags: Mapping[str, Any], environment: Mapping[str, str], file: Path | None = None
) -> Settings:
    return checked_settings(stated_settings(flags, environment, file))


def stated_settings(
    flags: Mapping[str, Any], environment: Mapping[str, str], file: Path | None
) -> dict[str, Any]:
    file = file or (Path(environment["ALLOT_CONFIG"]) if environment.get("ALLOT_CONFIG") else None)
    values = read_settings_file(file) if file else {}
    values |= _from_environment(environment)
    values |= {name: SETTINGS[name].read(value, SETTINGS[name].flag) for name, value in flags.items()}
    return values


def checked_settings(values: Mapping[str, Any]) -> Settings:
    settings = Settings(**values)
    vendors_of(settings.policy)  # So that a mistake stops the start, and not the first decision.
    return settings


def read_settings_file(path: Path) -> dict[str, Any]:
    documents = read_yaml(path)
    if len(documents) > 1 or not all(isinstance(document, dict) for document in documents):
        raise InputError(f"{path} must be one YAML mapping, with lines like 'node_policy: spread'")
    # node_policy, node-policy and nodePolicy are one key.
    names = {name.replace("_", ""): name for name in SETTINGS}
    values: dict[str, Any] = {}
    for key, value in (documents[0] if documents else {}).items():
        plain = re.sub(r"[-_\s]", "", str(key)).lower()
        if plain == "version":
            if str(value) != str(FILE_FORMAT):
                raise InputError(
                    f"{path} has version {quoted(value)}, but this Allot reads {FILE_FORMAT}. Upgrade Allot"
                )
        elif plain not in names:
            nearest = get_close_matches(plain[:80], names, n=1, cutoff=0)[0]
            raise InputError(f"{path}: {quoted(key)} is not a setting. Did you mean {names[nearest]}?")
        elif names[plain] in values:
            raise InputError(f"{path}: {names[plain]} is given twice. Remove one")
        elif value is not None:
            values[names[plain]] = SETTINGS[names[plain]].read(value, f"{path}: {key}")
    return values


def _from_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    by_variable = {setting.variable: setting for setting in SETTINGS.values()}
    values = {}
    for variable, text in environment.items():
        if variable in by_variable:
            if text.strip():
                values[by_variable[variable].name] = by_variable[variable].read(text, variable)
        elif (
            variable.startswith("ALLOT_")
            and variable != "ALLOT_CONFIG"
            and not _SERVICE_LINK.search(variable)
        ):
            # Other tools may use the prefix too, so only a near miss is taken for a mistake.
            for nearest in get_close_matches(variable, by_variable, n=1, cutoff=0.85):
                raise InputError(f"{quoted(variable)} is not a setting. Did you mean {nearest}?")
    return values
