import { hostname } from 'node:os';
import test from 'ava';
import * as fc from 'fast-check';
import {
  createIdentity,
  LeaseLostError,
  LIVENESS_TOLERANCE,
  RELEASE_TIMEOUT,
  validateElectionTiming,
} from '../../src/leaderelection/elector.ts';
import { waitForAbort } from '../../src/util/clock.ts';
import { createNetworkError } from '../clientset/mock-clientset.ts';
import { buildResponse, buildStatusResponse, hangUntilAborted } from '../helpers/responses.ts';
import { Election, TIMING } from './election.ts';

const hangRequest = ({ signal }) => hangUntilAborted(signal);
const refuseConnection = () => Promise.reject(createNetworkError('ECONNREFUSED'));
const foreign = {
  holderIdentity: 'go',
  leaseDurationSeconds: 20,
  renewTime: '2001-01-01T00:00:00.000000Z',
  leaseTransitions: 4,
};

async function startLeader(options) {
  const election = new Election();
  const a = election.startCandidate('a', options);
  await election.clock.advance(0);
  return { election, clock: election.clock, a };
}

/** Applies `fault` to the candidate's next request only. */
function injectFaultOnce(candidate, fault) {
  candidate.network = (request) => {
    candidate.network = undefined;
    return fault(request);
  };
}

test('identities are the host name and a new UUID', (t) => {
  t.regex(createIdentity().replace(`${hostname()}_`, ''), /^[0-9a-f-]{36}$/);
  t.not(createIdentity(), createIdentity());
});

test('timings must be ordered, and the duration whole seconds', (t) => {
  t.deepEqual(validateElectionTiming(TIMING), []);
  for (const [change, message] of [
    [{ leaseDuration: 60_500 }, 'the lease duration (1m500ms) must be a whole number of seconds'],
    [{ leaseDuration: 35_000 }, 'the lease duration (35s) must be greater than the renew deadline (35s)'],
    [
      { renewDeadline: 12_000 },
      'the renew deadline (12s) must be greater than 1.2 times the retry period (10s)',
    ],
    [{ retryPeriod: 0 }, 'the retry period (0s) must be greater than zero'],
  ]) {
    t.deepEqual(validateElectionTiming({ ...TIMING, ...change }), [message]);
    t.throws(() => new Election().startCandidate('a', change), { message: `leader election: ${message}` });
  }
  t.throws(() => new Election().startCandidate(''), { message: /identity must not be empty/ });
});

test('a missing Lease is created, then renewed each period by an update alone', async (t) => {
  const { election, clock, a } = await startLeader();
  await clock.advance(25_000);
  t.true(a.elector.isLeader);
  t.deepEqual(
    a.requests.map(({ method, at }) => `${method} ${at}`),
    ['GET 0', 'POST 0', 'PUT 10000', 'PUT 20000'],
  );
  t.is(a.requests[0].path, '/apis/coordination.k8s.io/v1/namespaces/ns/leases/lock');
  t.deepEqual(election.lease.spec, {
    holderIdentity: 'a',
    leaseDurationSeconds: 60,
    acquireTime: '2026-01-01T00:00:00.000000Z',
    renewTime: '2026-01-01T00:00:20.000000Z',
    leaseTransitions: 0,
  });
});

test('a Lease with no holder is taken at once, keeping what else it has', async (t) => {
  const election = new Election({ ...foreign, holderIdentity: '', strategy: 'unknown' });
  const a = election.startCandidate('a');
  await election.clock.advance(0);
  t.is(a.ledAt, 0);
  t.like(election.lease, {
    metadata: { labels: { kept: 'yes' } },
    spec: { leaseTransitions: 5, strategy: 'unknown' },
  });
});

test("even an ancient Lease gets the record's full term on our monotonic clock", async (t) => {
  const election = new Election(foreign);
  const a = election.startCandidate('a');
  await election.clock.advance(5000);
  election.clock.skew(86_400_000);
  await election.clock.advance(30_000);
  t.is(a.ledAt, 20_000);
  t.like(election.lease.spec, {
    holderIdentity: 'a',
    leaseTransitions: 5,
    acquireTime: '2026-01-02T00:00:20.000000Z',
  });
});

