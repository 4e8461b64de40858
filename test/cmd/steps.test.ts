import test from 'ava';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { ApiError } from '../../src/clientset/api-error.ts';
import { waitForShutdown } from '../../src/cmd/daemon/create-daemon.ts';
import { retryWithBackoff } from '../../src/cmd/daemon/startup.ts';
import { createCapturedLog } from '../helpers/log.ts';

test('an API server that is down or busy is waited for, and its refusal is final', async (t) => {
  const clock = new FakeClock();
  const statusError = new ApiError('apply', 422, {});
  const errors = [
    new Error('ECONNREFUSED'),
    new ApiError('apply', 503, {}),
    new ApiError('apply', 429, {}),
    statusError,
  ];
  const call = () => Promise.reject(errors.shift());
  const outcome = t.throwsAsync(
    retryWithBackoff(
      { clock, random: () => 0.5, ...createCapturedLog() },
      new AbortController().signal,
      call,
    ),
    { is: statusError },
  );
  await clock.advance(60_000);
  await outcome;
});

test('a 403 is waited out for ten seconds, and no longer', async (t) => {
  const clock = new FakeClock();
  const retryWhileForbidden = (ms) =>
    retryWithBackoff(
      { clock, random: () => 0.5, ...createCapturedLog() },
      new AbortController().signal,
      async () => {
        if (clock.monotonic() < ms) throw new ApiError('apply', 403, {});
      },
    );
  const outcomes = [
    t.notThrowsAsync(retryWhileForbidden(9000)),
    t.throwsAsync(retryWhileForbidden(30_000), { code: 403 }),
  ];
  await clock.advance(60_000);
  await Promise.all(outcomes);
});

test('hung work is abandoned only after the signal and the grace period', async (t) => {
  const clock = new FakeClock();
  const stop = new AbortController();
  let finished;
  void waitForShutdown(clock, 1000, stop.signal, new Promise(() => undefined)).then(
    (result) => (finished = result),
  );
  await clock.advance(5000);
  stop.abort();
  await clock.advance(999);
  t.is(finished, undefined);
  await clock.advance(1);
  t.false(finished);
});

test('work that stops in time leaves no timer', async (t) => {
  const clock = new FakeClock();
  t.true(await waitForShutdown(clock, 1000, AbortSignal.abort(), Promise.resolve()));
  t.is(clock.pendingTimers, 0);
});
