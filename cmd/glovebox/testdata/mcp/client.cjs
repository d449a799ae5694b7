// Uses Glovebox through the official TypeScript client: node client.cjs http | stdio FOLDER ARGUMENT...
'use strict';
const assert = require('node:assert/strict');
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');
const { StreamableHTTPClientTransport } = require('@modelcontextprotocol/sdk/client/streamableHttp.js');

const [transport, folder, ...args] = process.argv.slice(2);
const client = new Client({ name: 'test', version: '1' });

async function call(name, given, options) {
  const result = await client.callTool({ name, arguments: given }, undefined, { timeout: 120_000, ...options });
  const text = result.content.filter((part) => part.type === 'text').map((part) => part.text).join('\n');
  return { ...result, text, image: result.content.find((part) => part.type === 'image') };
}

async function expect(isError, pattern, ...asked) {
  const result = await call(...asked);
  assert.match(result.text, pattern);
  assert.equal(Boolean(result.isError), isError, result.text);
  return result;
}
const works = (...rest) => expect(false, ...rest);
const fails = (...rest) => expect(true, ...rest);

function assertPNG({ image }) {
  assert.equal(image.mimeType, 'image/png');
  assert.equal(Buffer.from(image.data, 'base64').toString('latin1', 1, 4), 'PNG');
}

async function textErrorAndFigure() {
  const { tools } = await client.listTools();
  assert.match(tools.find((tool) => tool.name === 'run_code').description, /512MiB of memory[^]*no network/);
  await works(/^42\n/, 'run_code', { code: 'print(open("n").read())', files: [{ path: 'n', content: '42' }] });
  await fails(/line 2[^]*ZeroDivisionError/, 'run_code', { code: '\n1/0' });
  const long = await works(/bytes cut/, 'run_code', { code: 'print("x" * 500_000)' });
  assert.ok(long.text.length < 11_000);
  assertPNG(await works(/status ok/, 'run_code', { code: 'import matplotlib.pyplot as p; p.plot([1, 2]); p.show()' }));
  const fake = await works(/not shown/, 'run_code', { code: 'open("fake.png", "w").write("no image")' });
  assert.equal(fake.image, undefined);
  await works(/^no image$/, 'get_file', { run: fake.text.match(/run_\w{32}/)[0], path: 'fake.png' });
  await fails(/code: is required/, 'run_code', {});
  await fails(/takes no "policy"/, 'run_code', { code: '1', policy: {} });
}

async function keptProgressAndCancel() {
  const [sandbox] = (await works(/a\.txt/, 'create_sandbox', { files: [{ path: 'a.txt', content_base64: 'NDI=' }] })).text.match(/sbx_\w+/);
  const cancel = new AbortController();
  const code = 'import time; x = open("a.txt").read(); print("halfway", flush=True); time.sleep(600)';
  const onprogress = ({ message }) => message.includes('halfway') && cancel.abort('enough');
  await assert.rejects(call('run_code', { sandbox, code }, { signal: cancel.signal, onprogress }), /enough/);
  while ((await call('run_code', { sandbox, code: 'pass' })).isError) await sleep(20);
  await works(/'42'/, 'run_code', { sandbox, code: 'x', files: [{ path: 'b.txt', content: 'b' }] });
  await works(/a\.txt.*\nb\.txt/, 'list_files', { sandbox });
  await works(/^b$/, 'get_file', { sandbox, path: '/workspace/b.txt' });
  await works(/Deleted/, 'delete_sandbox', { sandbox });
  await fails(/was deleted/, 'run_code', { sandbox, code: 'x' });
  await fails(/not found/, 'run_code', { sandbox: 'sbx_0', code: 'x' });
}

async function foldersAndPackages() {
  await works(/sales é\.csv \(80000/, 'list_files', {});
  const code = `import pandas, greeting
totals = pandas.read_csv('sales é.csv').groupby('region').amount.sum()
totals.plot.bar().figure.savefig('chart.png')
print(greeting.TEXT, totals['north'])`;
  assertPNG(await works(/^hello 1.0 1600000\n/, 'run_code', { code, files: [{ path: 'sales é.csv' }] }));
  assert.ok(fs.statSync(`${folder}/out/chart.png`).size > 0);
  await works(/^inside/, 'run_code', { code: 'cat small', language: 'sh', files: [`${folder}/data/sub/small`] });
  for (const path of ['../canary', `${folder}/canary`, `${folder}/data/../canary`, `${folder}/data-too/canary`, 'link', 'pipe', 'sub']) {
    await fails(/outside|cannot be read/, 'run_code', { code: '1', files: [{ path }] });
  }
}

async function main() {
  const { GLOVEBOX_URL, GLOVEBOX_TOKEN } = process.env;
  await client.connect(transport === 'stdio'
    ? new StdioClientTransport({ command: 'glovebox', args, env: process.env })
    : new StreamableHTTPClientTransport(new URL(`${GLOVEBOX_URL}/mcp`), { requestInit: { headers: { Authorization: `Bearer ${GLOVEBOX_TOKEN}` } } }));
  await textErrorAndFigure();
  await keptProgressAndCancel();
  if (transport === 'stdio') await foldersAndPackages();
  else await fails(/has no content/, 'run_code', { code: '1', files: [{ path: __filename }] });
}

main().finally(() => client.close());
