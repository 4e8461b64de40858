/** The checks of `doctor` that depend on Manager alone. Those of the installation are in `e2e/doctor.test.ts`. */
import test from 'ava';
import { runCommand } from '../world/commands.ts';
import { World } from '../world/world.ts';

async function runDoctorCheck(world, checkName) {
  const { items } = (await runCommand(world, 'doctor -o json')).parseJson();
  return items.flatMap(({ check, result, reason }) => (check === checkName ? `${result} ${reason}` : []));
}

for (const retentionLockMode of ['locked', 'unlocked']) {
  test(`the bucket check passes for a backup with retentionLockMode ${retentionLockMode}`, async (t) => {
    const world = new World(t);
    world.putManagerCluster('vm');
    world.putManagerTask('nightly', {
      backup: { location: ['gcs:backups'], retentionDays: 7, retentionLockMode },
    });
    await world.start();
    t.deepEqual(await runDoctorCheck(world, 'buckets'), ['pass OK']);
  });
}

test('the version check reports a fault only before the release that fixes it', async (t) => {
  const world = new World(t);
  world.manager.setVersion('3.12.1');
  t.deepEqual(await runDoctorCheck(world, 'version'), [
    'warn TruncatedListings',
    'warn ResumedBackupLacksSchema',
  ]);
  world.manager.setVersion('3.13.0');
  t.deepEqual(await runDoctorCheck(world, 'version'), ['pass OK']);
});
