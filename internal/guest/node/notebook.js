// Serves the cells of a notebook. Unlike a script, a cell ends soon after its value is there,
// and the timers and servers that it has left go on between cells.
'use strict';
const net = require('net');

// How long a cell waits for the callbacks that it has left behind, whose output belongs to it.
const LINGER_MS = 1000;
const pending = () => process.getActiveResourcesInfo?.().length ?? 0;

async function linger(before) {
  const end = Date.now() + LINGER_MS;
  // The timer that is waited for counts itself.
  const busy = (wait) => new Promise((resolve) => setTimeout(() => resolve(pending() - 1 > before), wait));
  for (let wait = 0; (await busy(wait)) && Date.now() < end; ) wait = 10;
}

function setVariables(pairs) {
  const old = pairs.map((pair) => {
    const name = pair.slice(0, pair.indexOf('='));
    const was = process.env[name];
    process.env[name] = pair.slice(name.length + 1);
    return [name, was];
  });
  return () => old.forEach(([name, was]) => (was === undefined ? delete process.env[name] : (process.env[name] = was)));
}

// serve runs the first job, and then those that arrive on a descriptor.
function serve(first, descriptor, { unpack, evaluate, show, fail, sayDone }) {
  let interrupt = () => {};
  async function run([file, , syntax, , code, ...env]) {
    const restore = setVariables(env), before = pending();
    const interrupted = new Promise((_, reject) => { interrupt = () => reject(new Error('the cell was interrupted')); });
    try {
      // In an array, so that the value of an interrupted cell is never shown.
      const [value] = await Promise.race([interrupted, evaluate(file, syntax, code, true).then(async ([result]) => [await result])]);
      show(value);
      await linger(before);
    } catch (error) {
      fail(error);
    }
    restore();
    sayDone();
  }
  process.on('SIGINT', () => interrupt());

  let chunks = [], size = 0, needed = 0;
  new net.Socket({ fd: descriptor, writable: false }).on('end', () => process.exit(0)).on('data', (chunk) => {
    chunks.push(chunk);
    size += chunk.length;
    if (!needed && size >= 4) needed = 4 + Buffer.concat(chunks).readUInt32BE();
    if (!needed || size < needed) return;
    const job = unpack(Buffer.concat(chunks).subarray(4));
    [chunks, size, needed] = [[], 0, 0]; // the next job is sent only when this one is done
    run(job);
  });
  process.nextTick(run, first);
}

module.exports = { serve };
