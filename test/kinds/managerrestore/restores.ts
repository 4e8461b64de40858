/** What the tests of restores share: a snapshot, and the ManagerRestore `recover` that loads it into `vm`. */
import { MINUTE } from '../../../src/util/time.ts';
import { clusterRef, HOST, location, notAfter } from '../../world/fixtures.ts';
import { World } from '../../world/world.ts';

export const snapshotTag = 'sm_20251231020000UTC';

export function createWorldWithSnapshot(t, simulator) {
  const world = new World(t, { runDuration: MINUTE, ...simulator });
  world.putManagerCluster('vm');
  world.manager.seedSnapshot({ location: location[0], tag: snapshotTag });
  return world;
}

export const getDatabase = (world) => world.manager.connectCql(HOST);

/** The source is the tag's own cluster ID. A schema can be restored only into an empty cluster, so the first restore that has one empties it. */
export function putRestore(world, spec = {}, name = 'recover', metadata = {}) {
  const { snapshotTag: tag } = { snapshotTag, ...spec };
  const { clusterId } = world.manager.listSnapshots().find((snapshot) => snapshot.tag === tag) ?? {};
  const source = clusterId && { clusterId };
  const defaults = { clusterRef, source, location, snapshotTag, content: 'SchemaAndTables', notAfter };
  if (spec.content !== 'Tables' && world.runs.length === 0) getDatabase(world).dropEverything();
  return world.put('ManagerRestore', name, { ...defaults, ...spec }, metadata);
}

/** What each run has set out to restore, in order. */
export const getStartedSteps = (world) =>
  world.runs
    .filter(({ type }) => type === 'restore')
    .map(({ properties }) => (properties.restore_schema ? 'Schema' : 'Tables'));

export function getPhaseAndReason(world) {
  const { phase, conditions } = world.getStatus('ManagerRestore', 'recover');
  return `${phase}/${conditions[0].reason}`;
}

export const getFailureMessage = (world) => world.getCondition('ManagerRestore', 'recover', 'Failed').message;
