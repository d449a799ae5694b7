// A dev server with one page, and a WebSocket that answers each short text.
const banner = require('banner');
const crypto = require('crypto');
const http = require('http');

const port = process.env.PORT || 3000;
const server = http.createServer((request, response) => {
  response.setHeader('Content-Type', 'text/html');
  response.end(`<h1>${banner('project')}</h1>\n`);
});
server.on('upgrade', (request, socket) => {
  const accept = crypto.createHash('sha1').update(request.headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11').digest('base64');
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  let unread = Buffer.alloc(0);
  socket.on('error', () => {}).on('data', (data) => {
    unread = Buffer.concat([unread, data]);
    // A short frame is its kind, its length, a mask of four bytes and the masked text.
    for (let end; unread.length >= (end = 6 + (unread[1] & 127)); unread = unread.subarray(end)) {
      if ((unread[0] & 15) === 8) return socket.end(Buffer.of(0x88, 2, 3, 232));
      const answer = Buffer.from(banner(unread.subarray(6, end).map((byte, i) => byte ^ unread[2 + (i % 4)]).toString()));
      socket.write(Buffer.of(0x81, answer.length, ...answer));
    }
  });
});
server.listen(port, '127.0.0.1', () => console.log(`listening on ${port}`));
