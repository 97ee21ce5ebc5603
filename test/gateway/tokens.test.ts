import { pbkdf2 } from 'node:crypto';
import http from 'node:http';
import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { eventually, gatewayFor, holding, readAll, send } from '../support/http.js';
import { ask, CLIENTS, embed } from '../support/model-clients.js';
import { modelServer, promptOf } from '../support/model-server.js';

const CHAT = '/v1/chat/completions';
const BUDGET = { rate: '1000000/30d', algorithm: 'sliding-log' };
const JSON_TYPE = { 'content-type': 'application/json' };
const EVENTS = { 'content-type': 'text/event-stream' };

async function metered(handler, policy = {}) {
  const gateway = await gatewayFor(handler, {
    tokens: true,
    accessLog: true,
    limits: [BUDGET],
    ...policy,
    rules: [{ match: { path: '/balance' }, cost: 0 }, ...(policy.rules ?? [])],
  });
  const lines = () => gateway.logs.filter(({ msg, method }) => msg === 'request' && method === 'POST');
  return Object.assign(gateway, {
    /** The cost of a POST, once it has ended. */
    cost: (index = 0) => eventually(() => lines()[index].cost),
    async spent() {
      const { headers } = await send(`${gateway.url}/balance`);
      return 1e6 - Number(/;r=(\d+)/.exec(headers.ratelimit)[1]);
    },
    post: (body, path = CHAT, headers = {}) =>
      send(gateway.url + path, {
        method: 'POST',
        headers,
        body: Buffer.isBuffer(body) ? body : JSON.stringify(body),
      }),
    open(body) {
      const request = http
        .request(gateway.url + CHAT, { method: 'POST', agent: false })
        .on('error', () => {});
      return request.end(JSON.stringify(body));
    },
  });
}

/** Holds POSTs, and answers the rest. */
function holdingPosts() {
  const { held, handler } = holding();
  return {
    next: (index = 0) => eventually(() => held[index].response),
    handler: (request, response) =>
      request.method === 'POST' ? handler(request.resume(), response) : response.end(),
  };
}

const replying = (status, headers, body) => async (request, response) => {
  await readAll(request);
  response.writeHead(status, headers).end(body);
};
const events = (...all) => all.map((data) => `data: ${JSON.stringify(data)}\n\n`).join('');
const delta = (fields) => ({ choices: [{ delta: fields }] });

describe.each(Object.entries(CLIENTS))('%s', (_, client) => {
  it.each([false, true])("costs the server's count, by the weights (gzip: %s)", async (gzip) => {
    const gateway = await metered(modelServer({ gzip }).handler, { tokens: { output: 2 } });
    for (const stream of [false, true])
      await ask(client, gateway.url, 'a', { input: 70, output: 45, stream });
    expect([await gateway.cost(0), await gateway.cost(1)]).toEqual([160, 160]);
  });

  it('costs what was seen if the server counts nothing', async () => {
    const gateway = await metered(modelServer({ usage: false }).handler, { tokens: { input: 0 } });
    for (const stream of [false, true])
      await ask(client, gateway.url, 'a', { input: 70, output: 45, stream });
    expect([await gateway.cost(0), await gateway.cost(1)]).toEqual([45, 45]);
  });

  it('is charged while it streams, and keeps its slot', async () => {
    const { handler } = modelServer({ batch: 40, pause: () => new Promise(() => {}) });
    const gateway = await metered(handler, { tokens: { input: 0 } });
    await client(gateway.url, 'a', { input: 70, output: 100, stream: true });
    await eventually(async () => expect(await gateway.spent()).toBeGreaterThanOrEqual(32));
    expect(gateway.stats().running).toBe(1);
  });
});

