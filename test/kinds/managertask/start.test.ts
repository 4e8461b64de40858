import test from 'ava';
import { MINUTE } from '../../../src/util/time.ts';
import { location } from '../../world/fixtures.ts';
import { SLOW_POLLS, World } from '../../world/world.ts';

const WINDOW = ['2:00', '3:00'];

/** With the one-shot backup `once`, a minute after it was created. */
async function startWorld(t, spec, prepare = () => {}) {
  const world = new World(t).withLongWatches();
  world.putManagerCluster('vm');
  world.putManagerTask('once', spec);
  prepare(world);
  await world.start(SLOW_POLLS);
  await world.advance(MINUTE);
  return world;
}

const getOutcome = (world) => [world.runs.length, world.getStatusAndReason('ManagerTask', 'once', 'Healthy')];

test('a one-shot task that is resumed outside its window waits for it', async (t) => {
  const world = await startWorld(t, { schedule: { window: WINDOW }, suspend: true });
  world.putManagerTask('once', { schedule: { window: WINDOW } });
  await world.advanceTo('01T01:59');
  t.deepEqual(getOutcome(world), [0, 'Unknown/AwaitingFirstRun']);
  await world.advanceTo('01T04:00');
  t.deepEqual(getOutcome(world), [1, 'True/RunSucceeded']);
});

const throttled = { location, rateLimit: ['50'] };

test('a one-shot task that is edited before its window opens still runs in it', async (t) => {
  const world = await startWorld(t, { schedule: { window: WINDOW } });
  world.putManagerTask('once', { schedule: { window: WINDOW }, backup: throttled });
  await world.advanceTo('01T01:59');
  t.deepEqual(getOutcome(world), [0, 'Unknown/AwaitingFirstRun']);
  await world.advanceTo('01T04:00');
  t.deepEqual(getOutcome(world), [1, 'True/RunSucceeded']);
});

for (const [what, edits] of Object.entries({
  'is edited': { '01T03:30': { backup: throttled } },
  'a suspension interrupted': { '01T03:20': { suspend: true }, '01T03:30': {} },
})) {
  test(`a one-shot task that ${what} between two windows goes on in the next`, async (t) => {
    const schedule = { window: [...WINDOW, '4:00', '6:00'] };
    const world = await startWorld(t, { schedule }, ({ manager }) => (manager.runDuration = 90 * MINUTE));
    for (const [time, edit] of Object.entries(edits)) {
      await world.advanceTo(time);
      world.putManagerTask('once', { schedule, ...edit });
    }
    await world.advanceTo('01T03:59');
    t.is(world.runs.length, 1);
    await world.advanceTo('01T06:00');
    t.deepEqual(getOutcome(world), [2, 'True/RunSucceeded']);
  });
}

test('a one-shot task that is edited while it awaits a retry is tried again, and not after that', async (t) => {
  let clearFault;
  const world = await startWorld(
    t,
    { schedule: {} },
    ({ manager }) => (clearFault = manager.failRuns(() => true, 'slow')),
  );
  clearFault();
  world.putManagerTask('once', { schedule: {}, backup: throttled });
  await world.advanceTo('01T01:00');
  t.deepEqual(getOutcome(world), [2, 'True/RunSucceeded']);
  world.putManagerTask('once', { schedule: {} });
  await world.advanceTo('01T02:00');
  t.is(world.runs.length, 2);
});

for (const recurrence of [{}, { cron: '0 2 * * *' }, { interval: '1d' }]) {
  test(`a far date gives way to now+1h, with ${JSON.stringify(recurrence)}`, async (t) => {
    const world = await startWorld(t, { schedule: { ...recurrence, startDate: '2099-01-01T00:00:00Z' } });
    world.putManagerTask('once', { schedule: { ...recurrence, startDate: 'now+1h' } });
    await world.advanceTo('01T00:59');
    t.is(world.runs.length, 0);
    await world.advanceTo('01T03:00');
    t.deepEqual(getOutcome(world), [1, 'True/RunSucceeded']);
    t.deepEqual((await world.recordTraffic(30 * MINUTE)).writes, []);
  });
}

for (const schedule of [{}, { startDate: 'now' }]) {
  test(`a one-shot task whose future date gives way to ${JSON.stringify(schedule)} runs at once`, async (t) => {
    const world = await startWorld(t, { schedule: { startDate: '2099-01-01T00:00:00Z' } });
    world.putManagerTask('once', { schedule });
    await world.advanceTo('01T01:00');
    t.deepEqual(getOutcome(world), [1, 'True/RunSucceeded']);
    t.deepEqual((await world.recordTraffic(30 * MINUTE)).writes, []);
  });
}

test("a ScyllaCluster's entry keeps its far date under a relative one, as with the original", async (t) => {
  const world = new World(t);
  const putCluster = (startDate) =>
    world.putScyllaCluster('prod', { backups: [{ name: 'daily', cron: '0 2 * * *', location, startDate }] });
  putCluster('now+5d');
  await world.start();
  putCluster('now+1h');
  await world.advance(MINUTE);
  t.regex(world.sctool.listTasks('db/prod')[0].next_activation, /^2026-01-06T02/);
});

test('an edit that has interrupted the retries of a one-shot task is made up for after a rival run', async (t) => {
  let clearFault;
  const world = await startWorld(t, { schedule: { retryWait: '1h' } }, ({ manager }) => {
    manager.runDuration = 10 * MINUTE;
    clearFault = manager.failRuns(() => true, 'slow');
  });
  await world.advanceTo('01T00:15');
  clearFault();
  world.putManagerTask('rival', { schedule: {} });
  await world.advance(MINUTE);
  world.putManagerTask('once', { schedule: { retryWait: '1h' }, backup: throttled });
  await world.advanceTo('01T03:00');
  t.deepEqual(getOutcome(world), [3, 'True/RunSucceeded']);
});

test('a one-shot task that keeps failing gets one start and its retry for an edit that interrupted it', async (t) => {
  const schedule = { numRetries: 1 };
  const world = await startWorld(t, { schedule }, ({ manager }) => manager.failRuns(() => true, 'slow'));
  world.putManagerTask('once', { schedule, backup: throttled });
  await world.advanceTo('01T03:00');
  t.deepEqual(getOutcome(world), [3, 'False/RunFailed']);
});

test('a one-shot task whose date is removed minutes before it comes runs only once', async (t) => {
  const schedule = { startDate: '2026-01-01T00:05:00Z' };
  const world = await startWorld(t, { schedule }, ({ manager }) => (manager.runDuration = MINUTE));
  world.putManagerTask('once', { schedule: {} });
  await world.advanceTo('01T01:00');
  t.deepEqual(getOutcome(world), [1, 'True/RunSucceeded']);
});
