import test from 'ava';
import { HOUR } from '../../../src/util/time.ts';
import { BUCKET, setup } from './setup.ts';

/** Checks what `probe` finds on the last release before a change, and on the first with it. */
function testVersionChange(title, [before, old], [since, current], probe) {
  test(`since ${since}, ${title}`, async (t) => {
    t.deepEqual(await probe(setup({ version: before })), old);
    t.deepEqual(await probe(setup({ version: since })), current);
  });
}

const getResponseStatus = (simulator, method, path, body) =>
  simulator.handle({ method, path: `/api/v1${path}`, body: JSON.stringify(body) }).status;

testVersionChange('labels are kept', ['3.3.0', undefined], ['3.3.1', { a: 'b' }], ({ add }) => {
  const task = add({});
  task.put({ labels: { a: 'b' } });
  return task.entry().labels;
});

testVersionChange(
  'a deleted task cannot be started',
  ['3.5.0', [200, 2]],
  ['3.5.1', [500, 1]],
  ({ simulator, starts, add }) => {
    const task = add({});
    task.performRandomAction('stop');
    simulator.call('DELETE', task.path);
    return [getResponseStatus(simulator, 'PUT', `${task.path}/start`), starts.length];
  },
);

testVersionChange(
  'a missed activation is made up',
  ['3.5.0', 1],
  ['3.5.1', 2],
  async ({ clock, simulator, starts, add }) => {
    simulator.runDuration = 1.5 * HOUR;
    add({ cron: '@hourly' });
    await clock.advance(2.75 * HOUR);
    return starts.length;
  },
);

testVersionChange("a backup's method is read", ['3.5.1', 201], ['3.6.0', 500], ({ simulator, base }) =>
  getResponseStatus(simulator, 'POST', `${base}/tasks`, {
    type: 'backup',
    properties: { ...BUCKET, method: 'x' },
  }),
);

testVersionChange('suspension has details', ['3.5.1', 404], ['3.6.0', 200], ({ simulator, base }) =>
  getResponseStatus(simulator, 'GET', `${base}/suspended/details`),
);

testVersionChange(
  'removing Alternator keys spares the cluster',
  ['3.6.0', 0],
  ['3.7.0', 1],
  ({ simulator, base }) => {
    simulator.call('DELETE', `${base}?alternator_creds=true`);
    return simulator.call('GET', '/clusters').length;
  },
);

testVersionChange(
  'absent credentials are left out',
  ['3.6.0', 'not set'],
  ['3.7.0', undefined],
  ({ simulator }) => {
    return simulator.call('GET', '/clusters')[0].username;
  },
);

testVersionChange(
  'a rename needs no agent',
  ['3.6.0', 500],
  ['3.7.0', 200],
  ({ simulator, base, cluster }) => {
    simulator.setHostDown(cluster.host, true);
    return getResponseStatus(simulator, 'PUT', base, { ...cluster, name: 'other' });
  },
);

testVersionChange('disabling also stops', ['3.8.0', 'RUNNING'], ['3.8.1', 'STOPPED'], ({ add }) => {
  const task = add({});
  task.performRandomAction('stop?disable=true');
  return task.entry().status;
});

testVersionChange(
  'a stop shows on the task',
  ['3.8.0', 'RUNNING'],
  ['3.8.1', 'STOPPING'],
  ({ simulator, add }) => {
    simulator.stopDuration = HOUR;
    const task = add({});
    task.performRandomAction('stop');
    return task.entry().status;
  },
);

testVersionChange('an empty method is the default', ['3.10.1', 500], ['3.11.0', 201], ({ simulator, base }) =>
  getResponseStatus(simulator, 'POST', `${base}/tasks`, {
    type: 'backup',
    properties: { ...BUCKET, method: '' },
  }),
);

function buildRestoreProperties(simulator, more) {
  const { tag } = simulator.seedSnapshot({ location: BUCKET.location[0] });
  return { ...BUCKET, snapshot_tag: tag, restore_tables: true, ...more };
}

testVersionChange('a batch size may be 0', ['3.3.3', 500], ['3.4.0', 201], ({ simulator, base }) =>
  getResponseStatus(simulator, 'POST', `${base}/tasks`, {
    type: 'restore',
    properties: buildRestoreProperties(simulator, { batch_size: 0 }),
  }),
);

testVersionChange(
  'a restore fails beside a backup',
  ['3.4.2', 'RUNNING'],
  ['3.5.0', 'ERROR'],
  ({ simulator, add }) => {
    add({});
    return add({}, buildRestoreProperties(simulator), 'restore').entry().status;
  },
);

testVersionChange('null properties read back empty', ['3.8.0', null], ['3.8.1', {}], ({ add }) => {
  return add({}, null, 'repair').get().properties;
});

testVersionChange('localstorage is a provider', ['3.9.0', 400], ['3.10.0', 201], ({ simulator, base }) =>
  getResponseStatus(simulator, 'POST', `${base}/tasks`, {
    type: 'backup',
    properties: { location: ['localstorage:a'] },
  }),
);

test('setVersion upgrades in place', (t) => {
  const { simulator } = setup({ version: '3.6.0' });
  simulator.setVersion('3.12.0-0.20260101.abc');
  t.deepEqual(simulator.call('GET', '/version'), { version: '3.12.0-0.20260101.abc' });
  t.is(simulator.call('GET', '/clusters')[0].username, undefined);
  t.throws(() => simulator.setVersion('latest'), { message: /not a Manager version/ });
});

test('the oldest release finds a cluster by an escaped name', (t) => {
  const { simulator, cluster } = setup({ version: '3.3.1' });
  const id = simulator.call('POST', '/clusters', { ...cluster, name: 'db/prod' });
  t.is(simulator.call('GET', '/cluster/db%2Fprod').id, id);
});
