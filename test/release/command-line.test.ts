/** The released commands, flags, variables, config keys, CRDs and package, asked of the built command. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ava from 'ava';
import { runCli } from '../helpers/cli.ts';
import { listCrdFacts, getReleasedCases, getReleasedFacts, findMissingFacts, packageFacts } from './facts.ts';

const test = ava.serial;

/** Released flags that were removed on purpose. Each needs an upgrade step in the changelog. */
const REMOVED_FLAGS = ['--get-yargs-completions'];

for (const flag of REMOVED_FLAGS) {
  test(`${flag} is refused, and the changelog names it`, async (t) => {
    const { code, stderr } = await runCli(['crds', flag]);
    t.true(stderr.includes(flag), stderr);
    t.is(code, 1);
    t.true(readFileSync(join(import.meta.dirname, '../../CHANGELOG.md'), 'utf8').includes(flag));
  });
}

// The command reports every bad flag and value at once, before it does anything. So if one made-up flag is its only
// complaint, it has accepted all the others, whether or not its help lists them.
for (const [title, args] of getReleasedCases('commandLines')) {
  test(`accepts ${title}`, async (t) => {
    const { code, stderr } = await runCli([...args, '--zzz-made-up']);
    t.regex(stderr, /^[^\n]*--zzz-made-up[^\n]*\n$/);
    t.is(code, 1);
  });
}

// An unknown variable is ignored, so each must be seen to take effect. The daemon logs its flags, and then stops
// because the kubeconfig that it was given does not exist.
for (const [title, { args = [], env, flags }] of getReleasedCases('settings')) {
  test(`the daemon takes ${title}`, async (t) => {
    const { stderr } = await runCli(args, { env, cwd: import.meta.dirname });
    const lines = stderr.split('\n').flatMap((line) => (line.startsWith('{') ? JSON.parse(line) : []));
    t.like(
      lines.find(({ msg }) => msg === 'Flags'),
      flags,
      stderr,
    );
  });
}

for (const [title, { args, env, input, code, mentions }] of getReleasedCases('answers')) {
  if (REMOVED_FLAGS.some((flag) => args.includes(flag))) continue;
  test(`${title} exits ${code}`, async (t) => {
    const result = await runCli(args, { env, input });
    t.deepEqual(findMissingFacts(mentions, result.stdout + result.stderr), [], result.stderr);
    t.is(result.code, code);
  });
}

test('the CRDs keep every name, field, choice and default', async (t) => {
  const { stdout } = await runCli(['crds', '-o', 'json']);
  t.deepEqual(findMissingFacts(getReleasedFacts('crds'), JSON.parse(stdout).items.flatMap(listCrdFacts)), []);
});

test('the package keeps its command and files', (t) => {
  const manifest = JSON.parse(readFileSync(join(import.meta.dirname, '../../package.json'), 'utf8'));
  t.deepEqual(findMissingFacts(getReleasedFacts('package'), packageFacts(manifest)), []);
});
