import test from 'ava';
import { HOUR, MINUTE, SECOND } from '../../../src/util/time.ts';
import { setup } from './setup.ts';

function setupSuspension(options = {}) {
  const context = setup(options);
  const { simulator, base } = context;
  return {
    ...context,
    isSuspended: (path = base) => simulator.call('GET', `${path}/suspended`),
    suspendFor: (duration, path = base) =>
      simulator.call('POST', `${path}/tasks`, {
        type: 'suspend',
        enabled: true,
        properties: { duration, start_tasks: true },
      }),
  };
}

for (const version of ['3.3.1', '3.14.1']) {
  test(`${version} resumes after the duration, across a restart, and starts the interrupted run`, async (t) => {
    const { clock, simulator, base, add, isSuspended, suspendFor } = setupSuspension({ version });
    const backup = add({});
    suspendFor('1h');
    t.is(backup.entry().status, 'STOPPED');
    await clock.advance(HOUR - SECOND);
    simulator.restart();
    t.true(isSuspended());
    await clock.advance(MINUTE);
    t.false(isSuspended());
    t.is(backup.entry().status, 'DONE');
    const tasks = simulator.call('GET', `${base}/tasks?all=true&type=suspend`);
    t.like(
      tasks.find(({ name }) => name === 'resume'),
      { enabled: undefined, status: 'DONE' },
    );
  });
}

test('a resume that is due while Manager is down is lost', async (t) => {
  const { clock, simulator, isSuspended, suspendFor } = setupSuspension();
  suspendFor('1h');
  simulator.stopProcess();
  await clock.advance(2 * HOUR);
  simulator.startProcess();
  await clock.advance(HOUR);
  t.true(isSuspended());
});

test('of two timed suspensions, Manager ends only the later one, at the earlier end time', async (t) => {
  const { clock, simulator, cluster, isSuspended, suspendFor } = setupSuspension();
  const otherPath = `/cluster/${simulator.call('POST', '/clusters', { ...cluster, name: 'other' })}`;
  suspendFor('1h');
  suspendFor('3h', otherPath);
  await clock.advance(2 * HOUR);
  t.deepEqual([isSuspended(), isSuspended(otherPath)], [true, false]);
  await clock.advance(2 * HOUR);
  t.true(isSuspended());
});

test("a client's own resume task runs only if it is updated during the suspension", async (t) => {
  const { clock, simulator, base, add, isSuspended } = setupSuspension();
  const resumeTask = add({ cron: '@hourly' }, { resume: true }, 'suspend');
  simulator.call('PUT', `${base}/suspended`, true);
  await clock.advance(2 * HOUR);
  t.true(isSuspended());
  resumeTask.put({});
  await clock.advance(HOUR);
  t.false(isSuspended());
});

test('start_tasks without a duration is rejected', (t) => {
  t.throws(() => setupSuspension().suspendFor(undefined), { message: /without a duration/ });
});

for (const [version, expected] of [
  ['3.7.0', { statuses: ['ERROR', 'STOPPED'], isSuspended: false }],
  ['3.14.1', { statuses: ['STOPPED'], isSuspended: true }],
]) {
  test(`${version}: a resume while runs are stopping, followed by a restart`, async (t) => {
    const { clock, simulator, base, add, isSuspended } = setupSuspension({ version });
    simulator.stopDuration = MINUTE;
    const backup = add({});
    let hasReplied = false;
    void simulator
      .send({ method: 'PUT', path: `/api/v1${base}/suspended`, body: 'true' }, new AbortController().signal)
      .then(() => (hasReplied = true));
    await clock.advance(SECOND);
    t.false(hasReplied);
    simulator.call('PUT', `${base}/suspended?start_tasks=true`, false);
    await clock.advance(MINUTE);
    t.true(hasReplied);
    t.false(isSuspended());
    simulator.restart();
    const statuses = backup.get('/history').map(({ status }) => status);
    t.deepEqual({ statuses, isSuspended: isSuspended() }, expected);
  });
}
