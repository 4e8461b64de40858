import test from 'ava';
import { DAY, HOUR, MINUTE } from '../../../src/util/time.ts';
import { BUCKET, setup } from './setup.ts';

/** Interrupts a backup halfway, completes another to `otherLocation`, and starts the first again after `delay`. */
async function resumeAcrossRun({ properties = {}, otherLocation, delay = 0 }) {
  const context = setup({ runDuration: HOUR });
  const { clock, simulator, add } = context;
  const task = add({}, { ...BUCKET, ...properties });
  await clock.advance(HOUR / 2);
  task.performRandomAction('stop');
  add({}, { location: [otherLocation] });
  await clock.advance(HOUR + delay);
  task.performRandomAction('start');
  await clock.advance(HOUR);
  const { run, progress } = task.get('/latest');
  const snapshots = simulator.listSnapshots().filter(({ taskId }) => taskId === task.id);
  const result = {
    status: run.status,
    uploadedFraction: progress.uploaded / progress.size,
    missingFiles: snapshots.map(({ hasMissingFiles = false }) => hasMissingFiles),
  };
  return { ...context, result };
}

for (const [title, options, uploadedFraction, missingFiles] of [
  ['lacks files after a run to another bucket', { otherLocation: 's3:other' }, 0.5, [true]],
  ['has no snapshot after a run to its bucket', { otherLocation: 's3:bucket' }, 0.5, []],
  [
    'is complete without continue',
    { otherLocation: 's3:bucket', properties: { continue: false } },
    1,
    [false],
  ],
  ['is complete after a day', { otherLocation: 's3:bucket', delay: DAY }, 1, [false]],
]) {
  test(`an interrupted backup ends DONE and ${title}`, async (t) => {
    const { result } = await resumeAcrossRun(options);
    t.deepEqual(result, { status: 'DONE', uploadedFraction, missingFiles });
  });
}

test('a validation reports a snapshot that lacks files', async (t) => {
  const { clock, add } = await resumeAcrossRun({ otherLocation: 's3:other' });
  const validation = add({}, BUCKET, 'validate_backup');
  await clock.advance(HOUR);
  t.like(validation.get('/latest').run, { status: 'ERROR', cause: 'broken snapshots: sm_20260101000000UTC' });
});

test('a run purges by the retention that it read at its start', async (t) => {
  const { clock, simulator, clusterId, add } = setup();
  const task = add({}, { ...BUCKET, retention: 1 });
  simulator.seedSnapshot({ clusterId, taskId: task.id, location: 's3:bucket', time: clock.now() - DAY });
  task.put({ properties: { ...BUCKET, retention: 0, retention_days: 0 } });
  await clock.advance(MINUTE);
  t.is(simulator.listSnapshots().length, 1);
});

for (const [version, key, expectedCount] of [
  ['3.3.1', 'Retention_map', 2],
  ['3.10.0', 'Retention_map', 2],
  ['3.10.0', 'retention_map', 1],
  ['3.11.0', 'Retention_map', 1],
]) {
  test(`${version} leaves ${expectedCount} snapshots if ${key} names a deleted task`, async (t) => {
    const { clock, simulator, clusterId, add } = setup({ version });
    const { id: taskId, path } = add({ cron: '@yearly' });
    simulator.seedSnapshot({ clusterId, taskId, location: 's3:bucket', time: clock.now() - 40 * DAY });
    simulator.call('DELETE', path);
    add({}, { ...BUCKET, [key]: { [taskId]: { retention: 12 } } });
    await clock.advance(MINUTE);
    t.is(simulator.listSnapshots().length, expectedCount);
  });
}

test('override_retention_lock needs a time-based retention lock', (t) => {
  const { add } = setup();
  const properties = { location: ['gcs:bucket'], retention_days: 5, override_retention_lock: true };
  const addWithMode = (mode) => add({}, { ...properties, retention_lock_mode: mode });
  for (const mode of ['disabled', 'event-based-hold'])
    t.throws(() => addWithMode(mode), { message: /cannot be overridden/ });
  t.notThrows(() => addWithMode('unlocked'));
});

