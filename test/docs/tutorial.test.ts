import { createKubeSuite } from '../helpers/kube.ts';
import { runGuide, openSandbox } from './guide.ts';

const { test, kube } = createKubeSuite({ installCrds: true });

test('the tutorial protects 12 clusters with one object, and reports a passed and a failed drill', async (t) => {
  const sandbox = await openSandbox(t, kube(), { drills: true });
  await runGuide(sandbox, 'docs/guides/tutorial.md');

  const crons = new Set();
  for (const namespace of ['orders', 'search', 'users']) {
    for (const name of ['eu', 'us', 'asia', 'africa']) {
      const [backup, repair] = ['nightly', 'weekly'].map((task) =>
        sandbox.sctool.getTask(`${namespace}/${name}`, task),
      );
      t.like(backup, {
        enabled: true,
        properties: { location: [`s3:backups-${namespace}`], retention_days: 60 },
      });
      t.like(repair, { enabled: true, type: 'repair' });
      crons.add(backup.schedule.cron);
    }
  }
  t.true(crons.size > 6);

  const { printed: page } = await sandbox.run('cat report.html');
  const answers = [...page.matchAll(/<strong[^>]*>\S+ (.*?)<\/strong>/g)].map(([, answer]) => answer);
  t.deepEqual(answers, ['Yes', 'No', 'Yes']);
  const { id } = sandbox.sctool.getTask('db/example', 'daily');
  t.true(page.includes(sandbox.manager.listSnapshots().find(({ taskId }) => taskId === id).tag));
  t.notRegex(sandbox.daemon.getOutput(), /HTTP 403/);
});
