import { readFile } from 'node:fs/promises';
import { SAMPLE_SCHEMA } from '../../sandbox/manager/keyspaces.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { runGuide, openSandbox, parseSteps } from './guide.ts';

const PAGE = 'docs/guides/restore.md';

const { test, kube } = createKubeSuite({ installCrds: true });

const sortSchema = ({ keyspaces, tables, views }) =>
  [keyspaces, tables, views].map((items) => items.toSorted((a, b) => a.name.localeCompare(b.name)));

// One sandbox serves them all, as it would a reader who tries one section after another.
let sandbox;
const teardowns = [];
test.before(async (t) => {
  sandbox = await openSandbox(
    { teardown: (step) => teardowns.unshift(step), passed: true, log: t.log },
    kube(),
  );
});
test.after.always(async () => {
  for (const step of teardowns) await step();
});

for (const [section, host] of [
  ['A dropped table', '192.0.2.10'],
  ['A lost database', 'example-client.db.svc'],
  ['Only the bucket', 'example-client.db.svc'],
]) {
  test(`"${section}" brings back every row, view and setting in five commands, and loses no snapshot`, async (t) => {
    const commands = (await parseSteps(await readFile(PAGE, 'utf8'), section)).flatMap(({ command }) =>
      command.split('\n'),
    );
    t.true(commands.length <= 5);
    t.notRegex(commands.join('\n'), /sctool|curl/);

    const database = sandbox.manager.connectCql(host);
    let snapshots;
    const before = (command) => {
      if (!command.startsWith('manager-controller restore')) return;
      t.falsy(database.getTable('app.orders')?.size, 'the rows are gone until the restore');
      snapshots = sandbox.manager.listSnapshots().map(({ tag }) => tag);
    };
    await runGuide(sandbox, PAGE, { section, before });
    t.deepEqual(sortSchema(database.schema), sortSchema(SAMPLE_SCHEMA));
    t.deepEqual(
      sandbox.manager.listSnapshots().map(({ tag }) => tag),
      snapshots,
    );
    t.notRegex(sandbox.daemon.getOutput(), /HTTP 403/);
  });
}

test('after Manager has lost its database, the tasks are back and the old snapshots are found', async (t) => {
  const { id } = sandbox.sctool.getTask('db/vm', 'vm-backup');
  await runGuide(sandbox, PAGE, { section: "Manager's database" });
  t.false((await sandbox.run('kubectl -n db wait mtask/vm-backup --for=condition=Ready')).failed);
  t.not(sandbox.sctool.getTask('db/vm', 'vm-backup').id, id);
});
