// A little of each part, on the engine of the profile `base`. The operator has given ports a domain.
const { assert, test, e2b, sandboxFor, until, output, rejects, getPort } = require("./sdk.cjs");

test("files, commands, ports, metrics, a pause and a fork", async (t) => {
  const sandbox = await sandboxFor(t);
  await sandbox.files.write("who.json", "");
  await output(sandbox, `echo "{\\"who\\": \\"$USER $PWD\\"}" > who.json`);
  await sandbox.commands.run("python3 -m http.server 8000 --bind 127.0.0.1", { background: true });
  assert.match(sandbox.getHost(8000), /^8000-sbx[0-9a-f]{32}\.ports\.example$/);
  await sandbox.pause();
  await e2b.Sandbox.connect(sandbox.sandboxId);
  await until("the server", async () => (await getPort(sandbox.getHost(8000), "/who.json")).who === "user /home/user");
  assert.ok((await sandbox.getMetrics()).at(-1).memUsed > 1 << 20);

  const [fork] = await sandbox.fork();
  t.after(() => fork.kill());
  assert.match(await fork.files.read("who.json"), /user/);
  if (process.env.ENGINE === "docker") await rejects(fork.pause({ keepMemory: false }), e2b.SandboxError, /no disk/);
});
