import test from 'ava';
import { readDetail } from '../../src/tasktypes/lookup.ts';
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { RECONCILE_WAIT, World } from '../world/world.ts';

const gold = { labels: { tier: 'gold' } };

/** `db/prod` has a backup `daily` and a repair `weekly`; `db/vm` has the ManagerTask `nightly`. */
async function startWorld(t, simulator = {}) {
  const world = new World(t, { runDuration: 100 * SECOND, ...simulator });
  const backups = [{ name: 'daily', cron: '0 2 * * *', location: ['s3:backups'] }];
  world.putScyllaCluster('prod', { backups, repairs: [{ name: 'weekly', cron: '0 4 * * SUN' }] }, gold);
  world.putManagerCluster('vm', {}, gold);
  world.putManagerTask('nightly');
  await world.start();
  await world.advance(RECONCILE_WAIT);
  /** Runs a command in `db`, and lets `ms` pass. */
  const runInNamespace = async (line, ms = 0) => {
    const result = runCommand(world, `${line} -n db`);
    await world.advance(ms);
    return result;
  };
  const isSuspended = (name) => world.manager.call('GET', `${world.sctool.getClusterPath(name)}/suspended`);
  return {
    world,
    runInNamespace,
    isSuspended,
    stateOf: (name) => world.sctool.getTask('db/prod', name).status,
  };
}

test("run starts a cluster's own entry, or a hand-made task, without a daemon", async (t) => {
  const { world, runInNamespace, stateOf } = await startWorld(t);
  await world.daemon.stop();
  const { code, stdout } = await runInNamespace('run prod/daily --wait', 2 * MINUTE);
  t.is(code, 0);
  t.is(
    stdout,
    `backup "daily" of db/prod succeeded after 1m40s: snapshot ${world.manager.listSnapshots()[0].tag}\n`,
  );

  const id = world.sctool.addTask('db/prod', 'by/hand');
  for (const word of ['prod/by/hand', 'scyllacluster/prod/backup/by/hand', `prod/${id}`]) {
    t.like((await runInNamespace(`run ${word} -o json`)).parseJson(), { cluster: 'prod', taskId: id });
    t.is(stateOf('by/hand'), 'RUNNING');
    await world.advance(2 * MINUTE);
  }
});

test('run never starts a run that Manager would fail or ignore', async (t) => {
  const { world, runInNamespace } = await startWorld(t);
  world.sctool.addTask('db/prod', 'other');
  await runInNamespace('run prod/other');
  for (const task of ['daily', 'other'])
    t.regex((await runInNamespace(`run prod/${task}`)).stderr, /backup "other" is running; with --wait/);
  const { code, stderr } = await runInNamespace('run prod/daily --wait', 5 * MINUTE);
  t.is(code, 0);
  t.regex(stderr, /^Waiting for the run of backup "other" to end\nStarted /);
  t.is(world.sctool.getTask('db/prod', 'daily').error_count, 0);
});