test('a standby polls every 1 to 2.2 periods, stays live, and never takes a renewed Lease', async (t) => {
  const { election, clock } = await startLeader();
  const draws = [0, 0.5, 1 - 1e-9];
  const b = election.startCandidate('b', { random: () => draws.shift() ?? 0 });
  await clock.advance(600_000);
  t.deepEqual(
    b.requests.slice(0, 4).map(({ at }) => at),
    [0, 10_000, 26_000, 48_000],
  );
  t.true(b.requests.every(({ method }) => method === 'GET'));
  t.deepEqual(
    [b.elector.isLeader, b.elector.getLivenessError(), b.elector.acquireError],
    [false, undefined, undefined],
  );
  t.throws(() => b.elector.assertLeading(), { instanceOf: LeaseLostError });
});

test('of two candidates that race, one wins and the other takes its 409 quietly', async (t) => {
  for (const spec of [undefined, { holderIdentity: '' }]) {
    const election = new Election(spec);
    const [a, b] = [election.startCandidate('a'), election.startCandidate('b')];
    await election.clock.advance(0);
    t.deepEqual([a.elector.isLeader, b.elector.isLeader, b.requests.length], [true, false, 2]);
    t.notRegex(b.lines.join(), /WARN|ERROR/);
  }
});

test('repeated failures to acquire are surfaced, but never fail liveness', async (t) => {
  const election = new Election(foreign);
  const a = election.startCandidate('a', {
    network: () => buildStatusResponse(403, { message: 'forbidden' }),
  });
  await election.clock.advance(10_000);
  t.regex(a.elector.acquireError, /no attempt .* completed yet/);
  await election.clock.advance(600_000);
  t.is(a.elector.acquireError, 'cannot acquire the Lease ns/lock: get leases ns/lock: forbidden (HTTP 403)');
  t.regex(a.lines.at(-1), /ERROR Cannot acquire the Lease/);
  t.is(a.elector.getLivenessError(), undefined);
  a.network = undefined;
  await election.clock.advance(10_000);
  t.is(a.elector.acquireError, undefined);
});

test('a 404 that does not name the Lease is no reason to create one', async (t) => {
  const { a } = await startLeader({ network: () => buildResponse(404, 'not found') });
  t.deepEqual(
    a.requests.map(({ method }) => method),
    ['GET'],
  );
});

test('a renewal that fails reads again, and carries on after an edit or a deletion', async (t) => {
  const { election, clock, a } = await startLeader();
  election.store(election.lease.spec);
  await clock.advance(10_000);
  election.lease = undefined;
  await clock.advance(10_000);
  t.deepEqual(
    a.requests.slice(2).map(({ method }) => method),
    ['PUT', 'GET', 'PUT', 'PUT', 'GET', 'POST'],
  );
  t.true(a.elector.isLeader);
});

test('one hung renewal does not cost the Lease (kubernetes-sigs/controller-runtime#3028)', async (t) => {
  for (const timing of [{}, { renewDeadline: 12_100 }]) {
    for (const stored of [false, true]) {
      const { clock, a } = await startLeader(timing);
      injectFaultOnce(a, (request) => (stored && request.deliver(), hangRequest(request)));
      await clock.advance(120_000);
      t.true(a.elector.isLeader);
    }
  }
});

test('an outage that ends just before the deadline does not cost the Lease', async (t) => {
  const { clock, a } = await startLeader();
  a.network = refuseConnection;
  await clock.advance(33_000);
  a.network = undefined;
  await clock.advance(120_000);
  t.true(a.elector.isLeader);
});

