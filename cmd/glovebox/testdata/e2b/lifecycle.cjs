const { assert, test, e2b, NotRunning, sandboxFor, until, output, rejects, asAdmin, current } = require("./sdk.cjs");
const { Sandbox, SandboxError, SandboxNotFoundError, AuthenticationError } = e2b;

const ids = (all) => all.map((sandbox) => sandbox.sandboxId);
const secondsLeft = async (sandbox) => ((await sandbox.getInfo()).endAt - Date.now()) / 1000;
const stateIs = (sandbox, state) => until(state, async () => (await sandbox.getInfo()).state === state);

test("create, describe and kill", async (t) => {
  const sandbox = await sandboxFor(t, { metadata: { task: "é &=%" } });
  const { startedAt, endAt, ...info } = await sandbox.getInfo();
  assert.deepEqual([info.sandboxId, info.templateId, info.state, info.memoryMB, info.metadata], [sandbox.sandboxId, "base", "running", 128, { task: "é &=%" }]);
  assert.ok(endAt - startedAt >= 300_000 && endAt - startedAt < 360_000);
  assert.equal((await asAdmin(`/v1/sandboxes/${sandbox.sandboxId}`)).caller.entrance, "e2b");
  assert.equal(await output(await Sandbox.connect(sandbox.sandboxId), "echo again"), "again");

  assert.deepEqual([await sandbox.isRunning(), await Sandbox.kill(sandbox.sandboxId)], [true, true]);
  assert.deepEqual([await sandbox.isRunning(), await Sandbox.kill(sandbox.sandboxId), await Sandbox.kill("no\0such")], [false, false, false]);
  for (const call of ["getInfo", "connect", "pause", "getMetrics", "createSnapshot"]) await rejects(sandbox[call](), SandboxNotFoundError);
});

test("a template is a profile", async (t) => {
  for (const [template, memoryMB] of [["code-interpreter-v1", 128], ["tight", 64]]) {
    assert.equal((await (await sandboxFor(t, { template })).getInfo()).memoryMB, memoryMB);
  }
  assert.deepEqual([await e2b.Template.exists("tight"), await e2b.Template.exists("absent")], [true, false]);
  await rejects(Sandbox.create("absent"), SandboxError, /^404.*a profile of glovebox.toml/);
  await rejects(Sandbox.create("gated"), SandboxError, /^403.*needs approval/);
  await rejects(Sandbox.create("standard", { apiKey: process.env.OTHER_KEY }), SandboxError, /^403/);
  assert.equal((await (await sandboxFor(t, { apiKey: process.env.OTHER_KEY })).getInfo()).memoryMB, 64);
});

test("a key reaches only its own sandboxes", async (t) => {
  const { sandboxId } = await sandboxFor(t);
  for (const apiKey of [`e2b_${"0".repeat(40)}`, process.env.REVIEW_KEY]) await rejects(Sandbox.create({ apiKey }), AuthenticationError, /run/);
  for (const apiKey of [process.env.OTHER_KEY, process.env.ADMIN_KEY]) {
    for (const call of ["getInfo", "connect", "pause", "getMetrics", "createSnapshot", "fork"]) await rejects(Sandbox[call](sandboxId, { apiKey }), SandboxNotFoundError);
    assert.deepEqual([await Sandbox.kill(sandboxId, { apiKey }), await Sandbox.list({ apiKey }).nextItems()], [false, []]);
  }
  const [mine, other] = [await Sandbox.connect(sandboxId), await sandboxFor(t)];
  const forged = new Sandbox({ sandboxId, envdVersion: "0.6.4", envdAccessToken: other.envdAccessToken });
  await rejects(forged.commands.run("true"), AuthenticationError);
  await rejects(forged.files.read("/etc/os-release"), AuthenticationError);
  assert.equal(await mine.isRunning(), true);
});

test("the token's quota holds", async (t) => {
  for (let i = 0; i < 4; i++) await sandboxFor(t);
  await rejects(Sandbox.create({ retries: 0 }), e2b.RateLimitError, /4/);
});

test("lists have filters and pages", async (t) => {
  const a = await sandboxFor(t, { metadata: { team: "a b&c=%41", n: "1" } });
  const b = await sandboxFor(t, { metadata: { team: "a b&c=%41" }, template: "tight" });
  const c = await sandboxFor(t);
  await b.pause();
  const list = async (query, more) => ids(await Sandbox.list({ query, ...more }).nextItems());
  assert.deepEqual(await list({ metadata: { team: "a b&c=%41" } }), ids([b, a]));
  assert.deepEqual(await list({ metadata: { team: "a b&c=%41", n: "1" } }), ids([a]));
  assert.deepEqual([await list({ state: ["paused"] }), await list({ state: ["running"] })], [ids([b]), ids([c, a])]);
  if (current) {
    assert.deepEqual(await list({ template: "tight" }), ids([b]));
    assert.deepEqual(await list({ startedAfter: (await b.getInfo()).startedAt }, { order: "asc" }), ids([b, c]));
  }
  const pages = Sandbox.list({ limit: 2 });
  assert.deepEqual([ids(await pages.nextItems()), pages.hasNext], [ids([c, b]), true]);
  await b.kill();
  assert.deepEqual([ids(await pages.nextItems()), pages.hasNext], [ids([a]), false]);
  await rejects(Sandbox.list({ nextToken: "made up" }).nextItems(), SandboxError, /^400.*nextToken/);
});

