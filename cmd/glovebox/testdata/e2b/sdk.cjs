// What every file here shares: the version of the SDK under test, and a sandbox that ends with its test.
const assert = require("node:assert/strict");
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

// refuses wants one of the SDK's own errors, with these words.
function refuses(call, words, kind = e2b.SandboxError) {
  return assert.rejects(call, (error) => (assert.match(error.message, words), error instanceof kind));
}

module.exports = { assert, test, e2b, sandboxFor, until, output, refuses, current: process.env.SDK === "e2b" };
