import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { KUBERNETES } from '../../sandbox/tools/toolsets.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { requireTools } from '../helpers/tools.ts';

const test = (await requireTools(KUBERNETES)).suite();

// The hang and runs scenarios are left out: they wait for real timeouts and polls.
test('the benchmark measures a small fleet and writes its report', async (t) => {
  const out = createTempDirectory(t);
  const options = {
    dist: process.env.TEST_DIST ?? 'dist',
    out,
    scenarios: 'start,edits,endurance,commands',
    sizes: '3,6',
    commands: 'status,plan',
    repeat: 2,
    linger: '0s',
    'edit-fleet': 6,
    edits: 2,
    endurance: '1m',
  };
  const args = Object.entries(options).map(([name, value]) => `--${name}=${value}`);
  const { stdout } = await promisify(execFile)(process.execPath, ['bench/main.ts', ...args]);
  const read = (name) => readFile(join(out, name), 'utf8');
  const { ours, rows } = JSON.parse(await read('report.json'));

  t.is(await read('report.md'), stdout);
  t.regex(await read('growth.svg'), /^<svg/);
  t.true(rows.every((row) => Number.isFinite(row.ours) && stdout.includes(row.figure)));
  // The second size shows that nothing of the first run was left to count.
  for (const start of [ours.start[3], ours.start[6]]) {
    t.is(start.statusWritesEach, 1);
    t.true(start.trafficToTasks.requests >= 3);
    t.true(start.tasksSeconds > 0 && start.statusSeconds > 0 && start.cpuSeconds > 0 && start.peakMiB > 0);
  }
  t.deepEqual([ours.startRuns[3].length, ours.startRuns[6].length], [2, 2]);
  t.true(ours.commands.plan[6].managerRequests > ours.commands.plan[3].managerRequests);
  t.true(ours.stall.worstMs > 0);
  t.deepEqual([ours.edits, ours.editsWhilePolling].map(Object.keys), [['6'], ['6']]);
  t.true(Object.values(ours.endurance.late).every((value) => value > 0));
});
