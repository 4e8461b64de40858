/** The part of scylla-operator's ScyllaDBManagerTask that the controller reads. */
import * as z from 'zod/mini';
import { createStringOrEmptySchema, createStringSchema } from '../../api/fields.ts';
import { parseStartDate } from '../../api/values.ts';
import type { KubeObject, Resource } from '../../clientset/types.ts';
import { parseCron } from '../../schedule/cron.ts';
import { SCYLLADB_DATACENTERS } from '../scylladb/schema.ts';

const stringList = z.optional(z.array(z.string()));

/** Manager validates the properties, so only the schedule is parsed here. */
const taskOptions = z.object({
  cron: z.optional(createStringOrEmptySchema((cron) => parseCron(cron, ''))),
  startDate: z.optional(createStringSchema(parseStartDate)),
  numRetries: z.optional(z.number()),
  retryWait: z.optional(z.string()),
  dc: stringList,
  keyspace: stringList,
  location: stringList,
  retention: z.optional(z.number()),
  rateLimit: stringList,
  snapshotParallel: stringList,
  uploadParallel: stringList,
});

export const scyllaDbManagerTaskSpec = z.object({
  scyllaDBClusterRef: z.object({ kind: z.string(), name: z.string() }),
  type: z.enum(['Backup', 'Repair']),
  backup: z.optional(taskOptions),
  repair: z.optional(taskOptions),
});

export interface ScyllaDbManagerTask extends KubeObject {
  readonly spec?: Partial<z.infer<typeof scyllaDbManagerTaskSpec>> & {
    /** Set by trimming, which drops the operator's annotations. */
    readonly nameOverride?: string;
  };
  readonly status?: {
    readonly conditions?: unknown;
    /** Set by trimming: the message of a true `Degraded` condition. */
    readonly error?: string;
  };
}

export const SCYLLADB_MANAGER_TASKS: Resource<ScyllaDbManagerTask> = {
  apiVersion: SCYLLADB_DATACENTERS.apiVersion,
  kind: 'ScyllaDBManagerTask',
  plural: 'scylladbmanagertasks',
};

/** Replaces the object's name as the task's name in Manager. */
export const TASK_NAME_OVERRIDE = 'internal.scylla-operator.scylladb.com/scylladb-manager-task-name-override';
