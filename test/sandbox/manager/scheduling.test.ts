import test from 'ava';
import { DAY, HOUR, MINUTE, SECOND } from '../../../src/util/time.ts';
import { BUCKET, setup } from './setup.ts';

for (const [schedule, expected] of [
  [{ cron: '5/20 3 * * *' }, '2026-01-01T03:05:00Z'],
  [{ cron: '30 0 0 ? FEB mon-wed' }, '2026-02-02T00:00:30Z'],
  [{ cron: '0 0 15 * FRI' }, '2026-01-02T00:00:00Z'],
  [{ cron: '0 0 */10 * MON' }, '2026-01-05T00:00:00Z'],
  [{ cron: '0 0 */1 * MON' }, '2026-01-05T00:00:00Z'],
  [{ cron: '0 0 29 2 *' }, '2028-02-29T00:00:00Z'],
  [{ cron: '0 0 31 2,4,5 *' }, '2026-05-31T00:00:00Z'],
  [{ cron: '0 0 1,30 3 *' }, '2026-03-01T00:00:00Z'],
  [{ cron: '0 0 30 2 MON' }, '2026-02-02T00:00:00Z'],
  [{ cron: '0 0 31 4 *' }, null],
  [{ cron: '@weekly' }, '2026-01-04T00:00:00Z'],
  [{ cron: '@every 36h' }, '2026-01-02T12:00:00Z'],
  [{ cron: '0 3 * * *', timezone: 'Asia/Kolkata' }, '2026-01-02T03:00:00+05:30'],
  [{ cron: '0 3 1 7 *', timezone: 'America/New_York' }, '2026-07-01T03:00:00-04:00'],
  [{ cron: '@daily', window: ['Sat-1:00', 'Sat-2:00'], timezone: 'Asia/Tokyo' }, '2026-01-03T01:00:00+09:00'],
  [{ start_date: '2026-02-01T00:00:00Z', interval: '1d' }, '2026-02-01T00:00:00Z'],
]) {
  test(`${JSON.stringify(schedule)} is first due at ${expected}`, (t) => {
    t.is(setup().add(schedule).entry().next_activation, expected);
  });
}

for (const cron of [
  '0 0 L * *',
  '0 0 * * 1#2',
  '0 0 * * FRI-SUN',
  '*/0 * * * *',
  '@reboot',
  '0 0 0 * * * 2030',
]) {
  test(`cron ${cron} is refused`, (t) => {
    t.throws(() => setup().add({ cron }), { message: /400.*malformed request: cron/ });
  });
}

test('a skipped hour never matches, and a repeated one matches twice', async (t) => {
  const schedule = { cron: '30 2 * * *', timezone: 'Europe/Warsaw' };
  const spring = setup({ start: '2026-03-28T00:00:00Z' });
  spring.add(schedule);
  await spring.clock.advance(3 * DAY);
  t.deepEqual(spring.starts, ['03-28T01:30:00', '03-30T00:30:00']);
  const autumn = setup({ start: '2026-10-25T00:00:00Z' });
  autumn.add(schedule);
  await autumn.clock.advance(2 * DAY);
  t.deepEqual(autumn.starts, ['10-25T00:30:00', '10-25T01:30:00', '10-26T01:30:00']);
});

test('an interval task runs at once, and keeps its period', async (t) => {
  const { clock, starts, add } = setup();
  const task = add({ interval: '1h' });
  await clock.advance(2.5 * HOUR);
  t.deepEqual(starts, ['01-01T00:00:00', '01-01T01:00:00', '01-01T02:00:00']);
  t.like(task.entry(), { status: 'DONE', success_count: 3, last_success: '2026-01-01T02:00:02Z' });
});

test('an update restarts an @every countdown', async (t) => {
  const { clock, add } = setup();
  const task = add({ cron: '@every 1h' });
  await clock.advance(50 * MINUTE);
  task.put({});
  t.is(task.entry().next_activation, '2026-01-01T01:50:00Z');
});

test('a run waits while its window is closed, then finishes the rest under the same tag', async (t) => {
  const { clock, starts, add } = setup({ runDuration: 3 * HOUR });
  const task = add({ window: ['23:00', '1:00'] });
  await clock.advance(2 * HOUR);
  t.like(task.entry(), { status: 'WAITING', next_activation: '2026-01-01T23:00:00Z' });
  await clock.advance(2 * DAY);
  t.deepEqual(starts, ['01-01T00:00:00', '01-01T23:00:00']);
  t.like(task.entry(), { status: 'DONE', last_success: '2026-01-02T01:00:00Z', next_activation: null });
  t.is(task.get('/latest').progress.snapshot_tag, 'sm_20260101000000UTC');
});

test('retries double their wait up to three hours, then give up', async (t) => {
  const { clock, simulator, starts, add } = setup({ runDuration: 0 });
  const stopFailing = simulator.failRuns(({ type }) => type === 'backup', 'disk full');
  const task = add({ num_retries: 3, retry_wait: '1h' });
  await clock.advance(DAY);
  t.deepEqual(starts, ['01-01T00:00:00', '01-01T01:00:00', '01-01T03:00:00', '01-01T06:00:00']);
  t.like(task.entry(), { status: 'ERROR', error_count: 4, retry: 0, next_activation: null });
  t.is(task.get('/history')[0].cause, 'disk full');
  stopFailing();
  task.performRandomAction('start');
  await clock.advance(0);
  t.is(task.entry().status, 'DONE');
});

