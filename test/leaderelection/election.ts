import { FakeClock } from '../../sandbox/fake-clock.ts';
import { LeaderElector } from '../../src/leaderelection/elector.ts';
import { sleep, waitForAbort } from '../../src/util/clock.ts';
import { createMockClientset, trackPromise } from '../clientset/mock-clientset.ts';
import { createCapturedLog } from '../helpers/log.ts';
import { buildResponse, buildStatusResponse } from '../helpers/responses.ts';

export const TIMING = { leaseDuration: 60_000, renewDeadline: 35_000, retryPeriod: 10_000 };

/** One Lease in memory with optimistic concurrency, and candidates for it on one fake clock. */
export class Election {
  clock = new FakeClock();
  lease;
  #version = 0;

  constructor(spec) {
    if (spec) this.store(spec);
  }

  store(spec, metadata = { namespace: 'ns', name: 'lock', labels: { kept: 'yes' } }) {
    this.lease = { metadata: { ...metadata, resourceVersion: `${++this.#version}` }, spec };
  }

  answer({ method, json }) {
    if (method !== 'POST' && !this.lease) return buildStatusResponse(404, { details: { name: 'lock' } });
    if (method !== 'GET') {
      if (json.metadata.resourceVersion !== this.lease?.metadata.resourceVersion)
        return buildStatusResponse(409);
      this.store(json.spec, json.metadata);
    }
    return buildResponse(200, this.lease);
  }

  /** Starts a candidate. Set `network` on the result to intercept its requests to the server. */
  startCandidate(identity, { lead = waitForAbort, random = () => 0, network, ...timing } = {}) {
    const { clock } = this;
    const { log, lines } = createCapturedLog();
    const candidate = { lines, network, stop: new AbortController() };
    // One call an hour: the tests fail unless the Lease bypasses the limiter.
    const { clientset, requests } = createMockClientset(
      (request, signal) => {
        const deliver = () => this.answer(request);
        const delay = async (ms) => (await sleep(clock, ms, signal)) || signal.throwIfAborted();
        return candidate.network ? candidate.network({ ...request, signal, deliver, delay }) : deliver();
      },
      { clock, qps: 1 / 3600, burst: 1 },
    );
    const settings = { clientset, namespace: 'ns', name: 'lock', identity, clock, random, log };
    const elector = new LeaderElector({ ...settings, ...TIMING, ...timing });
    const run = trackPromise(
      elector.run(candidate.stop.signal, (signal) => {
        Object.assign(candidate, { work: signal, ledAt: clock.monotonic() });
        return lead(signal);
      }),
    );
    return Object.assign(candidate, { elector, requests, run });
  }
}
