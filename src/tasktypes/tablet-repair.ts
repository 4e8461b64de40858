/** Repairs every tablet table in turn. It has no properties, ends at the first failure and never resumes. */
import * as z from 'zod/mini';
import { optional } from '../api/fields.ts';
import {
  computeFraction,
  findFailedTables,
  getRecordsAt,
  type RunDetail,
  type TaskProgress,
} from './run-progress.ts';
import type { TaskType } from './task-type.ts';

function readProgress(wire: unknown): TaskProgress {
  const tables = getRecordsAt(wire, 'tables');
  // Manager also gives a completion time to the table that failed.
  const done = tables.filter((table) => table.completed_at && !table.error).length;
  return {
    share: computeFraction(done, tables.length),
    text: tables.length > 0 ? `${done} of ${tables.length} tables` : '',
  };
}

const readDetail = (wire: unknown): RunDetail => ({
  nodes: [],
  failures: findFailedTables(getRecordsAt(wire, 'tables')),
});

export const tabletRepair = {
  name: 'tablet_repair',
  since: '3.8.0',
  section: {
    field: 'tabletRepair',
    schema: optional(
      z.object({}),
      'Makes this a task that repairs every table that uses tablets. It has no fields: write {}. ' +
        'Needs Manager 3.8 and ScyllaDB 2025.1.',
    ),
  },
  properties: [],
  defaultDeletionPolicy: 'Delete',
  locks: 'type',
  getRepairedKinds: () => ['tablets'],
  readProgress,
  readDetail,
} as const satisfies TaskType;
