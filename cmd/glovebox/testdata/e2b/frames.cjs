// What no SDK sends, and the fields that Python's SDK requires and JavaScript's does not read.
const { gzipSync } = require("node:zlib");
const { assert, test, sandboxFor, output } = require("./sdk.cjs");

function frame(payload, { flags = 0, length = Buffer.byteLength(payload) } = {}) {
  const head = Buffer.from([flags, 0, 0, 0, 0]);
  head.writeUInt32BE(length, 1);
  return Buffer.concat([head, Buffer.from(payload)]);
}

const api = (path, body) => fetch(process.env.E2B_API_URL + path, { method: body === undefined ? "GET" : "POST", body, headers: { "X-API-Key": process.env.E2B_API_KEY } });

test("a malformed or oversized message is an invalid argument", async (t) => {
  const sandbox = await sandboxFor(t);
  const huge = `{"path": "${"x".repeat(17 << 20)}"}`;
  const [single, stream] = [{ "Content-Type": "application/json" }, { "Content-Type": "application/connect+json" }];
  const bad = ["{", "[]", '{"unknown": 1}', '{"process": 1}', "[".repeat(100_000), huge];
  const frames = [...bad.map((text) => frame(text)), frame("{}", { length: 2 ** 32 - 1 }), frame("{}", { length: 9 }), frame("{}", { flags: 1 }), Buffer.from([0, 0])];
  for (const [procedure, headers, bodies] of [
    ["filesystem.Filesystem/Stat", single, bad],
    ["filesystem.Filesystem/Stat", { ...single, "Content-Encoding": "gzip" }, [gzipSync(huge), "not gzip"]],
    ["process.Process/Start", stream, [...frames, frame(JSON.stringify({ process: { cmd: "true" }, tag: "x".repeat(257) }))]],
    ["process.Process/Start", { ...stream, "Connect-Content-Encoding": "gzip" }, [frame(gzipSync(huge), { flags: 1 })]],
    ["process.Process/StreamInput", stream, frames],
    ["filesystem.Filesystem/WatchDir", stream, frames],
  ]) {
    for (const [i, body] of bodies.entries()) {
      const answer = await fetch(`${process.env.E2B_SANDBOX_URL}/${procedure}`, {
        method: "POST", body, headers: { ...headers, "E2b-Sandbox-Id": sandbox.sandboxId, "X-Access-Token": sandbox.envdAccessToken },
      });
      assert.match(await answer.text(), /"code":"invalid_argument"/, `${procedure} ${i}`);
    }
  }
  for (const body of [...bad.slice(0, -1), '{"timeout": -1}', '{"autoResume": {"enabled": true}}']) assert.equal((await (await api("/sandboxes", body)).json()).code, 400, body.slice(0, 40));
  assert.equal((await api("/sandboxes", huge)).status, 413);
  assert.equal(await output(sandbox, "echo unharmed"), "unharmed");
});

test("answers have what Python's models require", async (t) => {
  const { sandboxId } = await sandboxFor(t);
  const identity = ["clientID", "envdVersion", "sandboxID", "templateID"];
  const detail = [...identity, "cpuCount", "diskSizeMB", "endAt", "memoryMB", "startedAt", "state"];
  for (const [path, body, fields] of [
    [`/sandboxes/${sandboxId}/connect`, "{}", identity],
    [`/sandboxes/${sandboxId}`, undefined, detail],
    ["/v2/sandboxes", undefined, detail],
    [`/sandboxes/${sandboxId}/metrics`, undefined, ["cpuCount", "cpuUsedPct", "diskTotal", "diskUsed", "memCache", "memTotal", "memUsed", "timestamp", "timestampUnix"]],
    [`/sandboxes/${sandboxId}/snapshots`, "{}", ["names", "snapshotID"]],
  ]) {
    const [answer] = [await (await api(path, body)).json()].flat();
    assert.deepEqual(fields.filter((field) => !(field in answer)), [], path);
  }
});