describe('the output', () => {
  const text = promptOf(10);
  it.each([
    [
      CHAT,
      events(delta({ reasoning_content: text }), delta({ tool_calls: [{ function: { arguments: text } }] })),
      20,
    ],
    [CHAT, events(...Array(30).fill(delta({ content: 'a' }))), 30],
    [CHAT, events(delta({ content: text }), { usage: { prompt_tokens: 0, completion_tokens: 0 } }), 10],
    [
      CHAT,
      events({ usage: { completion_tokens: 7 }, ...delta({ content: text }) }, delta({ content: text })),
      17,
    ],
    [CHAT, events(delta({ content: text }), { error: { message: 'out of memory' } }), 10],
    [
      '/v1/messages',
      events({ delta: { thinking: text } }, { delta: { partial_json: text, signature: text } }),
      20,
    ],
    [
      '/api/chat',
      events({ message: { thinking: text, tool_calls: [{ function: { arguments: { a: text } } }] } }),
      20,
    ],
    ['/m:generateContent', events({ usageMetadata: { candidatesTokenCount: 3, thoughtsTokenCount: 4 } }), 7],
    ['/completion', events({ content: text }, { tokens_predicted: 12 }), 12],
    ['/openai//V1/chat/%63ompletions/?x', events(delta({ content: text })), 10],
  ])('of %s is counted (%#)', async (path, body, cost) => {
    const gateway = await metered(replying(200, EVENTS, body), { tokens: { input: 0 } });
    expect((await gateway.post({}, path)).text).toBe(body);
    expect(await gateway.cost()).toBe(cost);
  });

  it('is counted in an answer that is too long to keep', async () => {
    const gateway = await metered(modelServer({ usage: false, batch: 1e6 }).handler, {
      tokens: { input: 0 },
    });
    await gateway.post({ max_tokens: 50_000 });
    expect(await gateway.cost()).toBe(50_000);
  });
});

describe('the input', () => {
  const image = 'QUJD'.repeat(500_000);
  const silent = replying(200, JSON_TYPE, '{}');

  it('of embeddings is all that they cost', async () => {
    const gateway = await metered(modelServer().handler);
    await embed(gateway.url, 'a', { input: 33 });
    expect(await gateway.cost()).toBe(33);
  });

  it("includes what Anthropic's server took from its cache", async () => {
    const usage = { input_tokens: 5, cache_read_input_tokens: 100, output_tokens: 1 };
    const body = events({ message: { usage } }, { usage: { input_tokens: 5, output_tokens: 9 } });
    const gateway = await metered(replying(200, EVENTS, body));
    await gateway.post({}, '/v1/messages');
    expect(await gateway.cost()).toBe(114);
  });

  it.each([
    ['an image URL', { image_url: { url: `data:image/png;base64,${image}` } }],
    ['sound', { input_audio: { data: image } }],
    ["Anthropic's image", { source: { data: image } }],
    ["Ollama's images", { images: [image] }],
    ["Gemini's image", { inlineData: { data: image } }],
  ])('leaves out %s, and not the text after it', async (_, part) => {
    const gateway = await metered(silent);
    await gateway.post({ messages: [{ content: [part, { text: promptOf(100) }] }] });
    expect(await gateway.cost()).toBe(100);
  });

  it('may be token ids', async () => {
    const gateway = await metered(silent);
    await gateway.post({ prompt: Array(60).fill(1234) });
    expect(await gateway.cost()).toBe(60);
  });

  it('may be compressed, and is charged though the answer comes before it is decoded', async () => {
    const gateway = await metered(replying(200, JSON_TYPE, '{}'));
    // zlib waits behind these for one of Node's four worker threads.
    for (let thread = 0; thread < 4; thread++) pbkdf2('', '', 200_000, 32, 'sha256', () => {});
    const body = gzipSync(JSON.stringify({ prompt: promptOf(90) }));
    await gateway.post(body, CHAT, { 'content-encoding': 'gzip' });
    expect(await gateway.cost()).toBe(90);
  });

  it('of megabytes queues by its start, is charged in full once sent, and arrives unchanged', async () => {
    const posts = [];
    const gateway = await metered(
      async (request, response) => {
        if (request.method === 'GET') response.end();
        else posts.push({ response, text: `${await readAll(request)}` });
      },
      {
        classes: { model: { capacity: { concurrency: 1 } } },
        rules: [{ match: { method: 'POST' }, class: 'model' }],
      },
    );
    gateway.open({});
    await eventually(() => expect(posts).toHaveLength(1));
    const body = { prompt: promptOf(800_000) };
    gateway.open(body);
    await eventually(async () => expect(await gateway.spent()).toBeGreaterThan(16_000));
    expect(await gateway.spent()).toBeLessThan(50_000);
    posts[0].response.writeHead(500).end();
    await eventually(() => expect(posts).toHaveLength(2));
    expect(posts[1].text === JSON.stringify(body)).toBe(true);
    expect(await gateway.spent()).toBe(800_000);
  });

  it('does not lock out a prompt that is estimated above the budget and fits it', async () => {
    const usage = JSON.stringify({ usage: { prompt_tokens: 40 } });
    for (const algorithm of ['token-bucket', 'sliding-log']) {
      const gateway = await metered(replying(200, JSON_TYPE, usage), {
        limits: [{ rate: '100/30d', algorithm }],
      });
      expect((await gateway.post({ prompt: ' '.repeat(2000) })).status).toBe(200);
      expect(await gateway.cost()).toBe(40);
    }
  });
});