test('a purge skips a locked snapshot until its lock expires', async (t) => {
  const { clock, simulator, add } = setup();
  const location = ['gcs:bucket'];
  const task = add({}, { location, retention_days: 5, retention_lock_mode: 'locked' });
  await clock.advance(MINUTE);
  task.put({ schedule: { cron: '0 1 * * *' }, properties: { location, retention: 1 } });
  await clock.advance(5 * DAY - HOUR);
  t.is(simulator.listSnapshots().length, 2);
  await clock.advance(DAY);
  t.is(simulator.listSnapshots().length, 1);
});

for (const [version, expectedCount] of [
  ['3.12.1', 1],
  ['3.13.0', 0],
]) {
  test(`${version} stores ${expectedCount} snapshots of a task that is deleted during its run`, async (t) => {
    const { clock, simulator, add } = setup({ version });
    simulator.call('DELETE', add({}).path);
    await clock.advance(MINUTE);
    t.is(simulator.listSnapshots().length, expectedCount);
  });
}

test('a listing that breaks off is shorter before 3.13, and an error from then on', async (t) => {
  const { clock, simulator, base, add } = setup({ version: '3.12.1' });
  add({ cron: '@daily' });
  await clock.advance(4 * DAY);
  simulator.setListingLimit(2);
  t.is(simulator.call('GET', `${base}/backups`)[0].snapshot_info.length, 2);
  simulator.setVersion('3.13.0');
  t.throws(() => simulator.call('GET', `${base}/backups`), { message: /answered 500/ });
});

test('host IDs belong to the database, and name the directories of its snapshots', async (t) => {
  const { clock, simulator, cluster, base, add } = setup();
  const listHostIds = () => simulator.call('GET', `${base}/status`).map(({ host_id }) => host_id);
  const originalIds = listHostIds();
  add({});
  await clock.advance(MINUTE);
  const manifests = simulator.call('GET', `${base}/backups/files`);
  t.deepEqual(
    manifests.map(({ files }) => files[0].path.split('/')[7]),
    originalIds,
  );
  simulator.emptyDatabase('db.test');
  simulator.addHostAlias('alias.test', 'db.test');
  simulator.call('PUT', base, { ...cluster, host: 'alias.test' });
  t.deepEqual(listHostIds(), originalIds);
  simulator.replaceDatabase('db.test');
  t.true(new Set(listHostIds()).isDisjointFrom(new Set(originalIds)));
});

for (const [version, properties, expectedError] of [
  ['3.13.1', { method: 'native,rclone' }, /unknown method/],
  ['3.14.1', { method: 'native, rclone' }, undefined],
  ['3.14.1', { method: 'auto,rclone' }, /can't be combined/],
  ['3.14.1', { method: 'tablet' }, /target cluster has 2 DCs/],
  ['3.13.1', { location: ['old:s3:bucket'] }, undefined],
  ['3.14.1', { location: ['old:s3:bucket'] }, /not found in cluster/],
  ['3.13.1', { location: ['old:s3:bucket'], dc_mapping: { dc1: 'dc1' } }, /no nodes with location/],
  ['3.14.1', { location: ['old:s3:bucket'], dc_mapping: { dc1: 'dc1' } }, undefined],
]) {
  test(`${version} ${expectedError ? 'rejects' : 'accepts'} a restore with ${JSON.stringify(properties)}`, (t) => {
    const { simulator, add } = setup({ version });
    const { tag } = simulator.seedSnapshot({ location: 's3:bucket' });
    const create = () =>
      add({}, { ...BUCKET, snapshot_tag: tag, restore_tables: true, ...properties }, 'restore');
    if (expectedError) t.throws(create, { message: expectedError });
    else t.notThrows(create);
  });
}
