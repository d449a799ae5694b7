"""The main(params) contract: JSON in, JSON out."""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What JSON's encoder takes for a key.
KEYS = (str, int, float, type(None))


class Params(dict):  # type: ignore[type-arg]
    """A dict whose keys are attributes too. A key wins over most methods."""

    def __getattribute__(self, name: str) -> Any:
        if name in self and name not in ("get", "keys", "to_dict") and not name.startswith("_"):
            return self[name]
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"no parameter {name!r}; available: {', '.join(map(str, self)) or 'none'}")

    def to_dict(self) -> Any:
        return _plain(self)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key if isinstance(key, KEYS) else _key(key): _plain(item) for key, item in dict.items(value)}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        kind = value.dtype.str[1:]
        if kind in ("M8[ns]", "m8[ns]"):  # or times would become numbers
            value = value.astype(kind.replace("ns", "us"))
        return _plain(value.tolist()) if value.dtype.kind == "O" else value.tolist()
    return value


def _key(key: Any) -> Any:
    plain = _plain(key)
    try:
        return plain if isinstance(plain, KEYS) else _substitute(plain)
    except TypeError:
        return key  # for the encoder to refuse


def _substitute(value: Any) -> Any:
    """Gives what stands in JSON for a value that has one usual form there."""
    homes = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    if type(value).__name__ in ("NaTType", "NAType"):  # pandas's missing values
        return None
    if hasattr(value, "total_seconds"):
        seconds = value.total_seconds()
        return f"{'-' * (seconds < 0)}PT{abs(seconds):f}".rstrip("0").rstrip(".") + "S"
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if homes & {"decimal", "uuid", "pathlib"}:
        return str(value)
    if "enum" in homes:
        return _plain(value.value)
    if hasattr(type(value), "__dataclass_fields__"):
        return _plain(__import__("dataclasses").asdict(value))
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def to_json(value: Any) -> str:
    text = json.dumps(_plain(value), ensure_ascii=False, default=_substitute)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False)
    return text


def call_main(namespace: dict[str, Any], params: bytes) -> str:
    """Returns what main returned, as JSON."""
    main = namespace.get("main")
    if not callable(main):
        raise NameError("the code was given params, so it must define main(params)")
    value = main(json.loads(params, object_hook=Params))
    if type(value).__name__ == "coroutine":
        value.close()  # or Python warns that it was never awaited
        raise TypeError("main() is not awaited: define it with def, and call asyncio.run() there")
    try:
        return to_json(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"main() returned a value that JSON cannot hold: {error}") from None
