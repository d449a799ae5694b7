const { assert, test, sandboxFor } = require("./sdk.cjs");

test("create and kill", async (t) => {
  const sandbox = await sandboxFor(t);
  assert.equal(await sandbox.isRunning(), true);
  await sandbox.kill();
  assert.equal(await sandbox.isRunning(), false);
});
