import fairlane from '../../dist/adapters/fastify/index.js';
import { serveApp } from './app.js';

await serveApp(async (app, work, { policy }) => {
  await app.register(fairlane, policy);
  app.get('/', work);
});
