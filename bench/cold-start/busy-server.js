// Spends 50 ms of processor time on each request, in ten steps between which other requests run.
import { createServer } from 'node:http';
import { setImmediate as yieldToOthers } from 'node:timers/promises';

createServer(async (_request, response) => {
  for (let step = 0; step < 10; step++) {
    const until = performance.now() + 5;
    while (performance.now() < until);
    await yieldToOthers();
  }
  response.end('ok');
}).listen(Number(process.argv[2]), '127.0.0.1');
