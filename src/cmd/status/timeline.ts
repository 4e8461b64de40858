/** Renders a `RunForecast` as a text timeline. */
import type { BucketLoad } from '../../backup/schedule-index.ts';
import {
  CELL_DURATION,
  type RunCollision,
  type RunForecast,
  type TaskTimeline,
} from '../../fleet/forecast.ts';
import { formatTaskLabel } from '../../fleet/status/rows.ts';
import { formatAge, formatCount } from '../../util/format.ts';
import { truncate } from '../../util/text.ts';
import { DAY, formatTimestamp, WEEK } from '../../util/time.ts';
import type { OutputStream } from '../command.ts';
import { printLine, printTable } from '../output.ts';
import { MAX_NAME_LENGTH } from './table.ts';

export const TIMELINE_LEGEND =
  'Each character is 3 hours, in UTC. o: a run starts. X: it collides with another.';

/** As in `Fri 25`. */
const formatDay = (time: number): string => new Date(time).toUTCString().slice(0, 7).replace(',', '');
const formatDayAndTime = (time: number): string =>
  `${formatDay(time)} ${formatTimestamp(time).slice(11, 16)}`;
const getCellStart = (time: number): number => time - (time % CELL_DURATION);

function groupCellsByDay(now: number): number[][] {
  const days: number[][] = [];
  for (let cell = getCellStart(now); cell < now + WEEK; cell += CELL_DURATION) {
    if (days.length === 0 || cell % DAY === 0) days.push([]);
    days.at(-1)?.push(cell);
  }
  return days;
}

function describeCollision({ starting, running, times }: RunCollision): string {
  const [first = { starting: 0, running: 0 }] = times;
  const durationText =
    running.duration === undefined ? '' : ` (its last run took ${formatAge(running.duration)})`;
  const overlapText =
    first.starting === first.running
      ? `starts together with ${formatTaskLabel(running.entry)}`
      : `starts while ${formatTaskLabel(running.entry)} is running${durationText}`;
  const occurrenceText = `${formatCount(times.length, 'time')}, first on ${formatDayAndTime(first.starting)}`;
  return `${starting.entry.cluster}: ${formatTaskLabel(starting.entry)} ${overlapText}: ${occurrenceText}`;
}

/** Each cell shows the peak number of clusters that use the bucket concurrently. */
function buildBucketRow(
  { bucket, clusters, periods, peak }: BucketLoad,
  days: readonly number[][],
  now: number,
): string[] {
  const peakByCell = new Map<number, number>();
  for (const { start, end, clusters: clusterCount } of periods) {
    for (
      let cell = getCellStart(Math.max(start, now));
      cell < Math.min(end, now + WEEK);
      cell += CELL_DURATION
    )
      peakByCell.set(cell, Math.max(peakByCell.get(cell) ?? 0, clusterCount));
  }
  const formatCell = (clusterCount = 0): string => (clusterCount > 9 ? '+' : String(clusterCount || '.'));
  return [
    truncate(bucket, MAX_NAME_LENGTH),
    `${peak.clusters} of ${clusters}, ${formatDayAndTime(peak.start)}`,
    days.map((cells) => cells.map((cell) => formatCell(peakByCell.get(cell))).join('')).join('|'),
  ];
}

export function buildForecastRecord({ timelines, collisions, buckets }: RunForecast): object {
  return {
    buckets: buckets.map(({ bucket, clusters, peak }) => ({
      bucket,
      clusters,
      mostAtOnce: peak.clusters,
      firstAt: formatTimestamp(peak.start),
    })),
    timeline: timelines.map(({ entry, task: { type, name, id }, runs }) => ({
      cluster: entry.cluster,
      type,
      name,
      taskId: id,
      runs: runs.map((time) => formatTimestamp(time)),
    })),
    collisions: collisions.map(({ starting, running, times }) => ({
      cluster: starting.entry.cluster,
      starting: formatTaskLabel(starting.entry),
      running: formatTaskLabel(running.entry),
      times: times.map((item) => formatTimestamp(item.starting)),
    })),
  };
}

export function printTimeline(
  out: OutputStream,
  { timelines, collisions, buckets }: RunForecast,
  now: number,
): void {
  const collisionCells = new Map<TaskTimeline, Set<number>>();
  for (const collision of collisions) {
    for (const side of ['starting', 'running'] as const) {
      const cells = collision.times.map((item) => getCellStart(Math.max(item[side], now)));
      collisionCells.set(
        collision[side],
        new Set([...(collisionCells.get(collision[side]) ?? []), ...cells]),
      );
    }
  }
  const days = groupCellsByDay(now);
  const rows = timelines.map((timeline) => {
    const runCells = new Set(timeline.runs.map((time) => getCellStart(Math.max(time, now))));
    const formatCell = (cell: number): string =>
      collisionCells.get(timeline)?.has(cell) ? 'X' : runCells.has(cell) ? 'o' : '.';
    const text = days.map((cells) => cells.map(formatCell).join('')).join('|');
    const names = [timeline.entry.cluster, formatTaskLabel(timeline.entry)].map((name) =>
      truncate(name, MAX_NAME_LENGTH),
    );
    return [...names, { text, style: collisionCells.has(timeline) ? 'red' : undefined } as const];
  });
  const dayLabels = days.map((cells) => {
    const name = formatDay(cells[0] ?? now);
    return (name.length <= cells.length ? name : cells.length >= 3 ? name.slice(0, 3) : '').padEnd(
      cells.length,
    );
  });
  printTable(out, ['CLUSTER', 'TASK', dayLabels.join('|')], rows);
  if (buckets.length > 0) {
    printLine(out);
    const loads = buckets.map((load) => buildBucketRow(load, days, now));
    printTable(out, ['BUCKET', 'CLUSTERS AT ONCE', dayLabels.join('|')], loads);
  }
  if (collisions.length > 0) printLine(out);
  for (const collision of collisions) {
    printLine(out, { text: 'Collision: ', style: 'red' }, describeCollision(collision));
  }
}
