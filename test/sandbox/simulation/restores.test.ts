import test from 'ava';
import { simulateRestores } from '../../../sandbox/simulation/restores/scenario.ts';

const SEEDS = 20;

test.serial('no seed breaks a rule on restores, and the seeds reach what the rules are about', async (t) => {
  const reached = new Set();
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { violation, tally } = await simulateRestores(seed);
    t.is(violation, undefined, `seed ${seed}`);
    for (const event of Object.keys(tally)) reached.add(event);
  }
  for (const event of [
    'restore DONE',
    'restore ERROR',
    'restore STOPPED',
    'task started again',
    'backup held',
    'snapshot purged',
  ])
    t.true(reached.has(event), event);
});
