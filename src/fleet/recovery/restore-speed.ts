/** The last measured restore speed of each cluster, from the status of its drills and restores. */
import type { Clientset, KubeObject, Resource } from '../../clientset/types.ts';
import { MANAGER_DRILLS, type ManagerDrill } from '../../kinds/managerdrill/schema.ts';
import { MANAGER_RESTORES, type ManagerRestore } from '../../kinds/managerrestore/schema.ts';
import { describeOwner } from '../../model/names.ts';
import { compareStrings } from '../../util/format.ts';
import { SECOND } from '../../util/time.ts';
import type { Fleet } from '../fleet.ts';
import { listOptionalObjects } from '../optional-objects.ts';
import type { RestoreSpeed } from './file.ts';

interface Measurement {
  readonly kind: string;
  readonly object: KubeObject;
  readonly clusterRef: { readonly kind: string; readonly name: string };
  readonly bytes: number | undefined;
  readonly seconds: number | undefined;
  readonly endedAt: string;
}

function listDrillMeasurements(drill: ManagerDrill): Measurement[] {
  return (drill.status?.results ?? []).map(({ bytes, restoreSeconds, finishedAt }) => ({
    kind: MANAGER_DRILLS.kind,
    object: drill,
    clusterRef: drill.spec.source.clusterRef,
    bytes,
    seconds: restoreSeconds,
    endedAt: finishedAt,
  }));
}

/** Fixed costs dominate a restore of a few tables, and the duration of a retried one includes the pause. */
function listRestoreMeasurements(restore: ManagerRestore): Measurement[] {
  const { spec, status: { phase, steps = [], bytesTotal } = {} } = restore;
  const [startedAt, endedAt] = [steps[0]?.requestedAt, steps.at(-1)?.completedAt];
  const isWhole = spec.content !== 'Schema' && !spec.keyspace;
  const wasRetried = steps.some(({ retryOf, resumedByHand }) => retryOf ?? resumedByHand);
  if (phase !== 'Complete' || !isWhole || wasRetried || !startedAt || !endedAt) return [];
  return [
    {
      kind: MANAGER_RESTORES.kind,
      object: restore,
      clusterRef: spec.clusterRef,
      bytes: bytesTotal,
      seconds: (Date.parse(endedAt) - Date.parse(startedAt)) / SECOND,
      endedAt,
    },
  ];
}

/** `speeds` is keyed by `describeOwner` of the cluster's object. */
export async function readRestoreSpeeds(
  kube: Clientset,
  fleet: Fleet,
  signal: AbortSignal,
): Promise<{ speeds: Map<string, RestoreSpeed>; warnings: string[] }> {
  const warnings: string[] = [];
  async function listObjects<T extends KubeObject>(resource: Resource<T>): Promise<readonly T[]> {
    const objects = await listOptionalObjects(kube, resource, fleet, signal);
    if (!objects)
      warnings.push(`you may not list ${resource.kind}s, so the speeds that they measured are missing`);
    return objects ?? [];
  }
  const measurements = [
    ...(await listObjects(MANAGER_DRILLS)).flatMap(listDrillMeasurements),
    ...(await listObjects(MANAGER_RESTORES)).flatMap(listRestoreMeasurements),
  ].sort((a, b) => compareStrings(a.endedAt, b.endedAt));

  const speeds = new Map<string, RestoreSpeed>();
  for (const { kind, object, clusterRef, bytes, seconds, endedAt } of measurements) {
    if (!bytes || !seconds || seconds < 0) continue;
    const { namespace = '', name } = object.metadata;
    speeds.set(describeOwner({ ...clusterRef, namespace }), {
      bytesPerSecond: Math.ceil(bytes / seconds),
      measuredBy: describeOwner({ kind, namespace, name }),
      measuredAt: endedAt,
    });
  }
  return { speeds, warnings };
}