describe('a client that leaves', () => {
  it('pays for the stream so far', async () => {
    const gateway = await metered(modelServer({ batch: 43, pause: () => new Promise(() => {}) }).handler);
    await ask(CLIENTS['OpenAI chat'], gateway.url, 'a', { input: 70, output: 99, stream: true, leaveAt: 43 });
    expect(await gateway.cost()).toBe(72 + 43);
  });

  it.each(['before', 'after'])('%s the head of a whole answer pays for all of it', async (when) => {
    const { next, handler } = holdingPosts();
    const gateway = await metered(handler);
    const request = gateway.open({});
    const response = (await next()).writeHead(200, JSON_TYPE);
    if (when === 'after')
      await new Promise((resolve) => request.on('response', resolve) && response.write('{'));
    request.destroy();
    // By the time that this is answered, the gateway has seen the client go.
    await gateway.spent();
    const rest = `"pad":"${'x'.repeat(300_000)}","usage":{"prompt_tokens":10,"completion_tokens":500}}`;
    response.end(when === 'after' ? rest : `{${rest}`);
    expect(await gateway.cost()).toBe(510);
  });

  it("pays for the slot's time under cancelOnLeave", async () => {
    const { next, handler } = holdingPosts();
    const gateway = await metered(handler, { cancelOnLeave: true });
    gateway.open({});
    (await next()).writeHead(200, JSON_TYPE).end('{"usage":{"completion_tokens":100000}}');
    await gateway.cost();
    const request = gateway.open({});
    await next(1);
    request.destroy();
    expect(await gateway.cost(1)).toBeGreaterThan(10);
  });
});

it.each([
  ['a status of 500', replying(500, JSON_TYPE, '{"usage":{"prompt_tokens":9}}')],
  ['a status of 400', replying(400, JSON_TYPE, '{}')],
  ['an error event', replying(200, EVENTS, events({ error: { message: 'busy' } }))],
  ['a reset', (request) => request.socket.destroy()],
  ['a timeout', () => {}, { timeouts: { response: '50ms' } }],
])("an upstream's error costs nothing: %s", async (_, handler, policy = {}) => {
  const gateway = await metered(handler, policy);
  await gateway.post({ prompt: promptOf(100) });
  expect(await gateway.cost()).toBe(0);
});

it('the first rule that says how to meter wins, and a route that runs no model keeps its cost', async () => {
  const body = JSON.stringify({ usage: { prompt_tokens: 10, completion_tokens: 20 }, a: 1, b: 2 });
  const gateway = await metered(replying(200, JSON_TYPE, body), {
    rules: [
      { match: { path: '/off/*' }, tokens: false },
      { match: { path: '/sum/*' }, costField: ['c', 'a + b'] },
      { match: { path: '/dear/*' }, tokens: { input: 3 } },
      { cost: 7 },
    ],
  });
  const paths = ['/off/completions', '/sum/completions', '/dear/completions', CHAT, '/api/show'];
  for (const path of paths) await gateway.post({}, path);
  expect(await Promise.all(paths.map((_, index) => gateway.cost(index)))).toEqual([7, 3, 50, 30, 7]);
});

it.each([
  [{ costField: 'usage.totl' }, ['costField usage.totl']],
  [{ costHeader: 'x-cots' }, ['costHeader x-cots']],
  [{ costField: 'usage.total' }, []],
  [{ costHeader: 'x-cost', costField: 'unread' }, []],
])('%j is warned about once if it never matches', async (policy, settings) => {
  const gateway = await gatewayFor(
    replying(200, { ...JSON_TYPE, 'x-cost': '1' }, '{"usage":{"total":1}}'),
    policy,
  );
  for (let i = 0; i < 22; i++) await send(gateway.url);
  const warnings = gateway.logs.filter(({ level }) => level === 'warn');
  expect(warnings.map(({ msg }) => msg.split(' has matched none')[0])).toEqual(settings);
});
