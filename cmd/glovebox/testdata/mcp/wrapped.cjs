// An MCP server, and a host that reaches it through Glovebox: node wrapped.cjs server | host ARGUMENT...
'use strict';
const assert = require('node:assert/strict');
const { setTimeout: sleep } = require('node:timers/promises');

async function server() {
  const { McpServer } = require('@modelcontextprotocol/sdk/server/mcp.js');
  const { StdioServerTransport } = require('@modelcontextprotocol/sdk/server/stdio.js');
  const wrapped = new McpServer({ name: 'wrapped', version: '1' });
  const say = (text) => ({ content: [{ type: 'text', text }] });
  wrapped.registerTool('where', {}, () => say(require('node:os').hostname()));
  wrapped.registerTool('echo', { inputSchema: { text: require('zod').string() } }, ({ text }) => say(text));
  await wrapped.connect(new StdioServerTransport());
}

async function host(args) {
  const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
  const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(new StdioClientTransport({ command: 'glovebox', args, env: process.env }));
  const call = async (name, given) => (await client.callTool({ name, arguments: given })).content[0].text;
  assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name), ['where', 'echo']);
  assert.equal(await call('where', {}), 'glovebox');
  await sleep(3000);
  const text = 'é\u001b[2J\u202e\r\n'.repeat(100_000);
  assert.equal(await call('echo', { text }), text);
  await client.close();
}

const [role, ...args] = process.argv.slice(2);
(role === 'server' ? server() : host(args)).catch((error) => {
  console.error(error);
  process.exit(1);
});
