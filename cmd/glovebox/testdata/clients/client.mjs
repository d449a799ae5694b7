// Usage: client.mjs URL. Sends each request with fetch, and prints its answer.
const headers = { Authorization: `Bearer ${process.env.KEY}`, "Content-Type": "application/json" };

for (const [method, path, body] of [
  ["GET", "/items"],
  ["GET", "/admin/keys"],
  ["POST", "/items", { name: "wanted" }],
  ["POST", "/items", { name: "unwanted" }],
  ["POST", "/items", { name: "x".repeat(24 << 20) }],
]) {
  const reply = await fetch(process.argv[2] + path, { method, headers, body: JSON.stringify(body) });
  console.log((await reply.text()).trim(), reply.status);
}
