import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep, setImmediate as turn } from 'node:timers/promises';
import express from 'express';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import fairlane from '../../src/adapters/fastify/index.js';
import { middleware } from '../../src/adapters/middleware/index.js';
import { engineOf } from '../../src/core/api/scheduler.js';
import { gates } from '../../src/http/gate-readings.js';
import { fileWith, scratch, serve } from '../support/cli.js';
import { fastifyApp } from '../support/fronts.js';
import { eventually, listen, send } from '../support/http.js';
import { seriesIn } from '../support/metrics.js';
import { head } from '../support/wire.js';
import { holds } from './driver.js';

const POLICY = {
  capacity: { concurrency: 8 },
  queue: { target: 'unlimited' },
  client: { key: ['header:x-client'] },
};
const SIZES = [1, 3000, 70_000, 1_000_000];
const bodyOf = (size) => 'x'.repeat(size);

/** One request on a connection of its own: what is sent, how it is answered, and who breaks off where. */
const conversation = (senders) =>
  fc.record({
    client: fc.nat(3),
    version: fc.constantFrom('1.0', '1.1'),
    upload: fc.constantFrom(0, 0, 0, 10, 20_000, 100_000),
    isChunked: fc.boolean(),
    /** Where the request is split, in thousandths of its head and of its body. */
    splits: fc.array(fc.nat(2000), { maxLength: 6 }),
    sender: fc.constantFrom(...senders),
    size: fc.constantFrom(...SIZES),
    delay: fc.constantFrom(0, 0, 5, 20),
    breaks: fc.constantFrom('nobody', 'nobody', 'backend', 'backend', 'writing', 'waiting', 'reading'),
    /** How far that side gets first, in thousandths. */
    at: fc.oneof(fc.constantFrom(0, 999), fc.nat(999)),
    leaves: fc.constantFrom('destroy', 'end', 'resetAndDestroy'),
    /** A client that leaves may have sent a second request behind the first. */
    pipelines: fc.boolean(),
  });

const partOf = (length, thousandths) => Math.floor((length * thousandths) / 1000);

function requestOf(plan, connection) {
  const { client, version, upload, isChunked, sender, size } = plan;
  const body = bodyOf(upload);
  const [field, framed] =
    isChunked && upload > 0 && version === '1.1'
      ? ['Transfer-Encoding: chunked', `${upload.toString(16)}\r\n${body}\r\n0\r\n\r\n`]
      : [`Content-Length: ${upload}`, body];
  const line = `${upload > 0 ? 'POST' : 'GET'} /${sender}/${size} HTTP/${version}`;
  const fields = [`X-Client: ${client}`, `X-Plan: ${JSON.stringify(plan)}`, `Connection: ${connection}`];
  return [head(line, 'Host: a', ...fields, field), framed];
}

/** Plays a client's part. Returns what it received, and whether its connection ended in an error. */
async function converse(address, plan) {
  const { breaks, at, leaves, size } = plan;
  const stays = breaks === 'nobody' || breaks === 'backend';
  const [start, body] = requestOf(plan, stays ? 'close' : 'keep-alive');
  const bytes = (start + body).repeat(!stays && plan.pipelines ? 2 : 1);
  const socket = net.connect({ ...address, noDelay: true, allowHalfOpen: true }).setEncoding('latin1');
  const heard = { text: '', wasReset: false };
  const closed = new Promise((resolve) => socket.on('close', resolve));
  const leave = () => {
    if (socket.writable) socket[address.path && leaves === 'resetAndDestroy' ? 'destroy' : leaves]();
  };
  socket.on('error', () => (heard.wasReset = true));
  // Node takes a reset that comes with the last bytes for an orderly close. A write tells them apart.
  socket.on('end', () => (stays && !address.path ? socket.end('\r\n') : socket.end()));
  socket.on('data', (text) => {
    heard.text += text;
    if (breaks === 'reading' && heard.text.length >= partOf(size, at)) leave();
  });
  await once(socket, 'connect');
  const last = breaks === 'writing' ? partOf(bytes.length, at) : bytes.length;
  const ends = plan.splits.map((split) =>
    split < 1000 ? partOf(start.length, split) : start.length + partOf(body.length, split - 1000),
  );
  let sent = 0;
  for (const end of [...ends.filter((end) => end < last).sort((a, b) => a - b), last]) {
    socket.write(bytes.slice(sent, end));
    sent = end;
    await turn();
  }
  if (breaks === 'waiting') await sleep(partOf(50, at));
  if (breaks === 'writing' || breaks === 'waiting') leave();
  await closed;
  return heard;
}

const planOf = (request) => JSON.parse(request.headers['x-plan']);

/** Calls back when the body has come, or never will, and the plan's delay has passed. */
function whenDue(request, then) {
  request.resume().once('close', () => setTimeout(then, planOf(request).delay));
}

/** Plays the backend's part with Node's own calls. */
function answer(request, response) {
  const { sender, size, breaks, at } = planOf(request);
  if (breaks === 'backend' && at === 0) return void response.destroy();
  whenDue(request, () => {
    if (sender === 'length') response.setHeader('content-length', size);
    if (sender === 'events') response.setHeader('content-type', 'text/event-stream');
    response.write(bodyOf(partOf(size, at)));
    if (breaks === 'backend') setTimeout(() => response.destroy(), 5);
    else response.end(bodyOf(size - partOf(size, at)));
  });
}
const RAW_SENDERS = ['length', 'chunks', 'events'];

