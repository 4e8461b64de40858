/** Translates a ScyllaCluster and its `backups` and `repairs`, as operator 1.17's controller would send them. */
import { type FieldProblem, GROUP, OPERATOR_OPT_OUT } from '../../api/names.ts';
import { parseIntensity, parseManagerDuration, parseStartDate } from '../../api/values.ts';
import { getRevisionFields } from '../../model/cluster-settings.ts';
import {
  type ClusterRegistration,
  type DesiredCluster,
  type DesiredTask,
  type Labels,
  type Resolved,
  type TaskSpec,
  ZERO_DURATION,
} from '../../model/index.ts';
import { formatTaskTitle } from '../../model/names.ts';
import { computeClusterHash, computeOperatorHash } from '../../model/operator-hash.ts';
import type { PreviousRunState } from '../../model/status-input.ts';
import type { CredentialReader } from '../../observer/desired/credential-reader.ts';
import { AGENT_TOKEN_KEY } from '../../observer/desired/secret-cache.ts';
import {
  createInvalidSpec,
  createResolved,
  unwrapValidated,
  type ValidatedCluster,
} from '../../observer/desired/source.ts';
import { OPERATOR_HASH } from '../../planner/labels.ts';
import { asksForConfirmation } from '../../planner/purge-confirmation.ts';
import { UNEXPLAINED_FAILURE } from '../../status/run-status.ts';
import { getTaskType } from '../../tasktypes/lookup.ts';
import { getVersionRequirements, toProperties } from '../../tasktypes/properties.ts';
import type { TaskProperty } from '../../tasktypes/task-type.ts';
import { computeDigest } from '../../util/digest.ts';
import { isRecord, type JsonObject } from '../../util/json.ts';
import { formatTimestamp } from '../../util/time.ts';
import {
  hasOperatorOptOut,
  isOptedOut,
  resolveSupplementalCredentials,
  UNMANAGED_REGISTRATION,
} from '../operator-objects.ts';
import {
  type BackupEntry,
  isOperatorManaged,
  type RepairEntry,
  type ScyllaCluster,
  type TrimmedScyllaCluster,
  unescapeGlob,
} from './schema.ts';

/** The fields of an entry, in the order of the operator's Go structs. */
const SCHEDULE_FIELDS = ['name', 'startDate', 'interval', 'numRetries', 'cron', 'timezone'];
const ENTRY_PROPERTIES = {
  repair: ['dc', 'failFast', 'intensity', 'parallel', 'keyspace', 'smallTableThreshold', 'host'],
  backup: ['dc', 'keyspace', 'location', 'rateLimit', 'retention', 'snapshotParallel', 'uploadParallel'],
} as const;
export type EntryType = keyof typeof ENTRY_PROPERTIES;

/** Written even when absent, as this value. */
const REQUIRED_FIELD_DEFAULTS: JsonObject = { name: '', location: null };
/** Pointers in Go, and so written whenever present. The other fields are left out when empty. */
const POINTER_FIELDS = new Set([...SCHEDULE_FIELDS, 'host']);

function buildHashedFields(type: EntryType, entry: JsonObject): JsonObject {
  const getSerializedValue = (field: string): unknown => {
    const value = entry[field];
    if (field in REQUIRED_FIELD_DEFAULTS) return value ?? REQUIRED_FIELD_DEFAULTS[field];
    const empty = !value || (Array.isArray(value) && value.length === 0);
    return empty && !POINTER_FIELDS.has(field) ? undefined : value;
  };
  return Object.fromEntries(
    [...SCHEDULE_FIELDS, ...ENTRY_PROPERTIES[type]].map((field) => [field, getSerializedValue(field)]),
  );
}

/** The hash that operator 1.17 puts on the task of an entry. If ours differed, a takeover would rewrite every task. */
export const computeEntryHash = (type: EntryType, entry: JsonObject): string =>
  computeOperatorHash(buildHashedFields(type, entry));

const LAST_SUCCESS = `${GROUP}/last-success`;
const OVERDUE = `${GROUP}/overdue`;
const FAILING = `${GROUP}/failing`;

/**
 * The run history stored in an entry's status, in case Manager loses it. The operator's CRD has no field for it, so it
 * is stored in the entry's status `labels`. These labels are never sent to Manager.
 */
