/** Translates a ManagerRestore into the desired state. */
import { DRILL_LABEL, RECOVERY_LABEL } from '../../api/names.ts';
import { getPendingRunRequest } from '../../api/run-requests.ts';
import { parseStartDate } from '../../api/values.ts';
import {
  type DesiredRestore,
  RESTORE_FAILURES,
  type RestoreContent,
  type RestoreRecord,
  type RestoreSpec,
  type RestoreHoldRequest,
} from '../../model/index.ts';
import {
  createInvalidSpec,
  createResolved,
  DEFAULT_RETRIES,
  getOwnerRef,
  toManagerDuration,
  unwrapValidated,
  type ValidatedSource,
} from '../../observer/desired/source.ts';
import { getRestoreHoldRequest } from '../../planner/holds/restore.ts';
import { buildRestoreProperties, getVersionRequirements } from '../../tasktypes/properties.ts';
import { computeDigest } from '../../util/digest.ts';
import {
  MANAGER_RESTORES,
  type ManagerRestore,
  type ManagerRestoreSpec,
  type ManagerRestoreStatus,
} from './schema.ts';

function parseOutcome({ phase, conditions }: ManagerRestoreStatus): RestoreRecord['outcome'] {
  if (phase !== 'Complete' && phase !== 'Failed') return undefined;
  const { reason, message = '' } = conditions?.find(({ type }) => type === phase) ?? {};
  const failure = RESTORE_FAILURES.find((known) => known === reason) ?? 'RestoreFailed';
  return { reason: phase === 'Complete' ? 'RestoreComplete' : failure, message };
}

/** Parses the `RestoreRecord` stored in a restore's status. `status.ts` writes it. */
function parseRestoreRecord(status: ManagerRestoreStatus = {}, runRequest?: string): RestoreRecord {
  const { snapshot } = status;
  // Release 0.1.0 wrote no `Ready`, and ignored requests. One that it left behind must not start a restore now.
  const ignoredRequests = status.conditions?.every(({ type }) => type !== 'Ready') ?? false;
  return {
    clusterId: status.clusterId,
    steps: (status.steps ?? []).map((step) => ({
      content: step.content,
      taskId: step.taskId,
      retryOf: step.retryOf,
      suspendedRun: step.suspendedRun,
      resumedByHand: step.resumedByHand,
      requestedAt: Date.parse(step.requestedAt),
      completedAt: step.completedAt === undefined ? undefined : Date.parse(step.completedAt),
    })),
    snapshot: snapshot && {
      tag: snapshot.tag,
      takenAt: Date.parse(snapshot.takenAt),
      clusterId: snapshot.clusterId,
      clusterName: snapshot.clusterName,
      taskId: snapshot.taskId,
      location: snapshot.location,
      size: snapshot.size,
      selection: snapshot.selection,
      backupNumber: snapshot.backupNumber,
    },
    leftUndone: status.leftUndone,
    awaiting: status.awaitingConfirmation,
    confirmed: status.confirmed,
    handledRequest: ignoredRequests ? runRequest : status.lastHandledRunRequest,
    outcome: parseOutcome(status),
  };
}

/** Velero puts this on every object that it brings back, with the name of its own restore. */
const VELERO_LABEL = 'velero.io/restore-name';

function getRestoreContents({ content }: ManagerRestoreSpec): RestoreContent[] {
  return content === 'SchemaAndTables' ? ['Schema', 'Tables'] : [content];
}

function parseInstant(text: string): number {
  const date = unwrapValidated(parseStartDate(text));
  return date.kind === 'at' ? date.time : NaN;
}

function toSnapshotSelector({ snapshotTag, snapshot }: ManagerRestoreSpec): RestoreSpec['selector'] {
  if (snapshotTag !== undefined) return { kind: 'tag', tag: snapshotTag };
  return snapshot?.before === undefined
    ? { kind: 'latest' }
    : { kind: 'before', time: parseInstant(snapshot.before) };
}

function toRestoreSource({ source, snapshot, clusterRef }: ManagerRestoreSpec): RestoreSpec['source'] {
  if (source?.clusterId) return { clusterId: source.clusterId.toLowerCase() };
  return source?.clusterRef ?? (snapshot ? clusterRef : undefined);
}

function toRestoreSpec(spec: ManagerRestoreSpec): RestoreSpec {
  return {
    steps: getRestoreContents(spec).map((content) => ({
      content,
      properties: buildRestoreProperties(spec, content),
    })),
    selector: toSnapshotSelector(spec),
    source: toRestoreSource(spec),
    location: spec.location,
    notAfter: spec.notAfter === undefined ? undefined : parseInstant(spec.notAfter),
    numRetries: spec.numRetries ?? DEFAULT_RETRIES,
    retryWait: toManagerDuration(spec.retryWait),
    needs: getVersionRequirements('restore', spec).map(({ field, since }) => ({
      field: `spec.${field}`,
      since,
    })),
  };
}

export function translateManagerRestore(
  { metadata: { labels = {} }, spec, status }: ManagerRestore,
  { owner, annotations, errors }: ValidatedSource,
): DesiredRestore {
  return {
    id: owner.uid,
    title: `restore ${JSON.stringify(owner.name)}`,
    owner,
    revision: computeDigest([annotations, status?.steps?.length]),
    spec: errors.length > 0 ? createInvalidSpec(errors) : createResolved(toRestoreSpec(spec)),
    record: parseRestoreRecord(status, annotations.runRequestedAt),
    runRequest: getPendingRunRequest(annotations.runRequestedAt, status) ?? status?.lastHandledRunRequest,
    copiedBy: VELERO_LABEL in labels ? 'Velero' : undefined,
    isRecovery: RECOVERY_LABEL in labels,
    isDrill: DRILL_LABEL in labels,
  };
}

/** It reads no spec, so it works on an object that has not been validated. */
export function getRestoreSnapshotHold(object: ManagerRestore): RestoreHoldRequest | undefined {
  const { metadata, status } = object;
  if (!status?.snapshot) return undefined;
  const restore = {
    owner: getOwnerRef({ ...object, kind: MANAGER_RESTORES.kind }),
    isDrill: DRILL_LABEL in (metadata.labels ?? {}),
  };
  return getRestoreHoldRequest(restore, parseRestoreRecord(status, undefined));
}
