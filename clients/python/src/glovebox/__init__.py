"""Run untrusted code on a Glovebox server."""

from ._async import AsyncCommand, AsyncCommands, AsyncFiles, AsyncGlovebox, AsyncPorts, AsyncSandbox
from ._client import Glovebox, Profile
from ._commands import Chunk, Command, CommandInfo, Commands, Output
from ._execution import Execution, ExecutionError, File, HTTPRequest, Logs, Result
from ._files import Entry, Files
from ._ports import Ports, Response
from ._sandbox import Sandbox, SandboxInfo, Snapshot
from ._transport import GloveboxError, GloveboxWarning, QuotaError, SandboxBusyError, SandboxGoneError

__all__ = [
    "AsyncCommand",
    "AsyncCommands",
    "AsyncFiles",
    "AsyncGlovebox",
    "AsyncPorts",
    "AsyncSandbox",
    "Chunk",
    "Command",
    "CommandInfo",
    "Commands",
    "Entry",
    "Execution",
    "ExecutionError",
    "File",
    "Files",
    "Glovebox",
    "GloveboxError",
    "GloveboxWarning",
    "HTTPRequest",
    "Logs",
    "Output",
    "Ports",
    "Profile",
    "QuotaError",
    "Response",
    "Result",
    "Sandbox",
    "SandboxBusyError",
    "SandboxGoneError",
    "SandboxInfo",
    "Snapshot",
]
