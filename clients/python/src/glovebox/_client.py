"""The client."""

from __future__ import annotations

import os
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._commands import wait_for_run
from ._execution import Execution
from ._request import Inputs, Language, OnResult, OnText, Recent, body_of, run
from ._sandbox import Sandbox, SandboxInfo, Snapshot, info_of, snapshot_of
from ._transport import Transport, segment, with_query


@dataclass(frozen=True)
class Profile:
    """A policy that this token may ask for."""

    name: str
    limits: Mapping[str, float]
    allow: Sequence[str]
    install: bool
    require_approval: bool
    ask: Sequence[str] = ()
    deny: Sequence[str] = ()


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what is empty, since an older server refuses a field that it does not know."""
    return {name: value for name, value in fields.items() if value}


class Glovebox:
    """A server. The URL and the token default to GLOVEBOX_URL and GLOVEBOX_TOKEN."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        request_timeout: float | None = 900,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        url = url or os.environ.get("GLOVEBOX_URL") or "http://127.0.0.1:8750"
        token = (token or os.environ.get("GLOVEBOX_TOKEN", "")).strip()
        if not token:
            raise ValueError("pass a token or set GLOVEBOX_TOKEN; `glovebox token create NAME --role run` makes one")
        self._transport = Transport(url.strip(), token, request_timeout, ssl_context)
        self._profiles = Recent(self._transport, "/v1/profiles")

    def _asks(self, profile: str | None) -> bool:
        """Says whether a profile, or else the default one, has requests wait for a person."""
        found = [it for it in self._profiles.get().get("profiles", ()) if not profile or it["name"] == profile]
        return bool(found and found[0].get("ask"))

    def run_code(
        self,
        code: str,
        *,
        language: Language = "python",
        params: Mapping[str, Any] | None = None,
        stdin: str | None = None,
        files: Inputs = (),
        timeout: float | None = None,
        limits: Mapping[str, float] | None = None,
        requirements: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        allow: Sequence[str] | None = None,
        ask: Sequence[str] | None = None,
        deny: Sequence[str] | None = None,
        profile: str | None = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        on_result: OnResult = None,
    ) -> Execution:
        """Runs code in a throwaway sandbox. Whatever the code does is data, and raises nothing."""
        body = body_of(files, limits, timeout, requirements=requirements, env=env, allow=allow, profile=profile)
        body.update(code=code, language=language, params=params, **_given({"stdin": stdin, "ask": ask, "deny": deny}))
        return run(
            self._transport, "/v1/runs", body, lambda: bool(ask) or self._asks(profile), on_stdout, on_stderr, on_result
        )

    def sandbox(
        self,
        *,
        files: Inputs = (),
        limits: Mapping[str, float] | None = None,
        requirements: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        allow: Sequence[str] | None = None,
        ask: Sequence[str] | None = None,
        deny: Sequence[str] | None = None,
        profile: str | None = None,
        persistent: bool = False,
        snapshot: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Sandbox:
        """Creates a sandbox whose variables and files last between calls, until `kill` or the end of its `with`.

        A persistent one keeps its files on disk. `snapshot` is the ID of one whose files it starts with.
        """
        body = body_of(files, limits, None, requirements=requirements, env=env, allow=allow, profile=profile)
        body.update(
            _given({"persistent": persistent, "from": snapshot, "metadata": metadata, "ask": ask, "deny": deny})
        )
        return self.connect(self._transport.call("POST", "/v1/sandboxes", body)["id"])

    def connect(self, id: str) -> Sandbox:
        """Returns a kept sandbox that this token created earlier."""
        return Sandbox(self._transport, id)

    def sandboxes(
        self, *, metadata: Mapping[str, str] | None = None, state: str | None = None, profile: str | None = None
    ) -> Sequence[SandboxInfo]:
        """Lists the open sandboxes that match every filter."""
        query = {
            "metadata": [f"{key}={value}" for key, value in (metadata or {}).items()],
            "state": state,
            "profile": profile,
        }
        return [info_of(it) for it in self._transport.call("GET", with_query("/v1/sandboxes", query))["sandboxes"]]

    def snapshots(self) -> Sequence[Snapshot]:
        return [snapshot_of(it) for it in self._transport.call("GET", "/v1/snapshots")["snapshots"]]

    def delete_snapshot(self, id: str) -> None:
        self._transport.call("DELETE", f"/v1/snapshots/{segment(id)}")

    def profiles(self) -> Sequence[Profile]:
        """Lists the profiles that this token may use, its default first."""
        found = self._transport.call("GET", "/v1/profiles")["profiles"]
        return [
            Profile(
                it["name"],
                it["limits"],
                it["allow"] or [],
                it["install"],
                it["require_approval"],
                it.get("ask", []),
                it.get("deny", []),
            )
            for it in found
        ]

    def wait(self, id: str, timeout: float | None = None) -> Execution:
        """Returns a run once it has ended, or as it is after `timeout` seconds."""
        return wait_for_run(self._transport, id, timeout)