test("a timeout kills, and can be moved", async (t) => {
  const sandbox = await sandboxFor(t, { timeoutMs: 600_000 });
  await sandbox.connect({ timeoutMs: 1000 });
  assert.ok((await secondsLeft(sandbox)) > 500);
  await sandbox.connect({ timeoutMs: 3_600_000 });
  assert.ok((await secondsLeft(sandbox)) > 3500);
  await rejects(sandbox.setTimeout(9 * 3_600_000), SandboxError, /^400.*kept.max_age/);
  const command = await sandbox.commands.run("sleep 60", { background: true });
  await sandbox.setTimeout(1000);
  await rejects(command.wait(), e2b.TimeoutError, /end of life/);
  await until("its end", async () => (await Sandbox.list().nextItems()).length === 0);
  assert.equal((await asAdmin(`/v1/sandboxes/${sandbox.sandboxId}`)).reason, "its timeout passed");
});

test("a timeout can pause, and a call can resume", async (t) => {
  const waits = await sandboxFor(t, { timeoutMs: 1000, lifecycle: { onTimeout: "pause" } });
  const wakes = await sandboxFor(t, { timeoutMs: 1000, lifecycle: { onTimeout: "pause", autoResume: true } });
  const stops = await sandboxFor(t, { timeoutMs: 1000, lifecycle: { onTimeout: { action: "pause", keepMemory: false } } });
  for (const sandbox of [waits, wakes, stops]) await stateIs(sandbox, "paused");
  assert.deepEqual((await wakes.getInfo()).lifecycle, { onTimeout: "pause", autoResume: true });
  assert.equal(await output(wakes, "echo awake"), "awake");
  for (const sandbox of [waits, stops]) {
    await rejects(sandbox.commands.run("true"), NotRunning);
    await sandbox.connect();
    assert.equal(await output(sandbox, "echo back"), "back");
    assert.ok((await secondsLeft(sandbox)) > 200);
  }
});

test("a pause keeps processes or, if asked, only files", async (t) => {
  const sandbox = await sandboxFor(t, { envs: { WORD: "kept" } });
  await sandbox.files.write("note", "text");
  await sandbox.commands.run("sleep 60", { background: true });
  assert.deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false]);
  await rejects(sandbox.setTimeout(60_000), SandboxNotFoundError);
  await sandbox.connect();
  assert.equal((await sandbox.commands.list()).length, 1);

  const bootID = () => output(sandbox, "cat /proc/sys/kernel/random/boot_id");
  const before = await bootID();
  await sandbox.pause({ keepMemory: false });
  assert.deepEqual([await sandbox.isRunning(), (await sandbox.getInfo()).state], [false, "paused"]);
  await sandbox.connect();
  assert.deepEqual([await sandbox.commands.list(), await output(sandbox, "echo $WORD $(cat note)")], [[], "kept text"]);
  assert.match(await bootID(), new RegExp(`^(?!${before})[-0-9a-f]{36}$`));
});

test("a repeated creation gives one sandbox", { skip: !current }, async (t) => {
  const [a, b] = await Promise.all([1, 2].map(() => sandboxFor(t, { idempotencyKey: "once" })));
  assert.deepEqual([a.sandboxId, (await Sandbox.list().nextItems()).length], [b.sandboxId, 1]);
  await rejects(Sandbox.create({ idempotencyKey: "once", envs: { A: "b" }, retries: 0 }), SandboxError, /^409/);
});

test("metrics follow what the code uses", async (t) => {
  const sandbox = await sandboxFor(t);
  await sandbox.commands.run("python3 -c 'held = b\"x\" * (40 << 20)\nwhile True: pass'", { background: true });
  await until("the load", async () => (await sandbox.getMetrics()).some((m) => m.memUsed > 40 << 20 && m.cpuUsedPct > 1));
  const [first] = await sandbox.getMetrics();
  assert.deepEqual([first.memTotal, first.cpuCount, first.diskTotal], [128 << 20, 1, 10 * 2 ** 30]);
  assert.deepEqual(await sandbox.getMetrics({ end: new Date(Date.now() - 3_600_000) }), []);
});

test("what is not offered names the alternative", async () => {
  for (const [options, words] of [
    [{ network: { denyOut: Array(1001).fill("0.0.0.0/0") } }, /up to 1000 entries/],
    [{ mcp: {} }, /MCP gateway; .*glovebox mcp/],
    [{ volumeMounts: { "/data": "name" } }, /volumes; .*snapshot/],
    [{ network: { rules: { "example.com": [{ transform: { headers: { A: "b" } } }] } } }, /transform requests; .*secrets/],
    [{ network: { egressProxy: { address: "127.0.0.1:9" } } }, /proxy .*; .*network.upstream/],
  ]) {
    await rejects(Sandbox.create("base", options), SandboxError, words);
  }
  await rejects(e2b.Template.build(e2b.Template().fromBaseImage(), "mine"), e2b.BuildError, /building .*; a template is a profile/);
  await rejects(e2b.Volume.create("data"), e2b.VolumeError, /volumes; /);
  await rejects(e2b.Secret.create("name", "value"), e2b.SecretError, /a profile's secrets/);
  assert.deepEqual(await Sandbox.list().nextItems(), []);
});
