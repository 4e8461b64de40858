import { setMaxListeners } from 'node:events';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { createClientset } from '../../src/clientset/clientset.ts';

export const NEVER_ABORTED = { signal: new AbortController().signal };
setMaxListeners(0, NEVER_ABORTED.signal);

export const createNetworkError = (code) => Object.assign(new Error(code), { code });

/** Creates a clientset on a fake clock. Requests are recorded in `requests` and handled by `respond`. */
export function createMockClientset(respond, { qps = 50, burst = 75, clock = new FakeClock() } = {}) {
  const requests = [];
  const transport = {
    async send(request, signal) {
      const json = request.body && JSON.parse(request.body);
      requests.push({ ...request, json, at: clock.monotonic() });
      return respond(requests.at(-1), signal, requests.length);
    },
  };
  return { clock, requests, clientset: createClientset(transport, { qps, burst, clock }) };
}

/** Follows a promise without awaiting it, for tests that move the clock. */
export function trackPromise(promise) {
  const state = { settled: false };
  promise.then(
    (value) => Object.assign(state, { settled: true, value }),
    (error) => Object.assign(state, { settled: true, error }),
  );
  return state;
}
