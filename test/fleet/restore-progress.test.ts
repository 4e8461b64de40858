import test from 'ava';
import { getRestoreProgress } from '../../src/fleet/restore/progress.ts';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { createWorldWithSnapshot, putRestore } from '../kinds/managerrestore/restores.ts';
import { runCommand } from '../world/commands.ts';

const SIZE = 3 * 2 ** 30;

const getStatus = (world) => world.getStatus('ManagerRestore', 'recover');

async function readPercentDone(world) {
  const { items } = (await runCommand(world, 'status -o json')).parseJson();
  return items.find(({ type }) => type === 'restore').percentDone;
}

test('status and the object count only loaded tables, and stay below 100 during the repair', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world);
  await world.start();
  await world.advance(55 * SECOND);
  t.like(getStatus(world), { phase: 'RestoringSchema', percentDone: 0 });
  t.deepEqual(getRestoreProgress(getStatus(world)), { share: 0, text: 'schema, data' });
  t.is(await readPercentDone(world), 0);

  await world.advance(35 * SECOND);
  const { bytesRestored: restored, bytesTotal: size } = getStatus(world);
  t.true(restored > 0 && restored < size && size === SIZE);
  t.is(getStatus(world).percentDone, Math.floor((100 * restored) / size));
  const percentDone = await readPercentDone(world);
  t.true(percentDone > 40 && percentDone < 70, `${percentDone}`);

  await world.advance(27 * SECOND);
  t.like(getStatus(world), { stage: 'REPAIR', percentDone: 99 });
  t.is(await readPercentDone(world), 99);

  await world.advance(MINUTE);
  t.is(getStatus(world).percentDone, 100);
});

for (const [version, method] of [
  ['3.4.0', undefined],
  ['3.12.0', 'rclone'],
  ['3.12.0', 'native'],
]) {
  test(`describe shows each node's restored bytes on Manager ${version} with method ${method}`, async (t) => {
    const world = createWorldWithSnapshot(t, { version });
    putRestore(world, { content: 'Tables', method });
    await world.start();
    await world.advance(50 * SECOND);
    const { name } = world.sctool.listTasks('db/vm').find(({ type }) => type === 'restore');
    const { stdout } = await runCommand(world, `describe -n db vm/${name}`);
    t.is(stdout.match(/192\.0\.2\.\d .*1\.0 GiB restored/g)?.length, 3, stdout);
  });
}