test('run refuses what is unsafe or unclear, and writes nothing', async (t) => {
  const { world, runInNamespace } = await startWorld(t);
  const { tag } = world.manager.seedSnapshot({ location: 's3:old' });
  const restore = { location: ['s3:old'], snapshot_tag: tag, restore_tables: true };
  world.sctool.addTask('db/prod', 'back', { type: 'restore', enabled: false, properties: restore });
  world.sctool.addTask('db/prod', 'weekly');
  world.manager.call('PUT', `${world.sctool.getClusterPath('db/vm')}/suspended`, true);
  world.clearTraffic();
  for (const [word, message] of [
    ['prod/back', /only backups, repairs and validations/],
    ['prod/weekly', /several tasks .* (backup|repair)\/weekly or /],
    ['prod/dialy', /no task "dialy" on db\/prod; did you mean "?daily/],
    ['prdo/daily', /no cluster "prdo"/],
    ['prod/', /no task "" in namespace prod/],
    ['vm/nightly', /the cluster is suspended/],
  ]) {
    const { code, stderr } = await runInNamespace(`run ${word}`);
    t.is(code, 1);
    t.regex(stderr, message);
  }
  t.deepEqual(world.writes, []);
});

test('stop waits for the run to end, and leaves the schedule', async (t) => {
  const { world, runInNamespace, stateOf } = await startWorld(t);
  t.regex(
    (await runInNamespace('stop prod/weekly')).stdout,
    /^No run of repair "weekly" of db\/prod is in progress/,
  );
  world.manager.stopDuration = 30 * SECOND;
  await runInNamespace('run prod/weekly');
  t.like(await runInNamespace('stop prod/weekly --timeout 5s', 6 * SECOND), { code: 1, stdout: '' });
  t.is(stateOf('weekly'), 'STOPPING');
  t.like(await runInNamespace('stop prod/weekly', MINUTE), {
    code: 0,
    stdout: 'Stopped repair "weekly" of db/prod. Its next run is at 2026-01-04T04:00:00Z\n',
  });

  await runInNamespace('run nightly', RECONCILE_WAIT);
  t.like((await runInNamespace('stop mtask/nightly -o json', MINUTE)).parseJson(), {
    status: 'STOPPED',
    running: false,
  });
});

test('stop says so if Manager at once starts a run that was due', async (t) => {
  const { world, runInNamespace } = await startWorld(t, { runDuration: HOUR });
  world.sctool.addTask('db/prod', 'often', { schedule: { cron: '* * * * *' } });
  await world.advance(3 * MINUTE);
  world.manager.stopDuration = 2500;
  const { code, stdout } = await runInNamespace('stop prod/often', RECONCILE_WAIT);
  t.is(code, 2);
  t.regex(stdout, /^Stopped .* Manager has started the next run/);
});

test('describe shows runs, where one failed, and how far the present one is', async (t) => {
  const { world, runInNamespace } = await startWorld(t);
  t.regex(
    (await runInNamespace('describe nightly')).stdout,
    /Source: +ManagerTask db\/nightly\n[^]*None yet/,
  );
  await runInNamespace('run prod/daily', 2 * MINUTE);
  await runInNamespace('run prod/daily', 20 * SECOND);
  const { id } = world.sctool.getTask('db/prod', 'daily');
  world.manager.finishRun(id, 'ERROR', '192.0.2.2: token-of-prod refused\x1b[2J');
  await runInNamespace('run prod/daily', 50 * SECOND);

  const result = await runInNamespace('describe prod/daily -o json');
  const { runs, properties } = result.parseJson();
  t.deepEqual(properties.location, ['s3:backups']);
  // It continues from 20%, so it has done 40% in 50 s.
  t.like(runs[0], { status: 'RUNNING', durationSeconds: 50 });
  t.true([59, 60].includes(runs[0].percent));
  t.true(Math.abs(Date.parse(runs[0].estimatedEnd) - world.clock.now() - 50 * SECOND) <= SECOND);
  t.like(runs[1], {
    status: 'ERROR',
    snapshotTag: undefined,
    failures: [{ node: '192.0.2.2', table: 'app.events' }],
  });
  t.like(runs[2], {
    durationSeconds: 100,
    size: 3 * (2 ** 30 + 3 * 2 ** 14),
    snapshotTag: world.manager.listSnapshots()[0].tag,
  });

  const { stdout } = await runInNamespace('describe prod/daily');
  t.regex(stdout, /DONE +1m40s +100% +3\.0 GiB +sm_\d+UTC\n/);
  t.regex(stdout, /^192\.0\.2\.3 +\d\d% +[\d.]+ MiB of 1\.0 GiB$/m);
  t.regex(stdout, /^192\.0\.2\.2 +app\.events +192\.0\.2\.2: \[redacted\] refused\\u001b/m);
  t.notRegex(stdout + result.stdout, /token-of-prod/);
  t.is((await runInNamespace('describe prod/daily --runs 1 -o json')).parseJson().runs.length, 1);
});

test('describe --follow exits with the outcome of the run under way', async (t) => {
  const { world, runInNamespace } = await startWorld(t);
  t.like(await runInNamespace('describe prod/weekly --follow'), {
    code: 0,
    stderr: 'No run is in progress, so there is nothing to follow\n',
  });
  await runInNamespace('run prod/weekly', 10 * SECOND);
  const followed = await runInNamespace('describe prod/weekly --follow -o json', 2 * MINUTE);
  t.is(followed.code, 0);
  t.like(followed.parseJson(), { running: false, runs: [{ status: 'DONE' }] });

  world.manager.failRuns(() => true, 'master 192.0.2.1: repair failed');
  await runInNamespace('run prod/weekly', 10 * SECOND);
  const { code, stdout } = await runInNamespace('describe prod/weekly --follow', 2 * MINUTE);
  t.is(code, 2);
  t.regex(stdout, /failed after 1m40s[^]*192\.0\.2\.1 +app\.events +1 of 256 token ranges failed\n$/);
});

test('the other types of task say where they failed too, and any reply can be read', (t) => {
  const table = { keyspace: 'app', table: 'users', error: 'no' };
  const failure = { node: undefined, table: 'app.users', error: 'no' };
  t.deepEqual(readDetail('tablet_repair', { tables: [table, { ...table, error: '' }] }).failures, [failure]);
  t.deepEqual(readDetail('restore', { keyspaces: [{ keyspace: 'app', tables: [table] }] }).failures, [
    failure,
  ]);
  t.deepEqual(
    readDetail('validate_backup', [{ host: 'h', broken_snapshots: ['sm_1'], missing_files: 2 }]).failures,
    [{ node: 'h', error: '2 files missing from sm_1' }],
  );
  for (const type of ['backup', 'repair', 'restore', 'tablet_repair', 'validate_backup', 'new']) {
    for (const wire of [null, 7, { hosts: [null], tables: 'x' }])
      t.deepEqual(readDetail(type, wire).failures, []);
  }
});

test('suspend and resume act on the chosen clusters', async (t) => {
  const { world, runInNamespace, isSuspended, stateOf } = await startWorld(t);
  world.putScyllaCluster('abroad', {}, { ...gold, namespace: 'other' });
  world.putScyllaCluster('plain');
  await runInNamespace('run prod/weekly', RECONCILE_WAIT);
  const until = new Date(world.clock.now() + 2 * HOUR).toISOString().replace('.000', '');
  const suspended = await runInNamespace('suspend -l tier=gold --for 2h', RECONCILE_WAIT);
  t.deepEqual(suspended.parseRows(), [
    ['db/prod', 'Suspended', until, 'interrupts repair "weekly"'],
    ['db/vm', 'Suspended', until],
  ]);
  t.deepEqual(['db/prod', 'db/vm', 'db/plain', 'other/abroad'].map(isSuspended), [true, true, false, false]);
  t.regex((await runInNamespace('describe nightly')).stdout, new RegExp(`cluster suspended until ${until}`));

  const resumed = await runInNamespace('resume -A -l tier=gold -o json', RECONCILE_WAIT);
  t.is(resumed.code, 0);
  t.deepEqual(
    resumed.parseJson().map(({ result }) => result),
    ['Resumed', 'Resumed', 'NotSuspended'],
  );
  t.is(stateOf('weekly'), 'RUNNING');
  t.deepEqual(world.get('ScyllaCluster', 'prod').metadata.annotations ?? {}, {});
});

test('suspend writes nothing for a request that is unclear', async (t) => {
  const { world, runInNamespace } = await startWorld(t);
  world.clearTraffic();
  for (const [line, message] of [
    ['prod', /either --for or --until/],
    ['prod --for 2', /with a unit/],
    ['prod --until 2025-01-01', /has passed/],
    ['--for 2h', /either name the clusters/],
    ['prod -l tier=gold --for 2h', /either name the clusters/],
    ['prod -A --for 2h', /needs --selector/],
    ['-l tier=lead --for 2h', /no cluster matches/],
    ['prod vn --for 2h', /no cluster "vn"/],
  ]) {
    const { code, stderr } = await runInNamespace(`suspend ${line}`);
    t.is(code, 1);
    t.regex(stderr, message);
  }
  t.deepEqual(world.kubeWrites, []);
});

test('a cluster that cannot be suspended or resumed is a failure, and blocks no other', async (t) => {
  const { world, runInNamespace, isSuspended } = await startWorld(t);
  world.annotate('ManagerCluster', 'vm', 'paused', 'true');
  const paused = await runInNamespace('suspend vm prod --for 1h', RECONCILE_WAIT);
  t.is(paused.code, 1);
  t.regex(paused.stdout, /db\/prod +Suspended.*\ndb\/vm +Failed .*paused/);
  t.deepEqual(Object.keys(world.get('ManagerCluster', 'vm').metadata.annotations), [
    'manager-controller.io/paused',
  ]);

  world.annotate('ManagerCluster', 'vm', 'paused', undefined);
  world.manager.call('PUT', `${world.sctool.getClusterPath('db/vm')}/suspended`, true);
  t.regex(
    (await runInNamespace('suspend vm --for 1h', RECONCILE_WAIT)).stdout,
    /Suspended +- +someone else suspended it/,
  );
  t.regex((await runInNamespace('resume vm', RECONCILE_WAIT)).stdout, /Failed .*sctool resume/);
  t.true(isSuspended('db/vm'));

  await runInNamespace('resume prod', RECONCILE_WAIT);
  await runInNamespace('run prod/weekly', RECONCILE_WAIT);
  world.manager.stopDuration = 5 * MINUTE;
  t.regex((await runInNamespace('suspend prod --for 1h --no-wait', RECONCILE_WAIT)).stdout, /Requested/);
  const timedOut = await runInNamespace('resume prod --timeout 20s', MINUTE);
  t.is(timedOut.code, 1);
  t.regex(timedOut.stdout, /Failed .*the request remains in effect.*still stopping/);
});
