/** A `World` in which `status --check` passes: the ManagerCluster `vm` has a snapshot and a complete repair. */
import { MINUTE } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { buildYearlySpec, SEEDED_SOURCE } from '../world/fixtures.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

export const INVENTORY_INTERVAL = 10 * MINUTE;

export async function runTask(world, name = 'daily', cluster = 'db/vm') {
  world.manager.call('PUT', `${world.sctool.getTaskPath(cluster, name)}/start`);
  await world.advance(POLL_WAIT + RECONCILE_WAIT);
}

/** Keeps writing another cluster ID to the status of `vm`, as the shard of another Manager would. */
export async function simulateShardOverlap(world) {
  for (let pollCount = 0; pollCount < 4; pollCount++) {
    world.edit('ManagerCluster', 'vm', ({ status }) => void (status.clusterId = SEEDED_SOURCE.clusterId));
    await world.advance(POLL_WAIT);
  }
}

/** Nothing runs by itself for six days. */
export async function startHealthyWorld(t, settings = {}) {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily', buildYearlySpec('backup'));
  world.putManagerTask('weekly', { schedule: { cron: '0 0 * * WED', numRetries: 0 }, repair: {} });
  await world.start({
    inventoryInterval: INVENTORY_INTERVAL,
    healthcheckInterval: MINUTE,
    scyllaClusterMode: 'manage',
    ...settings,
  });
  await runTask(world);
  await runTask(world, 'weekly');
  return world;
}

/** Returns the exit code of `status --check`, and `STATE: detail` for each row and problem that it reports. */
export async function checkStatus(world, flags = '') {
  const { code, stdout, stderr } = await runCommand(
    world,
    `status --check --problems -o json ${flags}`.trim(),
  );
  if (!stdout) return { code, findings: [stderr] };
  const { items, problems } = JSON.parse(stdout);
  return { code, findings: [...items, ...problems].map(({ status, detail }) => `${status}: ${detail}`) };
}
