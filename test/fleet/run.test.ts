import test from 'ava';
import { readProgress } from '../../src/tasktypes/lookup.ts';
import { getLeaseName, LEASES } from '../../src/leaderelection/lock.ts';
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { renewLeases, runCommand } from '../world/commands.ts';
import { World } from '../world/world.ts';
import { buildNightlySpec } from './specs.ts';

async function startWorld(t, change = (spec) => spec) {
  const world = new World(t, { runDuration: 20 * SECOND });
  world.putManagerCluster('vm');
  world.put('ManagerTask', 'nightly', change(buildNightlySpec()));
  const daemon = await world.start();
  await world.advance(2 * SECOND);
  const [{ id, type }] = world.sctool.listTasks('db/vm');
  const path = `/cluster/${world.sctool.getCluster('db/vm').id}/task/${type}/${id}`;
  return { world, daemon, path, runs: () => world.manager.call('GET', `${path}/history`) ?? [] };
}

async function runAndWait(world, flags = '', options = {}, ms = MINUTE) {
  const result = runCommand(world, `run -n db nightly --wait${flags}`, options);
  await world.advance(ms);
  return result;
}

test('without --wait it asks for one run, and needs no Manager', async (t) => {
  const { world, runs } = await startWorld(t);
  const network = { manager: () => Promise.reject(new Error('no Manager')) };
  t.like(await runCommand(world, 'run -n db managertask.manager-controller.io/nightly', { network }), {
    code: 0,
    stdout: 'Requested a run of ManagerTask db/nightly\n',
  });
  await world.advance(5 * MINUTE);
  t.is(runs().length, 1);
});

