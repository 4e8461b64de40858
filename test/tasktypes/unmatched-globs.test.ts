/** A `keyspace` or `dc` item that matches nothing is named, although another item matches. */
import test from 'ava';
import { checkGlobs } from '../../src/tasktypes/property-rules.ts';
import { runCommand } from '../world/commands.ts';
import { buildYearlySpec, location } from '../world/fixtures.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const keyspace = ['app', '"Billing"'];

test('validation warns of an item in CQL quotes', (t) => {
  const validation = { errors: [], warnings: [] };
  checkGlobs({ keyspace }, [], validation);
  t.deepEqual(validation.errors, []);
  t.deepEqual(
    validation.warnings.map(({ path }) => path),
    [['keyspace', 1]],
  );
});

test("a task's status and a restore's preview name the item, and an edit clears it", async (t) => {
  const world = new World(t).withLongWatches();
  world.putManagerCluster('vm');
  world.putManagerTask(
    'daily',
    buildYearlySpec('backup', { backup: { location, keyspace, dc: ['dc*', 'east'] } }),
  );
  await world.start();
  world.manager.call('PUT', `${world.sctool.getTaskPath('db/vm', 'daily')}/start`);
  await world.advance(POLL_WAIT);
  const getUnmatched = () => world.getStatus('ManagerTask', 'daily').unmatchedGlobs;
  t.regex(getUnmatched(), /keyspace item .*Billing.*; dc item "east"/);
  const preview = await runCommand(
    world,
    'restore vm -n db --latest --content Tables --keyspace app --keyspace billing --dry-run',
  );
  t.regex(preview.stdout + preview.stderr, /keyspace item "billing" matches no table/);

  world.editSpec('ManagerTask', 'daily', ({ backup }) =>
    Object.assign(backup, { keyspace: ['app', 'shop'], dc: ['dc*'] }),
  );
  await world.advance(POLL_WAIT);
  t.is(getUnmatched(), 'keyspace item "shop" matches no table');
});
