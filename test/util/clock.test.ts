import test from 'ava';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { systemClock } from '../../src/util/clock.ts';
import { DAY } from '../../src/util/time.ts';

/** Runs `body` with Node's timers replaced by a list that it works through itself. */
function withManualTimers(body) {
  const real = { setTimeout, clearTimeout };
  const host = { now: 0, timers: new Set() };
  performance.now = () => host.now;
  globalThis.setTimeout = (callback, ms) => [...host.timers.add({ callback, ms })].at(-1);
  globalThis.clearTimeout = (timer) => host.timers.delete(timer);
  host.fire = (early = 0) => {
    const [timer] = host.timers;
    host.timers.delete(timer);
    host.now += timer.ms - early;
    timer.callback();
    return timer.ms;
  };
  try {
    body(host);
  } finally {
    Object.assign(globalThis, real);
    delete performance.now;
  }
}

test('a real timer above 2^31 ms does not fire at once', async (t) => {
  let fired = false;
  t.teardown(systemClock.after(30 * DAY, () => (fired = true)));
  await new Promise((resolve) => systemClock.after(20, resolve));
  t.false(fired);
});

test('a long delay is chained, and a timer that wakes early is set again', (t) => {
  withManualTimers((host) => {
    const firedAt = [];
    systemClock.after(30 * DAY, () => firedAt.push(host.now));
    t.deepEqual([host.fire(), host.fire(1), host.fire()], [2 ** 31 - 1, 30 * DAY - 2 ** 31 + 1, 1]);
    t.deepEqual(firedAt, [30 * DAY]);
  });
});

test('cancelling clears a later timer of a chained delay', (t) => {
  withManualTimers((host) => {
    const cancel = systemClock.after(Infinity, () => t.fail());
    host.fire();
    t.is(host.timers.size, 1);
    cancel();
    t.is(host.timers.size, 0);
  });
});

test('both clocks refuse a delay of NaN', (t) => {
  for (const clock of [systemClock, new FakeClock()])
    t.throws(() => clock.after(NaN, t.fail), { message: /NaN/ });
});

test('yield runs one event loop iteration', async (t) => {
  let hasYielded = false;
  setImmediate(() => (hasYielded = true));
  await systemClock.yield();
  t.true(hasYielded);
});
