// For each line of input: create a sandbox, run one command, kill it, and print a line.
const assert = require("node:assert");
const { Sandbox } = require("e2b");

require("node:readline").createInterface({ input: process.stdin }).on("line", async () => {
  const sandbox = await Sandbox.create();
  assert.equal((await sandbox.commands.run("echo 42")).stdout, "42\n");
  await sandbox.kill();
  console.log();
});
