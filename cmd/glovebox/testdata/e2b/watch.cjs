const { assert, test, e2b, sandboxFor, until } = require("./sdk.cjs");

// call makes a call as the synchronous Python SDK does, which polls where this one streams.
async function call(sandbox, method, message) {
  const answer = await fetch(`${process.env.E2B_SANDBOX_URL}/filesystem.Filesystem/${method}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", "E2b-Sandbox-Id": sandbox.sandboxId, "X-Access-Token": sandbox.envdAccessToken },
    body: JSON.stringify(message),
  });
  return answer.json();
}

test("a stream reports each kind of change, with its entry", async (t) => {
  const sandbox = await sandboxFor(t);
  await sandbox.files.write("top/old/file", "1");
  const [flat, deep] = [[], []];
  await sandbox.files.watchDir("top", (event) => flat.push(event), { timeoutMs: 0 });
  await sandbox.files.watchDir("top", (event) => deep.push(event), { recursive: true, includeEntry: true, allowNetworkMounts: true, timeoutMs: 0 });
  const seen = (events, type, name) => events.find((event) => event.type === type && event.name === name);
  const expect = (type, name) => until(`${type} ${name}`, () => seen(deep, type, name));

  await sandbox.files.write("top/old/file", "22");
  await expect("write", "old/file");
  assert.equal(seen(deep, "write", "old/file").entry.path, "/home/user/top/old/file");
  await sandbox.files.write("top/new/é\n/file", "333");
  await expect("write", "new/é\n/file");
  await sandbox.files.rename("top/old", "top/moved");
  await expect("rename", "old");
  await sandbox.commands.run("cd top/moved; chmod 600 file; rm file; touch ../last");
  await expect("chmod", "moved/file");
  await expect("remove", "moved/file");
  assert.equal(seen(deep, "remove", "moved/file").entry, undefined);
  await until("the last event", () => seen(flat, "create", "last"));
  assert.deepEqual(flat.filter((event) => event.name.includes("/") || event.entry), []);
});

test("only a folder can be watched, and a watch ends with its time or its sandbox", async (t) => {
  const sandbox = await sandboxFor(t);
  await assert.rejects(sandbox.files.watchDir("missing", () => {}), e2b.FileNotFoundError);
  await assert.rejects(sandbox.files.watchDir("/etc/passwd", () => {}), e2b.InvalidArgumentError);
  const ends = {};
  await sandbox.files.watchDir("~", () => {}, { timeoutMs: 3000, onExit: (error) => (ends.time = error) });
  await sandbox.files.watchDir("~", () => {}, { timeoutMs: 0, onExit: (error) => (ends.kill = error) });
  await until("the timeout", () => ends.time);
  assert.ok(ends.time instanceof e2b.TimeoutError, ends.time);
  await sandbox.kill();
  await until("the end", () => ends.kill);
  assert.match(ends.kill.message, /not running/);
});

test("watchers are bounded, and a client that leaves frees its own", async (t) => {
  const sandbox = await sandboxFor(t);
  const watch = () => sandbox.files.watchDir("/tmp", () => {}, { timeoutMs: 0 });
  for (let round = 0; round < 2; round++) {
    const handles = [];
    await until("all the places", () => watch().then((handle) => handles.push(handle) === 32, () => false));
    await assert.rejects(watch(), /32 watchers/);
    await Promise.all(handles.map((handle) => handle.stop()));
  }
});

test("a poll has all that happened before it", async (t) => {
  const [sandbox, other] = [await sandboxFor(t), await sandboxFor(t)];
  await sandbox.files.makeDir("top");
  const watcher = await call(sandbox, "CreateWatcher", { path: "top", recursive: true });
  const poll = async () => ((await call(sandbox, "GetWatcherEvents", watcher)).events ?? []).map((event) => `${event.type.slice(11)} ${event.name}`);
  assert.deepEqual(await poll(), []);
  await sandbox.files.write("top/file", "content");
  assert.deepEqual(await poll(), ["CREATE file", "CHMOD file", "WRITE file"]);
  await sandbox.files.remove("top");
  assert.deepEqual(await poll(), ["REMOVE file", "REMOVE ."]);
  assert.equal((await call(other, "GetWatcherEvents", watcher)).code, "not_found");
  assert.deepEqual(await call(sandbox, "RemoveWatcher", watcher), {});
  assert.equal((await call(sandbox, "RemoveWatcher", watcher)).code, "not_found");
});

test("events that were lost are an error, after those that were kept", async (t) => {
  const sandbox = await sandboxFor(t);
  const watcher = await call(sandbox, "CreateWatcher", { path: "/tmp" });
  await sandbox.files.write("flood.py", `import os
names = ["/tmp/" + letter * 200 for letter in "ab"]
for name in names:
    open(name, "w").close()
for i in range(int(open("/proc/sys/fs/inotify/max_queued_events").read()) + 5000):
    os.utime(names[i % 2])
`);
  await sandbox.commands.run("python3 flood.py");
  let [answer, count] = [{ events: [] }, 0];
  for (; answer.events; answer = await call(sandbox, "GetWatcherEvents", watcher)) count += answer.events.length;
  assert.ok(count > 1000);
  assert.match(answer.message, /some were lost/);
});
