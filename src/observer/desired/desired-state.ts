/**
 * Translates all the objects of one key into the desired state. An object whose translation throws is translated again
 * as invalid, so that it blocks no other. If that throws too, its tasks are unknown and the planner would retire them,
 * so the whole key fails instead.
 */
import { formatFieldProblem } from '../../api/names.ts';
import type { ClusterSettings } from '../../model/cluster-settings.ts';
import type {
  Credentials,
  DesiredCluster,
  DesiredState,
  Diagnostic,
  Owner,
  OwnerRef,
  RestoreHoldRequest,
} from '../../model/index.ts';
import { describeOwner, formatKey } from '../../model/names.ts';
import type { DeclaredState } from '../../model/status-input.ts';
import { getScheduleWarnings } from '../../tasktypes/schedule-rules.ts';
import { getErrorMessage } from '../../util/text.ts';
import {
  type ConfigState,
  findConfigRef,
  resolveClusterSettings,
  toValidatedCluster,
} from './cluster-settings.ts';
import { CredentialReader, type CredentialStores } from './credential-reader.ts';
import { getSourceKind, type SourceKind, type SourceKinds } from './source-kind.ts';
import {
  getOwnerRef,
  resolveSuspendUntil,
  type SourceObject,
  type ValidatedCluster,
  type ValidatedSource,
  validateSource,
  withInternalError,
} from './source.ts';

/** The objects of one key. */
export interface KeyMembers {
  readonly clusters: readonly {
    readonly cluster: SourceObject;
    /** The objects that refer to it, including its configs. */
    readonly attached: readonly SourceObject[];
    /** The snapshot holds of restores into other clusters, in its namespace or one of its `allowRestoreTo`. */
    readonly snapshotHolds?: readonly RestoreHoldRequest[];
  }[];
  /** Set if the key is that of a cluster object that does not exist: its name, and the objects that refer to it. */
  readonly danglingReferences:
    { readonly cluster: Omit<OwnerRef, 'uid'>; readonly attached: readonly SourceObject[] } | undefined;
}

export interface DesiredStateContext extends CredentialStores {
  readonly kinds: SourceKinds;
  readonly getConfigState: (cluster: SourceObject) => ConfigState;
  readonly getLatestObject: (object: SourceObject) => SourceObject;
  readonly operatorInCharge: (object: SourceObject) => boolean;
}

export interface ReconcileInput extends DeclaredState {
  readonly key: string;
  /** By UID. */
  readonly objects: ReadonlyMap<string, SourceObject>;
  /** The kinds that interpret `objects`. */
  readonly kinds: SourceKinds;
  /** By the UID of a cluster's object. */
  readonly clusterSettings: ReadonlyMap<string, ClusterSettings>;
  /** Non-blocking warnings about values that do not have their apparent effect. */
  readonly warnings: readonly { readonly owner: Owner; readonly message: string }[];
  /** The shortest poll interval that any of the objects requests. */
  readonly pollInterval: number | undefined;
}

type AttachedSpecs = Pick<DesiredCluster, 'tasks' | 'restores'>;

/** Every poll translates the same cached objects again, and validation is half of that work. */
const validationCache = new WeakMap<
  SourceObject,
  { kind: SourceKind; operatorInCharge?: boolean; validated: ValidatedSource }
>();

function validateSourceCached(
  kind: SourceKind,
  cached: SourceObject,
  operatorInCharge: boolean | undefined,
): ValidatedSource {
  const last = validationCache.get(cached);
  if (last?.kind === kind && last.operatorInCharge === operatorInCharge) return last.validated;
  const validated = validateSource(kind, cached, { operatorInCharge });
  validationCache.set(cached, { kind, operatorInCharge, validated });
  return validated;
}

/** Calls `translate`. If it throws, calls it again with the exception added to the object's errors. */
async function translateWithFallback<Validated extends ValidatedSource | ValidatedCluster, T>(
  validated: Validated,
  translate: (validated: Validated) => T | Promise<T>,
  signal: AbortSignal,
): Promise<T> {
  try {
    return await translate(validated);
  } catch (error) {
    signal.throwIfAborted();
    try {
      return await translate(withInternalError(validated, error));
    } catch (cause) {
      throw new Error(
        `the controller cannot process ${describeOwner(validated.owner)}: ${getErrorMessage(cause)}`,
        {
          cause,
        },
      );
    }
  }
}

