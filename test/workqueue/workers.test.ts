import { Registry } from '@prometheus-io/client';
import test from 'ava';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { ApiError } from '../../src/clientset/api-error.ts';
import { DeadlineExceededError, waitForAbort } from '../../src/util/clock.ts';
import { runController } from '../../src/workqueue/controller.ts';
import { createQueueMetrics } from '../../src/workqueue/metrics.ts';
import { RateLimitingQueue } from '../../src/workqueue/rate-limiting-queue.ts';
import { createCapturedLog } from '../helpers/log.ts';

function setup() {
  const clock = new FakeClock();
  const registry = new Registry();
  const { log, lines } = createCapturedLog();
  const queue = new RateLimitingQueue({ registry, clock, random: () => 1, log }, { name: 'q' });
  const controller = new AbortController();
  const defaults = { queue, workerCount: 1, timeout: 1000, errorLog: { message: 'failed' } };
  const start = (reconcile, options = {}) =>
    runController(
      { ...defaults, ...options, reconcile: async (key, signal) => ({ ...(await reconcile(key, signal)) }) },
      controller.signal,
    );
  const pause = (ms) => new Promise((resolve) => clock.after(ms, resolve));
  return { clock, registry, lines, queue, controller, start, pause };
}

test('a sync is aborted at its deadline, and its successor waits until it has stopped', async (t) => {
  const { clock, queue, start, pause } = setup();
  const steps = [];
  const sync = async (_key, signal) => {
    steps.push(`start ${clock.monotonic()}`);
    await waitForAbort(signal);
    t.true(signal.reason instanceof DeadlineExceededError);
    steps.push(`abort ${clock.monotonic()}`);
    await pause(500);
  };
  start(sync, { workerCount: 2 });
  queue.add('a', 'normal');
  await clock.advance(1);
  queue.add('a', 'normal');
  await clock.advance(1499);
  t.deepEqual(steps, ['start 0', 'abort 1000', 'start 1500']);
});

test('a worker yields between keys', async (t) => {
  const { clock, queue, start } = setup();
  const steps = [];
  clock.yield = async () => void steps.push('yield');
  queue.add('a', 'normal');
  queue.add('b', 'normal');
  start(async (key) => steps.push(key));
  await clock.advance(0);
  t.deepEqual(steps, ['a', 'yield', 'b', 'yield']);
});

test('an error is logged and retried with backoff, and a success resets the backoff', async (t) => {
  const { clock, registry, lines, queue, start } = setup();
  const results = [new Error('first'), { requeue: true }, { requeueAfter: 100 }, new Error('second'), {}];
  const times = [];
  start(() => {
    const result = results[times.push(clock.monotonic()) - 1];
    if (result instanceof Error) throw result;
    return result;
  });
  queue.add('a', 'normal');
  await clock.advance(60_000);
  t.deepEqual(times, [0, 1000, 3000, 3100, 4100]);
  t.is(lines.length, 2);
  t.regex(await registry.metrics(), /^workqueue_retries_total\{name="q"\} 3$/m);
});

test('errorLog.once logs one error until the key succeeds, and no conflict', async (t) => {
  const { clock, lines, queue, start } = setup();
  const conflict = Object.assign(Object.create(ApiError.prototype), { code: 409 });
  const errors = [conflict, new Error('first'), new Error('repeated'), undefined, new Error('second')];
  start(
    () => {
      const error = errors.shift();
      if (error) throw error;
      return errors.length > 0 ? { requeueAfter: 1 } : {};
    },
    { errorLog: { message: 'failed', once: true } },
  );
  queue.add('a', 'normal');
  await clock.advance(60_000);
  t.deepEqual(
    lines.map((line) => /first|repeated|second/.exec(line)?.[0]),
    ['first', 'second'],
  );
});

test('slow keys block only each other', async (t) => {
  const { clock, queue, start, pause } = setup();
  const started = [];
  start(
    async (key) => {
      started.push(`${key} ${clock.monotonic()}`);
      await pause(500);
    },
    { getSlowPriority: (key) => (key.startsWith('slow') ? 'slowNormal' : undefined) },
  );
  for (const key of ['slow1', 'slow2', 'fast']) queue.add(key, 'normal');
  await clock.advance(1000);
  t.deepEqual(started, ['slow1 0', 'fast 0', 'slow2 500']);
});

test('shutdown lets the running sync finish and starts no other', async (t) => {
  const { clock, queue, start, pause } = setup();
  const finished = [];
  queue.add('a', 'normal');
  queue.add('b', 'normal');
  const worker = start(async (key, signal) => {
    await pause(100);
    finished.push([key, signal.aborted]);
  });
  await clock.advance(50);
  queue.shutDown();
  await clock.advance(50);
  await worker;
  t.deepEqual(finished, [['a', false]]);
});

test('an abort stops busy and idle workers', async (t) => {
  const { clock, queue, controller, start } = setup();
  queue.add('a', 'normal');
  const workers = start((_key, signal) => waitForAbort(signal), { workerCount: 2 });
  await clock.advance(0);
  controller.abort();
  await workers;
  t.is(clock.pendingTimers, 0);
});

test("metrics carry client-go's names, for each queue of a registry", async (t) => {
  const { clock, registry, queue } = setup();
  createQueueMetrics(registry, 'other', clock);
  const scrape = async (name) => {
    const samples = (await registry.metrics()).matchAll(
      new RegExp(`^workqueue_(\\w+)\\{name="${name}"\\} (.*)$`, 'gm'),
    );
    return Object.fromEntries([...samples].map(([, metric, value]) => [metric, Number(value)]));
  };
  for (const key of ['a', 'a', 'b', 'c', 'd']) queue.add(key, 'normal');
  for (let i = 0; i < 3; i++) {
    await clock.advance(1000);
    await queue.get(['normal']);
  }
  await clock.advance(1000);
  queue.done('a');
  queue.add('b', 'normal');
  queue.addRateLimited('e');
  const expected = {
    depth: 2,
    adds_total: 5,
    retries_total: 1,
    queue_duration_seconds_sum: 6,
    queue_duration_seconds_count: 3,
    work_duration_seconds_sum: 3,
    work_duration_seconds_count: 1,
    unfinished_work_seconds: 3,
    longest_running_processor_seconds: 2,
  };
  t.deepEqual(await scrape('q'), expected);
  t.deepEqual(await scrape('other'), Object.fromEntries(Object.keys(expected).map((metric) => [metric, 0])));
  queue.shutDown();
  t.like(await scrape('q'), { depth: 0 });
});
