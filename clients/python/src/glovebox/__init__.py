"""Run untrusted code on a Glovebox server."""

from ._client import Files, Glovebox, Sandbox
from ._execution import Execution, ExecutionError, File, Logs, Result
from ._transport import GloveboxError, SandboxBusyError, SandboxGoneError

__all__ = [
    "Execution",
    "ExecutionError",
    "File",
    "Files",
    "Glovebox",
    "GloveboxError",
    "Logs",
    "Result",
    "Sandbox",
    "SandboxBusyError",
    "SandboxGoneError",
]