/**
 * Builds a placeholder input for a key whose objects cannot be translated. It calls no kind-specific code and has no
 * tasks, so it is only for reporting `failure` and must never be planned.
 */
export function buildFallbackInput(
  key: string,
  { clusters, danglingReferences }: KeyMembers,
  kinds: SourceKinds,
  failure: string,
): ReconcileInput {
  const danglingObjects = danglingReferences?.attached ?? [];
  const allObjects = [
    ...clusters.flatMap(({ cluster, attached }) => [cluster, ...attached]),
    ...danglingObjects,
  ];
  const topLevelObjects = [...clusters.map(({ cluster }) => cluster), ...danglingObjects];
  const desiredClusters = topLevelObjects.map((object): DesiredCluster => {
    const owner = { ...getOwnerRef(object), createdAt: 0, paused: false };
    const registration = { known: false, reason: 'SyncFailed', message: failure } as const;
    const subject = { id: owner.uid, title: '', owner, revision: '' };
    return { ...subject, name: formatKey(key), mode: 'manage', registration, tasks: [], restores: [] };
  });
  const objects = new Map(allObjects.map((object) => [getOwnerRef(object).uid, object]));
  return {
    key,
    desired: { desiredClusters },
    objects,
    kinds,
    readStoredStatus: () => ({}),
    clusterSettings: new Map(),
    warnings: [],
    pollInterval: undefined,
  };
}

export async function buildDesiredState(
  key: string,
  members: KeyMembers,
  context: DesiredStateContext,
  signal: AbortSignal,
): Promise<ReconcileInput> {
  const objects = new Map<string, SourceObject>();
  const clusterSettings = new Map<string, ClusterSettings>();
  const warnings: { owner: Owner; message: string }[] = [];
  const pollIntervals: (number | undefined)[] = [];

  function loadSource(
    cached: SourceObject,
    operatorInCharge: boolean | undefined,
  ): { object: SourceObject; kind: SourceKind; validated: ValidatedSource } {
    const object = context.getLatestObject(cached);
    const kind = getSourceKind(context.kinds, object);
    const validated = validateSourceCached(kind, cached, operatorInCharge);
    const { owner } = validated;
    objects.set(owner.uid, object);
    warnings.push(...validated.warnings.map((problem) => ({ owner, message: formatFieldProblem(problem) })));
    return { object, kind, validated };
  }

  /** `cluster` is undefined if it does not exist. */
  async function translateAttached(
    attached: readonly SourceObject[],
    cluster?: SourceObject,
  ): Promise<AttachedSpecs> {
    const attachedSpecs: AttachedSpecs[] = [];
    for (const cached of attached) {
      const isConfig = getSourceKind(context.kinds, cached).role === 'config';
      const { object, kind, validated } = loadSource(
        cached,
        isConfig ? cluster && context.operatorInCharge(cluster) : false,
      );
      if (kind.role === 'cluster') throw new Error(`a ${object.kind} does not refer to a cluster`);
      if (kind.role === 'config') {
        const { kind: clusterKind, name } = kind.getClusterRef(object);
        const message = `spec.clusterRef: ${clusterKind} ${name} does not exist, so these settings have no effect`;
        if (!cluster) warnings.push({ owner: validated.owner, message });
        continue;
      }
      pollIntervals.push(validated.annotations.pollInterval);
      attachedSpecs.push(
        await translateWithFallback(validated, (item) => kind.translate(object, item), signal),
      );
    }
    return {
      tasks: attachedSpecs.flatMap(({ tasks }) => tasks),
      restores: attachedSpecs.flatMap(({ restores }) => restores),
    };
  }

  async function translateCluster(
    cluster: SourceObject,
    attached: readonly SourceObject[],
  ): Promise<DesiredCluster> {
    const kind = getSourceKind(context.kinds, cluster);
    if (kind.role !== 'cluster') throw new Error(`a ${cluster.kind} does not stand for a cluster`);
    const operatorInCharge = context.operatorInCharge(cluster);
    const source = loadSource(cluster, kind.traits.operatorMayManage && operatorInCharge);
    const configState = context.getConfigState(cluster);
    const settings = resolveClusterSettings(kind, cluster, configState);
    const validated = toValidatedCluster(source.validated, cluster, settings, configState);
    clusterSettings.set(validated.owner.uid, settings);
    pollIntervals.push(settings.pollInterval);
    const reader = new CredentialReader(context, validated.owner, signal);
    const translate = (item: ValidatedCluster): Promise<DesiredCluster> =>
      kind.translate(source.object, item, reader, operatorInCharge);
    return {
      legalHolds: settings.legalHolds,
      ...(await translateWithFallback(validated, translate, signal)),
      confirmPurge: settings.confirmPurge,
      settingsError: settings.error,
      configRef: kind.traits.operatorMayManage ? findConfigRef(context.kinds, attached) : undefined,
      suspendUntil: resolveSuspendUntil(validated),
      gcGrace: settings.gcGrace,
      isBackupExempt: !settings.backupsRequired || settings.scratch === true,
      showsNodes: kind.status.showsNodes,
    };
  }

  const desiredClusters: DesiredCluster[] = [];
  for (const { cluster, attached, snapshotHolds } of members.clusters) {
    const { tasks, restores } = await translateAttached(attached, cluster);
    const desiredCluster = await translateCluster(cluster, attached);
    desiredClusters.push({
      ...desiredCluster,
      tasks: [...desiredCluster.tasks, ...tasks],
      restores,
      externalSnapshotHolds: snapshotHolds,
    });
  }
  const danglingReferences = members.danglingReferences && {
    cluster: members.danglingReferences.cluster,
    ...(await translateAttached(members.danglingReferences.attached)),
  };

  const intervals = pollIntervals.filter((interval) => interval !== undefined);
  return {
    key,
    desired: { desiredClusters, danglingReferences },
    objects,
    kinds: context.kinds,
    readStoredStatus: (owner, task) => {
      const object = objects.get(owner.uid);
      return object ? getSourceKind(context.kinds, owner).status.parseStatus(object, task) : {};
    },
    clusterSettings,
    warnings,
    pollInterval: intervals.length > 0 ? Math.min(...intervals) : undefined,
  };
}