test('a leader that is cut off stops at the deadline, counted from when it sent its last renewal (kubernetes/kubernetes#44887)', async (t) => {
  for (const fault of [hangRequest, refuseConnection]) {
    const { clock, a } = await startLeader();
    injectFaultOnce(a, async ({ deliver, delay }) => {
      const response = deliver();
      await delay(8000);
      a.network = fault;
      return response;
    });
    await clock.advance(44_999);
    t.false(a.work.aborted);
    await clock.advance(1);
    t.true(a.work.reason instanceof LeaseLostError);
    t.is(a.run.error, a.work.reason);
    t.regex(a.run.error.message, /^lost the Lease ns\/lock: it was not renewed within 35s/);

    const sent = a.requests.length;
    a.network = undefined;
    await clock.advance(600_000);
    t.deepEqual([a.requests.length, clock.pendingTimers], [sent, 0]);
    await t.throwsAsync(a.elector.run(a.stop.signal, waitForAbort), { message: /only once/ });
  }
});

test('after a pause the fence rejects writes before any timer has fired', async (t) => {
  const { clock, a } = await startLeader();
  clock.stall(34_999);
  t.notThrows(() => a.elector.assertLeading());
  clock.stall(1);
  t.false(a.elector.isLeader);
  t.throws(() => a.elector.assertLeading(), { instanceOf: LeaseLostError });
  t.true(a.work.aborted);
  await clock.advance(0);
  t.true(a.run.error instanceof LeaseLostError);
  t.is(a.requests.length, 2);
});

test('an answer that comes after the deadline neither revives a leader nor makes one', async (t) => {
  const { clock, a } = await startLeader();
  injectFaultOnce(a, ({ deliver }) => (clock.stall(26_000), deliver()));
  await clock.advance(10_000);
  t.true(a.run.error instanceof LeaseLostError);

  const election = new Election();
  const b = election.startCandidate('b', {
    network: ({ method, deliver }) => (method === 'POST' && election.clock.stall(35_000), deliver()),
  });
  await election.clock.advance(0);
  t.true(b.run.error instanceof LeaseLostError);
  t.is(b.ledAt, undefined);
});

test('a leader steps down on seeing another holder, and leaves the Lease alone', async (t) => {
  const { election, clock, a } = await startLeader();
  election.store(foreign);
  await clock.advance(10_000);
  t.is(a.run.error.message, 'lost the Lease ns/lock: go holds it now');
  t.deepEqual([election.lease.spec, clock.pendingTimers], [foreign, 0]);
});

test('liveness fails for a former leader whose work will not stop', async (t) => {
  const { clock, a } = await startLeader({ lead: () => new Promise(() => undefined) });
  a.network = refuseConnection;
  await clock.advance(TIMING.leaseDuration + LIVENESS_TOLERANCE);
  t.is(a.elector.getLivenessError(), undefined);
  await clock.advance(1000);
  t.regex(a.elector.getLivenessError(), /last renewed 1m21s ago/);
});

test('shutdown keeps renewing while the work drains, then releases to the standby', async (t) => {
  let drained;
  const { election, clock, a } = await startLeader({
    lead: () => new Promise((resolve) => (drained = resolve)),
  });
  const b = election.startCandidate('b');
  a.stop.abort();
  await clock.advance(95_000);
  t.deepEqual([a.work.aborted, a.elector.isLeader, a.run.settled], [true, true, false]);
  drained();
  await clock.advance(0);
  t.deepEqual([a.elector.isLeader, a.run.settled, a.run.error], [false, true, undefined]);
  t.like(election.lease.spec, { holderIdentity: '', leaseDurationSeconds: 1 });
  await clock.advance(5000);
  t.is(b.ledAt, 100_000);
});

test('release survives a renewal that lands unanswered, before or after its read (kubernetes/kubernetes#131867)', async (t) => {
  for (const before of ['GET', 'PUT']) {
    const { election, clock, a } = await startLeader();
    let renewal;
    injectFaultOnce(a, (request) => hangRequest((renewal = request)));
    await clock.advance(10_000);
    a.network = ({ method, deliver }) => (method === before && renewal.deliver(), deliver());
    a.stop.abort();
    await clock.advance(1000);
    t.deepEqual([election.lease.spec.holderIdentity, a.run.settled, clock.pendingTimers], ['', true, 0]);
    t.is(a.requests.length, before === 'GET' ? 5 : 7);
  }
});

