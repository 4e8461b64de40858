import { createKubeSuite } from '../helpers/kube.ts';
import { openSandbox, runGuide } from './guide.ts';

const { test, kube } = createKubeSuite({ installCrds: true });

const HOSTS = ['orders', 'search', 'users'].flatMap((namespace) =>
  ['africa', 'asia', 'eu', 'us'].map((name) => `${name}-client.${namespace}.svc`),
);

test("the guide brings back each of 12 clusters' own data, from a file and from the manifests", async (t) => {
  const sandbox = await openSandbox(t, kube(), { examples: [] });
  const { manager, sctool } = sandbox;
  const listTables = () =>
    HOSTS.map((host) =>
      manager
        .connectCql(host)
        .schema.tables.map(({ name, size }) => `${name} ${size}`)
        .sort(),
    );
  for (const [index, host] of HOSTS.entries())
    manager.connectCql(host).createTable(`app.owner_${index}`, { size: 1024 * (index + 1) });
  const expectedTables = listTables();

  // The daemon's memory is lost with the region too.
  let daemon = sandbox.daemon;
  let lostIds = [];
  let restoreCount = 0;
  async function before(command) {
    if (command.startsWith('sandbox/accident.sh')) {
      t.deepEqual(listTables(), expectedTables);
      lostIds = sctool.listClusters().map(({ id }) => id);
      await daemon.stop('SIGTERM');
      t.notRegex(daemon.getOutput(), /HTTP 403/);
      daemon = undefined;
    } else daemon ??= await sandbox.launchDaemon();

    if (!command.startsWith('manager-controller recovery run')) return;
    restoreCount += 1;
    t.deepEqual(listTables().flat(), []);
    const { printed } = await sandbox.run('kubectl get -A configmaps,mconfig,mtask,mrestore -o json');
    const state = printed + JSON.stringify(sctool.listClusters());
    t.deepEqual(
      lostIds.filter((id) => state.includes(id)),
      [],
    );
  }
  await runGuide(sandbox, 'docs/guides/restore.md', { section: 'A fleet', before });
  t.is(restoreCount, 2);
  t.deepEqual(listTables(), expectedTables);
});
