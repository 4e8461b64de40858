/** Whether a target has room for a snapshot. Manager's API shows no disks, so this goes by what the object requests. */
import { getValueAt } from '../../api/schema-validation.ts';
import type { Clientset } from '../../clientset/types.ts';
import { SCYLLA_CLUSTERS } from '../../kinds/scyllacluster/schema.ts';
import type { SourceObject } from '../../observer/desired/source.ts';
import { formatBytes, formatCount } from '../../util/format.ts';
import { asString, filterRecords } from '../../util/json.ts';
import type { RestorePreview } from '../restore/preview.ts';

/** Manager fails a restore when a node has less than 10% free. */
const MAX_DISK_FRACTION = 0.9;

/** A Kubernetes quantity such as `500Gi` or `2T`, in bytes. NaN for any other form. */
function parseQuantity(text: string): number {
  const [, amount, prefix = '', binary] = /^(\d+(?:\.\d+)?)(?:([MGTP])(i)?)?$/.exec(text) ?? [];
  const power = prefix ? 'MGTP'.indexOf(prefix) + 2 : 0;
  return Number(amount) * (binary ? 1024 : 1000) ** power;
}

/** The mean size of a node's volume. Undefined unless `object` is a ScyllaCluster that states it. */
async function readNodeCapacity(
  kube: Clientset,
  { kind, metadata }: SourceObject,
  signal: AbortSignal,
): Promise<number | undefined> {
  if (kind !== SCYLLA_CLUSTERS.kind) return undefined;
  // The fleet's copy of the object is trimmed, and has no racks.
  const { spec } = await kube.resource(SCYLLA_CLUSTERS).get(metadata, { signal });
  let [capacity, memberCount] = [0, 0];
  for (const rack of filterRecords(getValueAt(spec, ['datacenter', 'racks']))) {
    memberCount += Number(rack.members);
    capacity += Number(rack.members) * parseQuantity(asString(getValueAt(rack, ['storage', 'capacity'])));
  }
  return capacity > 0 ? capacity / memberCount : undefined;
}

/** Returns warnings and no refusal, since a local volume can be much larger than its claim. */
export async function checkCapacity(
  kube: Clientset,
  { object, nodeCount }: { readonly object: SourceObject; readonly nodeCount: number },
  { size, snapshot }: RestorePreview,
  signal: AbortSignal,
): Promise<string[]> {
  const nodeCapacity = await readNodeCapacity(kube, object, signal);
  const nodesText = formatCount(nodeCount, 'node');
  if (nodeCapacity === undefined) {
    return nodeCount < snapshot.nodes
      ? [`it has ${nodesText} and the source had ${snapshot.nodes}; check that ${formatBytes(size)} fit`]
      : [];
  }
  const capacity = nodeCapacity * nodeCount;
  return size > MAX_DISK_FRACTION * capacity
    ? [
        `${formatBytes(size)} may not fit: its ${nodesText} request ${formatBytes(capacity)}, and 10% must stay free`,
      ]
    : [];
}
