// The code interpreter: cells, contexts, and what happens when either goes wrong.
const { assert, test, sandboxFor, until, asAdmin, current } = require("./sdk.cjs");
const { Sandbox, NotFoundError, SandboxError, TimeoutError } = require(process.env.INTERPRETER_SDK);

// The SDK leaves the timer of a refused cell running, which would keep Node from ending.
const start = (t, options) => sandboxFor(t, { requestTimeoutMs: 0, ...options }, Sandbox);
// The engine plays no part in a test with this option.
const nativeOnly = { skip: process.env.ENGINE === "gvisor" };
const printed = (execution) => execution.logs.stdout.join("");
// begun resolves when a cell has printed something, with the promise of its end.
const begun = (sandbox, code, options) => new Promise((resolve, reject) => {
  const ended = sandbox.runCode(code, { ...options, onStdout: () => resolve({ ended }) });
  ended.catch(reject);
});

test("Python keeps its variables, and gives values, output and counts", async (t) => {
  const sandbox = await start(t);
  const first = await sandbox.runCode("x = 1; x");
  assert.deepEqual([first.text, first.executionCount, first.results[0].isMainResult], ["1", 1, true]);
  const messages = [];
  const second = await sandbox.runCode("import sys; print('é', x); print('oh', file=sys.stderr); print(end='\\x85'); 'text'", { onStdout: (m) => messages.push(m) });
  assert.deepEqual([second.logs.stdout.join(""), second.logs.stderr, second.text, second.executionCount], ["é 1\n\x85", ["oh\n"], "text", 2]);
  if (current) assert.ok(Math.abs(messages[0].timestamp / 1e6 - Date.now()) < 60_000);
  assert.deepEqual((await sandbox.runCode("print('a', 'b')")).logs.stdout, ["a b\n"]);
  assert.equal(printed(await sandbox.runCode("!pwd")), "/home/user\n");
  assert.equal((await sandbox.runCode("\n    import asyncio\n    if x:\n        x = await asyncio.sleep(0, 5)\n    x\n    ")).text, "5");
  assert.equal((await sandbox.runCode("open('mine.py', 'w').write('y = 7')\nimport mine; mine.y")).text, "7");
  assert.equal(printed(await sandbox.runCode("print('z' * 3_000_000)")).length, 3_000_001);

  assert.equal((await asAdmin(`/v1/runs?parent=${sandbox.sandboxId}`)).runs.length, 7);
});

test("errors have a name, a value and a traceback", nativeOnly, async (t) => {
  const sandbox = await start(t);
  for (const [language, code, name, value, traceback] of [
    ["python", "x = 1\nx / 0", "ZeroDivisionError", /division by zero/, /"cell_1.py", line 2/],
    ["python", "def", "SyntaxError", /invalid syntax/, /line 1/],
    ["python", "raise SystemExit(3)", "SystemExit", /^3$/, /3/],
    ["js", "1;\nnull.x", "TypeError", /null/, /at cell_1.js:2/],
    ["js", "let = = 1", "SyntaxError", /Unexpected/, /SyntaxError/],
    ["js", "await Promise.reject(new RangeError('far'))", "RangeError", /^far$/, /far/],
    ["ts", "type T = 1\n\nthrow new Error('typed' as string)", "Error", /^typed$/, /cell_1.ts:3/],
    ["ts", "const x: = 1", "SyntaxError", /Unexpected/, /SyntaxError/],
    ["bash", "(exit 4)", "ExitStatus", /^4$/, /4/],
  ]) {
    const { error, logs } = await sandbox.runCode(code, { language });
    assert.equal(error?.name, name, code);
    assert.match(error.value, value);
    assert.match(error.traceback, traceback);
    assert.deepEqual(logs.stderr, []);
  }
});