test('--wait follows the run and names its snapshot', async (t) => {
  const { world } = await startWorld(t);
  const { code, stdout, stderr } = await runAndWait(world);
  t.is(code, 0);
  t.is(
    stdout,
    `ManagerTask db/nightly succeeded after 20s: snapshot ${world.manager.listSnapshots()[0].tag}\n`,
  );
  t.regex(stderr, /\[#{15}\.{15}\] +50% +10s +[\d.]+ \wiB of /);
  t.notRegex(stderr.replaceAll('\n', ''), /\p{Cc}/u);
  const onTerminal = await runAndWait(world, '', { terminal: true });
  t.regex(onTerminal.stderr, /^Requested .*\n(\r.\[K\[[#.]{30}\].*){15,}\n$/);
});

test('the exit code is that of this run, not of an earlier one', async (t) => {
  const { world } = await startWorld(t);
  t.is((await runAndWait(world)).code, 0);
  const clearFault = world.manager.failRuns(() => true, 'token-of-vm refused\x1b[2J');
  t.like(await runAndWait(world), {
    code: 2,
    stdout: 'ManagerTask db/nightly failed after 20s: [redacted] refused\\u001b[2J\n',
  });
  clearFault();
  t.like((await runAndWait(world, ' -o json')).parseJson(), { status: 'DONE', name: 'nightly' });
});

test('a run that is already under way is not taken for the requested one', async (t) => {
  const { world, path, runs } = await startWorld(t);
  world.manager.call('PUT', `${path}/start`);
  await world.advance(SECOND);
  const result = await runAndWait(world, ' -o json');
  t.is(runs().length, 2);
  t.is(result.parseJson().runId, runs()[0].id);
});

test('a run that is stopped is a failure', async (t) => {
  const { world, path } = await startWorld(t);
  const result = runAndWait(world, '', {}, 0);
  await world.advance(5 * SECOND);
  world.manager.call('PUT', `${path}/stop`);
  await world.advance(MINUTE);
  t.like(await result, { code: 2 });
  t.regex((await result).stdout, /was stopped/);
});

test('a short outage of Manager is waited out, and a long one ends the wait', async (t) => {
  const { world } = await startWorld(t);
  for (const [outage, code] of [
    [30 * SECOND, 0],
    [3 * MINUTE, 1],
  ]) {
    const result = runCommand(world, 'run -n db nightly --wait');
    await world.advance(5 * SECOND);
    world.manager.down = true;
    await world.advance(outage);
    world.manager.down = false;
    await world.advance(MINUTE);
    t.is((await result).code, code);
  }
});

test('without a daemon it says so, until the timeout or an interrupt', async (t) => {
  const { world, daemon } = await startWorld(t);
  await daemon.stop();
  const { code, stderr } = await runAndWait(world, ' --timeout 30s');
  t.is(code, 1);
  t.regex(stderr, /the daemon is not running\n.*cancels neither.*\nError: timed out after 30s\n$/);

  const abort = new AbortController();
  const interrupted = runCommand(world, 'run -n db nightly --wait', { signal: abort.signal });
  await world.advance(SECOND);
  abort.abort(new Error('received SIGINT'));
  t.is((await interrupted).code, 130);
});

test('nothing is requested of a task that is missing or paused, or that cannot be followed', async (t) => {
  const { world, runs } = await startWorld(t);
  const runExpectingError = async (line) => {
    const { code, stderr } = await runCommand(world, line);
    t.is(code, 1);
    return stderr;
  };
  t.regex(
    await runExpectingError('run -n db nightyl'),
    /no ManagerTask nightyl in namespace db; did you mean "?nightly/,
  );
  t.regex(await runExpectingError('run mtask/nightly'), /no ManagerTask nightly in namespace default/);
  t.regex(await runExpectingError('run -n db weekly-repair'), /a ScyllaCluster's own .*CLUSTER\/TASK/);
  t.regex(await runExpectingError('run db/nightyl'), /no task "nightyl" in namespace db/);
  t.regex(await runExpectingError('run -n db nightly --timeout 1m'), /--timeout needs --wait/);
  world.manager.down = true;
  t.regex(await runExpectingError('run -n db nightly --wait'), /no run was requested/);
  world.manager.down = false;
  world.annotate('ManagerTask', 'nightly', 'paused', 'true');
  t.regex(await runExpectingError('run -n db nightly'), /paused/);
  world.annotate('ManagerTask', 'nightly', 'paused', undefined);
  await world.advance(HOUR);
  t.deepEqual(runs(), []);
});

for (const [section, expected] of [
  [{ repair: {} }, /50% .* token ranges/],
  [{ validateBackup: { location: ['s3:backups'] } }, /100% .* files scanned/],
]) {
  test(`it follows a ${Object.keys(section)}`, async (t) => {
    const { world } = await startWorld(t, ({ backup, ...spec }) => ({ ...spec, ...section }));
    const { code, stderr } = await runAndWait(world);
    t.is(code, 0);
    t.regex(stderr, expected);
  });
}

test('progress of an unknown shape has no share', (t) => {
  for (const type of ['backup', 'repair', 'validate_backup']) {
    for (const wire of [null, 'text', [], [null]]) t.is(readProgress(type, wire).share, undefined);
  }
});

test('a request that is put back to its earlier value is withdrawn, and no scheduled run stands in', async (t) => {
  const { world, daemon, path } = await startWorld(t);
  world.annotate('ManagerTask', 'nightly', 'run-requested-at', 'from-git');
  await world.advance(MINUTE);
  world.annotate('ManagerTask', 'nightly', 'run-requested-at', 'manual');
  await world.advance(2 * MINUTE);
  await daemon.stop();
  const result = runAndWait(world, '', {}, 0);
  await world.advance(5 * SECOND);
  world.annotate('ManagerTask', 'nightly', 'run-requested-at', 'from-git');
  await world.advance(MINUTE);
  world.manager.call('PUT', `${path}/start`);
  await world.advance(MINUTE);
  t.is((await result).code, 1);
  t.regex((await result).stderr, /the request was withdrawn/);
});

test('an old run of a task that is yet to be adopted is not taken for the requested one', async (t) => {
  const world = new World(t, { runDuration: 20 * SECOND });
  const id = world.sctool.addCluster('legacy');
  const task = world.sctool.addTask(id, 'nightly', {
    schedule: { window: ['0:00', '0:30', '1:10', '1:30'] },
  });
  await world.advance(HOUR);
  world.manager.call('PUT', `/cluster/${id}/task/backup/${task}/stop?disable=true`);
  world.putManifests((await runCommand(world, 'import --include-secrets')).stdout);
  world.manager.failRuns(() => true, 'disk full');
  const result = runCommand(world, 'run -n db legacy-nightly --wait');
  await world.start();
  await world.advance(15 * MINUTE);
  t.like(await result, { code: 2, stdout: 'ManagerTask db/legacy-nightly failed after 20s: disk full\n' });
});

test('it gives up once the Lease has had no leader for two minutes, and the request remains', async (t) => {
  const { world, daemon } = await startWorld(t);
  await daemon.stop();
  renewLeases(world);
  const { code, stderr } = await runAndWait(world, '', {}, 3 * MINUTE);
  t.is(code, 1);
  t.regex(stderr, /no daemon leads/);
  await world.start();
  await world.advance(MINUTE);
  t.is(world.runs.length, 1);
});

test('it keeps waiting while the Lease is renewed by a leader whose clock is behind', async (t) => {
  const { world, daemon } = await startWorld(t);
  await daemon.stop();
  const result = runCommand(world, 'run -n db nightly --wait');
  for (let elapsed = 0; elapsed < 4 * MINUTE; elapsed += MINUTE / 4) {
    const renewTime = new Date(world.clock.now() - 5 * MINUTE).toISOString();
    world.kube.put(LEASES, {
      metadata: { namespace: 'scylla-manager', name: getLeaseName(undefined) },
      spec: { holderIdentity: 'replica', leaseDurationSeconds: 60, renewTime },
    });
    await world.advance(MINUTE / 4);
  }
  await world.start();
  await world.advance(2 * MINUTE);
  t.like(await result, { code: 0 });
});
