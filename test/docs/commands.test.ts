import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { parse } from 'yaml';
import { CHART_DIRECTORY } from '../../sandbox/tools/helm.ts';
import { splitCommandName } from '../../src/cmd/arguments.ts';
import { SUBCOMMANDS } from '../../src/cmd/cli.ts';
import { daemonCommand } from '../../src/cmd/daemon/command.ts';
import { dryRun } from '../cmd/io.ts';
import { shellSnippets } from './_pages.ts';

/** From the start of a shell command to its pipe, redirection, comment or end. */
const CALL = /(?<=^|[|&] |\()manager-controller((?: +(?:"[^"]*"|'[^']*'|[^\s"'|&>)#])+)+)/gm;

const splitWords = (text: string): string[] =>
  text.match(/(?:"[^"]*"|'[^']*'|\S)+/g).map((word) => word.replace(/["']/g, ''));

async function findRejectedCommands(lines) {
  const calls = lines.flatMap(({ text, location }) =>
    [...text.matchAll(CALL)].map(([, args]) => ({ location, argv: splitWords(args) })),
  );
  const refused = [];
  for (const { location, argv } of calls) {
    // Only a shell knows the value of a variable, and each guide is run in one by its own test.
    if (location.startsWith('docs/guides/') && argv.some((word) => word.startsWith('$'))) continue;
    const { code, stderr } = await dryRun(argv, {}, SUBCOMMANDS);
    if (code !== 0 || stderr) refused.push(`${location}: ${stderr}`);
  }
  return { called: new Set(calls.map(({ argv }) => splitCommandName(argv, SUBCOMMANDS)[0])), refused };
}

test('the parser accepts every command line in the docs, and each command has one', async (t) => {
  const { called, refused } = await findRejectedCommands(shellSnippets);
  t.deepEqual(refused, []);
  t.deepEqual(
    SUBCOMMANDS.map(({ name }) => name).filter((name) => !called.has(name)),
    [],
  );
});

test('the parser accepts every example of --help', async (t) => {
  const examples = [daemonCommand, ...SUBCOMMANDS].flatMap(({ name, examples }) =>
    examples.map(([line]) => ({ text: `manager-controller ${line}`, location: name })),
  );
  t.deepEqual((await findRejectedCommands(examples)).refused, []);
});

test('a mistake is found in the middle of a pipeline too', async (t) => {
  const text = 'cat a.yaml | manager-controller plan -f - --selector "a in (b)" --bogus | less';
  t.deepEqual((await findRejectedCommands([{ text, location: 'here' }])).refused, [
    'here: Error: unknown flag --bogus\n',
  ]);
});

test('every chart value that a helm command sets exists', async (t) => {
  const values = parse(await readFile(join(CHART_DIRECTORY, 'values.yaml'), 'utf8'));
  const keys = shellSnippets.flatMap(({ text }) => text.match(/(?<=--set '?)[\w.]+(?==)/g) ?? []);
  t.not(keys.length, 0);
  t.deepEqual(
    keys.filter((key) => key.split('.').reduce((value, step) => value?.[step], values) === undefined),
    [],
  );
});
