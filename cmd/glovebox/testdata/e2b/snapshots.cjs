const { assert, test, e2b, sandboxFor, output, rejects, current } = require("./sdk.cjs");
const { Sandbox, SandboxError } = e2b;

const listed = async (options) => (await Sandbox.listSnapshots(options).nextItems()).map((snapshot) => snapshot.snapshotId);

test("a snapshot is a template, with its files, variables and profile", async (t) => {
  const source = await sandboxFor(t, { template: "tight", envs: { A: "source", B: "source" } });
  await source.files.write([{ path: "note", data: "home" }, { path: "/workspace/note", data: "workspace" }]);
  const { snapshotId } = await source.createSnapshot();
  await source.files.write("note", "later");
  const copy = await sandboxFor(t, { template: snapshotId, envs: { B: "copy" } });
  assert.equal(await output(copy, "echo $A $B $(cat note) $(cat /workspace/note)"), "source copy home workspace");
  assert.equal((await copy.getInfo()).memoryMB, 64);
  assert.deepEqual([await listed({ sandboxId: source.sandboxId }), await listed({ sandboxId: copy.sandboxId })], [[snapshotId], []]);
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false]);
  await rejects(Sandbox.create(snapshotId), SandboxError, /^404/);
});

test("a name leads to the last snapshot that took it", async (t) => {
  const source = await sandboxFor(t);
  for (const text of ["old", "new"]) {
    await source.files.write("note", text);
    assert.deepEqual((await source.createSnapshot({ name: "team/app" })).names, ["team/app"]);
  }
  assert.equal(await (await sandboxFor(t, { template: "team/app" })).files.read("note"), "new");
  assert.deepEqual([await listed({ name: "team/app" }), await listed({ name: "other" })], [["team/app"], []]);
  await rejects(source.createSnapshot({ name: "tight" }), SandboxError, /taken by a profile/);
  if (current) await rejects(source.createSnapshot({ mode: "full" }), SandboxError, /snapshots of memory; /);
  assert.equal(await Sandbox.deleteSnapshot("team/app"), true);
});

test("forks have the files, and lives of their own", async (t) => {
  const source = await sandboxFor(t);
  await source.files.write("note", "source");
  const forks = await source.fork({ count: 2 });
  t.after(() => Promise.all(forks.map((fork) => fork.kill())));
  await forks[0].files.write("note", "first");
  assert.deepEqual(await Promise.all([source, ...forks].map((sandbox) => sandbox.files.read("note"))), ["source", "first", "source"]);
  assert.deepEqual(await listed(), []);
});
