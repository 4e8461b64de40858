import { readFileSync } from 'node:fs';
import { Registry } from '@prometheus-io/client';
import test from 'ava';
import { parse } from 'yaml';
import { getMetricDefinitions } from '../../scripts/docs/metric-table.ts';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { createEventLoopMonitor, registerProcessMetrics } from '../../src/server/metrics-routes.ts';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import {
  advanceUntilEnded,
  putDrill,
  putFailedReset,
  SOURCE,
  startDrillWorld,
} from '../controller/drill/drills.ts';
import { BACKUP, buildYearlySpec, clusterRef, HOST, location, notAfter } from '../world/fixtures.ts';
import { World } from '../world/world.ts';
import { simulateShardOverlap } from './healthy-world.ts';

const readRepositoryFile = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
const rules = parse(readRepositoryFile('deploy/chart/files/alerts.yaml')).groups.flatMap(
  (group) => group.rules,
);
/** Prometheus adds these. */
const TARGET_LABELS = ['job', 'instance'];

function parseSeries(text) {
  return [...text.matchAll(/^(\w+)(\{.*\})? (\S+)$/gm)].map(([, name, labels = '', value]) => ({
    id: name + labels,
    name,
    labels: [...labels.matchAll(/(\w+)="(?:[^"\\]|\\.)*"/g)].map(([, key]) => key),
    value: Number(value),
  }));
}

/** A fleet with a series of every metric, except those about recovery. */
async function startFleet(t) {
  const world = new World(t);
  const registry = new Registry();
  registerProcessMetrics(registry);
  createEventLoopMonitor(registry, world.clock);
  world.putManagerCluster('vm');
  world.putManagerTask('once', { schedule: {} });
  world.putManagerTask('invalid', { schedule: { cron: 'never' } });
  world.putManagerTask('rival', { name: 'once' });
  world.putScyllaCluster('prod', { repairs: [{ name: 'weekly', cron: '@weekly' }] });
  world.put(
    'ManagerPolicy',
    'none',
    { clusterSelector: { matchLabels: { a: 'b' } }, tasks: [{ name: 'r', repair: {} }] },
    { namespace: undefined },
  );
  await world.start({}, { registry });
  world.manager.call('POST', `/cluster/${world.sctool.getCluster('db/prod').id}/tasks`, {
    type: 'repair',
    name: 'by-hand',
    properties: {},
  });
  await world.advance(2 * MINUTE);
  return { world, scrape: () => registry.metrics() };
}

/** A fleet that has been backed up, repaired, restored and drilled. */
async function startRecoveredFleet(t) {
  const world = await startDrillWorld(t);
  putFailedReset(world);
  world.putScyllaCluster('deleted', { backups: [BACKUP] });
  world.putManagerCluster('vm');
  world.putManagerTask('daily', buildYearlySpec('backup', { backup: { location } }));
  world.putManagerTask('weekly', buildYearlySpec('repair', { repair: {} }));
  world.putManagerCluster('partial', { host: '192.0.2.7' });
  world.putManagerTask('users', {
    ...buildYearlySpec('backup', { backup: { location, keyspace: ['app.users'] } }),
    clusterRef: { ...clusterRef, name: 'partial' },
  });
  for (const task of ['users', 'daily', 'weekly']) {
    await world.advance(MINUTE);
    world.annotate('ManagerTask', task, 'run-requested-at', '1');
  }
  await world.advance(2 * MINUTE);
  putDrill(world);
  await advanceUntilEnded(world);

  // One restore is still running at the scrape, and the other has been stopped halfway.
  world.manager.runDuration = 10 * MINUTE;
  const restore = { snapshot: { latest: true }, notAfter, content: 'Tables' };
  world.put('ManagerRestore', 'running', { ...restore, clusterRef: SOURCE });
  world.put('ManagerRestore', 'stopped', { ...restore, clusterRef });
  await world.advance(4 * MINUTE);
  world.remove('ManagerRestore', 'stopped');
  world.remove('ScyllaCluster', 'deleted');
  await simulateShardOverlap(world);
  return world;
}

/** Has a series of every metric. */
const scrapeAllMetrics = async (t) =>
  [await (await startFleet(t)).scrape(), await (await startRecoveredFleet(t)).daemon.scrapeMetrics()].join(
    '\n',
  );

