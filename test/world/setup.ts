/** Multi-step setup helpers for a World. */
import { MemoryKube } from '../../sandbox/memory-kube/memory-kube.ts';
import { CONTROLLER_NAMESPACE } from './daemon.ts';
import { BACKUP, generateNames } from './fixtures.ts';
import { RESOURCES } from './resources.ts';
import { STATE } from './stored-state.ts';

/** Creates `count` ScyllaClusters, with one backup each. */
export function putFleet(world, count, metadata, prefix) {
  for (const name of generateNames(count, prefix))
    world.putScyllaCluster(name, { backups: [BACKUP] }, metadata);
}

/** Runs the `kubectl annotate`, `kubectl create` or `sctool cluster delete` command that `message` suggests. */
export function runSuggestedCommand(world, message, program = 'kubectl') {
  if (program === 'sctool') {
    return world.manager.call('DELETE', `/cluster/${/sctool cluster delete -c (\S+)/.exec(message)[1]}`);
  }
  const [, manifest, targetNamespace] = /echo '(.*)' \| kubectl -n (\S+) create -f -/.exec(message) ?? [];
  if (manifest) {
    const { kind, metadata, spec } = JSON.parse(manifest);
    return world.put(kind, metadata.name, spec, { ...metadata, namespace: targetNamespace });
  }
  const [, namespace, type, name, key, value] =
    /kubectl -n (\S+) annotate --overwrite (\S+) (\S+) ([^=\s]+)=([\w/,-]+)/.exec(message);
  const resource = RESOURCES.find(({ kind }) => kind.toLowerCase() === type);
  world.kube.edit(resource, namespace, name, ({ metadata }) => {
    metadata.annotations = { ...metadata.annotations, [key]: value };
  });
}

/** Leaves Manager as operator 1.17 would have for the ScyllaClusters that exist: with its labels and none of ours. */
export async function inheritFromOperator(world) {
  await (await world.start()).stop();
  const strip = (object) => {
    const operatorLabels = Object.entries(object.labels).filter(([key]) =>
      key.startsWith('scylla-operator.'),
    );
    object.labels = Object.fromEntries(operatorLabels);
  };
  const { sctool } = world;
  for (const { id } of sctool.listClusters()) {
    sctool.editCluster(id, strip);
    for (const task of sctool.listTasks(id)) sctool.editTask(id, task, strip);
  }
  world.remove('ConfigMap', STATE, CONTROLLER_NAMESPACE);
}

/** A new Kubernetes cluster with copies of every object of those resources, under new UIDs. */
export function createRestoredCopy(world, resources) {
  const copy = new MemoryKube({ clock: world.clock });
  for (const resource of resources) {
    for (const { metadata, ...rest } of world.kube.list(resource)) {
      const { resourceVersion, uid, ...kept } = metadata;
      copy.put(resource, { ...rest, metadata: { ...kept, uid: `copy-of-${uid}` } });
    }
  }
  return copy;
}
