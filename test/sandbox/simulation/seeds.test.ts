import { readFileSync } from 'node:fs';
import test from 'ava';
import { parse } from 'yaml';
import {
  FAILING_ALERT,
  HEALTH_UNKNOWN_ALERT,
  OBSERVABILITY_ALERTS,
  OVERDUE_ALERT,
} from '../../../sandbox/simulation/alert-oracle.ts';
import { describeFailure, buildRange, runSeeds } from '../../../sandbox/simulation/pool.ts';
import { EXTERNAL_ACTS } from '../../../sandbox/simulation/snapshots/external-acts.ts';
import { ANOMALY_ALERT, STOPPED_ALERT } from '../../../sandbox/simulation/snapshots/oracle.ts';
import { findSeedsWithVariants, SCENARIO_VARIANTS } from '../../../sandbox/simulation/variants.ts';

const SEEDS = 200;

/** A change to the scenario that stopped reaching one of these would leave its rules unchecked. */
const REACHED = [
  ...['lost reply', 'lost request', 'error after commit', 'slow request', 'hang'],
  ...['kube 409', 'kube 410', 'kube 429', 'kube 500', 'manager 429', 'manager 503'],
  ...['silent watches', 'cut watches', 'compacted history', 'stale cache'],
  ...['crash before a call', 'crash after a call', 'pause before a call', 'paused leader', 'Lease lost'],
  ...['Manager restart', 'Manager wipe', 'Manager outage', 'API server outage', 'hand edit'],
  ...[
    'create cluster',
    'update cluster',
    'strip cluster',
    'suspend cluster',
    'resume cluster',
    'delete cluster',
  ],
  ...['create task', 'start task', 'update task', 'disable task', 'stop task', 'delete task'],
  ...['purged by: retention', 'purged by: confirmation', 'backup stopped', 'uninstall'],
  ...['restore hold enforced', 'legal hold enforced', 'anomaly hold enforced'],
  ...['tiers added', 'tiers changed', 'tiers removed', 'tier purged'],
  ...['change confirmed', 'deletion confirmed', 'anomaly confirmed'],
  ...['snapshot purged', 'restore finished', 'deletions confirmed'],
  ...['backup failing', 'backup overdue', 'edit that purges', 'Manager clock skew', 'etcd rollback'],
  ...['operator write', 'copy', 'bad depth', 'bad shape', 'empty reply', 'child written'],
  ...['timed suspension', 'suspend exits 0', 'resume exits 0', 'command killed', 'daemon downtime'],
];

/** The first seed of each variant, in reverse order. */
const REPLAYED_SEEDS = [
  ...new Set(SCENARIO_VARIANTS.flatMap((variant) => findSeedsWithVariants([variant], 1, 1))),
].sort((a, b) => b - a);

/** On one thread, because each thread spends as long on optimizing the code as dozens of seeds then take. */
async function collectResults() {
  const results = [];
  const seeds = [...buildRange(1, SEEDS), ...REPLAYED_SEEDS];
  await runSeeds(seeds, (result) => void results.push(result), { threads: 1 });
  return { results: results.slice(0, SEEDS), replays: results.slice(SEEDS) };
}

let sharedRun;
const getSharedResults = () => (sharedRun ??= collectResults());

test.serial(
  `under ${SEEDS} seeds of faults the safety rules hold, and then it converges and goes quiet`,
  async (t) => {
    const { results } = await getSharedResults();

    t.is(results.length, SEEDS);
    for (const result of results.filter(({ violation }) => violation)) t.fail(describeFailure(result, 40));
    t.deepEqual(
      REACHED.filter((what) => !results.some(({ tally }) => tally[what] > 0)),
      [],
    );
  },
);

test.serial('a seed replays identically, whatever ran before it', async (t) => {
  const { results, replays } = await getSharedResults();

  t.is(replays.length, REPLAYED_SEEDS.length);
  for (const { seed, trace } of replays) t.deepEqual(trace, results[seed - 1].trace, `seed ${seed}`);
  t.notDeepEqual(replays[0].trace, replays[1].trace);
});

test('each metric that the oracle accepts is tested in the same way by a shipped alert', (t) => {
  const { groups } = parse(readFileSync('deploy/chart/files/alerts.yaml', 'utf8'));
  const rules = groups.flatMap(({ rules }) => rules);
  const criticalAlerts = [STOPPED_ALERT, ANOMALY_ALERT];
  for (const { name } of criticalAlerts)
    t.is(rules.find(({ alert }) => alert === name).labels.severity, 'critical');
  for (const { name, metric, test: comparison } of [
    OVERDUE_ALERT,
    FAILING_ALERT,
    HEALTH_UNKNOWN_ALERT,
    ...OBSERVABILITY_ALERTS,
    ...criticalAlerts,
  ]) {
    const { expr } = rules.find(({ alert }) => alert === name);
    t.regex(expr, new RegExp(`manager_controller_${metric}\\{[^}]*\\}\\)+ ${comparison}\\b`));
  }
});

test('the manual lists exactly the causes of snapshot loss that the oracle excuses', (t) => {
  const [, section] = readFileSync('docs/reference/safety.md', 'utf8').split(
    '## What can still lose snapshots',
  );
  // The first two rows are the header and its separator.
  const causes = section
    .matchAll(/^\| (.+?) \|/gm)
    .drop(2)
    .map(([, cell]) => cell)
    .toArray();
  t.deepEqual(causes, Object.values(EXTERNAL_ACTS));
});
