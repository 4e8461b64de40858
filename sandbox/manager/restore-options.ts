/** A restore's checks of the target cluster: its CQL login, `method`, `dc_mapping` and a location's datacenter. */
import type { SimulatorContext } from './context.ts';
import type { Cluster } from './database.ts';
import type { SimulatedVersion } from './version.ts';
import { createInternalError, quote } from './wire.ts';

type DatacenterMapping = Readonly<Record<string, string>>;

/** In order of preference. */
const METHODS = ['tablet', 'native', 'rclone'];

/** Returns the methods that `text` allows, in order of preference. From 3.14 it is a comma-separated list. */
export function parseRestoreMethods(text: string | undefined, managerVersion: SimulatedVersion): string[] {
  if (!managerVersion.isAtLeast('3.14')) {
    if (text === 'auto') return ['native', 'rclone'];
    if (text === undefined || text === 'native' || text === 'rclone') return [text ?? 'rclone'];
    throw createInternalError(`unknown method: ${text}`);
  }
  if (text === 'auto') return METHODS;
  const names = (text || 'rclone').split(',').map((name) => name.trim());
  for (const [index, name] of names.entries()) {
    if (name === 'auto') throw createInternalError('method "auto" can\'t be combined with other methods');
    if (!METHODS.includes(name)) throw createInternalError(`unknown method: ${quote(name)}`);
    if (names.indexOf(name) < index)
      throw createInternalError(`method ${quote(name)} is specified multiple times`);
  }
  return METHODS.filter((method) => names.includes(method));
}

export function checkCqlSession({ nodes }: SimulatorContext, cluster: Cluster): void {
  if (nodes.acceptsCql(cluster)) return;
  const cause = cluster.credentials.cql
    ? 'gocql: unable to create session: unable to discover protocol version: Username and/or password are incorrect'
    : 'cluster requires CQL authentication but username/password was not set';
  throw createInternalError(`create worker: get CQL cluster session: ${cause}`);
}

export function checkDcMappingTargets(
  { nodes }: SimulatorContext,
  cluster: Cluster,
  mapping: DatacenterMapping,
): void {
  const unknown = Object.values(mapping).find((dc) => !nodes.getDatacenters(cluster).includes(dc));
  if (unknown) throw createInternalError(`init target: No such dc in target cluster: ${unknown}`);
}

export function checkTabletRestore(
  { nodes }: SimulatorContext,
  cluster: Cluster,
  mapping: DatacenterMapping,
): void {
  const prefix = 'ensure tablet aware restore';
  for (const [source, target] of Object.entries(mapping)) {
    if (source === target) continue;
    throw createInternalError(
      `${prefix}: DC mapping changes source DC name (${quote(source)} to ${quote(target)})`,
    );
  }
  const { length } = nodes.getDatacenters(cluster);
  if (length !== 1) {
    throw createInternalError(
      `${prefix}: target cluster has ${length} DCs (tablet aware restore supports only single DC clusters)`,
    );
  }
}

/**
 * A location's datacenter selects the target's nodes that download from it. From 3.5 to 3.13 it does so only with a
 * `dc_mapping`, and otherwise only without one.
 */
export function checkRestoreLocations(
  { nodes, managerVersion }: SimulatorContext,
  cluster: Cluster,
  locations: readonly string[],
  mapping: DatacenterMapping,
): void {
  const isInverted = managerVersion.isAtLeast('3.5') && !managerVersion.isAtLeast('3.14');
  if (Object.keys(mapping).length > 0 !== isInverted) return;
  const datacenters = nodes.getDatacenters(cluster);
  for (const location of locations) {
    const dc = location.split(':').at(-3);
    if (!dc || datacenters.includes(dc)) continue;
    throw createInternalError(
      managerVersion.isAtLeast('3.14')
        ? `getNodesWithAccess: location DC ${quote(dc)} not found in cluster (DCs: [${datacenters.toSorted().join(' ')}])`
        : `no nodes with location ${location} access`,
    );
  }
}
