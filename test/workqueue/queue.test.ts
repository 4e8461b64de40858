import { getEventListeners } from 'node:events';
import test from 'ava';
import * as fc from 'fast-check';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { WorkQueue } from '../../src/workqueue/queue.ts';

const ALL = ['fast', 'slow'];

function setup() {
  const clock = new FakeClock();
  const queue = new WorkQueue({ clock, priorities: ALL });
  async function drain() {
    const taken = [];
    while (queue.countWaiting() > 0) {
      const { key, priority } = await queue.get(ALL);
      taken.push(`${key}:${priority}`);
      queue.done(key);
    }
    return taken;
  }
  const woken = [];
  const startIdleWorker = (name, priorities) =>
    queue.get(priorities).then((work) => woken.push(`${name} ${work?.key}`));
  return { clock, queue, drain, woken, startIdleWorker };
}

test('keys come out once each, highest priority first and in order within a priority', async (t) => {
  const { queue, drain } = setup();
  for (const key of ['a', 'b', 'a', '']) queue.add(key, 'slow');
  queue.add('c', 'fast');
  t.deepEqual(await drain(), ['c:fast', 'a:slow', 'b:slow', ':slow']);
});

test('a waiting key is promoted and never demoted', async (t) => {
  const { queue, drain } = setup();
  for (const key of ['a', 'b', 'c']) queue.add(key, 'slow');
  queue.add('b', 'fast');
  queue.add('b', 'slow');
  t.deepEqual(await drain(), ['b:fast', 'a:slow', 'c:slow']);
});

test('adds during a run cause one rerun, at the highest priority, and no second worker', async (t) => {
  const { clock, queue, drain, woken, startIdleWorker } = setup();
  queue.add('a', 'slow');
  await queue.get(['slow']);
  startIdleWorker('fast worker', ['fast']);
  for (const priority of ['slow', 'fast', 'slow']) queue.add('a', priority);
  await clock.advance(0);
  t.deepEqual(woken, []);
  queue.done('a');
  queue.done('a');
  await clock.advance(0);
  t.deepEqual(woken, ['fast worker a']);
  queue.done('a');
  t.deepEqual(await drain(), []);
});

test('an add wakes one worker: the one with the fewest priorities that can serve it', async (t) => {
  const { clock, queue, woken, startIdleWorker } = setup();
  startIdleWorker('general', ALL);
  startIdleWorker('fast', ['fast']);
  startIdleWorker('slow', ['slow']);
  queue.add('a', 'slow');
  await clock.advance(0);
  t.deepEqual(woken, ['slow a']);
  queue.add('b', 'slow');
  queue.add('c', 'slow');
  await clock.advance(0);
  t.deepEqual(woken, ['slow a', 'general b']);
  t.is(queue.countWaiting(), 1);
});

test('two adds in one event loop iteration cause one run even with a worker idle', async (t) => {
  const { queue } = setup();
  const work = queue.get(ALL);
  queue.add('a', 'slow');
  queue.add('a', 'fast');
  t.deepEqual(await work, { key: 'a', priority: 'fast' });
  queue.done('a');
  t.is(queue.countWaiting(), 0);
});

test('a delayed key has one entry, with the earliest time and the highest priority', async (t) => {
  const { clock, queue, drain } = setup();
  queue.addAfter('a', 300, 'slow');
  queue.addAfter('a', 100, 'slow');
  queue.addAfter('a', 200, 'fast');
  await clock.advance(99);
  t.deepEqual(await drain(), []);
  await clock.advance(1);
  t.deepEqual(await drain(), ['a:fast']);
  t.is(clock.pendingTimers, 0);
});

test('a delay of zero or less adds now, and a plain add neither waits for nor cancels a delay', async (t) => {
  const { clock, queue, drain } = setup();
  queue.addAfter('a', 100, 'slow');
  queue.add('a', 'slow');
  queue.addAfter('b', 0, 'slow');
  queue.addAfter('c', -1, 'slow');
  t.deepEqual(await drain(), ['a:slow', 'b:slow', 'c:slow']);
  await clock.advance(100);
  t.deepEqual(await drain(), ['a:slow']);
});

test('any set of delays is released on time and in order, from one timer', async (t) => {
  const delays = fc.array(fc.tuple(fc.nat(40), fc.integer({ min: 1, max: 50 })), {
    minLength: 1,
    size: 'large',
  });
  const onTime = fc.property(delays, async (adds) => {
    const { clock, queue, drain } = setup();
    const due = new Map();
    for (const [key, ms] of adds) {
      queue.addAfter(String(key), ms, 'slow');
      due.set(key, Math.min(ms, due.get(key) ?? ms));
    }
    t.is(clock.pendingTimers, 1);
    for (let now = 10; now <= 50; now += 10) {
      await clock.advance(10);
      const expected = [...due].filter(([, ms]) => ms > now - 10 && ms <= now).sort((a, b) => a[1] - b[1]);
      t.deepEqual(
        await drain(),
        expected.map(([key]) => `${key}:slow`),
      );
    }
  });
  await fc.assert(onTime, { seed: 1, numRuns: 40 });
});

test('shutdown wakes every worker, drops waiting and delayed keys, and ignores later adds', async (t) => {
  const { clock, queue, woken, startIdleWorker } = setup();
  queue.add('running', 'slow');
  await queue.get(ALL);
  queue.add('running', 'slow');
  queue.add('waiting', 'slow');
  queue.addAfter('delayed', 5, 'slow');
  startIdleWorker('one', ['fast']);
  startIdleWorker('two', ['fast']);
  queue.shutDown();
  queue.add('late', 'fast');
  queue.addAfter('late', 5, 'fast');
  queue.done('running');
  t.is(await queue.get(ALL), undefined);
  await clock.advance(0);
  t.deepEqual([woken, queue.countWaiting(), clock.pendingTimers], [['one undefined', 'two undefined'], 0, 0]);
});

test('an aborted get takes no key, and a served one leaves no listener', async (t) => {
  const { queue } = setup();
  const controller = new AbortController();
  queue.add('a', 'fast');
  await queue.get(ALL, controller.signal);
  t.is(getEventListeners(controller.signal, 'abort').length, 0);
  const waiting = queue.get(ALL, controller.signal);
  controller.abort();
  queue.add('b', 'fast');
  t.is(await waiting, undefined);
  t.is(queue.countWaiting(), 1);
});

test('an unknown priority or a delay that is not a number is an error', async (t) => {
  const { queue } = setup();
  t.throws(() => queue.add('a', 'typo'), { message: /no priority named typo/ });
  t.throws(() => queue.addAfter('a', NaN, 'fast'), { message: /cannot delay a by NaN/ });
  await t.throwsAsync(queue.get(['typo']), { message: /no priority named typo/ });
});
