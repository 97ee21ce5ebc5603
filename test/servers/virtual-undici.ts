/** What `Client` reaches. A server's `state` is `up`, `dead` or `frozen`. */
export const network = { clock: undefined, servers: [] };

function work(server) {
  while (server.state === 'up' && server.busy < server.slots && server.queue.length > 0) {
    const request = server.queue.shift();
    server.busy++;
    network.clock.setTimer(() => {
      server.busy--;
      work(server);
      if (request.client.request !== request) return;
      request.client.destroy();
      request.handler.onResponseStart({ rawHeaders: [] }, 200, {}, 'OK');
      request.handler.onResponseEnd({}, {});
    }, request.ms);
  }
}

export function buildConnector() {}

/** Stands in for undici's. A request for `/20` takes its server 20 ms. */
export class Client {
  constructor(origin) {
    this.server = network.servers.find(({ url }) => url === origin);
  }

  on() {}

  dispatch({ path }, handler) {
    const { server } = this;
    if (server.state === 'dead') {
      const error = Object.assign(new Error('refused'), { code: 'ECONNREFUSED', syscall: 'connect' });
      network.clock.setTimer(() => handler.onResponseError({}, error), 1);
      return;
    }
    this.request = { client: this, handler, ms: Number(path.slice(1)) };
    handler.onRequestStart({});
    server.most = Math.max(server.most, ++server.open);
    server.queue.push(this.request);
    work(server);
  }

  destroy() {
    const { server, request } = this;
    if (request === undefined) return;
    this.request = undefined;
    server.open--;
    server.queue = server.queue.filter((other) => other !== request);
  }
}