test("release leaves another holder's Lease alone", async (t) => {
  const { election, clock, a } = await startLeader();
  election.store(foreign);
  a.stop.abort();
  await clock.advance(0);
  t.deepEqual([election.lease.spec, a.run.settled], [foreign, true]);
});

test('release gives up after 3 s in all, whatever the server does', async (t) => {
  const rejectUpdates = ({ method, deliver }) => (method === 'PUT' ? buildStatusResponse(409) : deliver());
  for (const network of [
    hangRequest,
    refuseConnection,
    rejectUpdates,
    () => buildStatusResponse(429, {}, { 'retry-after': '20' }),
  ]) {
    const { clock, a } = await startLeader();
    a.network = network;
    a.stop.abort();
    await clock.advance(RELEASE_TIMEOUT);
    t.deepEqual([a.run.settled, a.run.error, clock.pendingTimers], [true, undefined, 0]);
    t.regex(a.lines.at(-1), /Cannot release the Lease/);
  }
});

test('a standby returns at once, whether it is waiting or its read hangs', async (t) => {
  for (const network of [undefined, hangRequest]) {
    const election = new Election(foreign);
    const a = election.startCandidate('a', { network });
    await election.clock.advance(1000);
    a.stop.abort();
    await election.clock.advance(0);
    t.deepEqual(
      [a.run.settled, a.run.error, a.requests.length, election.clock.pendingTimers],
      [true, undefined, 1, 0],
    );
  }
});

test('a candidate that is stopped with its claim unanswered gives the Lease back', async (t) => {
  const network = (request) =>
    request.method === 'POST' ? (request.deliver(), hangRequest(request)) : request.deliver();
  const { election, clock, a } = await startLeader({ network });
  a.stop.abort();
  await clock.advance(0);
  t.deepEqual([election.lease.spec.holderIdentity, a.ledAt, a.run.settled], ['', undefined, true]);
});

test("the work's own error is rethrown after release, but not the abort it was asked for", async (t) => {
  const failed = await startLeader({ lead: () => Promise.reject(new Error('broken')) });
  t.deepEqual([failed.a.run.error.message, failed.election.lease.spec.holderIdentity], ['broken', '']);
  const { clock, a } = await startLeader({ lead: hangUntilAborted });
  a.stop.abort();
  await clock.advance(0);
  t.deepEqual([a.run.settled, a.run.error], [true, undefined]);
});

test('two candidates never lead together, whatever the network does', async (t) => {
  const networkFault = fc.record({
    before: fc.nat(9000),
    after: fc.nat(14_000),
    lost: fc.integer({ min: 0, max: 5 }),
  });
  let takeovers = 0;
  const property = fc.property(
    fc.array(networkFault, { minLength: 20, maxLength: 40 }),
    async (networkFaults) => {
      const election = new Election();
      let requestIndex = 0;
      const network = async ({ deliver, delay }) => {
        const { before, after, lost } = networkFaults[requestIndex++ % networkFaults.length];
        if (lost === 0) return refuseConnection();
        // A request lands even if its sender has given up.
        const response = new Promise((resolve) => election.clock.after(before, () => resolve(deliver())));
        await delay(before + after);
        return response;
      };
      let active = 0;
      let maxActive = 0;
      const lead = async (signal) => {
        maxActive = Math.max(maxActive, ++active);
        await waitForAbort(signal);
        active--;
      };
      const candidates = ['a', 'b', 'c'].map((id) =>
        election.startCandidate(id, { network, lead, leaseDuration: 36_000 }),
      );
      await election.clock.advance(600_000);
      if (candidates.filter(({ work }) => work).length > 1) takeovers++;
      return maxActive <= 1;
    },
  );
  await fc.assert(property, { seed: 11, numRuns: 40 });
  t.true(takeovers >= 10, `only ${takeovers} runs had a takeover`);
});
