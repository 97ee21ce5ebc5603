import { expect, onTestFinished, test } from 'vitest';
import { serve, starterFile } from '../../bench/serve.js';
import { ASSETS, missingForSite, startSite } from '../../bench/site/gitweb.js';
import { READERS, Visitors } from '../../bench/site/visitors.js';

test('the site serves its pages, its assets and a clone through the gateway', {
  timeout: 60_000,
}, async (context) => {
  const missing = missingForSite();
  context.skip(missing.length > 0, missing.join('; '));
  const site = await startSite();
  onTestFinished(site.close);
  const gateway = await serve(starterFile({ trustProxy: ['127.0.0.1'] }), site.url);
  onTestFinished(gateway.close);
  const visitors = new Visitors(gateway.url, site.pages, 1);
  onTestFinished(() => visitors.close());

  expect(await (await fetch(gateway.url + site.pages[0])).text()).toContain('readings.txt');
  for (const path of ASSETS) expect((await fetch(gateway.url + path)).status).toBe(200);
  expect(await visitors.clone(READERS[0])).toBeGreaterThan(0);
});