export function buildRunLabels({ lastSuccess, overdue, failure }: PreviousRunState): Labels {
  const succeededAt = formatTimestamp(lastSuccess);
  return {
    ...(succeededAt && { [LAST_SUCCESS]: succeededAt }),
    ...(overdue && { [OVERDUE]: 'true' }),
    ...(failure !== undefined && { [FAILING]: 'true' }),
  };
}

/** `labels` are those of an entry in status, which anyone may have written. */
export function parseRunLabels(labels: unknown): PreviousRunState {
  const all = isRecord(labels) ? labels : {};
  return {
    lastSuccess: Date.parse(String(all[LAST_SUCCESS])) || undefined,
    overdue: OVERDUE in all,
    failure: FAILING in all ? UNEXPLAINED_FAILURE : undefined,
  };
}

type TaskEntry = BackupEntry & RepairEntry;

/** Operator 1.17 wrote repairs before backups, and we keep its order. */
export const ENTRY_LISTS = [
  { type: 'repair', list: 'repairs' },
  { type: 'backup', list: 'backups' },
] as const;

/** Of each type, the properties that an entry has a field for. */
export const getEntryProperties = (type: EntryType): TaskProperty[] =>
  getTaskType(type).properties.filter(({ field }) =>
    (ENTRY_PROPERTIES[type] as readonly string[]).includes(field),
  );
const EXPRESSIBLE = {
  backup: getEntryProperties('backup').map(({ key }) => key),
  repair: getEntryProperties('repair').map(({ key }) => key),
};

const getTokenSecretName = ({ metadata }: ScyllaCluster): string => `${metadata.name}-auth-token`;

export function getScyllaClusterName({ metadata }: ScyllaCluster): string {
  return `${metadata.namespace}/${metadata.name}`;
}

export function listScyllaClusterSecrets(object: ScyllaCluster): string[] {
  return [getTokenSecretName(object)];
}

function getPropertyValues(type: EntryType, entry: TaskEntry): JsonObject {
  const converted: JsonObject = {
    dc: entry.dc?.map(unescapeGlob),
    keyspace: entry.keyspace?.map(unescapeGlob),
    retention: entry.retention ?? 0,
    parallel: entry.parallel ?? 0,
    failFast: entry.failFast || undefined,
    intensity: entry.intensity === undefined ? undefined : unwrapValidated(parseIntensity(entry.intensity)),
  };
  const getValue = (field: string): unknown =>
    (field in converted ? converted : (entry as JsonObject))[field];
  return Object.fromEntries(ENTRY_PROPERTIES[type].map((field) => [field, getValue(field)]));
}

function toTaskSpec(type: EntryType, entry: TaskEntry, path: string): TaskSpec {
  const { cron = '', timezone = '', interval, startDate, numRetries = 0, failFast } = entry;
  const values = getPropertyValues(type, entry);
  return {
    enabled: true,
    schedule: {
      cron,
      timezone,
      interval: interval
        ? { text: interval, ms: unwrapValidated(parseManagerDuration(interval)) }
        : ZERO_DURATION,
      start: startDate === undefined ? undefined : unwrapValidated(parseStartDate(startDate)),
      keepsDate: true,
      numRetries: failFast ? 0 : numRetries,
      window: undefined,
      retryWait: undefined,
    },
    properties: toProperties(type, values),
    expressible: EXPRESSIBLE[type],
    needs: getVersionRequirements(type, values).map(({ field, since }) => ({
      field: `${path}.${field}`,
      since,
    })),
  };
}

const isInEntry = ({ path }: FieldProblem): boolean => path[0] === 'spec' && typeof path[2] === 'number';

