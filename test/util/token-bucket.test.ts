import test from 'ava';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { TokenBucket } from '../../src/util/rate-limit.ts';

test('a burst has no delay, later reservations queue, and idle time refills at most one burst', async (t) => {
  const clock = new FakeClock();
  const bucket = new TokenBucket(clock, 10, 2);
  const reserve = () => [1, 2, 3, 4].map(() => bucket.reserve());
  t.deepEqual(reserve(), [0, 0, 100, 200]);
  await clock.advance(60_000);
  t.deepEqual(reserve(), [0, 0, 100, 200]);
});

test('tryTake never overdraws, and a wall clock jump adds no tokens', async (t) => {
  const clock = new FakeClock();
  const bucket = new TokenBucket(clock, 10, 1);
  t.true(bucket.tryTake());
  clock.skew(60_000);
  t.deepEqual([bucket.tryTake(), bucket.tryTake()], [false, false]);
  await clock.advance(100);
  t.true(bucket.tryTake());
});

test('take waits in order, and an aborted call returns its token', async (t) => {
  const clock = new FakeClock();
  const bucket = new TokenBucket(clock, 10, 1);
  const controller = new AbortController();
  t.false(await bucket.take(AbortSignal.abort()));
  t.true(await bucket.take(controller.signal));
  const abandoned = bucket.take(controller.signal);
  controller.abort();
  t.false(await abandoned);
  const servedAt = bucket.take(new AbortController().signal).then(() => clock.monotonic());
  await clock.advance(1000);
  t.is(await servedAt, 100);
});
