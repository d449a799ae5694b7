"""What the cells of a notebook have beyond those of any kept sandbox. Only a sandbox with a notebook gets this module."""

from __future__ import annotations

import os
import sys

import glovebox_worker as worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

# The parts that a display can have here. notebook.go, in the package sandbox, has the same.
VALUE = "application/vnd.glovebox.value"
TABLE = "application/vnd.glovebox.table+json"
CHART = "application/vnd.glovebox.chart+json"
# Data must leave room for the picture or the text beside it, and must not take long to write.
LARGEST_DATA, MOST_VALUES = worker.LARGEST_REPORT // 2, 500_000


def run(module: ModuleType, path: str, code: bytes, variables: list[bytes]) -> int:
    if not worker.notebook:
        _prepare()
    before = {name: os.environb.get(name) for name in (pair.partition(b"=")[0] for pair in variables)}
    worker.set_environment(variables)
    try:
        return worker.run_code(module, path, code, b"")
    finally:
        for name, value in before.items():
            if value is None:
                os.environb.pop(name, None)
            else:
                os.environb[name] = value
        if b"TZ" in before:
            sys.modules["time"].tzset()


def _prepare() -> None:
    worker.notebook = True
    sys.path[0] = ""  # the working folder, wherever a cell moves it
    worker.after_code.append(worker.standard("glovebox_libraries").show_figures)
    displays = vars(worker.standard("glovebox_display"))
    displays.update(data_parts=_data_parts, value_marks={VALUE: "true"})


def _is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing, since no value can be of a class whose module is not loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _data_parts(value: Any) -> dict[str, str]:
    """Gives a figure, a DataFrame, a list or a dict as data too. The display is shown even if that fails."""
    to_json = worker.standard("glovebox_params").to_json
    try:
        if _is_a(value, "matplotlib.figure", "Figure"):
            chart = worker.standard("glovebox_charts").describe(value, MOST_VALUES)
            return {CHART: _bounded(to_json(chart))} if chart else {}
        if _is_a(value, "pandas", "DataFrame"):
            if value.size > MOST_VALUES:
                raise OverflowError(f"it has over {MOST_VALUES} values")
            columns = (f"{to_json(str(name))}:{_column(column.tolist(), to_json)}" for name, column in value.items())
            return {TABLE: _bounded("{" + ",".join(columns) + "}")}
        if isinstance(value, (list, dict)):
            return {"application/json": _bounded(to_json(value))}
    except OverflowError as error:
        print(f"glovebox: a {type(value).__name__} is shown without its data, since {error}", file=sys.stderr)
    except Exception:
        pass  # it has no form as JSON
    return {}


def _column(values: list[object], to_json: Any) -> Any:
    try:
        return to_json(values)
    except (TypeError, ValueError):  # periods and intervals, for example
        return to_json([str(value) for value in values])


def _bounded(text: str) -> str:
    if len(text.encode(errors="replace")) > LARGEST_DATA:
        raise OverflowError(f"that is over {LARGEST_DATA >> 20} MiB")
    return text


def show_saved_images(image_class: Any) -> None:
    """Has Pillow show each image that is saved under a name. That includes what matplotlib's savefig writes."""
    own_save = image_class.save

    def save(image: Any, fp: object, *arguments: Any, **options: Any) -> None:
        own_save(image, fp, *arguments, **options)
        if isinstance(fp, str):
            image.show()

    image_class.save = sys.modules["functools"].wraps(own_save)(save)
