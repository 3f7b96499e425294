"""The JSON schema of the chart's `settings`, derived from `Settings`.

It accepts all that a role would: any spelling of a key, and numbers, truths and lists as text, which is how
`helm --set` gives some of them.
"""

import json

from msgspec import inspect

from runtime.config import FILE_FORMAT, SETTINGS

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_TRUTH = r"(?i)^\s*(true|false|yes|no|on|off|1|0)\s*$"
_WHOLE_NUMBER = r"^\s*[0-9]+(\.0*)?([eE]\+?[0-9]+)?\s*$"
_NUMBER = r"^\s*[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?\s*$"


def settings_lines():
    """Return the entries of `patternProperties`, one a line, so that branches which add settings merge."""
    schemas = {"version": {"enum": [FILE_FORMAT, str(FILE_FORMAT)]}}
    schemas |= {name: _or_null(_setting(SETTINGS[name].shape)) for name in sorted(SETTINGS)}
    return [f"{json.dumps(_spellings(name))}: {json.dumps(schema)}" for name, schema in schemas.items()]


def _spellings(name):
    return f"(?i)^{name.replace('_', '[-_ ]*')}$"


def _setting(shape):
    schema = _schema(shape)
    if isinstance(shape, inspect.VarTupleType):
        schema["type"].append("string")
    return schema


def _or_null(schema):
    return schema | {"type": [*schema["type"], "null"]}


def _schema(shape):
    match shape:
        case inspect.Metadata():
            return _schema(shape.type)
        case inspect.UnionType(types=(inner, inspect.NoneType())):
            return _or_null(_schema(inner))
        case inspect.BoolType():
            return {"type": ["boolean", "integer", "string"], "minimum": 0, "maximum": 1, "pattern": _TRUTH}
        case inspect.IntType():
            return _number(shape, "integer", _WHOLE_NUMBER)
        case inspect.FloatType():
            return _number(shape, "number", _NUMBER)
        case inspect.LiteralType():
            return {"type": ["string"], "pattern": rf"(?i)^\s*({'|'.join(shape.values)})\s*$"}
        case inspect.StrType():
            return _text(shape)
        case inspect.VarTupleType():
            return {"type": ["array"], "items": _schema(shape.item_type)}
        case inspect.StructType():
            fields = {_spellings(field.name): _schema(field.type) for field in shape.fields}
            return {"type": ["object"], "additionalProperties": False, "patternProperties": fields}
    raise NotImplementedError(f"add a case for {shape} to {__file__}")


def _number(shape, kind, pattern):
    bounds = {
        word: getattr(shape, bound) for bound, word in _BOUNDS.items() if getattr(shape, bound) is not None
    }
    may_be_negative = (shape.ge is None and shape.gt is None) or min(bounds.values()) < 0
    signed = pattern.replace("[0-9]", "-?[0-9]", 1) if may_be_negative else pattern
    return {"type": [kind, "string"], **bounds, "pattern": signed}


def _text(shape):
    pattern = shape.pattern and shape.pattern.replace(r"\Z", "$")  # Go's name for the end of the text.
    limits = {"pattern": pattern, "minLength": shape.min_length, "maxLength": shape.max_length}
    return {"type": ["string"], **{word: limit for word, limit in limits.items() if limit}}
