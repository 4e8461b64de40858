/** Whether a drill can copy its source. The daemon and `validate` apply the same rules, to unvalidated input. */
import { getRecordAt } from '../../api/schema-validation.ts';
import { asArray, asString, filterRecords, type JsonObject } from '../../util/json.ts';

export interface CopyProblem {
  readonly reason: 'NameTooLong' | 'MultiDatacenter' | 'PlacementRequired';
  readonly message: string;
}

/** Kubernetes labels each Pod with its StatefulSet's name and 11 more characters, and a label value has at most 63. */
const MAX_STATEFUL_SET_NAME_LENGTH = 52;

export const REQUIRED_AFFINITY = 'requiredDuringSchedulingIgnoredDuringExecution';

export const getCopyName = (drill: string): string => `${drill}-scratch`;

export const getRacks = (clusterSpec: unknown): JsonObject[] =>
  filterRecords(getRecordAt(clusterSpec, 'datacenter').racks);

export const getDatacenterName = (clusterSpec: unknown): string =>
  asString(getRecordAt(clusterSpec, 'datacenter').name);

/** The names that scylla-operator gives the copy's StatefulSets, one for each rack. */
export const listStatefulSetNames = (drill: string, sourceSpec: unknown): string[] =>
  getRacks(sourceSpec).map(
    (rack) => `${getCopyName(drill)}-${getDatacenterName(sourceSpec)}-${asString(rack.name)}`,
  );

function hasDedicatedNodes(rack: JsonObject): boolean {
  const { tolerations, nodeAffinity } = getRecordAt(rack, 'placement');
  return asArray(tolerations).length > 0 || REQUIRED_AFFINITY in getRecordAt(nodeAffinity);
}

export function findCopyProblem(
  drill: string,
  copyOfSource: JsonObject,
  sourceSpec: unknown,
): CopyProblem | undefined {
  if (asArray(getRecordAt(sourceSpec).externalSeeds).length > 0)
    return {
      reason: 'MultiDatacenter',
      message:
        'the source has externalSeeds, so its keyspaces may name datacenters that a copy lacks; ' +
        'give spec.scratch.clusterRef instead of copyOfSource',
    };
  const [longestName = ''] = listStatefulSetNames(drill, sourceSpec).sort((a, b) => b.length - a.length);
  const excess = longestName.length - MAX_STATEFUL_SET_NAME_LENGTH;
  if (excess > 0)
    return {
      reason: 'NameTooLong',
      message:
        `the copy's StatefulSet ${longestName} could create no Pod, since its name has more than ` +
        `${MAX_STATEFUL_SET_NAME_LENGTH} characters; shorten the drill's name by ${excess}`,
    };
  const dedicatedRack = getRacks(sourceSpec).find(hasDedicatedNodes);
  if (dedicatedRack && !copyOfSource.placement)
    return {
      reason: 'PlacementRequired',
      message:
        `rack ${asString(dedicatedRack.name)} of the source has tolerations or a required nodeAffinity, which the ` +
        'copy does not inherit; set spec.scratch.copyOfSource.placement, or {} there for any untainted node',
    };
  return undefined;
}
