"""The main(params) contract: JSON in, JSON out."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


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
        return {key: _plain(item) for key, item in dict.items(value)}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    return value


def call_main(namespace: dict[str, Any], params: bytes, json: ModuleType) -> str:
    """Returns what main returned, as JSON."""
    main = namespace.get("main")
    if not callable(main):
        raise NameError("the code was given params, so it must define main(params)")
    value = main(json.loads(params, object_hook=Params))
    if type(value).__name__ == "coroutine":
        value.close()  # or Python warns that it was never awaited
        raise TypeError("main() is not awaited: define it with def, and call asyncio.run() there")
    try:
        text: str = json.dumps(_plain(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"main() returned a value that JSON cannot hold: {error}") from None
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None))
    return text
