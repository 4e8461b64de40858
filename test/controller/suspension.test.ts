import test from 'ava';
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand, runStatus } from '../world/commands.ts';
import { Operator } from '../world/operator.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const END = '2026-01-01T03:00:00Z';
const RESUME_TASK = 'manager-controller-resume';
const backup = { name: 'daily', cron: '0 2 * * *', location: ['s3:backups'] };

const isSuspended = (world) =>
  world.manager.call('GET', `${world.sctool.getClusterPath('db/prod')}/suspended`);
const setSuspendedInManager = (world, value) =>
  world.manager.call('PUT', `${world.sctool.getClusterPath('db/prod')}/suspended`, value);
const getStartedTasks = (world) =>
  world.runs
    .map(({ name }) => name)
    .filter((name) => name !== RESUME_TASK)
    .sort();
const getResumeTask = (world) => world.sctool.getTask('db/prod', RESUME_TASK);

async function runToEnd(world, line, duration = RECONCILE_WAIT) {
  const command = runCommand(world, `${line} -n db -o json`);
  await world.advance(duration);
  const { code, parseJson } = await command;
  return { code, ...parseJson()[0] };
}

/** Each sets up `db/prod` with a backup at 2:00. */
const SETUPS = {
  'a ManagerCluster': (world) => {
    world.putManagerCluster('prod');
    world.putManagerTask('daily', { clusterRef: { kind: 'ManagerCluster', name: 'prod' } });
    return { kind: 'ManagerCluster' };
  },
  'a ScyllaCluster': (world) => {
    world.putScyllaCluster('prod', { backups: [backup] });
    return { kind: 'ScyllaCluster' };
  },
  "the operator's cluster": (world) => {
    const operator = new Operator(world);
    world.putScyllaCluster('prod', { backups: [backup] });
    operator.register();
    operator.declareBackup(backup);
    return { kind: 'ScyllaCluster', operator };
  },
};

async function setUp(t, setupName, simulator = {}) {
  const world = new World(t, { runDuration: HOUR, ...simulator }).withLongWatches();
  const { kind, operator } = SETUPS[setupName](world);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  const suspendUntil = (time) => {
    world.annotate(kind, 'prod', 'suspend-until', time);
    return world.advance(RECONCILE_WAIT);
  };
  return { world, kind, operator, suspendUntil };
}

for (const setupName of Object.keys(SETUPS)) {
  for (const version of ['3.12.0', '3.5.1']) {
    test(`${setupName} on Manager ${version} is resumed on time after a restart, with what it missed`, async (t) => {
      const { world, suspendUntil } = await setUp(t, setupName, { version });
      world.sctool.addTask('db/prod', 'repair', { type: 'repair', schedule: {}, properties: {} });
      world.sctool.addTask('db/prod', 'later', { schedule: { cron: '0 9 * * *' } });
      await suspendUntil(END);
      t.true(isSuspended(world));
      t.is(world.sctool.getTask('db/prod', 'repair').status, 'STOPPED');
      t.regex(
        (await runCommand(world, 'status')).stdout,
        new RegExp(`^db/prod +- .*suspended until ${END}\\n.*backup/daily +Suspended`, 'm'),
      );
      t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);

      await world.restart();
      world.runs.length = 0;
      await world.advanceTo('01T02:59:59');
      t.true(isSuspended(world));
      await world.advanceTo('01T03:00:02');
      t.false(isSuspended(world));
      t.deepEqual(getStartedTasks(world), ['daily', 'repair']);
      t.is(getResumeTask(world), undefined);

      // The annotation remains, but it does not apply to a later suspension.
      setSuspendedInManager(world, true);
      t.deepEqual(await world.recordWrites(() => world.advance(3 * POLL_WAIT)), []);
    });
  }

  test(`the commands suspend and resume ${setupName} without a daemon, and write nothing to Kubernetes`, async (t) => {
    const { world } = await setUp(t, setupName);
    await world.daemon.stop();
    world.clearTraffic();
    t.like(await runToEnd(world, `suspend prod --until ${END}`), {
      code: 0,
      result: 'Suspended',
      until: END,
    });
    await world.advanceTo('01T02:30:00');
    t.true(isSuspended(world));
    t.like(await runToEnd(world, 'resume prod'), { code: 0, result: 'Resumed' });
    t.deepEqual(
      [isSuspended(world), getStartedTasks(world), getResumeTask(world)],
      [false, ['daily'], undefined],
    );
    t.deepEqual(world.kubeWrites, []);
  });

  test(`resume ends the annotation's suspension of ${setupName}, and a new time suspends it again`, async (t) => {
    const { world, kind, suspendUntil } = await setUp(t, setupName);
    await suspendUntil(END);
    const { annotations } = world.get(kind, 'prod').metadata;
    t.like(await runToEnd(world, 'resume prod'), { code: 0, result: 'Resumed' });
    await world.restart();
    t.deepEqual(await world.recordWrites(() => world.advance(2 * POLL_WAIT)), []);
    t.false(isSuspended(world));
    t.deepEqual(world.get(kind, 'prod').metadata.annotations, annotations);
    await suspendUntil('2026-01-01T04:00:00Z');
    t.true(isSuspended(world));
  });

  test(`${setupName} stays suspended if a person had suspended it first`, async (t) => {
    const { world, suspendUntil } = await setUp(t, setupName);
    setSuspendedInManager(world, true);
    world.clearTraffic();
    await suspendUntil('2026-01-01T00:05:00Z');
    await world.advance(10 * MINUTE);
    await suspendUntil(undefined);
    t.true(isSuspended(world));
    t.deepEqual(world.writes, []);
    t.regex(world.getEventMessages('SuspendedByHand')[0], /not resumed at 2026-01-01T00:05:00Z/);
  });

  test(`${setupName} stays suspended while the time cannot be read, and resumes once it is removed`, async (t) => {
    const { world, suspendUntil } = await setUp(t, setupName);
    await suspendUntil(END);
    await suspendUntil('in 2h');
    t.true(isSuspended(world));
    t.regex(world.getEventMessages('InvalidSpec')[0], /suspend-until.*not a date and time/);
    await suspendUntil(undefined);
    t.false(isSuspended(world));
  });
}

