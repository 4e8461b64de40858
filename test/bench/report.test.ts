import test from 'ava';
import { createEmptyMeasurements } from '../../bench/measure.ts';
import { parseOptions } from '../../bench/options.ts';
import { formatMarkdownTable } from '../../bench/report/markdown.ts';
import { renderGrowthPlot } from '../../bench/report/plot.ts';
import { buildReportRows } from '../../bench/report/rows.ts';
import { computeMedians } from '../../bench/median.ts';
import { createOperatorSubject } from '../../bench/subject.ts';

const traffic = { requests: 4, kilobytes: 4 };
const buildStartFigures = (changes = {}) => ({
  tasksSeconds: 4.5,
  statusSeconds: 10,
  statusWritesEach: 1,
  trafficToTasks: traffic,
  trafficToStatus: traffic,
  cpuSecondsToTasks: 3,
  cpuSeconds: 5,
  peakMiB: 80,
  longestLeaseGapSeconds: 10,
  ...changes,
});
const buildRows = (ours, original, unlimited) =>
  buildReportRows(
    { ...createEmptyMeasurements(), ...ours },
    {
      original: original && { ...createEmptyMeasurements(), ...original },
      unlimited: unlimited && { ...createEmptyMeasurements(), ...unlimited },
    },
    {
      secrets: 5000,
      editFleet: 300,
    },
  );
const findMissedTargets = (...figures) =>
  buildRows(...figures).flatMap(({ figure, met }) => (met === false ? figure.replace(/.*: /, '') : []));

test('a target follows the original that was measured with its defaults, and else its recorded figure', (t) => {
  const buildFigures = (changes) => ({ start: { 1000: buildStartFigures(changes) } });
  const ours = buildFigures({ cpuSeconds: 5.5 });
  const original = buildFigures({ tasksSeconds: 24, statusSeconds: 126, cpuSeconds: 48 });
  const unlimited = buildFigures({ tasksSeconds: 18, statusSeconds: 110, cpuSeconds: 33 });
  t.deepEqual(findMissedTargets(ours), ['CPU, to the last status']);
  t.deepEqual(findMissedTargets(ours, original, unlimited), ['until every task is in Manager']);
  const table = formatMarkdownTable(buildRows(ours, original, unlimited));
  t.regex(table, /in Manager \| 4.5 s \| 24 s \| 5.33 \| 18 s \| 4 \| ≤ 4 s .* \| \*\*missed\*\* \|/);
  t.regex(table, /CPU.* \| 5.5 s \| 48 s \| 8.73 \| 33 s \| 6 \| ≤ 6 s .* \| met \|/);
});

test('memory and a policy have fixed targets with 1,000 clusters', (t) => {
  const buildFigures = (peakMiB, seconds) => ({
    start: { 1000: buildStartFigures({ peakMiB }) },
    policy: { clusters: 1000, seconds, writesPerTask: 2, laterWrites: 0 },
  });
  t.deepEqual(findMissedTargets(buildFigures(125, 20)), []);
  t.deepEqual(findMissedTargets(buildFigures(126, 21)), ['peak memory', 'until it is ready']);
});

test('each figure of several runs is its own median', (t) => {
  const runs = [
    buildStartFigures({ tasksSeconds: 30, peakMiB: 81 }),
    buildStartFigures({ tasksSeconds: 4, peakMiB: 70 }),
    buildStartFigures({ tasksSeconds: 6, peakMiB: 100 }),
  ];
  t.deepEqual(computeMedians(runs), buildStartFigures({ tasksSeconds: 6, peakMiB: 81 }));
  t.like(computeMedians(runs.slice(1)), { tasksSeconds: 5, peakMiB: 85 });
});

test('growth that is faster than linear is a miss', (t) => {
  const large = buildStartFigures({ tasksSeconds: 45, statusSeconds: 100, cpuSeconds: 140, peakMiB: 300 });
  t.deepEqual(findMissedTargets({ start: { 1000: buildStartFigures(), 10000: large } }), ['CPU']);
});

test('a leak is a miss, and so is memory that follows the unrelated Secrets', (t) => {
  const early = { heapMiB: 40, sockets: 10, timers: 20 };
  const buildEnduranceFigures = (late) => ({
    endurance: { clusters: 10, simulatedMinutes: 60, early, late },
  });
  t.deepEqual(findMissedTargets(buildEnduranceFigures({ heapMiB: 41, sockets: 12, timers: 19 })), []);
  t.deepEqual(findMissedTargets(buildEnduranceFigures({ heapMiB: 45, sockets: 30, timers: 90 })), [
    'heap',
    'sockets',
    'timers',
  ]);
  t.is(findMissedTargets({ secrets: { withoutMiB: 70, withMiB: 80 } }).length, 0);
  t.is(findMissedTargets({ secrets: { withoutMiB: 70, withMiB: 81 } }).length, 1);
});

test('what was not measured has no row', (t) => {
  t.deepEqual(buildRows({}), []);
});

test('the plot has a point for each size in each panel, even for one size', (t) => {
  for (const sizes of [
    { 10: buildStartFigures() },
    { 100: buildStartFigures(), 1000: buildStartFigures({ cpuSeconds: 70 }) },
  ]) {
    const svg = renderGrowthPlot([{ name: 'ours', start: sizes }]);
    t.is(svg.match(/<circle/g).length, 4 * Object.keys(sizes).length);
    t.notRegex(svg, /NaN|Infinity|undefined/);
  }
});

test("the original's whole environment is the simulator as its proxy", (t) => {
  const { env } = createOperatorSubject('scylla-operator').buildCommand(
    { kubeconfig: 'kubeconfig' },
    'http://127.0.0.1:5080/api/v1',
  );
  t.deepEqual(env, { HTTP_PROXY: 'http://127.0.0.1:5080' });
});

test('a bad option is named', (t) => {
  for (const option of [
    'sizes=10,x',
    'scenarios=fast',
    'linger=soon',
    'repeat=0',
    'edit-fleet=5',
    'dist=/nonexistent',
  ]) {
    t.throws(() => parseOptions([`--${option}`]), { message: new RegExp(`^--${option.split('=')[0]}\\b`) });
  }
});
