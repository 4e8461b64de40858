/** Sends a drill step's writes to the API server. */
import { DRILL_LABEL } from '../../api/names.ts';
import { isNotFound } from '../../clientset/api-error.ts';
import type { KubeObject } from '../../clientset/types.ts';
import { getObjectKey } from '../../informers/store.ts';
import type { ControllerContext } from '../descriptor.ts';
import { type DrillResource, type DrillStep, VOLUME_CLAIMS } from './resources.ts';

export async function writeResources(
  context: ControllerContext,
  { create, remove = [] }: Pick<DrillStep, 'create' | 'remove'>,
  signal: AbortSignal,
): Promise<void> {
  const { kube, log } = context;
  await deleteResources(context, remove, signal);
  if (!create) return;
  await kube.resource(create.resource).create(create.object, { signal });
  log.info(`A drill created a ${create.resource.kind}`, { object: getObjectKey(create.object) });
}

export async function releaseVolumes(
  context: ControllerContext,
  volumes: readonly KubeObject[],
  signal: AbortSignal,
): Promise<void> {
  const { kube, log } = context;
  for (const volume of volumes) {
    const { resourceVersion } = volume.metadata;
    const patch = { metadata: { resourceVersion, labels: { [DRILL_LABEL]: null } } };
    await kube.resource(VOLUME_CLAIMS).mergePatch(volume.metadata, patch, { signal });
    log.info('A drill released the PersistentVolumeClaim of a kept copy', { object: getObjectKey(volume) });
  }
}

/** The `resourceVersion` precondition prevents deleting an object that has since lost the drill's label. */
async function deleteResources(
  context: ControllerContext,
  targets: readonly DrillResource[],
  signal: AbortSignal,
): Promise<void> {
  const { kube, log } = context;
  for (const { resource, object } of targets) {
    const { name, uid, resourceVersion, deletionTimestamp } = object.metadata;
    if (deletionTimestamp) continue;
    try {
      await kube
        .resource(resource)
        .delete(object.metadata, { signal, preconditions: { uid, resourceVersion } });
      log.info(`A drill deleted a ${resource.kind}`, { object: getObjectKey(object) });
    } catch (error) {
      if (!isNotFound(error, name)) throw error;
    }
  }
}
