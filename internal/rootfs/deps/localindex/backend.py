"""A PEP 517 backend whose wheel holds what step.report() saw during the build."""

import importlib
import os
import zipfile


def metadata() -> tuple[str, dict[str, str]]:
    with open("PKG-INFO") as file:
        text = file.read()
    name = text.split("Name: ")[1].split()[0]
    wheel = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    return name, {f"{name}-1.0.dist-info/METADATA": text, f"{name}-1.0.dist-info/WHEEL": wheel}


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    name, files = metadata()
    files[f"{name}.py"] = f"REPORT = {importlib.import_module('step').report()!r}\n"
    record = f"{name}-1.0.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in [*files, record])
    wheel = f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, wheel), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return wheel
