/** Each test removes one safeguard from the bundled controller, and expects the oracle to report its rule. */
import test from 'ava';
import { MUTATIONS, RESTORE_MUTATIONS } from '../../../sandbox/simulation/mutations.ts';
import { buildRange, runSeeds } from '../../../sandbox/simulation/pool.ts';
import { findSeedsWithVariants } from '../../../sandbox/simulation/variants.ts';

const detectsMutation = test.macro({
  title: (family, { rule, method }) =>
    `the ${family} oracle detects a violation of "${rule}"${method ? ` (${method})` : ''}`,
  async exec(t, mutation, seeds, poolOptions) {
    const violatedRules = new Set();
    const onResult = ({ violation, seed }) => {
      violatedRules.add(violation?.rule);
      if (violation?.rule !== mutation.rule) return;
      t.log(`seed ${seed}: ${violation.detail}`);
      return 'stop';
    };
    const options = { ...poolOptions, mutation };
    if (mutation.seed !== undefined) await runSeeds([mutation.seed], onResult, options);
    if (!violatedRules.has(mutation.rule)) {
      t.log('searched for a seed; record the result as `seed` in sandbox/simulation/mutations.ts');
      await runSeeds(seeds, onResult, options);
    }
    t.true(violatedRules.has(mutation.rule));
  },
});

for (const mutation of MUTATIONS)
  test.serial('main', detectsMutation, mutation, findSeedsWithVariants(mutation.variants ?? [], 1, 400));

for (const mutation of RESTORE_MUTATIONS)
  test.serial('restore', detectsMutation, mutation, buildRange(1, 40), {
    entry: 'restores/restore-worker.ts',
    threads: 1,
  });

test.serial('a mutation whose pattern does not match is an error', async (t) => {
  const mutation = { file: 'src/controller/cluster/reconciler.ts', find: /no such text/, replace: '' };
  await t.throwsAsync(
    runSeeds([1], () => t.fail(), { mutation }),
    { message: /reconciler\.ts .*no such text/ },
  );
});
