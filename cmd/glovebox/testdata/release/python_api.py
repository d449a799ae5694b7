"""Prints the public names of the Python client as JSON, with each function's parameters in the form of a schema."""

import dis
import inspect
import json
from typing import Any

import glovebox


def parameters(function: Any) -> dict[str, Any]:
    properties: dict[str, dict[str, Any]] = {}
    required = []
    for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        properties[name] = {} if parameter.kind is parameter.KEYWORD_ONLY else {"position": position}
        if parameter.default is parameter.empty:
            required.append(name)
        else:
            properties[name]["default"] = repr(parameter.default)
    return {"inputSchema": {"properties": properties, "required": required}}


def members(cls: Any) -> dict[str, Any]:
    attributes = list(getattr(cls, "__dataclass_fields__", ()))
    found: dict[str, Any] = {}
    for name, value in inspect.getmembers(cls):
        if isinstance(value, property):
            attributes.append(name)
        elif inspect.isfunction(value) and (name in ("__init__", "__enter__", "__exit__") or name[0] != "_"):
            found[name] = parameters(value)
    if "__init__" in found:
        attributes += [step.argval for step in dis.get_instructions(cls.__init__) if step.opname == "STORE_ATTR"]
        if "transport" in inspect.signature(cls.__init__).parameters:  # only the client itself can call this one
            del found["__init__"]
    found.update({name: {"attribute": True} for name in attributes if name[0] != "_"})
    return {"bases": [base.__name__ for base in cls.__mro__[1:]], "properties": found}


exported = {name: getattr(glovebox, name) for name in glovebox.__all__}
print(json.dumps({name: members(value) for name, value in exported.items() if inspect.isclass(value)}, indent=2, sort_keys=True))
