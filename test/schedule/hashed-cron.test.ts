import test from 'ava';
import * as fc from 'fast-check';
import { parseCron } from '../../src/schedule/cron.ts';
import { parseHashedCron, resolveHashedCron } from '../../src/schedule/hashed-cron.ts';
import { runCommand } from '../world/commands.ts';
import { World } from '../world/world.ts';

const names = { namespace: 'db', cluster: 'vm', task: 'nightly' };

test('the values chosen for H are a stored format', (t) => {
  for (const [cron, resolvedCron] of [
    ['H H(1-4) * * *', '16 2 * * *'],
    ['H H H H H H', '36 16 13 13 10 5'],
    ['H/15 H(8-19)/4 * * H(MON-FRI)', '1-59/15 9-19/4 * * 4'],
    ['TZ=Hongkong 0 H(0-5),H(12-17) * * THU', 'TZ=Hongkong 0 1,13 * * THU'],
  ]) {
    t.is(resolveHashedCron(cron, names), resolvedCron);
  }
});

test('a cron without H is not touched, whatever its zone or days are called', (t) => {
  for (const cron of ['0  2 * * THU', 'TZ=Hongkong 0 2 * * MON,THU', '@hourly', '@every 1h', ''])
    t.is(resolveHashedCron(cron, names), cron);
});

test('any names give a cron that Manager reads, within the ranges', async (t) => {
  const name = fc.string();
  const property = fc.property(fc.record({ namespace: name, cluster: name, task: name }), (any) => {
    const cron = resolveHashedCron('H/15 H(1-4) H H H(MON-FRI)', any);
    return parseCron(cron, '').ok && /^(\d|1[0-4])-59\/15 [1-4] (1?\d|2[0-8]) \d+ [1-5]$/.test(cron);
  });
  await fc.assert(property, { seed: 1 });
  t.pass();
});

test('clusters of one name in many namespaces are spread evenly', (t) => {
  const hours = [0, 0, 0, 0];
  for (let i = 0; i < 1000; i++)
    hours[resolveHashedCron('0 H(0-3) * * *', { ...names, namespace: `n${i}` })[2]]++;
  t.true(hours.every((count) => count > 200 && count < 300));
});

test('a wrong H is refused with its field and the fix', (t) => {
  for (const [cron, error] of [
    ['H(1) * * * *', 'minute "H(1)" is none of H, H(1-4), H/15 and H(0-29)/10'],
    ['0 H(22-2) * * *', 'hour "H(22-2)" runs backwards; put the lower value first'],
    ['0 H(1-24) * * *', 'hour "H(1-24)" is outside 0-23'],
    ['0 0 H(1-31) * *', 'day of month "H(1-31)" is outside 1-28'],
    ['H/0 * * * *', 'minute "H/0" needs a step from 1 to 60'],
    ['0 H(1-4)/6 * * *', 'hour "H(1-4)/6" needs a step from 1 to 4'],
    ['0 0 31 H *', 'month "H" needs a day that every month has, from 1 to 28'],
    ['H H * *', 'has 4 fields; write five, as in "0 2 * * *", or six with seconds first'],
  ]) {
    t.deepEqual(parseHashedCron(cron), { ok: false, error });
  }
});

const buildManifest = (cron, namespace) =>
  JSON.stringify({
    apiVersion: 'manager-controller.io/v1alpha1',
    kind: 'ManagerTask',
    metadata: { name: 'nightly', namespace },
    spec: { clusterRef: { kind: 'ManagerCluster', name: 'vm' }, schedule: { cron }, repair: {} },
  });

test('validate, plan, Manager, status and the timeline all show the same value for H', async (t) => {
  const [input, resolvedCron] = [
    buildManifest('H H(1-4) * * *', 'db'),
    resolveHashedCron('H H(1-4) * * *', names),
  ];
  const world = new World(t);
  world.putManagerCluster('vm');
  await world.start();
  const { schedules } = (await runCommand(world, 'validate - -o json', { input })).parseJson();
  t.is(schedules[0].schedule, resolvedCron);
  t.true((await runCommand(world, 'plan -f -', { input })).stdout.includes(resolvedCron));

  world.putManifests(input);
  await world.advance();
  t.like(world.getStatus('ManagerTask', 'nightly'), {
    schedule: resolvedCron,
    nextRun: schedules[0].nextRuns[0],
  });
  const timeline = await runCommand(world, 'status --timeline -o json');
  t.true(timeline.stdout.includes(schedules[0].nextRuns[0].slice(0, 16)));

  world.putManagerCluster('another');
  await world.advance();
  t.deepEqual(await world.recordWrites(() => world.restart()), []);
});

test('validate names no time where the namespace is missing, and still finds a cron that never fires', async (t) => {
  const validate = (cron) => runCommand(new World(t), 'validate -', { input: buildManifest(cron) });
  t.regex((await validate('H H * * *')).stdout, /H H \* \* \* +picked for each cluster and namespace/);
  t.regex((await validate('H H 31 2 *')).stdout, /"H H 31 2 \*" never fires/);
});
