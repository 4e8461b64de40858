import { existsSync, readFileSync } from 'node:fs';
import test from 'ava';
import { MUTATIONS, RESTORE_MUTATIONS } from '../../../sandbox/simulation/mutations.ts';

const countMatches = ({ file, find }) =>
  existsSync(file) ? [...readFileSync(file, 'utf8').matchAll(new RegExp(find, `${find.flags}g`))].length : 0;

test('each pattern in sandbox/simulation/mutations.ts matches its file exactly once', (t) => {
  const staleMutations = [...MUTATIONS, ...RESTORE_MUTATIONS].filter(
    (mutation) => countMatches(mutation) !== 1,
  );
  t.deepEqual(
    staleMutations.map(
      (mutation) => `${mutation.file}: ${countMatches(mutation)} matches of ${mutation.find}`,
    ),
    [],
  );
});
