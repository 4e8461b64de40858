/** Applies the omissions of a cluster's backups to its recovery point objective. Pure. */
import { findOmittedParts } from '../../backup/data-parts.ts';
import type { Properties } from '../../model/index.ts';
import { parseOwnerLabel } from '../../planner/labels.ts';
import { isSnapshotTask } from '../../planner/task-health.ts';
import type { WithNotes } from './audit.ts';
import type { ClusterHistory } from './history.ts';
import { type IntervalCompliance, replaceOutcome, type TimePeriod } from './interval-compliance.ts';
import { listPossibleValues } from './timelines.ts';

/**
 * `selections` are those of the backups during `part`. If they omit data, the time is missed where a schema shows that
 * the data existed and the selections are certain, and otherwise it is unknown.
 */
export function applyOmissions(
  compliance: IntervalCompliance,
  selections: readonly Properties[],
  part: TimePeriod,
  { logs, schemas, environment: { datacenters } }: ClusterHistory,
): WithNotes<IntervalCompliance> {
  const timeline = schemas.map(({ time, grace }) => ({ time, value: grace }));
  const possibleSchemas = schemas.length > 0 ? listPossibleValues(timeline, part) : [undefined];
  const omissions = possibleSchemas.map((schema) => findOmittedParts(selections, { schema, datacenters })[0]);
  const omitted = omissions.find((item) => item !== undefined);
  if (!omitted || selections.length === 0) return { value: compliance, notes: [] };
  const hasScopeHistory = logs.every(({ task }) => !isSnapshotTask(task) || parseOwnerLabel(task.labels));
  const certainFrom = schemas.at(hasScopeHistory ? 0 : -1)?.time ?? Infinity;
  const isCertain = part.from >= certainFrom && omissions.every((item) => item?.tables);
  const data = omitted.tables ? `table ${omitted.tables.table}` : 'some tables, if others exist';
  return {
    value: replaceOutcome(compliance, 'met', isCertain ? 'missed' : 'unknown'),
    notes: [
      `Its backups omitted ${data}${omitted.datacenter ? ` in datacenter ${omitted.datacenter}` : ''}.`,
    ],
  };
}
