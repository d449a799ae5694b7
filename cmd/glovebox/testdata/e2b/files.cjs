const { randomBytes } = require("node:crypto");
const { gzipSync } = require("node:zlib");
const { assert, test, e2b, sandboxFor, rejects, current } = require("./sdk.cjs");

const shell = async (sandbox, command) => (await sandbox.commands.run(command)).stdout;
const bytes = async (sandbox, path, options) => Buffer.from(await sandbox.files.read(path, { format: "bytes", ...options }));

function form(...files) {
  const body = new FormData();
  for (const [name, content] of files) body.append("file", new Blob([content]), name);
  return { method: "POST", body };
}

test("the user is `user`, and the native routes know its home", async (t) => {
  const sandbox = await sandboxFor(t);
  assert.equal(await shell(sandbox, "cd ~; echo $(whoami) $(id -un) $USER $HOME $(pwd -P)"), "user user user /home/user /home/user\n");
  await sandbox.files.write("note", "mine");
  const token = Buffer.from(process.env.E2B_API_KEY.slice(4), "hex");
  const api = (route) => fetch(process.env.GLOVEBOX_URL + route, { headers: { Authorization: `Bearer ${token}` } });
  const [{ id, user }] = (await (await api("/v1/sandboxes")).json()).sandboxes;
  assert.equal(user, "user");
  assert.equal(await (await api(`/v1/sandboxes/${id}/files/note?in=home`)).text(), "mine");
});

test("content and names pass byte for byte", async (t) => {
  const { files, ...sandbox } = await sandboxFor(t);
  assert.deepEqual({ ...(await files.write("a/b/c.txt", "text")) }, { name: "c.txt", path: "/home/user/a/b/c.txt", type: "file", metadata: undefined });
  for (const path of ["~/a/b/c.txt", "/home/user/a/b/c.txt", "./a/x/../b//c.txt"]) assert.equal(await files.read(path), "text");
  assert.match(await files.read("/etc/os-release"), /NAME=/);

  const binary = randomBytes(5 << 20);
  for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
    await files.write("/tmp/binary", new Blob([binary]), options);
    assert.ok(binary.equals(await bytes({ files }, "/tmp/binary", options)));
    await files.write("/tmp/binary", "", options);
    assert.equal(await files.read("/tmp/binary", options), "");
  }
  await files.write("streamed", new Blob([binary]).stream());
  assert.ok(binary.equals(Buffer.from(await new Response(await files.read("streamed", { format: "stream" })).arrayBuffer())));

  const names = ["a b", "é中😀", "line\nbreak", 'quo"te', "a+b&c=d#e?%41", "semi;colon", "back\\slash", " -x "];
  for (const folder of ["one", "batch"]) {
    const entries = names.map((name) => ({ path: `${folder}/${name}`, data: name }));
    const written = folder === "batch" ? await files.write(entries) : await Promise.all(entries.map((e) => files.write(e.path, e.data)));
    assert.deepEqual(written.map((file) => file.name), names);
    assert.deepEqual((await files.list(folder)).map((file) => file.name).sort(), names.toSorted());
    for (const { path, data } of entries) assert.equal(await files.read(path), data);
  }
  assert.equal(await shell(sandbox, "cat one/line?break"), "line\nbreak");
  assert.equal((await files.write(Array.from({ length: 200 }, (_, i) => ({ path: `many/${i}`, data: `${i}` })))).length, 200);
});

test("a write goes into the file that is there, through any link", async (t) => {
  const sandbox = await sandboxFor(t);
  await shell(sandbox, "echo old > tool; chmod 755 tool; ln tool hard; mkdir d; ln -s ../tool d/soft; ln -s d folder; ln -s nowhere dangling; ln -s loop loop");
  await sandbox.files.write("folder/soft", "#!/bin/sh\necho new");
  assert.equal(await shell(sandbox, "./hard; readlink d/soft"), "new\n../tool\n");
  assert.match(await sandbox.files.read("folder/soft"), /new/);
  const link = await sandbox.files.getInfo("d/soft");
  assert.deepEqual([link.type, link.symlinkTarget, link.mode], [current ? "symlink" : "file", "/home/user/tool", 0o755]);
  assert.deepEqual((await sandbox.files.list("folder")).map((file) => file.path), ["/home/user/folder/soft"]);
  assert.equal(await sandbox.files.makeDir("folder"), false);
  assert.equal((await sandbox.files.getInfo("dangling")).type, "symlink");
  await rejects(sandbox.files.read("dangling"), e2b.FileNotFoundError);
  await rejects(sandbox.files.write("loop", "x"), e2b.InvalidArgumentError, /symbolic links/);
  await sandbox.files.remove("folder");
  assert.ok(await sandbox.files.exists("d/soft"));
});

