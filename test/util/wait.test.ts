import { getEventListeners } from 'node:events';
import { setImmediate as turn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import test from 'ava';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import {
  DeadlineExceededError,
  Notifier,
  onAbort,
  runErrorGroup,
  runWithTimeout,
  sleep,
  systemClock,
  waitForAbort,
} from '../../src/util/clock.ts';

const createIdleSignal = () => new AbortController().signal;

test('a timeout on the real clock survives garbage collection', async (t) => {
  setFlagsFromString('--expose-gc');
  const reason = runWithTimeout(systemClock, 50, createIdleSignal(), (signal) =>
    waitForAbort(signal).then(() => signal.reason),
  );
  await turn();
  runInNewContext('gc')();
  t.true((await reason) instanceof DeadlineExceededError);
});

test("runWithTimeout waits for the callback to stop, and propagates the parent's abort reason", async (t) => {
  const clock = new FakeClock();
  const late = runWithTimeout(clock, 1000, createIdleSignal(), async (signal) => {
    await sleep(clock, 5000, createIdleSignal());
    return signal.reason.message;
  });
  await clock.advance(5000);
  t.is(await late, 'timed out after 1s');
  t.is(await runWithTimeout(clock, 1, AbortSignal.abort('stop'), async (signal) => signal.reason), 'stop');
});

test('nothing is left on a long-lived signal or on the clock, however a wait ends', async (t) => {
  const clock = new FakeClock();
  const signal = createIdleSignal();
  const notifier = new Notifier(clock);
  const waits = Promise.allSettled([
    sleep(clock, 1, signal),
    notifier.wait(1000, signal),
    runWithTimeout(clock, 1000, signal, async () => 'done'),
    runWithTimeout(clock, 1000, signal, () => Promise.reject(new Error('failed'))),
    runWithTimeout(clock, 1, signal, waitForAbort),
    runErrorGroup(signal, [waitForAbort, () => Promise.reject(new Error('failed'))]),
  ]);
  t.is(getEventListeners(signal, 'abort').length, 6);
  notifier.notify();
  await clock.advance(1);
  await waits;
  t.deepEqual([getEventListeners(signal, 'abort').length, clock.pendingTimers], [0, 0]);
});

test('an aborted sleep gives false and cancels its timer', async (t) => {
  const clock = new FakeClock();
  const controller = new AbortController();
  const sleeping = sleep(clock, 1000, controller.signal);
  controller.abort();
  t.deepEqual(
    [await sleeping, await sleep(clock, 1, controller.signal), clock.pendingTimers],
    [false, false, 0],
  );
});

test('two abort registrations of one function are independent', (t) => {
  const controller = new AbortController();
  let calls = 0;
  const callback = () => calls++;
  const stop = onAbort(controller.signal, callback);
  onAbort(controller.signal, callback);
  stop();
  controller.abort();
  t.is(calls, 1);
});

test("an error group's first failure aborts the other members, and is rethrown once they have stopped", async (t) => {
  let stopped = false;
  const runSlowTask = async (signal) => {
    await waitForAbort(signal);
    await turn();
    stopped = true;
    throw new Error('second');
  };
  const throwError = () => {
    throw new Error('first');
  };
  await t.throwsAsync(runErrorGroup(createIdleSignal(), [runSlowTask, throwError]), { message: 'first' });
  t.true(stopped);
});

test('a member that returns leaves the rest of its error group running', async (t) => {
  const controller = new AbortController();
  let ended = false;
  const group = runErrorGroup(controller.signal, [async () => undefined, waitForAbort]).then(
    () => (ended = true),
  );
  await turn();
  t.false(ended);
  controller.abort();
  t.true(await group);
});

test('notifications sent while nothing waits resolve exactly one wait immediately', async (t) => {
  const clock = new FakeClock();
  const notifier = new Notifier(clock);
  notifier.notify();
  notifier.notify();
  t.true(await notifier.wait(1000, createIdleSignal()));
  const wokenAt = notifier.wait(1000, createIdleSignal()).then(() => clock.monotonic());
  await clock.advance(2000);
  t.is(await wokenAt, 1000);
  notifier.notify();
  t.false(await notifier.wait(1000, AbortSignal.abort()));
});
