/** A fleet that has been backed up, and the loss of its Kubernetes cluster, its Manager and its databases. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { listManifestFiles } from '../../sandbox/manager/bucket-files.ts';
import { MANAGER_RESTORES } from '../../src/kinds/managerrestore/schema.ts';
import { MINUTE } from '../../src/util/time.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { runCommand } from '../world/commands.ts';
import { BACKUP } from '../world/fixtures.ts';
import { World } from '../world/world.ts';

export const MIB = 2 ** 20;
export const getHost = (name) => `${name}-client.db.svc`;

/** Runs a command while the clock advances by `ms`. */
export const runFor = async (world, ms, line, options) =>
  (await Promise.all([runCommand(world, line, options), world.advance(ms)]))[0];

/** Each cluster has the label `name`, so that `-l` can select it. */
function createFleet(t, names) {
  const world = new World(t, { runDuration: MINUTE, random: Math.random }).withLongWatches();
  for (const name of names) world.putScyllaCluster(name, { backups: [BACKUP] }, { labels: { name } });
  return world;
}

export async function backUp(world, name) {
  world.manager.call('PUT', `${world.sctool.getTaskPath(`db/${name}`, 'backup')}/start`);
  await world.advance(MINUTE + 1000);
  const { id } = world.sctool.getCluster(`db/${name}`);
  return world.manager.listSnapshots().findLast(({ clusterId }) => clusterId === id);
}

/** Each cluster has one snapshot, with a table `app.NAME` that no other has. */
export async function startBackedUpFleet(t, names = ['a', 'b', 'c']) {
  const world = createFleet(t, names);
  await world.start();
  const snapshots = {};
  for (const name of names) {
    world.manager.connectCql(getHost(name)).createTable(`app.${name}`, { size: MIB });
    snapshots[name] = await backUp(world, name);
  }
  return { world, snapshots };
}

/** Returns a new world that has only the buckets of `lostWorld`, and an empty cluster for each of `names`. */
export async function startAfterLoss(t, lostWorld, names = ['a', 'b', 'c']) {
  await lostWorld.daemon.stop();
  const world = createFleet(t, names);
  await world.advance(lostWorld.clock.now() - world.clock.now() + MINUTE);
  for (const snapshot of lostWorld.manager.listSnapshots()) world.manager.seedSnapshot(snapshot);
  for (const name of names) world.manager.replaceDatabase(getHost(name));
  await world.start();
  return world;
}

/** Returns the root of a local copy of the bucket. */
export function copyManifests(t, snapshots) {
  const directory = createTempDirectory(t);
  for (const { path, content } of snapshots.flatMap(listManifestFiles)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  }
  return directory;
}

export const listRestoredClusters = (world) =>
  world.kube.list(MANAGER_RESTORES).map(({ spec }) => spec.clusterRef.name);

/** By cluster, its result and the reason of each problem. */
export const summarizeResults = ({ parseJson }) =>
  Object.fromEntries(
    parseJson().items.map(({ name, result, problems }) => [
      name,
      [result, ...problems.map(({ reason }) => reason)].join(' '),
    ]),
  );