test("describing, listing, moving and removing", async (t) => {
  const { files, ...sandbox } = await sandboxFor(t);
  assert.deepEqual([await files.makeDir("top/a/deep"), await files.makeDir("top/a")], [true, false]);
  await files.write([{ path: "top/a.txt", data: "four" }, { path: "top/b/c", data: "" }], { metadata: { Author: "ada" } });
  const { modifiedTime, ...info } = await files.getInfo("top/a.txt");
  assert.ok(Math.abs(modifiedTime - Date.now()) < 600_000);
  assert.deepEqual(info, {
    name: "a.txt", path: "/home/user/top/a.txt", type: "file", size: 4, mode: 0o644, permissions: "-rw-r--r--",
    owner: "user", group: "user", symlinkTarget: undefined, metadata: { author: "ada" },
  });
  const folder = await files.getInfo("top");
  assert.deepEqual([folder.type, folder.permissions, folder.size > 0], ["dir", "drwxr-xr-x", true]);
  const list = async (path, depth) => (await files.list(path, { depth })).map((file) => file.path.replace(/.*\/top\//, ""));
  assert.deepEqual(await list("top"), ["a", "a.txt", "b"]);
  assert.deepEqual(await list("top", 9), ["a", "a/deep", "a.txt", "b", "b/c"]);
  assert.deepEqual(await list("top/a/deep"), []);
  assert.ok((await list("/", 2)).includes("/home/user"));

  assert.deepEqual((await files.rename("top/a.txt", "top/new/a.txt")).metadata, { author: "ada" });
  assert.equal((await files.rename("top", "/tmp/x/top")).path, "/tmp/x/top");
  assert.deepEqual(await list("/tmp/x/top", 9), ["a", "a/deep", "b", "b/c", "new", "new/a.txt"]);
  assert.deepEqual((await files.getInfo("/tmp/x/top/b/c")).metadata, { author: "ada" });
  await files.write("/tmp/x/top/b/c", "again");
  assert.equal((await files.getInfo("/tmp/x/top/b/c")).metadata, undefined);
  await shell(sandbox, `python3 -c "import os; os.setxattr('/tmp/x/top/b/c', 'user.e2b.by', b'code')"`);
  assert.deepEqual((await files.list("/tmp/x/top/b"))[0].metadata, { by: "code" });
  await files.remove("/tmp/x");
  await files.remove("/tmp/x");
  assert.deepEqual([await files.exists("top"), await files.exists("/tmp/x"), await files.exists("/etc/passwd/x")], [false, false, false]);
});

test("each failure has the SDK's class", async (t) => {
  const { files, ...sandbox } = await sandboxFor(t);
  await files.write("file", "kept");
  await shell(sandbox, "mkfifo pipe; ln -s /proc/1/environ init");
  for (const call of ["read", "list", "getInfo"]) await rejects(files[call]("missing"), e2b.FileNotFoundError);
  await rejects(files.rename("missing", "other"), e2b.FileNotFoundError);
  for (const [call, words] of [
    [() => files.read("/tmp"), /is a directory/],
    [() => files.write("/tmp", "x"), /is a directory/],
    [() => files.write("file/below", "x"), /not a directory/],
    [() => files.list("file"), /not a directory/],
    [() => files.makeDir("file"), /not a directory/],
    [() => files.read("pipe"), /not a regular file/],
    [() => files.write("pipe", "x"), /pipe/],
    [() => files.read("init"), /init/],
    [() => files.write("init", "x"), /permission denied/],
    [() => files.write("/opt/new/x", "x"), /only in \/home\/user, \/tmp and \/workspace/],
    [() => files.makeDir("/app"), /only in \/home\/user/],
    [() => files.remove("/etc/passwd"), /only in \/home\/user/],
    [() => files.rename("/etc/passwd", "mine"), /only in \/home\/user/],
    [() => files.remove(""), /itself cannot be/],
    [() => files.read("~root/x"), /home of a user/],
    [() => files.write("nul\0", "x"), /./],
    [() => files.write("x".repeat(300), "x"), /too long/],
    [() => files.write([{ path: "twice", data: "1" }, { path: "~/twice", data: "2" }]), /twice/],
    [() => files.write("file", "x", { metadata: { big: "x".repeat(5000) } }), /4000 bytes/],
    [() => files.write("file", "x", { user: "root" }), /does not offer the user "root"/],
    [() => files.list("/", { user: "root" }), /does not offer the user "root"/],
  ]) {
    await rejects(call(), e2b.InvalidArgumentError, words).catch((error) => assert.fail(`${call}: ${error}`));
  }
  for (const [path, setting] of [["file", /kept.disk_size/], ["new", /kept.disk_size/], ["/tmp/new", /scratch/]]) {
    await rejects(files.write(path, new Blob([Buffer.alloc(40 << 20)])), e2b.NotEnoughSpaceError, setting);
  }
  assert.equal(await files.read("file"), "kept");
  assert.deepEqual((await files.list("")).map((file) => file.name), ["file", "init"]); // the SDK leaves out a pipe
  await e2b.Sandbox.kill(sandbox.sandboxId);
  await assert.rejects(files.read("file"), /not running|not found/);
});

test("a signed URL does the one thing that it was signed for", async (t) => {
  const [sandbox, other] = [await sandboxFor(t), await sandboxFor(t)];
  const page = "<script>alert(1)</script>";
  await other.files.write("a page.html", "another sandbox's");
  const sent = await fetch(await sandbox.uploadUrl("a page.html", { useSignatureExpiration: 600 }), form(["ignored", page]));
  assert.deepEqual(await sent.json(), [{ name: "a page.html", path: "/home/user/a page.html", type: "file" }]);
  assert.equal((await fetch(await sandbox.uploadUrl(), form(["d/1", "1"], ["/tmp/2", "2"]))).status, 200);
  assert.equal(await shell(sandbox, "cat d/1 /tmp/2"), "12");

  assert.match((await fetch(await sandbox.uploadUrl(), { method: "OPTIONS" })).headers.get("access-control-allow-headers"), /Content-Type/);

  const url = await sandbox.downloadUrl("a page.html", { user: "user" });
  const whole = await fetch(url);
  assert.equal(await whole.text(), page);
  for (const [name, value] of Object.entries({
    "content-type": /^text\/html/, "content-encoding": /gzip/, "content-disposition": /^attachment/,
    "content-security-policy": /^sandbox;/, "x-content-type-options": /nosniff/,
  })) {
    assert.match(whole.headers.get(name), value);
  }
  assert.equal((await fetch(url, { headers: { "Accept-Encoding": "gzip;q=0" } })).headers.get("content-length"), `${page.length}`);
  const part = await fetch(url, { headers: { Range: "bytes=1-6" } });
  assert.deepEqual([part.status, part.headers.get("content-range"), await part.text()], [206, "bytes 1-6/25", "script"]);
  assert.equal((await fetch(url, { headers: { Range: "bytes=99-" } })).status, 416);

  const expired = await sandbox.downloadUrl("a page.html", { useSignatureExpiration: -60 });
  assert.deepEqual(await (await fetch(expired)).json(), { code: 401, message: "signature is already expired" });
  for (const [address, request] of [
    [url.replace("a+page.html", "d/1")],
    [url.replace(/signature=.*/, "")],
    [url.replace("v1_", "v1_x")],
    [url, form(["x", "x"])],
    [url, { headers: { "X-Access-Token": "wrong", "E2b-Sandbox-Id": sandbox.sandboxId } }],
    [expired.replace(/expiration=\d+/, "expiration=9999999999")],
    [expired.replace(/&signature_expiration=\d+/, "")],
  ]) {
    assert.equal((await fetch(address, request)).status, 401, address);
  }
  await sandbox.kill();
  assert.equal((await fetch(url)).status, 401);
});

test("a bad body changes nothing", async (t) => {
  const sandbox = await sandboxFor(t);
  const url = await sandbox.uploadUrl("target");
  const octets = { "Content-Type": "application/octet-stream" };
  const zipped = { ...octets, "Content-Encoding": "gzip" };
  const multipart = { "Content-Type": "multipart/form-data; boundary=b" };
  const part = (name) => `--b\r\nContent-Disposition: form-data; name="${name}"\r\n\r\ncontent`;
  for (const [status, headers, body] of [
    [413, zipped, gzipSync(Buffer.alloc(49 << 20))],
    [400, zipped, "not gzip"],
    [400, zipped, gzipSync("cut short").subarray(0, -4)],
    [400, { ...octets, "Content-Encoding": "br" }, "x"],
    [400, { "Content-Type": "text/plain" }, "x"],
    [400, multipart, "--b--\r\n"],
    [400, multipart, part("file")],
    [400, multipart, `${part("other")}\r\n--b--\r\n`],
  ]) {
    const answer = await fetch(url, { method: "POST", headers, body });
    assert.equal((await answer.json()).code, status, `${body}`.slice(0, 60));
  }
  assert.equal(await sandbox.files.exists("target"), false);
});
