import type { FastifyPluginAsync } from 'fastify';
import { badArgument } from '../core/api/arguments.js';
import { engineOf, type Scheduler } from '../core/api/scheduler.js';
import { isToken } from '../policy/gateway-schema.js';
import { adminRoutes } from './routes.js';

export interface AdminOptions {
  scheduler: Scheduler;
  /** Without one, the routes answer only direct requests to localhost. */
  token?: string | undefined;
  prefix?: string;
}

const OPTIONS = ['scheduler', 'token', 'prefix', 'logLevel', 'logSerializers'];

/** The dashboard, the metrics and the admin API, as routes of your own Fastify app. */
const admin: FastifyPluginAsync<AdminOptions> = async (app, options) => {
  const { scheduler, token } = options;
  const unknown = Object.keys(options).find((key) => !OPTIONS.includes(key));
  if (unknown !== undefined) throw badArgument('options', 'only scheduler, token and prefix', unknown);
  if (token !== undefined && !isToken(token))
    throw new TypeError('token: expected ASCII text without spaces');
  adminRoutes(app, { engine: engineOf(scheduler), token: () => token });
};

export default admin;