function translateEntries(
  object: TrimmedScyllaCluster,
  { owner, settings, errors }: ValidatedCluster,
): DesiredTask[] {
  return ENTRY_LISTS.flatMap(({ type, list }) => {
    const entries: readonly TaskEntry[] = object.spec?.[list] ?? [];
    return entries.map((entry, index): DesiredTask => {
      const { name = '' } = entry;
      const hash = computeEntryHash(type, entry);
      // A problem without a path may lie in any entry.
      const problems = errors.filter(
        ({ path }) => path.length === 0 || (path[1] === list && path[2] === index),
      );
      const repeated = entries.findIndex((other) => (other.name ?? '') === name) < index;
      const {
        id: previousId,
        retention,
        labels,
        error,
      } = object.status?.[list]?.find((listed) => (listed.name ?? '') === name) ?? {};
      return {
        id: `${owner.uid}/${type}${repeated ? `#${index}` : ''}/${name}`,
        title: formatTaskTitle({ type, name }),
        owner,
        revision: `${hash} ${settings.deletionPolicy}`,
        type,
        name,
        specHash: { label: OPERATOR_HASH, value: hash, operatorFields: buildHashedFields(type, entry) },
        spec:
          problems.length > 0
            ? createInvalidSpec(problems)
            : createResolved(toTaskSpec(type, entry, `spec.${list}[${index}]`)),
        declaredAt: object.entriesEditedAt ?? owner.createdAt,
        previousSuccess: parseRunLabels(labels).lastSuccess,
        previousId: typeof previousId === 'string' ? previousId : undefined,
        mayHaveDiffered:
          (isRecord(labels) && (labels[OPERATOR_HASH] ?? hash) !== hash) || asksForConfirmation(error),
        previousRetention: typeof retention === 'number' ? { retention } : undefined,
        deletionPolicy: settings.deletionPolicy,
        confirmPurge: settings.confirmPurge,
        operatorRetryWait: entry.retryWait,
        operatorError: isOperatorManaged(object) && typeof error === 'string' ? error : undefined,
      };
    });
  });
}

async function buildRegistration(
  object: ScyllaCluster,
  { owner, settings }: ValidatedCluster,
  reader: CredentialReader,
): Promise<ClusterRegistration> {
  const host = `${owner.name}-client.${owner.namespace}.svc`;
  const authToken = await reader.readToken({ name: getTokenSecretName(object) }, AGENT_TOKEN_KEY);
  return {
    host,
    port: undefined,
    authToken,
    forceTlsDisabled: true,
    forceNonSslSessionPort: true,
    credentials: await reader.readCredentials(settings),
    specHash: {
      label: OPERATOR_HASH,
      value: computeClusterHash(
        { name: getScyllaClusterName(object), host, authToken, ownerUid: owner.uid },
        '1.17',
      ),
    },
  };
}

export async function translateScyllaCluster(
  object: TrimmedScyllaCluster,
  validated: ValidatedCluster,
  reader: CredentialReader,
  operatorInCharge: boolean,
): Promise<DesiredCluster> {
  const { owner, settings } = validated;
  const ownMode = settings.register ? 'manage' : 'ignore';
  const mode = operatorInCharge ? 'observe' : ownMode;
  const errors = validated.errors.filter((problem) => !isInEntry(problem));
  let registration: Resolved<ClusterRegistration> = UNMANAGED_REGISTRATION;
  if (errors.length > 0) registration = createInvalidSpec(errors);
  else if (mode === 'manage')
    registration = await reader.tryResolve(() => buildRegistration(object, validated, reader));
  const credentials =
    mode === 'observe'
      ? await resolveSupplementalCredentials(object, { settings, errors }, reader)
      : undefined;
  // The operator neither registers such a cluster nor creates the tasks of its entries.
  const isIgnoredByOperator = mode === 'observe' && hasOperatorOptOut(object);
  const tasks = mode === 'ignore' || isIgnoredByOperator ? [] : translateEntries(object, validated);
  const name = getScyllaClusterName(object);
  return {
    id: owner.uid,
    title: `cluster ${JSON.stringify(name)}`,
    owner,
    revision: computeDigest([registration, credentials, getRevisionFields(settings)]),
    name,
    mode,
    isOptedOut: isOptedOut(object, settings),
    unregisteredReason: isIgnoredByOperator ? `has opted out of Manager by ${OPERATOR_OPT_OUT}` : undefined,
    registration,
    credentials,
    adopt: settings.adopt,
    adoptAttempt: settings.adoptAttempt,
    previousId: object.status?.managerId,
    deletionPolicy: settings.deletionPolicy,
    sharesRing: tasks.length > 0 && (object.spec?.externalSeeds?.length ?? 0) > 0,
    tasks,
    restores: [],
    rollingOut: object.rollingOut,
  };
}
