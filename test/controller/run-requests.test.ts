import test from 'ava';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { buildAnnotatedMetadata } from '../world/fixtures.ts';
import { World } from '../world/world.ts';

const isStart = ({ path }) => path.endsWith('/start');
const requestRun = (world, value) => world.annotate('ManagerTask', 'daily', 'run-requested-at', value);

function getOutcome(world) {
  const { lastHandledRunRequest: handled, sentRunRequest } = world.getStatus('ManagerTask', 'daily');
  const events = world.getEventMessages('RunStarted').length;
  return { runs: world.runs.length, events, handled, countWaiting: sentRunRequest !== undefined };
}

/** Starts a daemon whose requests go through `route`, which may respond for Manager or disconnect the daemon. */
async function startWorld(t, route) {
  const world = new World(t);
  world.putManagerCluster('vm');
  const [manager, kube] = [world.manager.createTransport(), world.kube.createTransport()];
  const link = { dead: false };
  const sendUnlessKilled = (send) => (link.dead ? Promise.reject(new Error('killed')) : send());
  const toManager = (sent, signal) =>
    sendUnlessKilled(() => route(sent, () => manager.send(sent, signal), link));
  const toKube = (sent, signal) => sendUnlessKilled(() => kube.send(sent, signal));
  await world.start(
    {},
    {
      manager: { transport: { send: toManager }, timeout: 15 * SECOND, writeTimeout: MINUTE },
      kube: { local: { transport: { send: toKube }, qps: 50, burst: 75 } },
    },
  );
  return world;
}

test('a start that a proxy answers with an empty 200 is not taken for a run, and is sent again', async (t) => {
  let isDroppingStarts = true;
  const world = await startWorld(t, (sent, send) =>
    isDroppingStarts && isStart(sent) ? Promise.resolve({ status: 200, body: '' }) : send(),
  );
  world.putManagerTask('daily');
  await world.advance();
  requestRun(world, 'a');
  await world.advance(90 * SECOND);
  t.deepEqual(getOutcome(world), { runs: 0, events: 0, handled: undefined, countWaiting: true });
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Ready'), 'False/WriteFailed');
  isDroppingStarts = false;
  await world.advance(5 * MINUTE);
  t.deepEqual(getOutcome(world), { runs: 1, events: 1, handled: 'a', countWaiting: false });
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Ready'), 'True/InSync');
});

const WRITES = {
  start: { match: isStart, spec: {} },
  'the creation of a one-shot task': {
    match: ({ method, path }) => method === 'POST' && path.endsWith('/tasks'),
    spec: { schedule: {} },
  },
};
for (const [what, { match, spec }] of Object.entries(WRITES)) {
  for (const moment of ['before', 'after']) {
    test(`a daemon that is killed just ${moment} ${what} leaves exactly one run`, async (t) => {
      const world = await startWorld(t, (sent, send, link) => {
        if (!match(sent)) return send();
        link.dead = true;
        return moment === 'after' ? send() : Promise.reject(new Error('killed'));
      });
      world.putManagerTask('daily', spec, buildAnnotatedMetadata({ 'run-requested-at': 'a' }));
      await world.advance(10 * SECOND);
      t.is(world.runs.length, moment === 'after' ? 1 : 0);
      await world.restart({}, {});
      await world.advance(5 * MINUTE);
      t.deepEqual(getOutcome(world), { runs: 1, events: 1, handled: 'a', countWaiting: false });
    });
  }
}

test('a start that lands after its timeout is not sent again', async (t) => {
  const world = await startWorld(t, (_sent, send) => send());
  world.putManagerTask('daily');
  await world.advance();
  world.manager.inject({ match: isStart, times: 1, delay: 40 * SECOND });
  requestRun(world, 'a');
  await world.advance(5 * MINUTE);
  t.deepEqual(getOutcome(world), { runs: 1, events: 1, handled: 'a', countWaiting: false });
});

test('a request that is rolled back to a handled value starts no run, even after a restart', async (t) => {
  const world = new World(t, { runDuration: SECOND });
  world.putManagerCluster('vm');
  world.putManagerTask('daily');
  await world.start();
  for (const value of ['a', 'b', 'c']) {
    requestRun(world, value);
    await world.advance(2 * MINUTE);
  }
  await world.restart();
  for (const value of ['b', 'a']) {
    requestRun(world, value);
    await world.advance(2 * MINUTE);
  }
  t.like(getOutcome(world), { runs: 3, handled: 'c' });
  requestRun(world, 'd');
  await world.advance(2 * MINUTE);
  t.like(getOutcome(world), { runs: 4, handled: 'd' });
});