/** What a client makes of what it heard: its status and the size of its body, or that it was cut. */
function readingOf({ text, wasReset }) {
  const end = text.indexOf('\r\n\r\n');
  if (end < 0) return 'cut';
  const [fields, body] = [text.slice(0, end), text.slice(end + 4)];
  const length = /^content-length: (\d+)/im.exec(fields)?.[1];
  let isWhole = !wasReset;
  if (length !== undefined) isWhole = body.length === Number(length);
  else if (/^transfer-encoding/im.test(fields)) isWhole = body.endsWith('0\r\n\r\n');
  return isWhole ? `${fields.slice(9, 12)} ${body.replace(/[^x]+/g, '').length}` : 'cut';
}

async function listenAt(server, address) {
  if (address.path === undefined) return { host: '127.0.0.1', port: new URL(await listen(server)).port };
  await once(server.listen(address), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return address;
}

function heldIn(scheduler) {
  const { running, queued } = scheduler.stats();
  const { streams, bodies } = gates.get(engineOf(scheduler));
  return { running, queued, streams: streams.total, bytes: bodies.held };
}

/** Each starts a front, and says what it still holds and which errors it has logged. */
const FRONTS = {
  async gateway({ path }) {
    const upstream = await listen(http.createServer(answer));
    const config = fileWith(JSON.stringify({ ...POLICY, upstream, admin: { listen: '127.0.0.1:0' } }));
    const gateway = await serve(['--config', config, ...(path ? ['--listen', `unix:${path}`] : [])]);
    const { admin } = gateway.logs().find(({ msg }) => msg === 'listening');
    return {
      address: path ? { path } : { host: '127.0.0.1', port: new URL(gateway.url).port },
      senders: RAW_SENDERS,
      errors: () => gateway.logs().filter(({ level, msg }) => level === 'error' && msg !== 'upstream failed'),
      async held() {
        const series = Object.entries(seriesIn((await send(`${admin}/metrics`)).text));
        const total = (name) =>
          series
            .filter(([key]) => key.split('{')[0] === name)
            .map(([, value]) => value)
            .reduce((sum, value) => sum + value);
        return Object.fromEntries(
          ['running', 'queued', 'streams', 'connections', 'held_bytes'].map((name) => [name, total(name)]),
        );
      },
    };
  },

  async middleware(address) {
    const warn = vi.spyOn(process, 'emitWarning');
    onTestFinished(() => warn.mockRestore());
    const root = scratch();
    for (const size of SIZES) writeFileSync(join(root, `${size}`), bodyOf(size));
    const fair = middleware(POLICY);
    const due = (request, _, next) => whenDue(request, next);
    const app = express()
      .set('env', 'test')
      .use(fair)
      .use('/static', express.static(root))
      .all(['/static/:size', '/sendFile/:size'], due, ({ params }, response) =>
        response.sendFile(params.size, { root }),
      )
      .all('/send/:size', due, ({ params }, response) => response.send(bodyOf(params.size)))
      .all('/json/:size', due, ({ params }, response) => response.json(bodyOf(params.size)))
      .use(answer);
    return {
      address: await listenAt(http.createServer(app), address),
      senders: ['static', 'sendFile', 'send', 'json', ...RAW_SENDERS],
      errors: () => warn.mock.calls,
      held: () => heldIn(fair.scheduler),
    };
  },

  async plugin(address) {
    const app = fastifyApp();
    await app.register(fairlane, { ...POLICY, timeouts: { drain: 0 } });
    app.addContentTypeParser('*', (_request, _payload, done) => done(null));
    const due = ({ raw }) => new Promise((resolve) => whenDue(raw, resolve));
    app.all('/return/:size', (request) => due(request).then(() => bodyOf(request.params.size)));
    app.all(
      '/send/:size',
      (request, reply) => void due(request).then(() => reply.send(bodyOf(request.params.size))),
    );
    app.all('*', (request, reply) => answer(request.raw, reply.hijack().raw));
    await app.ready();
    return {
      address: await listenAt(app.server, address),
      senders: ['return', 'send', ...RAW_SENDERS],
      errors: () => app.logs.filter(({ msg }) => msg === 'cannot handle a request'),
      held: () => heldIn(app.fairlane),
    };
  },
};

describe.each(Object.keys(FRONTS))('the %s', (name) => {
  it.each(['TCP', 'a Unix socket'])(
    'on %s lives and holds nothing, whoever breaks off where',
    async (kind) => {
      const front = await FRONTS[name](kind === 'TCP' ? {} : { path: join(scratch(), 's') });
      const crowds = fc.array(conversation(front.senders), { minLength: 50, maxLength: 50 });
      const property = fc.asyncProperty(crowds, async (plans) => {
        const heard = await Promise.all(plans.map((plan) => converse(front.address, plan)));
        for (const [index, plan] of plans.entries()) {
          const reading = readingOf(heard[index]);
          const { breaks, size, version, sender } = plan;
          if (breaks === 'nobody') expect(reading, JSON.stringify(plan)).toBe(`200 ${size}`);
          // In HTTP/1.0 only a length or a reset shows a break, and an application's own `destroy` sends none.
          const canShow = version === '1.1' || sender === 'length' || (name === 'gateway' && kind === 'TCP');
          if (breaks === 'backend' && RAW_SENDERS.includes(sender) && canShow)
            expect(reading, JSON.stringify(plan)).toMatch(/^(cut|502)/);
        }
        await eventually(async () => {
          const held = Object.entries(await front.held());
          expect(held.filter(([, count]) => count !== 0)).toEqual([]);
        });
        expect(front.errors()).toEqual([]);
      });
      await holds(property, 2);
    },
  );
});