test('a suspension is still ours after the operator has dropped our labels while no daemon ran', async (t) => {
  const { world, operator, suspendUntil } = await setUp(t, "the operator's cluster");
  await suspendUntil('2026-01-01T00:10:00Z');
  t.is(operator.register(), 'unchanged');
  await world.daemon.stop();
  t.is(operator.register('a-rotated-token'), 'updated');
  await world.advanceTo('01T00:11:00');
  await world.start();
  await world.advance(RECONCILE_WAIT);
  t.false(isSuspended(world));
  t.is(operator.register('a-rotated-token'), 'unchanged');
});

test("another installation's suspension of the operator's cluster is left alone", async (t) => {
  const { world } = await setUp(t, "the operator's cluster");
  world.sctool.editCluster('db/prod', ({ labels }) => {
    labels['manager-controller.io/suspended'] = 'true';
    labels['manager-controller.io/timed-suspension'] = 'another-uid/2026-01-01T00:00:00Z';
  });
  setSuspendedInManager(world, true);
  t.deepEqual(await world.recordWrites(() => world.advance(3 * POLL_WAIT)), []);
});

test("a person's suspension does not become ours because we had meant to suspend", async (t) => {
  const { world, suspendUntil } = await setUp(t, 'a ScyllaCluster');
  world.annotate('ScyllaCluster', 'prod', 'paused', 'true');
  await suspendUntil('2026-01-01T00:05:00Z');
  setSuspendedInManager(world, true);
  world.annotate('ScyllaCluster', 'prod', 'paused', undefined);
  await world.advance(10 * MINUTE);
  t.true(isSuspended(world));
});

test('a cluster without tasks is resumed too', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod');
  world.annotate('ScyllaCluster', 'prod', 'suspend-until', END);
  await world.start();
  t.true(isSuspended(world));
  world.annotate('ScyllaCluster', 'prod', 'suspend-until', undefined);
  await world.advance(RECONCILE_WAIT);
  t.false(isSuspended(world));
});

test('spec.suspend outlasts the time', async (t) => {
  const { world, suspendUntil } = await setUp(t, 'a ManagerCluster');
  await suspendUntil('2026-01-01T00:05:00Z');
  world.editSpec('ManagerCluster', 'prod', (spec) => (spec.suspend = true));
  await world.advance(RECONCILE_WAIT);
  t.is(world.getStatus('ManagerCluster', 'prod').suspendedUntil, undefined);
  await world.advance(10 * MINUTE);
  t.true(isSuspended(world));
});

test('status shows the end, and a backup still becomes overdue', async (t) => {
  const { world, suspendUntil } = await setUp(t, 'a ManagerCluster');
  const end = '2026-01-09T00:00:00Z';
  await suspendUntil(end);
  t.like(world.getStatus('ManagerCluster', 'prod'), { suspended: true, suspendedUntil: end });
  t.regex(world.getCondition('ManagerTask', 'daily', 'Running').message, new RegExp(`until ${end}$`));
  await world.skip(9 * HOUR);
  t.is(await world.daemon.getMetric('task_overdue'), 1);
  t.is(await world.daemon.getMetric('cluster_suspended'), 1);
});

