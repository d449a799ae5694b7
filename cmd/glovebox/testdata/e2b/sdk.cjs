// What every file here shares: the version of the SDK under test, and a sandbox that ends with its test.
const assert = require("node:assert/strict");
const http = require("node:http");
const { text } = require("node:stream/consumers");
const { test } = require("node:test");

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) {
  assert.match(process.env[name] ?? "", /^https?:\/\/127\.0\.0\.1:/, `${name} must be on loopback`);
}
const e2b = require(process.env.SDK);

async function sandboxFor(t, options = {}, Sandbox = e2b.Sandbox) {
  const sandbox = await Sandbox.create(options);
  t.after(() => sandbox.kill());
  return sandbox;
}

// until waits for a condition that no event announces.
async function until(what, check) {
  for (const end = Date.now() + 30_000; !(await check()); await new Promise((done) => setTimeout(done, 50))) {
    assert.ok(Date.now() < end, `still waiting for ${what}`);
  }
}

const output = async (sandbox, command) => (await sandbox.commands.run(command)).stdout.trim();

// rejects wants one of the SDK's own errors, with these words, and returns it.
async function rejects(promise, kind, words = /./) {
  const error = await promise.then(() => assert.fail("it succeeded"), (error) => error);
  assert.ok(error instanceof kind, `${error.name}: ${error.message}`);
  assert.match(error.message, words);
  return error;
}

// asAdmin calls Glovebox's own API, with POST if there is a body.
async function asAdmin(path, body) {
  const headers = { Authorization: `Bearer ${process.env.GLOVEBOX_TOKEN}`, "Content-Type": "application/json" };
  const answer = await fetch(process.env.GLOVEBOX_URL + path, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) });
  assert.ok(answer.ok, `${path}: ${answer.status}`);
  return answer.json();
}

// getPort asks the entrance for JSON under a name of getHost's, which Node does not resolve as curl and browsers do.
async function getPort(host, path = "/", headers = {}) {
  const answer = await new Promise((resolve, reject) => http.get(process.env.E2B_SANDBOX_URL + path, { headers: { host, ...headers } }, resolve).on("error", reject));
  return { status: answer.statusCode, ...JSON.parse(await text(answer)) };
}

// What a command raises that cannot start, since its sandbox has ended or is paused.
const NotRunning = e2b.SandboxNotRunningError ?? e2b.SandboxNotFoundError;

module.exports = { assert, test, e2b, NotRunning, sandboxFor, until, output, rejects, asAdmin, getPort, current: process.env.SDK === "e2b" };
