/** Builds manifests that adopt Manager's clusters and tasks unchanged. */
import type { ClusterRef } from '../../api/fields.ts';
import { ANNOTATIONS, API_VERSION, formatFieldProblem } from '../../api/names.ts';
import type { KubeObject, ObjectName, Secret } from '../../clientset/types.ts';
import type { ManagerCluster, ManagerClusterSpec } from '../../kinds/managercluster/schema.ts';
import type { ManagerTask, ManagerTaskSchedule } from '../../kinds/managertask/schema.ts';
import { validateObject } from '../../kinds/registry.ts';
import { DEFAULT_SECRET_KEYS } from '../../model/cluster-settings.ts';
import type { ObservedCluster, ObservedTask, SnapshotHold } from '../../model/index.ts';
import { checkVersionRequirements } from '../../planner/manager-version.ts';
import { isBackup } from '../../planner/purge-gate.ts';
import { fromProperties, getVersionRequirements, SECTIONS } from '../../tasktypes/properties.ts';
import { toPlainJson } from '../../util/json.ts';
import { fail, ok, type Result } from '../../util/result.ts';
import { formatTimestamp } from '../../util/time.ts';

/** The controller trims a token that is stored as plain text, so one with white space around it is stored as YAML. */
const YAML_TOKEN_KEY = 'token.yaml';

function validateManifest<T extends KubeObject>(manifest: T): Result<T> {
  const object = toPlainJson(manifest) as unknown as T;
  const { errors } = validateObject(object, { strict: true });
  return errors.length === 0 ? ok(object) : fail(errors.map(formatFieldProblem).join('; '));
}

const buildAdoptingObject = (kind: string, { name, namespace }: ObjectName, id: string): KubeObject => ({
  apiVersion: API_VERSION,
  kind,
  metadata: { name, namespace, annotations: { [ANNOTATIONS.adopt]: id } },
});

export function buildTokenSecret(
  { authToken }: ObservedCluster,
  { name, namespace }: ObjectName,
): Secret | undefined {
  if (authToken === '') return undefined;
  const [key, text] =
    authToken === authToken.trim()
      ? [DEFAULT_SECRET_KEYS.key, authToken]
      : [YAML_TOKEN_KEY, `auth_token: ${JSON.stringify(authToken)}\n`];
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: `${name}-manager-token`, namespace },
    data: { [key]: Buffer.from(text).toString('base64') },
  };
}

/** A legal hold ends if the spec omits it. Holds with other reasons persist in the labels of their backups. */
function buildHoldItems(holds: readonly SnapshotHold[]): ManagerClusterSpec['snapshotHolds'] {
  const legalHolds = holds.filter((hold) => hold.reason === 'Legal');
  const holdsByTag = new Map(legalHolds.map((hold) => [hold.tag, hold]));
  if (holdsByTag.size === 0) return undefined;
  return [...holdsByTag.values()].map(({ tag, description, until }) => ({
    snapshotTag: tag,
    reason: description,
    until: formatTimestamp(until),
  }));
}

/** `holds` are those that the cluster's backups store. */
export function buildClusterManifest(
  cluster: ObservedCluster,
  name: ObjectName,
  holds: readonly SnapshotHold[],
): Result<ManagerCluster> {
  const secret = buildTokenSecret(cluster, name);
  return validateManifest<ManagerCluster>({
    ...buildAdoptingObject('ManagerCluster', name, cluster.id),
    spec: {
      name: cluster.name,
      host: cluster.host,
      port: cluster.port || undefined,
      forceTLSDisabled: cluster.forceTlsDisabled || undefined,
      forceNonSSLSessionPort: cluster.forceNonSslSessionPort || undefined,
      authTokenSecretRef: secret && { name: secret.metadata.name, key: Object.keys(secret.data ?? {})[0] },
      snapshotHolds: buildHoldItems(holds),
      deletionPolicy: 'Retain',
    },
  });
}

export function buildTaskManifest(
  task: ObservedTask,
  name: ObjectName,
  clusterRef: ClusterRef,
  schedule: ManagerTaskSchedule,
): Result<ManagerTask> {
  const section = SECTIONS.find(({ type }) => type === task.type);
  if (!section) return fail('a ManagerTask cannot be of that type');
  const { values, extra } = fromProperties(section.type, task.properties);
  return validateManifest<ManagerTask>({
    ...buildAdoptingObject('ManagerTask', name, task.id),
    spec: {
      clusterRef,
      name: task.name,
      schedule,
      [section.field]: values,
      extraProperties: Object.keys(extra).length > 0 ? extra : undefined,
      suspend: task.enabled ? undefined : true,
      deletionPolicy: 'Retain',
    },
  });
}

/**
 * An older Manager stores unknown properties, but the daemon does not write a task with a property that Manager's
 * `version` does not support.
 */
export function getVersionWarnings(version: string, task: ObservedTask): string[] {
  const section = SECTIONS.find(({ type }) => type === task.type);
  if (!section) return [];
  const requirements = getVersionRequirements(
    section.type,
    fromProperties(section.type, task.properties).values,
  );
  const unmet = checkVersionRequirements(
    requirements.map((requirement) => ({
      ...requirement,
      field: `spec.${section.field}.${requirement.field}`,
    })),
    version,
  );
  return unmet ? [`will not be adopted as printed: ${unmet.message}`] : [];
}

/** The planner adjusts a backup that leaves `continue` unset if `clusterTasks` have another. */
export function getResumeWarnings(task: ObservedTask, clusterTasks: readonly ObservedTask[]): string[] {
  const isAdjusted =
    isBackup(task) &&
    typeof task.properties.continue !== 'boolean' &&
    clusterTasks.filter(isBackup).length > 1;
  return isAdjusted
    ? ['will get continue: false, since a run that resumes after another backup lacks files']
    : [];
}
