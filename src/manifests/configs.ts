/** The ManagerClusterConfigs in a set of manifests. */
import { getReferencedClusterKey } from '../kinds/managerclusterconfig/lookup.ts';
import { MANAGER_CLUSTER_CONFIGS, type ManagerClusterConfig } from '../kinds/managerclusterconfig/schema.ts';
import { type LocatedProblem, locateProblem, type Manifest } from './read.ts';

type ConfigManifest = Manifest & { readonly object: ManagerClusterConfig };

/** Of two manifests of one config, the later wins. */
export function listConfigManifests(manifests: readonly Manifest[]): ConfigManifest[] {
  const configs = manifests.filter(
    (item): item is ConfigManifest => item.object.kind === MANAGER_CLUSTER_CONFIGS.kind,
  );
  return [...new Map(configs.map((manifest) => [manifest.label, manifest])).values()];
}

/** Only warnings, since the files may be alternatives that are never applied together. */
export function findDuplicateConfigs(manifests: readonly Manifest[]): LocatedProblem[] {
  const firstByCluster = new Map<string, Manifest>();
  return listConfigManifests(manifests).flatMap((manifest) => {
    const first = firstByCluster.getOrInsert(getReferencedClusterKey(manifest.object), manifest);
    const message = `${first.label} refers to this cluster too, so nothing would be written for it; keep one`;
    return first === manifest
      ? []
      : locateProblem(manifest, 'warning', { path: ['spec', 'clusterRef'], message });
  });
}