/**
 * Returns the clusters' tokens and passwords. Manager's errors may include them, so the client needs them for
 * redaction.
 */
export function collectSecretValues({ desiredClusters }: DesiredState): string[] {
  const getPasswords = (credentials: Credentials): string[] =>
    Object.values(credentials).map(({ pair }) => pair[1]);
  return desiredClusters.flatMap(({ registration, credentials }) => [
    ...(registration.known
      ? [registration.value.authToken, ...getPasswords(registration.value.credentials)]
      : []),
    ...(credentials?.known ? getPasswords(credentials.value) : []),
  ]);
}

function listValidOwners({ owner, tasks }: DesiredCluster): Owner[] {
  const owners = new Map([owner, ...tasks.map((task) => task.owner)].map((item) => [item.uid, item]));
  for (const task of tasks) if (!task.spec.known) owners.delete(task.owner.uid);
  // An Event names the older of two tasks and is recorded on the newer, so the order must be stable between reconciles.
  return [...owners.values()].sort((a, b) => a.createdAt - b.createdAt || (a.name < b.name ? -1 : 1));
}

/** Warnings about specs that do not have their apparent effect, for the daemon's Events and the `plan` command. */
export function collectSpecWarnings(
  reconcileInput: ReconcileInput,
  now: number,
): Diagnostic<'QuestionableValue'>[] {
  const scheduleDiagnostics = reconcileInput.desired.desiredClusters.flatMap((desiredCluster) => {
    const members = listValidOwners(desiredCluster).flatMap((owner) => {
      const object = reconcileInput.objects.get(owner.uid);
      const settings = reconcileInput.clusterSettings.get(owner.uid);
      return object ? { owner, object, settings, kind: getSourceKind(reconcileInput.kinds, object) } : [];
    });
    return getScheduleWarnings(members, now).map((warning) => ({
      owner: warning.member.owner,
      message: formatFieldProblem(warning),
    }));
  });
  return [...reconcileInput.warnings, ...scheduleDiagnostics].map(({ owner, message }) => ({
    subject: { id: owner.uid, title: '', owner, revision: '' },
    reason: 'QuestionableValue',
    message,
  }));
}
