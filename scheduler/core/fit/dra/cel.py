"""Evaluates a CEL selector for one device. Only a cluster with DRA imports this, and the library."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

from scheduler.core.fit.dra import cel_values as values
from schemas.dra.devices import Device
from schemas.errors import InputError
from schemas.text import quoted

_MOST_ANSWERS = 4096
_OF_A_KIND = {"architecture", "brand", "cudaComputeCapability", "memory", "productName", "profile", "type"}
_TEXT = r"""(?:'([^'\\]*)'|"([^"\\]*)")"""
_DOMAIN = re.compile(rf"\[\s*\??\s*{_TEXT}\s*\]")
# A mention of the device that can read only what it names. Any other may read all of it.
_NARROW_READ = re.compile(
    rf"\bdevice\s*\.\s*(?:driver\b|allowMultipleAllocations\b|(?:attributes|capacity)\s*\[\s*{_TEXT}\s*\]"
    rf"\s*(?:\.\s*\??\s*(?P<field>\w+)\b(?!\s*\()|\[\s*\??\s*(?P<key>{_TEXT})\s*\]))"
)


class Selector:
    """Devices that agree in all that the expression can read share one evaluation."""

    def __init__(self, expression: str) -> None:
        self._shown = quoted(expression, 200)
        self._domains = {single or double for single, double in _DOMAIN.findall(expression)}
        self._names = _names_read(expression)
        self._answers: dict[Hashable, bool | str] = {}
        self._program: cel.Expression | str
        try:
            self._program = _environment().compile(expression)
        except RuntimeError as error:
            self._program = f"Allot cannot compile the selector {self._shown}: {_first_line(error)}"

    @property
    def goes_by_kind(self) -> bool:
        """Say whether it reads only what many devices have in common, and so is quick for a whole cluster."""
        return self._names is not None and self._names <= _OF_A_KIND

    def matches(self, driver: str, device: Device) -> bool:
        """Raise InputError if the expression fails. That is no mere mismatch."""
        if isinstance(self._program, str):
            raise InputError(self._program)
        parts = attributes, versions, capacity = [
            self._readable(each) for each in (device.attributes, device.versions, device.capacity)
        ]
        key = (driver, device.shareable, repr(parts))  # As text, since True equals 1.
        answer = self._answers.get(key)
        if answer is None:
            if len(self._answers) == _MOST_ANSWERS:
                self._answers.clear()
            attributes += [(name, values.tagged_version(text)) for name, text in versions]
            amounts = [(name, values.tagged_thousandths(each.value)) for name, each in capacity]
            variable = {
                "driver": driver,
                "allowMultipleAllocations": device.shareable,
                "attributes": self._by_domain(driver, attributes),
                "capacity": self._by_domain(driver, amounts),
            }
            answer = self._answers[key] = self._evaluate(self._program, variable)
        if isinstance(answer, str):
            raise InputError(answer)
        return answer

    def _readable(self, entries: Mapping[str, Any]) -> list[tuple[str, Any]]:
        names = self._names
        if names is not None and not names:
            return []
        return [each for each in entries.items() if names is None or each[0].rpartition("/")[2] in names]

    def _by_domain(self, driver: str, entries: Iterable[tuple[str, Any]]) -> dict[str, dict[str, Any]]:
        """In Kubernetes an unknown domain is an empty map. Here only one that the selector names is."""
        domains: dict[str, dict[str, Any]] = {domain: {} for domain in self._domains}
        for written, value in entries:
            domain, _, name = written.rpartition("/")
            domains.setdefault(domain or driver, {})[name] = value
        return domains

    def _evaluate(self, program: cel.Expression, device: dict[str, Any]) -> bool | str:
        result = program.eval(data={"device": device})
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        why = _first_line(result.value()) if result.type() == cel.Type.ERROR else "it is not true or false"
        return f"the selector {self._shown} fails: {why}"


def _names_read(expression: str) -> frozenset[str] | None:
    """Return the attributes and capacities that it can read, without their domains, or None for any."""
    reads = list(_NARROW_READ.finditer(expression))
    if len(reads) < len(re.findall(r"\bdevice\b", expression)):
        return None
    return frozenset(read["field"] or read["key"][1:-1] for read in reads if read["field"] or read["key"])


def _first_line(error: object) -> str:
    return re.sub(r"^([A-Z_]+: )+", "", str(error).partition("\n")[0])[:200]


@cache
def _environment() -> cel.Env:
    """The library lacks Kubernetes' quantities and versions, so those are tagged bytes."""
    boolean, double, integer, text = cel.Type.BOOL, cel.Type.DOUBLE, cel.Type.INT, cel.Type.STRING
    tagged = cel.Type.BYTES

    def declare(
        name: str, returns: cel.Type, call: Callable[..., Any], *forms: Sequence[cel.Type]
    ) -> cel.FunctionDecl:
        """A name that opens with a dot is a method of its first argument."""
        overloads = [
            cel.Overload(f"{name}/{number}", returns, form, is_member=name.startswith("."), impl=call)
            for number, form in enumerate(forms)
        ]
        return cel.FunctionDecl(name.removeprefix("."), overloads)

    functions = [
        declare("quantity", tagged, values.quantity, [text]),
        declare("isQuantity", boolean, values.is_quantity, [text]),
        declare("semver", tagged, values.semver, [text], [text, boolean]),
        declare("isSemver", boolean, values.is_semver, [text], [text, boolean]),
        declare(".compareTo", integer, values.compare, [tagged, tagged]),
        declare(".isGreaterThan", boolean, lambda a, b: values.compare(a, b) > 0, [tagged, tagged]),
        declare(".isLessThan", boolean, lambda a, b: values.compare(a, b) < 0, [tagged, tagged]),
        declare(".add", tagged, values.add, [tagged, tagged], [tagged, integer]),
        declare(".sub", tagged, values.subtract, [tagged, tagged], [tagged, integer]),
        declare("sign", integer, values.sign, [tagged]),
        declare(".isInteger", boolean, values.is_integer, [tagged]),
        declare(".asInteger", integer, values.as_integer, [tagged]),
        declare(".asApproximateFloat", double, lambda a: float(values.amount_of(a)), [tagged]),
        declare(".major", integer, lambda a: values.version_of(a).major, [tagged]),
        declare(".minor", integer, lambda a: values.version_of(a).minor, [tagged]),
        declare(".patch", integer, lambda a: values.version_of(a).patch, [tagged]),
    ]
    extensions = [
        ext_bindings.ExtBindings(),
        ext_lists.ExtLists(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    return cel.NewEnv(variables={"device": cel.Type.DYN}, extensions=extensions, functions=functions)
