import { createKubeSuite } from '../helpers/kube.ts';
import { runGuide, openSandbox } from './guide.ts';

const { test, kube } = createKubeSuite({ installCrds: true });

/** The example assumes that a repair is running on each cluster. These two last an hour. */
const START_REPAIRS = `
curl -sf -o /dev/null -X POST "$MANAGER/_sim/runs?ms=3600000"
manager-controller run -n db example/weekly
manager-controller run -n db vm/vm-repair
curl -sf -o /dev/null -X POST "$MANAGER/_sim/runs?ms=2000"`;

test("the CLI reference's example backs up, stops a repair, suspends and resumes", async (t) => {
  const sandbox = await openSandbox(t, kube());
  const { manager, sctool } = sandbox;
  const getSuspensions = () =>
    ['db/example', 'db/vm'].map((name) => manager.call('GET', `${sctool.getClusterPath(name)}/suspended`));
  const getRepairRuns = (cluster, task) =>
    manager.call('GET', `${sctool.getTaskPath(cluster, task)}/history`).map(({ status }) => status);

  await runGuide(sandbox, 'docs/reference/cli.md', {
    async before(command) {
      if (command.includes('describe -n db vm-repair'))
        t.like(await sandbox.run(START_REPAIRS), { failed: false });
      if (command.includes('resume -n db')) t.deepEqual(getSuspensions(), [true, true]);
    },
  });

  t.deepEqual(getSuspensions(), [false, false]);
  t.deepEqual(getRepairRuns('db/example', 'weekly'), ['DONE', 'STOPPED']);
  t.deepEqual(getRepairRuns('db/vm', 'vm-repair'), ['STOPPED']);
  t.is(manager.listSnapshots().length, 2);
  t.notRegex(sandbox.daemon.getOutput(), /HTTP 403/);
});
