const { createHash } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const { assert, test, e2b, NotRunning, sandboxFor, until, rejects, asAdmin, current } = require("./sdk.cjs");

const background = { background: true, timeoutMs: 0 };
const printed = async (sandbox, ...command) => (await sandbox.commands.run(...command)).stdout;
const isAlive = async (sandbox, pid) => (await printed(sandbox, `test -e /proc/${pid}; echo $?`)) === "0\n";
const digest = (data) => createHash("sha256").update(data).digest("hex");

async function recordOf(sandbox) {
  const { runs } = await asAdmin(`/v1/runs?parent=${sandbox.sandboxId}`);
  return asAdmin(`/v1/runs/${runs[0].id}`);
}

test("output, exit codes and the record", async (t) => {
  const sandbox = await sandboxFor(t);
  const seen = { out: "", err: "" };
  const result = await sandbox.commands.run("echo 'é !@#$%'; printf 'warn\\xe2' >&2", {
    onStdout: (text) => (seen.out += text),
    onStderr: (text) => (seen.err += text),
  });
  assert.deepEqual(result, { exitCode: 0, error: undefined, stdout: "é !@#$%\n", stderr: "warn\ufffd" });
  assert.deepEqual(seen, { out: result.stdout, err: result.stderr });
  const run = await recordOf(sandbox);
  assert.deepEqual([run.status, run.stdout, run.request.argv.slice(0, 3)], ["ok", result.stdout, ["/bin/bash", "-l", "-c"]]);

  const failed = await rejects(sandbox.commands.run("echo so far; exit 137"), e2b.CommandExitError, /^exit status 137$/);
  assert.deepEqual([failed.exitCode, failed.stdout, failed.stderr], [137, "so far\n", ""]);
  assert.equal((await rejects(sandbox.commands.run("kill -TERM $$"), e2b.CommandExitError, /^signal: terminated$/)).exitCode, -1);
  assert.equal((await rejects(sandbox.commands.run("no-such-program"), e2b.CommandExitError, /image's programs/)).exitCode, 127);
  const many = await Promise.all(Array.from({ length: 12 }, (_, i) => printed(sandbox, `echo ${i}`)));
  assert.deepEqual(many.map(Number), [...many.keys()]);
});

test("a reader that stalls loses nothing", async (t) => {
  const sandbox = await sandboxFor(t);
  let stall = 1500;
  const result = await sandbox.commands.run("seq 3000000 | tee /dev/stderr", { onStdout: () => stall && sleep(stall).then(() => (stall = 0)) });
  const want = digest(Array.from({ length: 3_000_000 }, (_, i) => `${i + 1}\n`).join(""));
  assert.deepEqual([digest(result.stdout), digest(result.stderr)], [want, want]);
});

test("the folder, the variables and the user", async (t) => {
  const sandbox = await sandboxFor(t, { envs: { SHARED: "all", BOTH: "sandbox" } });
  assert.equal(await printed(sandbox, "mkdir 'a b'; echo $PWD $HOME $(whoami)", { user: "user" }), "/home/user /home/user user\n");
  for (const cwd of ["a b", "~/a b", "/home/user/a b"]) {
    assert.equal(await printed(sandbox, "pwd", { cwd }), "/home/user/a b\n");
  }
  assert.equal(await printed(sandbox, "echo $SHARED $BOTH", { envs: { BOTH: "own" } }), "all own\n");
  assert.equal(await printed(sandbox, "echo $BOTH"), "sandbox\n");
  await rejects(sandbox.commands.run("pwd", { cwd: "/absent" }), e2b.InvalidArgumentError, /no such file.*\/absent/);
  await rejects(sandbox.commands.run("true", { envs: { "A=B": "c" } }), e2b.InvalidArgumentError);
  await rejects(sandbox.commands.run("id", { user: "root" }), e2b.InvalidArgumentError, /does not offer the user "root"/);
});

test("input", async (t) => {
  const sandbox = await sandboxFor(t);
  assert.equal(await printed(sandbox, "cat; test -c /dev/stdin && echo none"), "none\n");
  const closed = await sandbox.commands.run("sleep 60", background);
  await rejects(sandbox.commands.sendStdin(closed.pid, "x"), e2b.SandboxError, /stdin .* is closed/);
  await rejects(sandbox.pty.resize(closed.pid, { cols: 1, rows: 1 }), e2b.InvalidArgumentError);

  const sum = await sandbox.commands.run("sha256sum", { ...background, stdin: true });
  const bytes = Uint8Array.from({ length: 3 << 20 }, (_, i) => i % 251);
  await sandbox.commands.sendStdin(sum.pid, "");
  await sandbox.commands.sendStdin(sum.pid, bytes);
  await sandbox.commands.closeStdin(sum.pid);
  assert.equal((await sum.wait()).stdout, `${digest(bytes)}  -\n`);
  await rejects(sandbox.commands.sendStdin(sum.pid, "late"), e2b.NotFoundError);
  await rejects(sandbox.commands.closeStdin(999999), e2b.NotFoundError);
});

test("a stream of input", { skip: !current }, async (t) => {
  const sandbox = await sandboxFor(t);
  const cat = await sandbox.commands.run("cat", { ...background, stdin: true });
  const input = sandbox.commands.streamInput(cat.pid);
  await input.send("a");
  await until("the first piece", () => cat.stdout === "a");
  await sleep(11_000); // an ordinary body would have been given up by now
  await input.send("b");
  await input.close();
  await rejects(sleep(500, sandbox.commands.streamInput(cat.pid, { timeoutMs: 200 })).then((late) => late.close()), e2b.TimeoutError);
  await rejects(sandbox.commands.streamInput(999999).close(), e2b.NotFoundError);
  await sandbox.commands.sendStdin(cat.pid, "c");
  await cat.closeStdin();
  assert.equal((await cat.wait()).stdout, "abc");
});

test("list, disconnect, connect and kill", async (t) => {
  const sandbox = await sandboxFor(t);
  const script = "echo $$; read; seq 1000000; touch printed; read word; echo $word; sleep 60";
  const first = await sandbox.commands.run(script, { ...background, stdin: true, cwd: "/tmp", envs: { A: "b" } });
  const { pid } = first;
  await until("its own pid", () => first.stdout === `${pid}\n`);
  assert.deepEqual(await sandbox.commands.list(), [{ pid, cmd: "/bin/bash", args: ["-l", "-c", script], envs: { A: "b" }, cwd: "/tmp" }]);

  await first.disconnect();
  await sandbox.commands.sendStdin(pid, "\n");
  await sandbox.commands.run("until test -e /tmp/printed; do sleep 0.05; done");
  const both = [await sandbox.commands.connect(pid), await sandbox.commands.connect(pid)];
  await sandbox.commands.sendStdin(pid, "again\n");
  await until("output on both", () => both.every((handle) => handle.stdout.endsWith("again\n")));
  assert.equal(await sandbox.commands.kill(pid), true);
  assert.deepEqual([await sandbox.commands.list(), await isAlive(sandbox, pid), await sandbox.commands.kill(pid)], [[], false, false]);
  for (const handle of both) {
    assert.equal((await rejects(handle.wait(), e2b.CommandExitError, /^signal: killed$/)).exitCode, -1);
  }
  await rejects(sandbox.commands.connect(pid), e2b.NotFoundError);

  const inside = await sandbox.commands.run("sleep 60", background);
  await sandbox.commands.run(`kill ${inside.pid}`);
  await rejects(inside.wait(), e2b.CommandExitError, /terminated/);
});

test("a client that vanishes frees its place at a command", async (t) => {
  const sandbox = await sandboxFor(t);
  const command = await sandbox.commands.run("sleep 60", background);
  await command.disconnect();
  for (let round = 0; round < 2; round++) {
    const handles = [];
    await until("all the places", () => sandbox.commands.connect(command.pid).then((handle) => handles.push(handle) === 16, () => false));
    await rejects(sandbox.commands.connect(command.pid), e2b.SandboxError, /16 clients/);
    await Promise.all(handles.map((handle) => handle.disconnect()));
  }
});

test("a timeout kills the command that it starts, and not one that it connects to", async (t) => {
  const sandbox = await sandboxFor(t);
  const lasting = await sandbox.commands.run("sleep 60", background);
  await rejects((await sandbox.commands.connect(lasting.pid, { timeoutMs: 1000 })).wait(), e2b.TimeoutError);
  const short = await sandbox.commands.run("sleep 60", { background: true, timeoutMs: 1500 });
  await rejects(short.wait(), e2b.TimeoutError);
  await until("its end", async () => (await sandbox.commands.list()).length === 1);
  assert.equal((await recordOf(sandbox)).status, "timeout");
  assert.deepEqual([await isAlive(sandbox, short.pid), await isAlive(sandbox, lasting.pid)], [false, true]);
});

test("what a command leaves behind goes on between calls", async (t) => {
  const sandbox = await sandboxFor(t);
  assert.equal(await printed(sandbox, "exec > >(sleep 0.1; tee log) 2>&1; echo one; echo two >&2"), "one\ntwo\n");
  await sandbox.commands.run("(for i in 1 2 3 4 5; do sleep 0.3; echo $i; done; date +%s%3N > ended) &", { timeoutMs: 10_000 });
  assert.match((await recordOf(sandbox)).warnings.join(), /left processes running/);
  await sleep(3000);
  const asked = Date.now();
  assert.ok(Number(await printed(sandbox, "cat ended")) < asked);

  await sandbox.commands.run("nohup python -m http.server 8000 --bind 127.0.0.1 &");
  await sandbox.commands.run("until (: > /dev/tcp/127.0.0.1/8000); do sleep 0.05; done");
});

test("the profile's limits name their settings", async (t) => {
  const sandbox = await sandboxFor(t, { template: "tight" });
  for (const timeoutMs of [0, 60_000]) {
    await rejects(sandbox.commands.run("sleep 60", { timeoutMs }), e2b.TimeoutError, /after 2s.*`timeout` of the Glovebox profile "tight"/);
  }
  const hog = await rejects(sandbox.commands.run("tail /dev/zero"), e2b.CommandExitError, /`memory = 64 ?M.*profile "tight"/i);
  assert.match(hog.stderr, /^glovebox: .*memory/);
});

test("a command in flight when its sandbox is killed", async (t) => {
  const sandbox = await sandboxFor(t);
  const command = await sandbox.commands.run("sleep 60", background);
  await sandbox.kill();
  const gone = e2b.SandboxNotRunningError ?? e2b.TimeoutError;
  await rejects(command.wait(), gone, /sandbox was killed or reached its end of life/);
  await rejects(sandbox.commands.run("true"), NotRunning);
  await rejects(sandbox.commands.list(), gone);
});

test("a command in flight when its sandbox is paused", async (t) => {
  const sandbox = await sandboxFor(t);
  const command = await sandbox.commands.run("read word; echo $word", { ...background, stdin: true });
  await sandbox.pause();
  const gone = e2b.SandboxNotRunningError ?? e2b.TimeoutError;
  await rejects(command.wait(), gone, /paused/);
  await rejects(sandbox.commands.run("true"), NotRunning);
  await rejects(sandbox.commands.kill(command.pid), gone);
  await sandbox.connect();
  const again = await sandbox.commands.connect(command.pid);
  await sandbox.commands.sendStdin(command.pid, "back\n");
  assert.equal((await again.wait()).stdout, "back\n");
});

test("terminals", async (t) => {
  const sandbox = await sandboxFor(t);
  let screen = "";
  const onData = (bytes) => (screen += Buffer.from(bytes).toString("latin1"));
  const terminal = await sandbox.pty.create({ cols: 91, rows: 23, onData, envs: { WORD: "hello" }, cwd: "/tmp" });
  const type = async (keys, shown) => {
    await sandbox.pty.sendInput(terminal.pid, Buffer.from(keys));
    await until(`${shown} on the screen`, () => screen.includes(shown));
  };
  await type("echo $WORD $PWD $TERM $$ $(stty size)\n", `hello /tmp xterm-256color ${terminal.pid} 23 91`);
  await type("printf '\\xff\\x00\\xc3'\n", "\xff\x00\xc3");
  await sandbox.pty.resize(terminal.pid, { cols: 120, rows: 40 });
  await type("stty size\n", "40 120");
  await type("sh -c 'echo $((6*7))!; sleep 60'\n", "42!");
  await type("\x03", "^C");
  await rejects(sandbox.commands.sendStdin(terminal.pid, "x"), e2b.InvalidArgumentError, /as pty/);
  await rejects(sandbox.commands.closeStdin(terminal.pid), e2b.InvalidArgumentError, /Ctrl-D/);

  await terminal.disconnect();
  const again = await sandbox.pty.connect(terminal.pid, { onData });
  await type("echo $WORD again; exit 0\n", "hello again");
  assert.equal((await again.wait()).exitCode, 0);

  const other = await sandbox.pty.create({ cols: 80, rows: 24, onData });
  assert.deepEqual([await sandbox.pty.kill(other.pid), await isAlive(sandbox, other.pid), await sandbox.pty.kill(other.pid)], [true, false, false]);
});

test("git", async (t) => {
  const sandbox = await sandboxFor(t);
  await sandbox.git.init("/home/user/origin.git", { bare: true, initialBranch: "main" });
  await sandbox.commands.run("git daemon --base-path=$HOME --export-all --enable=receive-pack --listen=127.0.0.1", background);
  await sandbox.commands.run("until (: > /dev/tcp/127.0.0.1/9418); do sleep 0.05; done");
  const url = "git://127.0.0.1/origin.git";
  await sandbox.git.configureUser("Ada", "ada@example.com");
  await sandbox.git.init("app", { initialBranch: "main" });
  await sandbox.commands.run("echo one > app/notes");
  await sandbox.git.add("app");
  assert.equal((await sandbox.git.status("app")).stagedCount, 1);
  await sandbox.git.commit("app", "Add notes");
  await sandbox.git.remoteAdd("app", "origin", url);
  await rejects(sandbox.git.push("app", { setUpstream: false }), e2b.GitUpstreamError);
  await sandbox.git.push("app", { remote: "origin", branch: "main" });
  await sandbox.git.clone(url, { path: "/tmp/copy" });
  await sandbox.git.createBranch("/tmp/copy", "idea");
  assert.equal((await sandbox.git.branches("/tmp/copy")).currentBranch, "idea");
  assert.equal(await printed(sandbox, "git log --format='%an: %s'", { cwd: "/tmp/copy" }), "Ada: Add notes\n");
});
