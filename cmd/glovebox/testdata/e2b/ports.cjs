const { assert, test, sandboxFor, until, output, getPort, current } = require("./sdk.cjs");

// serve starts a server that answers with the request that it got.
async function serve(sandbox, port, wrap = "") {
  await sandbox.files.write("echo.py", `import http.server, json, ssl
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"path": self.path, "headers": dict(self.headers)}).encode())
server = http.server.HTTPServer(("127.0.0.1", ${port}), Echo)
${wrap}
print(flush=True)
server.serve_forever()`);
  const command = await sandbox.commands.run("python3 echo.py", { background: true });
  await until("the server", () => command.stdout);
}

test("getHost reaches a port for as long as the sandbox runs", async (t) => {
  const sandbox = await sandboxFor(t);
  const host = sandbox.getHost(8000);
  assert.equal(host, `8000-${sandbox.sandboxId}.localhost:${new URL(process.env.E2B_API_URL).port}`);
  const outcome = async () => Object.values(await getPort(host)).filter((value) => value === 502 || /^The sandbox/.test(value));
  assert.deepEqual(await outcome(), [502, 502, "The sandbox is running but port is not open"]);
  await serve(sandbox, 8000);
  const seen = await getPort(host, "/a%2Fb?c", { "X-Mine": "passes", "X-Access-Token": sandbox.envdAccessToken, "X-API-Key": process.env.E2B_API_KEY });
  assert.deepEqual([seen.status, seen.path, seen.headers.Host, seen.headers["X-Mine"]], [200, "/a%2Fb?c", host, "passes"]);
  assert.doesNotMatch(Object.keys(seen.headers).join(), /token|key/i);
  for (const end of ["pause", "kill"]) {
    await sandbox[end]();
    assert.deepEqual(await outcome(), [502, 502, "The sandbox was not found"]);
  }
});

test("a port can need a token, mask its host and speak HTTPS", async (t) => {
  // Version 2.45 does not send httpsPorts.
  const sandbox = await sandboxFor(t, { network: { allowPublicTraffic: false, maskRequestHost: "app.example:${PORT}", httpsPorts: [8443] } });
  await output(sandbox, "openssl req -config /dev/null -x509 -newkey ed25519 -nodes -subj /CN=inside -keyout both.pem -out - >> cert.pem; cat cert.pem >> both.pem");
  await serve(sandbox, 8443, !current ? "" : `tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); tls.load_cert_chain("both.pem")
server.socket = tls.wrap_socket(server.socket, server_side=True)`);
  const withToken = (token) => getPort(sandbox.getHost(8443), "/", { "E2b-Traffic-Access-Token": token });
  assert.deepEqual([(await withToken("")).status, (await withToken((await sandboxFor(t)).trafficAccessToken)).status], [403, 403]);
  assert.equal((await withToken(sandbox.trafficAccessToken)).headers.Host, "app.example:8443");
});