test('a restart loses a pending retry', (t) => {
  const { simulator, add } = setup();
  const task = add({ num_retries: 3 });
  simulator.finishRun(task.id, 'ERROR', 'no');
  t.is(task.entry().retry, 1);
  simulator.restart();
  t.like(task.entry(), { status: 'ERROR', retry: 0, next_activation: null });
  t.throws(() => simulator.finishRun(task.id, 'DONE'), { message: /is not running/ });
});

test('a stopped run lingers in STOPPING, and is not retried', async (t) => {
  const { clock, simulator, add } = setup();
  simulator.stopDuration = MINUTE;
  const task = add({ num_retries: 3 });
  task.performRandomAction('stop');
  await clock.advance(MINUTE - 1);
  t.is(task.entry().status, 'STOPPING');
  await clock.advance(DAY);
  t.like(task.entry(), { status: 'STOPPED', error_count: 0, success_count: 0 });
});

test('a backup, a repair and a validation share a cluster; a restore shuts out the first two', (t) => {
  const { simulator, add } = setup();
  const tasks = [add({}), add({}, {}, 'repair'), add({}, BUCKET, 'validate_backup')];
  const getStatuses = () => tasks.map((task) => task.entry().status);
  t.deepEqual(getStatuses(), ['RUNNING', 'RUNNING', 'RUNNING']);
  for (const task of tasks) task.performRandomAction('stop');
  const { tag } = simulator.seedSnapshot({ location: 's3:bucket' });
  add({}, { ...BUCKET, snapshot_tag: tag, restore_tables: true }, 'restore');
  for (const task of tasks) task.performRandomAction('start');
  t.deepEqual(getStatuses(), ['ERROR', 'ERROR', 'RUNNING']);
});

for (const [query, status] of [
  ['', 'NEW'],
  ['?start_tasks_missed_activation=true', 'RUNNING'],
]) {
  test(`an activation missed while suspended is ${status} after resume${query}`, async (t) => {
    const { clock, simulator, base, add } = setup();
    const task = add({ cron: '@daily' });
    simulator.call('PUT', `${base}/suspended`, true);
    simulator.restart();
    await clock.advance(1.5 * DAY);
    const list = simulator.call('GET', `${base}/tasks`);
    t.deepEqual(
      list.map(({ suspended }) => suspended),
      [true, false, false, false],
    );
    simulator.call('PUT', `${base}/suspended${query}`, false);
    t.is(task.entry().status, status);
  });
}

test('health checks count their runs without timers', async (t) => {
  const { clock, simulator, base } = setup();
  const check = () => simulator.call('GET', `${base}/tasks?type=healthcheck`)[0];
  t.is(clock.pendingTimers, 0);
  await clock.advance(HOUR + SECOND);
  t.like(check(), { status: 'DONE', success_count: 60, next_activation: '2026-01-01T01:01:00Z' });
  simulator.setHostDown('db.test', true);
  await clock.advance(MINUTE);
  t.like(check(), { status: 'ERROR', success_count: 60, error_count: 1 });
});

test('tasks due together share a timer, which close() releases until the next request', async (t) => {
  const { clock, simulator, add } = setup();
  const [task] = [add({ cron: '@daily' }), add({ cron: '0 0 * * *' }, {}, 'repair')];
  t.is(clock.pendingTimers, 1);
  simulator.close();
  t.is(clock.pendingTimers, 0);
  t.is(task.entry().status, 'NEW');
  await clock.advance(DAY);
  t.is(task.entry().status, 'RUNNING');
});

test('history is bounded, and expires', async (t) => {
  const { clock, add } = setup();
  const task = add({ cron: '* * * * *' });
  await clock.advance(3 * HOUR);
  t.is(task.get('/history?limit=1000').length, 100);
  task.performRandomAction('stop?disable=true');
  await clock.advance(181 * DAY);
  t.deepEqual(task.get('/history'), []);
});

test('progress follows the clock', async (t) => {
  const { clock, simulator, add } = setup({ runDuration: 100 * SECOND });
  const { tag } = simulator.seedSnapshot({ location: 's3:bucket', time: 0 });
  const restore = { ...BUCKET, snapshot_tag: tag, restore_schema: true };
  for (const [type, properties, share] of [
    ['backup', BUCKET, (p) => p.uploaded / p.size],
    ['repair', {}, (p) => p.success / p.token_ranges],
    ['restore', restore, (p) => p.restored / p.size],
    ['validate_backup', BUCKET, (p) => p[0].scanned_files / 1000],
  ]) {
    if (type === 'restore') simulator.connectCql('db.test').dropEverything();
    const task = add({ cron: '@yearly' }, properties, type);
    t.is(task.get('/latest').run.status, 'NEW');
    task.performRandomAction('start');
    await clock.advance(25 * SECOND);
    const { run, progress } = task.get('/latest');
    t.is(share(progress), 0.25, type);
    await clock.advance(75 * SECOND);
    t.is(share(task.get(`/${run.id}`).progress), 1, type);
    t.throws(() => task.get(`/${task.id}`), { message: /404.*get resource/ });
  }
});