test('the definitions that metrics.md is written from have every metric of a scrape, with its labels', async (t) => {
  const text = await scrapeAllMetrics(t);
  const series = parseSeries(text);
  const families = new Set([...text.matchAll(/^# TYPE (\w+)/gm)].map(([, family]) => family));
  const scraped = [...families].map((family) => [
    family,
    series.find(({ name }) => name === family || name === `${family}_sum`)?.labels.sort(),
  ]);
  t.deepEqual(
    getMetricDefinitions()
      .map(({ name, labelNames }) => [name, [...labelNames].sort()])
      .sort(),
    scraped.sort(),
  );
});

test('every metric and label that an alert or the dashboard uses is in a scrape', async (t) => {
  const series = parseSeries(await scrapeAllMetrics(t));
  const queries = rules.map(({ expr, annotations }) => [expr, ...Object.values(annotations)]);
  JSON.parse(readRepositoryFile('deploy/chart/files/dashboard.json'), (_key, value) => {
    const expr = value?.expr ?? (value?.type === 'query' && value.query);
    if (expr) queries.push([expr, value.legendFormat ?? '']);
    return value;
  });
  t.true(queries.length > rules.length);

  for (const [expr, ...templates] of queries) {
    const names = expr.match(/\b(manager_controller|workqueue|process|nodejs)_\w+/g);
    const found = names.map((name) => series.find((item) => item.name === name));
    t.false(found.includes(undefined), expr);
    const used = [
      ...expr.matchAll(/(\w+)(?:=~?|![=~])"/g),
      ...expr.matchAll(/\b(?:by|on) \(([^)]*)\)/g),
      ...expr.matchAll(/^label_values\(.*, (\w+)\)$/g),
      ...templates.join().matchAll(/\{\{ ?(?:\$labels\.)?(\w+)/g),
    ].flatMap(([, list]) => list.split(', '));
    t.deepEqual(
      used.filter((label) => ![...TARGET_LABELS, ...found[0].labels].includes(label)),
      [],
      expr,
    );
  }
});

test('series have the values of their objects, and vanish with them', async (t) => {
  const { world, scrape } = await startFleet(t);
  const getValues = async () =>
    Object.fromEntries(
      parseSeries(await scrape()).map(({ id, value }) => [id.replace('manager_controller_', ''), value]),
    );
  const [vm, prod] = ['vm', 'prod'].map((name) => `namespace="db",cluster="${name}"`);
  const [once, invalid, weekly] = [
    `${vm},type="backup",task="once",task_name="once"`,
    `${vm},type="backup",task="invalid",task_name="invalid"`,
    `${prod},type="repair",task="weekly",task_name="weekly"`,
  ];
  t.like(await getValues(), {
    [`task_last_success_timestamp_seconds{${once}}`]: Date.parse('2026-01-01T00:00:02Z') / 1000,
    [`task_last_failure_timestamp_seconds{${once}}`]: 0,
    [`task_next_run_timestamp_seconds{${weekly}}`]: Date.parse('2026-01-04T00:00:00Z') / 1000,
    [`task_state{${once},state="DONE"}`]: 1,
    [`task_overdue{${weekly}}`]: 0,
    [`task_failing{${weekly}}`]: 0,
    [`task_ready{${weekly}}`]: 1,
    [`task_ready{${invalid}}`]: 0,
    [`task_health_unknown{${invalid}}`]: 1,
    [`task_overdue{${invalid}}`]: undefined,
    [`cluster_ready{${prod}}`]: 1,
    [`cluster_suspended{${vm}}`]: 0,
    [`conflicts{${vm}}`]: 1,
    [`conflicts{${prod}}`]: 0,
    [`withheld{${vm},reason="InvalidSpec"}`]: 1,
    [`undeclared_tasks{${prod},standing="unmanaged"}`]: 1,
    manager_up: 1,
    leader: 1,
    orphans: 0,
    leftovers: 0,
    deletions_withheld: 0,
  });

  const findSeriesIds = async (text) => Object.keys(await getValues()).filter((id) => id.includes(text));
  world.remove('ScyllaCluster', 'prod');
  world.remove('ManagerTask', 'invalid');
  await world.advance(5 * SECOND);
  t.deepEqual(
    [await findSeriesIds(prod), await findSeriesIds('invalid'), (await getValues()).orphans],
    [[], [], 1],
  );

  world.manager.down = true;
  await world.advance(2 * MINUTE);
  for (const name of ['once', 'rival']) world.remove('ManagerTask', name);
  world.remove('ManagerCluster', 'vm');
  await world.advance(5 * SECOND);
  t.deepEqual([await findSeriesIds('namespace="'), (await getValues()).manager_up], [[], 0]);
});

test('objects with equal labels share one series, which shows the worse health', async (t) => {
  const world = new World(t);
  const odd = 'a"b\\c';
  world.put('ManagerCluster', 'vm', { host: HOST, name: 'another' });
  world.putManagerTask('once', { schedule: { numRetries: 0 }, backup: { location: ['s3:full'] } });
  world.putScyllaCluster('vm', { backups: [{ name: 'once', location }], repairs: [{ name: odd }] });
  world.manager.failRuns(({ properties }) => properties.location?.[0] === 's3:full', 'disk full');
  const daemon = await world.start();
  await world.advance(2 * MINUTE);

  const ids = parseSeries(await daemon.scrapeMetrics()).map(({ id }) => id);
  t.is(new Set(ids).size, ids.length);
  t.true(ids.some((id) => id.includes(`task=${JSON.stringify(odd)}`)));
  t.is(world.manager.listSnapshots().length, 1);
  t.is(await daemon.getMetric('task_failing', { task: 'once' }), 1);
  t.is(await daemon.getMetric('task_last_success_timestamp_seconds', { task: 'once' }), 0);
});

test('a leader that cannot read the state ConfigMap has fresh caches, and only lacks manager_up', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily');
  world.kube.setForbidden(CONFIG_MAPS, true);
  const daemon = await world.start();
  await world.advance(15 * MINUTE);
  const getValues = await Promise.all(
    ['leader', 'manager_up', 'task_ready'].map((name) => daemon.getMetric(name)),
  );
  t.deepEqual(getValues, [1, undefined, undefined]);
  t.true((await daemon.getMetric('informer_staleness_seconds')) < 120);
});