test('suspending a task lets its run finish, and status says so', async (t) => {
  const { world } = await setUp(t, 'a ManagerCluster');
  world.annotate('ManagerTask', 'daily', 'run-requested-at', 'now');
  await world.advance(RECONCILE_WAIT);
  world.editSpec('ManagerTask', 'daily', (spec) => (spec.suspend = true));
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.getTask('db/prod', 'daily').status, 'RUNNING');
  t.regex(world.getCondition('ManagerTask', 'daily', 'Running').message, /lets its run finish/);
  const { status, detail } = (await runStatus(world)).getItem('db/prod', 'backup/daily');
  t.is(status, 'Running');
  t.regex(detail, /lets this run finish/);
});

test('a suspension that lands after the spec has taken it back is lifted, and a later one by hand is not', async (t) => {
  const world = new World(t);
  world.putSecret('vm', { token: 'token-of-vm' });
  world.put('ManagerCluster', 'vm', { host: '192.0.2.1', authTokenSecretRef: { name: 'vm' } });
  await world.start();
  const path = `/cluster/${world.sctool.getCluster('db/vm').id}/suspended`;
  const isSuspension = (request) => request.method === 'PUT' && request.path.includes(path);
  world.manager.inject({ match: isSuspension, delay: 90 * SECOND, times: 1 });
  for (const suspend of [true, false]) {
    world.edit('ManagerCluster', 'vm', ({ spec }) => void (spec.suspend = suspend));
    await world.advance(5 * SECOND);
  }
  await world.advance(5 * MINUTE);
  t.is(world.writes.filter((write) => write.includes(path)).length, 2);
  t.false(world.manager.call('GET', path));

  world.manager.call('PUT', path, true);
  await world.advance(5 * MINUTE);
  t.true(world.manager.call('GET', path));
});

for (const version of ['3.3.1', '3.5.0', '3.10.0', '3.14.1']) {
  test(`Manager ${version} resumes each cluster by itself, and a later daemon starts what was missed`, async (t) => {
    const { world, suspendUntil } = await setUp(t, 'a ScyllaCluster', { version });
    world.putManagerCluster('vm');
    await suspendUntil(END);
    await runToEnd(world, 'suspend vm --for 5h');
    await world.daemon.stop();
    await world.advanceTo('01T03:00:00');
    t.true(isSuspended(world));
    await world.advanceTo('01T03:02:00');
    t.false(isSuspended(world));
    t.true(world.manager.call('GET', `${world.sctool.getClusterPath('db/vm')}/suspended`));
    t.deepEqual(getStartedTasks(world), []);
    await world.start();
    await world.advance(RECONCILE_WAIT);
    t.deepEqual([getStartedTasks(world), getResumeTask(world)], [['daily'], undefined]);
  });
}

for (const [change, changeObject] of Object.entries({
  deleted: (world) => world.remove('ManagerCluster', 'prod'),
  paused: (world) => world.annotate('ManagerCluster', 'prod', 'paused', 'true'),
  're-created without the annotation': (world) => {
    world.remove('ManagerCluster', 'prod');
    world.putManagerCluster('prod');
  },
})) {
  test(`a suspension ends on time if its object is ${change}`, async (t) => {
    const { world, suspendUntil } = await setUp(t, 'a ManagerCluster');
    await suspendUntil('2026-01-01T00:10:00Z');
    changeObject(world);
    await world.advanceTo('01T00:09:59');
    t.true(isSuspended(world));
    await world.advanceTo('01T00:12:00');
    t.false(isSuspended(world));
  });
}

test("the daemon ends a command's suspension on time, at the end that the last command gave", async (t) => {
  const { world, suspendUntil } = await setUp(t, 'a ScyllaCluster');
  await suspendUntil(END);
  await runToEnd(world, 'suspend prod --until 2026-01-01T00:20:00Z');
  await runToEnd(world, 'suspend prod --until 2026-01-01T00:10:00Z');
  await world.advanceTo('01T00:09:59');
  t.true(isSuspended(world));
  await world.advanceTo('01T00:10:02');
  t.false(isSuspended(world));
  t.deepEqual(await world.recordWrites(() => world.advance(2 * POLL_WAIT)), []);
});

test('a restart of Manager neither ends a suspension early nor loses its end', async (t) => {
  const { world } = await setUp(t, 'a ScyllaCluster');
  await world.daemon.stop();
  await runToEnd(world, 'suspend prod --until 2026-01-01T00:30:00Z');
  world.manager.restart();
  await world.advanceTo('01T00:29:00');
  t.true(isSuspended(world));
  // Manager is down at the end time: its clock is past that time when it starts.
  world.manager.clockSkew = HOUR;
  world.manager.restart();
  await world.advance(10 * SECOND);
  t.false(isSuspended(world));
});

