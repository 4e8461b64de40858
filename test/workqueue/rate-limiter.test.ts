import test from 'ava';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { computeBackoff } from '../../src/util/rate-limit.ts';
import { RetryLimiter } from '../../src/workqueue/rate-limiting-queue.ts';

const createLimiter = (clock = new FakeClock()) => new RetryLimiter({ clock, random: () => 1 });

test('backoff doubles, is jittered down to half, and stays at its cap', (t) => {
  const range = { base: 1000, cap: 5000 };
  const computeDelays = (draw) =>
    [0, 1, 2, 3, 5000].map((failures) => computeBackoff(failures, range, () => draw));
  t.deepEqual(computeDelays(1), [1000, 2000, 4000, 5000, 5000]);
  t.deepEqual(computeDelays(0), [500, 1000, 2000, 2500, 2500]);
});

test('each query counts a failure of that key, up to 1000 s', (t) => {
  const retries = createLimiter();
  const seconds = Array.from({ length: 12 }, () => retries.getDelay('a') / 1000);
  t.deepEqual(seconds, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1000, 1000]);
  t.is(retries.getDelay('b'), 1000);
});

test('past a burst of 100, retries of all keys together are spaced at 10 a second', async (t) => {
  const clock = new FakeClock();
  const retries = createLimiter(clock);
  const delays = Array.from({ length: 200 }, (_, key) => retries.getDelay(String(key)));
  t.deepEqual([delays[99], delays[149], delays[199]], [1000, 5000, 10_000]);
  await clock.advance(20_000);
  t.is(retries.getDelay('fresh'), 1000);
});

test('forget clears the count of one key and gives no token back', (t) => {
  const retries = createLimiter();
  for (const key of ['a', 'a', 'b']) retries.getDelay(key);
  retries.forget('a');
  t.deepEqual([retries.getDelay('a'), retries.getDelay('b')], [1000, 2000]);
  for (let i = 0; i < 144; i++) retries.getDelay('a');
  retries.forget('a');
  t.is(retries.getDelay('a'), 5000);
});
