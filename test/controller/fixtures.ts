/** Fixtures shared by the reconcile tests. */
import { DAILY } from '../world/fixtures.ts';
import { World } from '../world/world.ts';

export const HASH = 'scylla-operator.scylladb.com/managed-hash';
export const OWNER = 'scylla-operator.scylladb.com/owner-uid';
export const HOST = 'prod-client.db.svc';
export const weekly = { name: 'weekly', cron: '0 4 * * 0' };

export const isCreate = ({ method, path }) => method === 'POST' && path.endsWith('/tasks');
export const isTaskUpdate = ({ method, path }) => method === 'PUT' && /\/task\/\w+\/[^/]+$/.test(path);

/** Starts a World in which `prod` has been reconciled, and clears the recorded traffic. */
export async function startReconciled(t, spec = { backups: [DAILY], repairs: [weekly] }, settings = {}) {
  const world = new World(t);
  world.putScyllaCluster('prod', spec);
  const daemon = await world.start(settings);
  world.clearTraffic();
  return { world, daemon };
}