test("JavaScript, TypeScript and bash keep their state too", async (t) => {
  const sandbox = await start(t);
  const run = (language, code) => sandbox.runCode(code, { language });
  assert.deepEqual((await run("js", "import fs from 'fs'; const n = await Promise.resolve(2); console.log('hi')")).logs.stdout, ["hi\n"]);
  assert.equal((await run("javascript", "fs.writeFileSync('m.js', 'exports.k = 3'); process.cwd() + n * require('./m.js').k")).text, "/home/user6");
  assert.equal(printed(await run("js", "setTimeout(() => console.log('late'), 20)")), "late\n");
  await run("js", "const server = require('http').createServer((_, answer) => answer.end('up')).listen(8123, '127.0.0.1')");
  assert.equal((await run("python", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8123').read()")).text, "b'up'");
  await run("ts", "enum E { A = 4 }; const double = (n: number): number => n * 2");
  assert.equal((await run("typescript", "double(E.A)")).text, "8");
  await run("bash", "mkdir sub; cd sub; declare -a list=(a b); greet() { echo hi $1; }");
  assert.match((await run("bash", "if then")).logs.stderr.join(""), /line 1: syntax error/);
  assert.equal(printed(await run("bash", "cat; greet ${list[1]}\npwd")), "hi b\n/home/user/sub\n");
});

test("a cell's variables do not outlast it", nativeOnly, async (t) => {
  const sandbox = await start(t, { envs: { OLD: "sandbox's" } });
  for (const [language, code] of [
    ["python", "import os; print(os.getenv('OLD'), os.getenv('NEW', 'none'))"],
    ["js", "console.log(process.env.OLD, process.env.NEW ?? 'none')"],
    ["bash", "sh -c 'echo \"$OLD\" \"${NEW-none}\"'"],
  ]) {
    assert.equal(printed(await sandbox.runCode(code, { language, envs: { OLD: "it's $x", NEW: "a\nb" } })), "it's $x a\nb\n");
    assert.equal(printed(await sandbox.runCode(code, { language })), "sandbox's none\n");
  }
  const fresh = await start(t, { envs: { PYTHONHASHSEED: "0" } });
  assert.deepEqual((await fresh.runCode("import sys; [sys.flags.hash_randomization]")).results[0].json, [0]);
});

test("contexts are created, listed, restarted and removed", async (t) => {
  const sandbox = await start(t);
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  assert.deepEqual((await sandbox.listCodeContexts()).map((c) => [c.language, c.cwd]), [["python", "/home/user"], ["javascript", "/home/user"], ["python", "/tmp"]]);
  assert.equal((await sandbox.runCode("import os; x = os.getcwd(); x", { context })).text, "/tmp");
  assert.equal((await sandbox.runCode("x")).error.name, "NameError");

  const { ended } = await begun(sandbox, "import time; print(); time.sleep(60)", { context });
  await sandbox.restartCodeContext(context);
  assert.equal((await ended).error.name, "Canceled");
  const after = await sandbox.runCode("x", { context });
  assert.deepEqual([after.error.value, after.executionCount, after.logs.stderr], ["name 'x' is not defined", 1, []]);

  const child = (await sandbox.runCode("import subprocess; subprocess.Popen(['sleep', '60']).pid", { context })).text;
  await sandbox.removeCodeContext(context);
  await until("its child to end", async () => (await sandbox.runCode(`import os; os.path.exists('/proc/${child}')`)).text === "False");
  assert.equal((await sandbox.listCodeContexts()).length, 2);
  await assert.rejects(sandbox.runCode("1", { context }), NotFoundError);
  await assert.rejects(sandbox.restartCodeContext(context), NotFoundError);
  await assert.rejects(sandbox.removeCodeContext(context), NotFoundError);

  for (const language of ["python", "js"]) {
    const nowhere = await sandbox.createCodeContext({ language, cwd: "missing" });
    assert.match((await sandbox.runCode("1", { context: nowhere })).error.value, /working folder/);
  }
  await assert.rejects(async () => { for (let i = 0; i < 32; i++) await sandbox.createCodeContext(); }, current ? /32 interpreters/ : /409/);
});

test("cells of one context wait their turn, and those of another do not", async (t) => {
  const sandbox = await start(t);
  const { ended } = await begun(sandbox, "import os, time; print()\nwhile not os.path.exists('go'): time.sleep(0.01)\nx = 'first'");
  const second = sandbox.runCode("x");
  await assert.rejects(sandbox.runCode("x = 'left the queue'", { timeoutMs: 100 }), TimeoutError);
  await sandbox.runCode("touch go", { language: "bash" });
  assert.equal((await ended).error, undefined);
  assert.equal((await second).text, "first");
});

test("a client that leaves interrupts its cell, and the variables last", async (t) => {
  const sandbox = await start(t);
  await Promise.all([
    ["python", "x = 1", "import time; time.sleep(60); x = 2", "print(x)"],
    ["js", "let x = 1", "await new Promise((done) => setTimeout(done, 60_000)); x = 2", "console.log(x)"],
    ["js", "let x = 1", "for (;;);", "console.log(x)"],
    ["bash", "x=1; wait_long() { while :; do sleep 60; x=3; done; }", "wait_long; x=2", "echo $x"],
  ].map(async ([language, before, long, after]) => {
    const context = await sandbox.createCodeContext({ language });
    await sandbox.runCode(before, { context });
    await assert.rejects(sandbox.runCode(long, { context, timeoutMs: 1500 }), TimeoutError);
    assert.deepEqual((await sandbox.runCode(after, { context })).logs, { stdout: ["1\n"], stderr: [] }, long);
  }));
});

test("an interpreter that dies is replaced, and the sandbox lasts", async (t) => {
  const sandbox = await start(t);
  await sandbox.runCode("kept=yes", { language: "bash" });
  for (const [language, code, name, value] of [
    ["python", "import os; os._exit(3)", "InterpreterDied", /status 3; its variables are lost/],
    ["python", "import os; os.abort()", "InterpreterDied", /signal 6/],
    ["js", "process.exit(2)", "InterpreterDied", /status 2/],
    // gVisor's own kernel is what the host kills for memory.
    ...(process.env.ENGINE === "gvisor" ? [] : [["python", "all = []\nwhile True: all.append(b'x' * 2**24)", "MemoryError", /memory limit of .*`memory` in the profile/]]),
  ]) {
    const { error } = await sandbox.runCode(code, { language });
    assert.equal(error?.name, name);
    assert.match(error.value, value);
    assert.equal((await sandbox.runCode("1 + 1", { language })).text, "2");
  }
  await sandbox.runCode("import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)");
  await assert.rejects(sandbox.runCode("signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass", { timeoutMs: 1000 }), TimeoutError);
  assert.match((await sandbox.runCode("1")).logs.stderr.join(""), /without the variables of earlier cells/);
  assert.equal(printed(await sandbox.runCode("echo $kept", { language: "bash" })), "yes\n");
});

test("a limit that cuts a cell is named", async (t) => {
  const sandbox = await start(t);
  const many = await sandbox.runCode("for i in range(101): display(i)");
  assert.equal(many.results.length, 100);
  assert.match(many.logs.stderr.join(""), /displays were left out/);
  const brief = await Sandbox.create("brief");
  t.after(() => brief.kill());
  assert.match((await brief.runCode("import time; x = 1; time.sleep(60)")).error.value, /time limit of 2s, which `timeout` in the profile "brief" sets/);
  assert.equal((await brief.runCode("x")).text, "1");
});

test("cells run after a stop, and install nothing once the network is tightened", async (t) => {
  const sandbox = await start(t);
  await sandbox.runCode("x = 1");
  await sandbox.pause({ keepMemory: false });
  await sandbox.connect();
  assert.equal((await sandbox.runCode("x")).error.name, "NameError");
  await sandbox.updateNetwork({ allowInternetAccess: false });
  await assert.rejects(sandbox.runCode("%pip install made-up-name"), current ? /network is tightened; / : /400/);
});

test("a sandbox that is killed under a cell says so", async (t) => {
  const sandbox = await start(t);
  const { ended } = await begun(sandbox, "import time; print(); time.sleep(60)");
  await Promise.all([assert.rejects(ended, /sandbox was killed while the request was in progress/), sandbox.kill()]);
  await assert.rejects(sandbox.runCode("1"), TimeoutError);
});

test("bad input is refused", nativeOnly, async (t) => {
  const sandbox = await start(t);
  // Version 2.7 drops the text of a 400.
  const refused = (pattern) => (error) => error instanceof SandboxError && (pattern.test(error.message) || !current && error.message === "400 Bad Request");
  await assert.rejects(sandbox.runCode("1", { language: "r" }), /does not offer .*\\"r\\".*commands.run/);
  await assert.rejects(sandbox.createCodeContext({ language: "java" }), NotFoundError);
  await assert.rejects(sandbox.runCode("\0"), refused(/^400.*NUL/));
  await assert.rejects(sandbox.runCode("1", { envs: { "A=B": "" } }), refused(/^400.*cannot be set/));
  await assert.rejects(sandbox.runCode(":", { language: "bash", envs: { "a b": "" } }), refused(/^400.*bash cannot set/));
  const status = async (path, headers, body = "{}") => (await fetch(process.env.E2B_SANDBOX_URL + path, { method: "POST", body, headers: { "E2b-Sandbox-Id": sandbox.sandboxId, ...headers } })).status;
  assert.equal(await status("/contexts", {}), 401);
  assert.equal(await status("/contexts", { "E2B-Traffic-Access-Token": (await start(t)).trafficAccessToken }), 401);
  assert.equal(await status("/execute", { "E2B-Traffic-Access-Token": sandbox.trafficAccessToken }), 401);
  assert.equal(await status("/execute", { "X-Access-Token": sandbox.envdAccessToken }, '{"language": "js", "context_id": "python"}'), 400);
});
