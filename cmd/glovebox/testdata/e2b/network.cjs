// The profile allows the first two of three servers on loopback, and asks about a POST to the first.
const { assert, test, e2b, sandboxFor, until, output, rejects, asAdmin } = require("./sdk.cjs");
const { Sandbox, SandboxError, ALL_TRAFFIC } = e2b;

const hosts = process.env.HOSTS.split(" ");
const [a, b, outsider] = hosts;
const curl = "curl -s --noproxy '' -o /dev/null -w '%{http_code} '";

async function reached(sandbox) {
  const statuses = (await output(sandbox, hosts.map((host) => `${curl} http://${host}/;`).join("") + ":")).split(" ");
  return hosts.filter((_, i) => statuses[i] === "200");
}

test("options take away from the profile", async (t) => {
  for (const [options, left] of [
    [{ allowInternetAccess: true }, [a, b]],
    [{ allowInternetAccess: false }, []],
    [{ network: { denyOut: [ALL_TRAFFIC] } }, []],
    [{ network: { denyOut: [ALL_TRAFFIC], allowOut: [b] } }, [b]],
    [{ network: { allowOut: [ALL_TRAFFIC] } }, [a, b]],
    [{ network: { denyOut: [b] } }, [a]],
    [{ network: { denyOut: ["127.0.0.0/8"] } }, []],
  ]) {
    const sandbox = await sandboxFor(t, options);
    assert.deepEqual(await reached(sandbox), left, JSON.stringify(options));
    await sandbox.kill();
  }
  await rejects(Sandbox.create({ network: { allowOut: [outsider] } }), SandboxError, /^400.*allow/);
  await rejects(Sandbox.create({ network: { allowOut: ["127.0.0.0/8"] } }), SandboxError, /range of addresses in allowOut; /);
});

test("an update holds at once, in a fork and after a stop", async (t) => {
  const sandbox = await sandboxFor(t);
  await sandbox.updateNetwork({ denyOut: [ALL_TRAFFIC], allowOut: [a] });
  assert.deepEqual([await reached(sandbox), (await sandbox.getInfo()).network.allowOut], [[a], [a]]);
  await rejects(sandbox.updateNetwork({ allowOut: [outsider] }), SandboxError, /^400.*not among the hosts/);
  const [fork] = await sandbox.fork();
  t.after(() => fork.kill());
  await sandbox.pause({ keepMemory: false });
  assert.deepEqual([await reached(await sandbox.connect()), await reached(fork)], [[a], [a]]);
  await sandbox.updateNetwork({});
  assert.deepEqual(await reached(sandbox), [a, b]);

  const closed = await sandboxFor(t, { allowInternetAccess: false });
  await rejects(closed.updateNetwork({}), SandboxError, /more network than a sandbox was created with; /);
});

test("a write waits for a person", async (t) => {
  const sandbox = await sandboxFor(t);
  for (const [path, verdict, body, status] of [["pay", "approve", {}, "200"], ["refused", "refuse", { reason: "no" }, "403"]]) {
    const answer = output(sandbox, `${curl} -d 1 http://${a}/${path}`);
    let question;
    await until("the question", async () => ([question] = (await asAdmin("/v1/approvals")).approvals).length);
    await asAdmin(`/v1/approvals/${question.id}/${verdict}`, body);
    assert.equal(await answer, status);
  }
});
