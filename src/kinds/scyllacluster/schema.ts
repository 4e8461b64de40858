/** The part of scylla-operator's ScyllaCluster that concerns Manager. The object is large, so the rest is trimmed. */
import * as z from 'zod/mini';
import {
  type Condition,
  createMinIntSchema,
  createStringOrEmptySchema,
  createStringSchema,
} from '../../api/fields.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import {
  checkLimit,
  parseIntensity,
  parseLocation,
  parseManagerDuration,
  parseSize,
  parseStartDate,
} from '../../api/values.ts';
import type { KubeObject, Resource } from '../../clientset/types.ts';
import { parseCron } from '../../schedule/cron.ts';
import { checkTimezone } from '../../schedule/zone.ts';
import { filterRecords, type JsonObject } from '../../util/json.ts';

/** The operator takes any int64 here, while `z.int()` would refuse one beyond JavaScript's safe integers. */
const int64 = z.number().check(z.refine(Number.isInteger, 'must be a whole number'));
const stringList = z.optional(z.array(z.string()));
const limits = z.optional(z.array(createStringSchema(checkLimit)));

const entry = {
  name: z.optional(z.string()),
  startDate: z.optional(createStringSchema(parseStartDate)),
  interval: z.optional(createStringOrEmptySchema(parseManagerDuration)),
  numRetries: z.optional(int64),
  cron: z.optional(createStringOrEmptySchema((cron) => parseCron(cron, ''))),
  timezone: z.optional(createStringSchema(checkTimezone)),
  retryWait: z.optional(z.string()),
  dc: stringList,
  keyspace: stringList,
};

const backupEntry = z.object({
  ...entry,
  location: z.optional(z.array(createStringSchema(parseLocation))),
  rateLimit: limits,
  retention: z.optional(createMinIntSchema(0)),
  snapshotParallel: limits,
  uploadParallel: limits,
});

const repairEntry = z.object({
  ...entry,
  failFast: z.optional(z.boolean()),
  intensity: z.optional(createStringSchema(parseIntensity)),
  parallel: z.optional(int64),
  smallTableThreshold: z.optional(createStringSchema(parseSize)),
  host: z.optional(z.string()),
  ignoreDownHosts: z.optional(z.boolean()),
});

export const scyllaClusterSpec = z.object({
  backups: z.optional(z.array(backupEntry)),
  repairs: z.optional(z.array(repairEntry)),
});

/** People escape `!` and `*` as they would for a shell, so operator 1.17 drops backslashes, and so do we. */
export const unescapeGlob = (glob: string): string => glob.replaceAll('\\', '');

export type BackupEntry = z.infer<typeof backupEntry>;
export type RepairEntry = z.infer<typeof repairEntry>;

/** The operator's CRD fills these in and an entry's hash covers them, so a manifest needs them before it is planned. */
export const BACKUP_DEFAULTS = { numRetries: 3, retention: 3 } as const;
export const REPAIR_DEFAULTS = {
  numRetries: 3,
  intensity: '1',
  parallel: 0,
  smallTableThreshold: '1GiB',
} as const;

/** In the CRD since operators 1.19 and 1.18. Operator 1.17 neither hashes nor sends them, so neither do we. */
export const IGNORED_ENTRY_FIELDS = ['retryWait', 'ignoreDownHosts'] as const;

export interface ScyllaCluster extends KubeObject {
  readonly spec?: {
    readonly backups?: readonly BackupEntry[];
    readonly repairs?: readonly RepairEntry[];
    readonly externalSeeds?: readonly string[];
  };
  readonly status?: {
    readonly managerId?: string;
    readonly backups?: readonly JsonObject[];
    readonly repairs?: readonly JsonObject[];
    readonly conditions?: readonly (Pick<Condition, 'type'> & Partial<Condition>)[];
  };
}

export const SCYLLA_CLUSTERS: Resource<ScyllaCluster> = {
  apiVersion: 'scylla.scylladb.com/v1',
  kind: 'ScyllaCluster',
  plural: 'scyllaclusters',
};

/** Operator 1.18 and later put this on every ScyllaCluster that they sync; 1.17 never does. */
export const OPERATOR_CONDITION = 'ScyllaDBManagerTaskControllerDegraded';

export interface TrimmedScyllaCluster extends ScyllaCluster {
  /** None of its entries was declared later than this. */
  readonly entriesEditedAt?: number;
  /** Kept outside `status`, so that a change causes no sync. */
  readonly rollingOut?: boolean;
}

export const isOperatorManaged = ({ status }: { readonly status?: unknown }): boolean =>
  filterRecords(getRecordAt(status).conditions).some(({ type }) => type === OPERATOR_CONDITION);

export const isRollingOut = ({ status }: { readonly status?: { readonly conditions?: unknown } }): boolean =>
  filterRecords(status?.conditions).some(
    ({ type, status: value }) =>
      (type === 'Progressing' && value === 'True') || (type === 'Available' && value === 'False'),
  );

interface FieldOwner {
  readonly time?: string;
  readonly fieldsV1?: { readonly 'f:spec'?: object };
}

/** Kubernetes keeps no time for a field, only one for each writer: this is the latest among those who own entries. */
function getEntriesEditTime({ metadata }: ScyllaCluster): number | undefined {
  const { managedFields = [] } = metadata as { managedFields?: readonly FieldOwner[] };
  const times = managedFields.flatMap(({ time = '', fieldsV1 }) => {
    const spec = fieldsV1?.['f:spec'] ?? {};
    return 'f:backups' in spec || 'f:repairs' in spec ? [Date.parse(time) || 0] : [];
  });
  return Math.max(0, ...times) || undefined;
}

export function trimScyllaCluster(object: ScyllaCluster): TrimmedScyllaCluster {
  const { apiVersion, kind, metadata, spec = {}, status = {} } = object;
  return {
    apiVersion,
    kind,
    metadata,
    entriesEditedAt: getEntriesEditTime(object),
    rollingOut: isRollingOut(object) || undefined,
    spec: { backups: spec.backups, repairs: spec.repairs, externalSeeds: spec.externalSeeds },
    status: {
      managerId: status.managerId,
      backups: status.backups,
      repairs: status.repairs,
      // A change to any condition that is kept causes a sync, and the operator changes them all the time.
      conditions: isOperatorManaged(object) ? [{ type: OPERATOR_CONDITION }] : undefined,
    },
  };
}