test('a manual suspension that replaces ours is not lifted', async (t) => {
  const { world } = await setUp(t, 'a ScyllaCluster');
  await runToEnd(world, 'suspend prod --for 5m');
  setSuspendedInManager(world, false);
  setSuspendedInManager(world, true);
  await world.advance(POLL_WAIT);
  world.manager.restart();
  await world.advance(10 * MINUTE);
  t.true(isSuspended(world));
  t.like(await runToEnd(world, 'resume prod'), { code: 1, result: 'Failed' });
});

for (const [initiator, resume] of Object.entries({
  'the command': (world) => void runCommand(world, 'resume prod -n db --timeout 0'),
  'the daemon': (world) => world.annotate('ScyllaCluster', 'prod', 'suspend-until', undefined),
})) {
  test(`a resume by ${initiator} waits for runs that are still stopping, and outlasts a restart of Manager`, async (t) => {
    const { world, suspendUntil } = await setUp(t, 'a ScyllaCluster', { version: '3.14.1' });
    world.manager.stopDuration = 8 * MINUTE;
    world.sctool.addTask('db/prod', 'repair', { type: 'repair', schedule: {}, properties: {} });
    await suspendUntil(END);
    await world.advance(2 * MINUTE);
    if (initiator === 'the command') await world.daemon.stop();
    resume(world);
    await world.advance(5 * MINUTE);
    t.true(isSuspended(world));
    await world.advance(70 * SECOND);
    t.false(isSuspended(world));
    world.manager.restart();
    t.false(isSuspended(world));
  });
}

test('resume names the change that ends spec.suspend, and suspend outlasts it', async (t) => {
  const { world } = await setUp(t, 'a ManagerCluster');
  world.editSpec('ManagerCluster', 'prod', (spec) => (spec.suspend = true));
  await world.advance(RECONCILE_WAIT);
  const { code, detail } = await runToEnd(world, 'resume prod');
  t.is(code, 1);
  t.regex(detail, /kubectl -n db patch managercluster prod .*"suspend":false/);

  await runToEnd(world, 'suspend prod --until 2026-01-01T00:10:00Z');
  world.editSpec('ManagerCluster', 'prod', (spec) => (spec.suspend = false));
  await world.advance(RECONCILE_WAIT);
  await world.daemon.stop();
  t.true(isSuspended(world));
  await world.advanceTo('01T00:12:00');
  t.false(isSuspended(world));
});

test('a suspension that Manager rejects leaves no resume task', async (t) => {
  const { world } = await setUp(t, 'a ScyllaCluster');
  world.manager.inject({
    match: ({ method, path }) => method === 'PUT' && path.includes('/suspended'),
    status: 400,
  });
  t.like(await runToEnd(world, 'suspend prod --for 1h'), { code: 1, result: 'Failed' });
  t.deepEqual([isSuspended(world), getResumeTask(world)], [false, undefined]);
});

test("the commands work on the operator's cluster where our CRDs and the daemon were never installed", async (t) => {
  const world = new World(t);
  SETUPS["the operator's cluster"](world);
  for (const plural of [
    'managerclusters',
    'managerclusterconfigs',
    'managertasks',
    'managerrestores',
    'managerpolicies',
    'managerdrills',
  ])
    world.kube.setServed({ apiVersion: 'manager-controller.io/v1alpha1', plural }, false);
  world.clearTraffic();
  t.like(await runToEnd(world, 'suspend prod --for 10m'), { code: 0, result: 'Suspended' });
  t.true(isSuspended(world));
  await world.advance(12 * MINUTE);
  t.false(isSuspended(world));
  t.like(await runToEnd(world, 'suspend prod --for 10m'), { code: 0, result: 'Suspended' });
  t.like(await runToEnd(world, 'resume prod'), { code: 0, result: 'Resumed' });
  t.deepEqual([isSuspended(world), getResumeTask(world), world.kubeWrites], [false, undefined, []]);
});

test("a ManagerClusterConfig's annotation suspends its cluster, and resume overrides it", async (t) => {
  const { world } = await setUp(t, "the operator's cluster");
  world.put('ManagerClusterConfig', 'settings', { clusterRef: { kind: 'ScyllaCluster', name: 'prod' } });
  world.annotate('ManagerClusterConfig', 'settings', 'suspend-until', END);
  await world.advance(RECONCILE_WAIT);
  t.true(isSuspended(world));
  t.like(await runToEnd(world, 'resume prod'), { code: 0, result: 'Resumed' });
  await world.advance(2 * POLL_WAIT);
  t.false(isSuspended(world));
});
