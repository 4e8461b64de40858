/** What a cluster's grace and schema were at each time, as far as the daemon's record and the bucket show it. Pure. */
import type { InventoryRecord } from '../../model/inventory.ts';
import type { SchemaObservation } from '../../observer/observed/schema-history.ts';
import { DEFAULT_GRACE } from '../../tasktypes/table-summary.ts';
import type { TimePeriod } from './interval-compliance.ts';

export interface Observation<T> {
  readonly time: number;
  readonly value: T;
}

/** Oldest first. Between two observations, either value may have applied. */
export type Timeline<T> = readonly Observation<T>[];

/** The values that may have applied during `part`, which spans none of `listChangeTimes`. */
export function listPossibleValues<T>(timeline: Timeline<T>, part: TimePeriod): T[] {
  const neighbours = [
    timeline.findLast(({ time }) => time <= part.from),
    timeline.find(({ time }) => time > part.from),
  ];
  return [...new Set(neighbours.flatMap((observation) => (observation ? [observation.value] : [])))];
}

/** The times at which `listPossibleValues` can change. */
export const listChangeTimes = <T>(timeline: Timeline<T>): number[] =>
  timeline.flatMap(({ time, value }, index) =>
    [timeline[index - 1], timeline[index + 1]].some((other) => other && other.value !== value) ? time : [],
  );

/**
 * The smallest grace over time. `current` is today's, and since when that is known. Before the first observation, the
 * grace may also have been ScyllaDB's default, unless no observation has a deadline.
 */
export function buildGraceTimeline(
  { graceHistory = [], schema }: Partial<InventoryRecord>,
  schemas: readonly SchemaObservation[],
  current: Observation<number>,
): Timeline<number> {
  const recorded = graceHistory.flatMap(({ from, period }, index) => [
    { time: from, value: period },
    { time: graceHistory[index + 1]?.from ?? Math.max(from, schema?.checkedSuccess ?? from), value: period },
  ]);
  const recordStart = recorded[0]?.time ?? current.time;
  const observations = [
    ...schemas.flatMap(({ time, grace }) => (time < recordStart ? { time, value: grace.period } : [])),
    ...recorded,
    { ...current, time: Math.max(current.time, recorded.at(-1)?.time ?? -Infinity) },
  ];
  return observations.every(({ value }) => value === Infinity)
    ? observations
    : [{ time: -Infinity, value: DEFAULT_GRACE }, ...observations];
}
