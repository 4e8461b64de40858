import { dirname } from 'node:path';
import { quoteShellWord } from '../../sandbox/demo/shell.ts';
import { HELM } from '../../sandbox/tools/toolsets.ts';
import { startDaemon } from '../helpers/cli.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { CHART_ACCOUNT } from '../helpers/rbac.ts';
import { requireTools } from '../helpers/tools.ts';
import { runGuide, openSandbox } from './guide.ts';

const helm = await requireTools(HELM);
const { test, kube } = createKubeSuite({ installCrds: true });

const REGISTRY = 'registry.example';
const ORIGINAL = 'scylla-manager-controller';
const { namespace, name } = CHART_ACCOUNT;

// One sandbox serves them all. The guide to installing comes last, because it replaces the sandbox's daemon.
let sandbox;
const teardowns = [];
test.before(async (t) => {
  sandbox = await openSandbox(
    { teardown: (step) => teardowns.unshift(step), passed: true, log: t.log },
    kube(),
  );
  await sandbox.run(`REGISTRY=${REGISTRY} TAG=next`);
});
test.after.always(async () => {
  for (const step of teardowns) await step();
});

async function runOrThrow(command) {
  const { printed, failed } = await sandbox.run(command);
  if (failed) throw new Error(`${command} failed:\n${printed}`);
  return printed.trim();
}

test("the README's samples are what the commands print", async (t) => {
  const before = async (command) => {
    if (command.includes(' status')) {
      await runOrThrow('manager-controller run -n db vm-backup --wait');
      await runOrThrow('curl -sf -X POST "$MANAGER/_sim/fail?task=weekly&cause=host+192.0.2.2+is+down"');
      await sandbox.run('manager-controller run -n db example/weekly --wait');
      await runOrThrow('curl -sf -X DELETE "$MANAGER/_sim/fail"');
    }
    if (command.includes(' restore ')) {
      await runOrThrow('manager-controller run -n db example/weekly --wait');
      await runOrThrow('sandbox/accident.sh lost-database');
    }
  };
  await runGuide(sandbox, 'README.md', { before });
  t.truthy(sandbox.manager.connectCql('example-client.db.svc').getTable('app.orders').size);
  await runOrThrow('kubectl -n db delete mrestore --all');
});

test('the guide to alerts takes a backup from failing to healthy', async (t) => {
  const snapshots = sandbox.manager.listSnapshots().length;
  await runGuide(sandbox, 'docs/guides/alerts.md');
  t.is(sandbox.manager.listSnapshots().length, snapshots + 1);
});

test('the guide to GitOps stops a shorter retention and applies a longer one', async (t) => {
  const { id } = sandbox.sctool.getTask('db/vm', 'vm-backup');
  await runGuide(sandbox, 'docs/guides/gitops.md');
  t.like(sandbox.sctool.getTask('db/vm', 'vm-backup'), { id, properties: { retention_days: 60 } });
});

test("the guide to migrating gives the original's Deployment our image and enough memory", async (t) => {
  await runOrThrow(
    `kubectl -n ${namespace} create deployment ${ORIGINAL} --image=${REGISTRY}/${ORIGINAL}:1.17.1`,
  );
  await runGuide(sandbox, 'docs/guides/migration.md');
  const { spec } = JSON.parse(await runOrThrow(`kubectl -n ${namespace} get deployment ${ORIGINAL} -o json`));
  t.falsy(spec.paused);
  t.like(spec.template.spec.containers[0], {
    image: `${REGISTRY}/manager-controller:0.3.0`,
    resources: { requests: { memory: '160Mi' } },
  });
  await runOrThrow(`kubectl -n ${namespace} delete deployment ${ORIGINAL}`);
});

helm.suite()(
  'the guide to installing takes a snapshot with the rights of the chart, upgrades and uninstalls',
  async (t) => {
    await sandbox.daemon.stop('SIGTERM');
    await runOrThrow('kubectl delete -f deploy/manifests/manager-controller.yaml');
    await runOrThrow(`PATH="$PATH":${quoteShellWord(dirname(helm.programs.helm))}`);

    // No kubelet runs here, so the test starts the daemon in place of the chart's Pod.
    const before = async (command) => {
      if (command.startsWith('helm uninstall')) {
        const image = `kubectl -n ${namespace} get deployment ${name} -o jsonpath='{..image}'`;
        t.is(await runOrThrow(image), `${REGISTRY}/manager-controller:next`);
      }
      if (!command.startsWith('kubectl apply')) return;
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}`;
      const { metadata } = JSON.parse(await runOrThrow(`kubectl get --raw ${path}`));
      t.is(metadata.annotations['meta.helm.sh/release-name'], 'manager-controller');
      const daemon = startDaemon([
        `--kubeconfig=${await kube().createKubeconfig(namespace, name)}`,
        `--manager-url=${await runOrThrow('echo "$MANAGER_CONTROLLER_MANAGER_URL"')}`,
        `--namespace=${namespace}`,
        '--poll-interval=2s',
      ]);
      t.teardown(() => daemon.stop('SIGKILL'));
      await daemon.waitForLog(/Caches are synced/);
    };
    await runGuide(sandbox, 'docs/guides/install.md', { before });
    const { id } = sandbox.sctool.getTask('db/example', 'nightly');
    t.true(sandbox.manager.listSnapshots().some(({ taskId }) => taskId === id));
    await runOrThrow(
      `kubectl -n db get mtask nightly && kubectl -n ${namespace} get configmap ${ORIGINAL}-state`,
    );
  },
);
