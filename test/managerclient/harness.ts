import { setMaxListeners } from 'node:events';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { createHttpTransport } from '../../src/managerclient/axios-transport.ts';
import { ManagerClient } from '../../src/managerclient/client.ts';
import { ManagerError } from '../../src/managerclient/errors.ts';
import { ZERO_DURATION } from '../../src/model/index.ts';
import { createCapturedLog } from '../helpers/log.ts';

export const TIMEOUT = 15_000;
export const WRITE_TIMEOUT = 60_000;
export const TOKEN = 'agent-token-1234';
export const { signal } = new AbortController();
setMaxListeners(0, signal);

export const CLUSTER = {
  name: 'prod/db',
  host: 'db.invalid',
  authToken: TOKEN,
  labels: { a: 'b' },
  forceTlsDisabled: true,
  forceNonSslSessionPort: false,
  credentials: {},
};
export const TASK = {
  type: 'backup',
  name: 'nightly',
  enabled: true,
  labels: { c: 'd' },
  schedule: {
    cron: '0 2 * * *',
    window: [],
    numRetries: 3,
    interval: ZERO_DURATION,
    retryWait: ZERO_DURATION,
  },
  properties: { location: ['s3:backups'] },
};
export const REF = { clusterId: 'c1', type: 'backup', id: 't1' };

export async function createClient(t, url, { fence, observe, ...options } = {}) {
  const clock = new FakeClock();
  const { log, lines } = createCapturedLog();
  const transport = await createHttpTransport({ url, env: {}, clock, log, ...options });
  t.teardown(() => transport.close());
  const client = new ManagerClient({
    transport,
    clock,
    timeout: TIMEOUT,
    writeTimeout: WRITE_TIMEOUT,
    fence,
    observe,
  });
  return { client, transport, clock, lines };
}

export async function assertManagerError(t, call, failure, message) {
  const error = await t.throwsAsync(call, { instanceOf: ManagerError, ...(message && { message }) });
  t.is(error.failure, failure, error.message);
  return error;
}
